"""The default model: members that learn on shared folds, and the weights that blend them."""
