"""What a loss's score means: the link that makes it a mean, and the head that says a mean of what."""

from collections.abc import Callable
from dataclasses import dataclass, field
from enum import Enum

import numpy as np
from scipy import special

from riskmin._types import Array

LARGEST_EXPONENT = 300.0  # It keeps a trial step finite; a line search then rejects it.


class HeadKind(Enum):
    """What a model answers from its scores."""

    MEAN = "mean"  # A number: the mean, or the quantile or other centre that the loss is least at.
    CLASSES = "classes"
    ORDERED = "ordered classes"
    HAZARD = "hazard"


@dataclass(frozen=True)
class Link:
    """`mean` is the inverse link, from a score to a prediction or probability; `slope` its derivative."""

    name: str
    mean: Callable[[Array], Array] = field(repr=False, compare=False)
    slope: Callable[[Array], Array] = field(repr=False, compare=False)

    def __reduce__(self) -> str:
        return self.name.upper()  # The constant below, so that a link is itself in any process.


def _same(f: Array) -> Array:
    return f


def _exponential(f: Array) -> Array:
    return np.asarray(np.exp(np.minimum(f, LARGEST_EXPONENT)))


def logistic_density(f: Array) -> Array:
    return np.asarray(special.expit(f) * special.expit(-f))


def normal_density(f: Array) -> Array:
    return np.asarray(np.exp(-f * f / 2) / np.sqrt(2 * np.pi))


IDENTITY = Link("identity", _same, np.ones_like)
LOG = Link("log", _exponential, _exponential)
LOGIT = Link("logit", special.expit, logistic_density)
PROBIT = Link("probit", special.ndtr, normal_density)
LINKS = {link.name: link for link in (IDENTITY, LOG, LOGIT, PROBIT)}
# Of a loss that writes its own `predict` or `probability`. Only that code knows what a score means.
UNDECLARED = Link("undeclared", _same, np.ones_like)
