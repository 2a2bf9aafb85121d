"""Boosted trees: the binned table, target statistics, the growth of one tree, and the fitted forest."""
