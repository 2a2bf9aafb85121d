"""Plots that take and return Matplotlib axes.

Given `ax` (or `axes`, for a plot of several panels), a plot draws there and leaves pyplot alone. Without
it, pyplot makes a new figure. Names of columns and classes are always shown as they are, never as formulas.
"""

from riskmin.plots.decisions import calibration, cost_curve, lift, ranges
from riskmin.plots.estimates import coefficients
from riskmin.plots.lessons import bias_variance, bound_and_gap, double_descent, losses, shattering
from riskmin.plots.margins import boundary, budgets
from riskmin.plots.predictions import confusion, residuals, roc
from riskmin.plots.reasons import effect, importance
from riskmin.plots.smooths import smooth
from riskmin.plots.survival import survival
from riskmin.plots.tuning import coefficient_path, learning_curve, validation_curve

__all__ = [
    "bias_variance",
    "bound_and_gap",
    "boundary",
    "budgets",
    "calibration",
    "coefficient_path",
    "coefficients",
    "confusion",
    "cost_curve",
    "double_descent",
    "effect",
    "importance",
    "learning_curve",
    "lift",
    "losses",
    "ranges",
    "residuals",
    "roc",
    "shattering",
    "smooth",
    "survival",
    "validation_curve",
]
