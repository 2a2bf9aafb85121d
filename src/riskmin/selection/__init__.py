"""From rows and targets to a fitted model: subproblems, folds, grids, metrics and the search."""
