"""Firth's penalty: minus half the log determinant of the Fisher information (Firth 1993)."""

from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np
from scipy import linalg, special

from riskmin._types import Array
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


class FirthTerms(NamedTuple):
    """The penalized negative log-likelihood at some scores.

    `whitened` holds the columns in coordinates where the information is the identity, and `gradient`
    is in those coordinates.
    """

    value: float
    gradient: Array
    whitened: Array
    probability: Array
    information: Array


def firth_terms(columns: Array, y: Array, counts: Array, scores: Array) -> FirthTerms:
    """Evaluate the objective for independent `columns`, y of ±1, and each row's frequency."""
    probability = special.expit(scores)
    information = counts * probability * special.expit(-scores)
    root = np.linalg.qr(columns * np.sqrt(information)[:, None], mode="r")
    pivots = np.abs(np.diag(root))
    if not np.all(pivots > 1e-150):
        return FirthTerms(np.inf, np.full(len(root), np.inf), columns, probability, information)
    whitened = linalg.solve_triangular(root, columns.T, trans="T").T
    leverage = information * np.einsum("ij,ij->i", whitened, whitened)
    value = counts @ np.logaddexp(0, -y * scores) - np.log(pivots).sum()
    slopes = counts * (probability - (y > 0)) + leverage * (probability - 0.5)
    return FirthTerms(float(value), slopes @ whitened, whitened, probability, information)
