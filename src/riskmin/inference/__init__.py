"""Standard errors, tests and marginal effects for fits without a penalty.

`observations` keeps the complete rows, `basis` finds what they identify, `families` holds what differs
between the likelihoods, and `covariance` builds every kind of standard error as one sandwich.
"""

from riskmin.inference.analysis import infer
from riskmin.inference.covariance import COVARIANCES
from riskmin.inference.result import Estimates, Inference

__all__ = ["COVARIANCES", "Estimates", "Inference", "infer"]
