"""Firth's penalty: minus half the log determinant of the Fisher information (Firth 1993)."""

from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np
from scipy import linalg, special

from riskmin._types import Array
from riskmin.errors import RiskminError, setting
from riskmin.losses import Logistic, Loss
from riskmin.losses.risk import Risk
from riskmin.penalties.regularizer import Regularizer
from riskmin.penalties.separable import Penalty


@dataclass(frozen=True)
class Firth(Penalty):
    """Jeffreys' prior for the two-class logit. The estimates are finite even on separated classes.

    It covers the intercept, ignores alpha, and takes weights as frequencies.

    Examples
    --------
    >>> import riskmin as rm
    >>> model = rm.ERMClassifier(penalty=Firth()).fit([[-2], [-1], [1], [2]], [0, 0, 1, 1])
    >>> model.certificate_.status
    'stationary'
    """

    name: ClassVar[str] = "firth"
    _has_alpha = False
    _is_convex = False

    def _bind(self, scales: Array, factors: Array | float, intercept: bool) -> Regularizer:
        return Jeffreys(np.zeros(len(scales) + 1))

    def _check(self, loss: Loss, classes: Array | None) -> None:
        if type(loss) is not Logistic or classes is None or len(classes) > 2:
            raise RiskminError(
                f"Firth's penalty is for {setting('loss', 'logistic')} with two classes: "
                f"otherwise use {setting('penalty', 'l2')}."
            )


class Jeffreys(Regularizer):
    """It sees every coefficient, through the risk. `firth_terms` gives the two together."""

    @property
    def free(self) -> Array:
        return np.zeros(len(self.curvature), bool)

    def scaled(self, alpha: float, outputs: int = 1) -> Regularizer:
        return self


class FirthTerms(NamedTuple):
    """The penalized negative log-likelihood at some scores.

    `whitened` holds the columns in coordinates where the information is the identity, and `gradient`
    is in those coordinates. `slopes` is the gradient in the scores.
    """

    value: float
    slopes: Array
    gradient: Array
    whitened: Array
    probability: Array
    information: Array


def firth_terms(columns: Array, risk: Risk, scores: Array) -> FirthTerms:
    """Evaluate the objective for independent `columns` and a logistic risk, whose weights are frequencies."""
    at = risk.evaluate(scores)
    counts = risk.observed.weights
    probability = special.expit(risk.with_offset(scores))
    information = counts * at.curvature.values
    root = np.linalg.qr(columns * np.sqrt(information)[:, None], mode="r")
    pivots = np.abs(np.diag(root))
    if not np.all(pivots > 1e-150):
        return FirthTerms(
            np.inf, scores * np.nan, np.full(len(root), np.inf), columns, probability, information
        )
    whitened = linalg.solve_triangular(root, columns.T, trans="T").T
    leverage = information * np.einsum("ij,ij->i", whitened, whitened)
    value = risk.total_weight * at.value - np.log(pivots).sum()
    slopes = counts * at.slopes + leverage * (probability - 0.5)
    return FirthTerms(float(value), slopes, slopes @ whitened, whitened, probability, information)
