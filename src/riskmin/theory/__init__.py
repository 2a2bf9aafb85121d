"""Learning theory that runs: shattering with evidence, bounds on risk, and experiments with known answers."""

from riskmin.theory.base import HypothesisClass
from riskmin.theory.bounds import rows_needed, structural_risk_minimization, vc_bound
from riskmin.theory.boxes import Boxes, Intervals, Thresholds
from riskmin.theory.counts import cover_count, growth_function, sauer_bound, vc_dimension
from riskmin.theory.decomposition import bias_variance, decompose
from riskmin.theory.descent import double_descent
from riskmin.theory.distributions import Distribution, LinearGaussian, NoisyInterval, NoisySine, TwoGaussians
from riskmin.theory.learning import learning_curve
from riskmin.theory.margin import margin_bound
from riskmin.theory.memorizers import GaussianKernel, NearestNeighbor
from riskmin.theory.polynomials import Halfspaces, PolynomialSigns
from riskmin.theory.shattering import find_shattered, restriction, shatters
from riskmin.theory.simulation import risk
from riskmin.theory.sine import Sine, sine_construction
from riskmin.theory.validation import kfold_bias_variance, selection_bias

__all__ = [
    "Boxes",
    "Distribution",
    "GaussianKernel",
    "Halfspaces",
    "HypothesisClass",
    "Intervals",
    "LinearGaussian",
    "NearestNeighbor",
    "NoisyInterval",
    "NoisySine",
    "PolynomialSigns",
    "Sine",
    "Thresholds",
    "TwoGaussians",
    "bias_variance",
    "cover_count",
    "decompose",
    "double_descent",
    "find_shattered",
    "growth_function",
    "kfold_bias_variance",
    "learning_curve",
    "margin_bound",
    "restriction",
    "risk",
    "rows_needed",
    "sauer_bound",
    "selection_bias",
    "shatters",
    "sine_construction",
    "structural_risk_minimization",
    "vc_bound",
    "vc_dimension",
]
