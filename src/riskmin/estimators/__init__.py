"""Thin scikit-learn classes over `riskmin.selection`."""
