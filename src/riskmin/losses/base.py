"""A loss prices a score against a target. It never sees the columns."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import ClassVar, NamedTuple, TypeAlias

import numpy as np

from riskmin._names import unknown
from riskmin._types import Array
from riskmin.data.observed import Observed
from riskmin.errors import RiskminError, setting
from riskmin.losses.links import IDENTITY, LINKS, UNDECLARED, HeadKind, Link
from riskmin.losses.risk import Risk

RowFunction: TypeAlias = Callable[[Array, Array], Array]  # Of the targets and their scores.
RowMean: TypeAlias = Callable[[RowFunction], float]  # Its weighted mean over the rows of a fit.
_HEADS = {"classification": HeadKind.CLASSES, "survival": HeadKind.HAZARD}


class Local(NamedTuple):
    """A loss and its first two derivatives at some scores, row by row."""

    values: Array
    gradient: Array
    curvature: Array


def is_plain(values: Array) -> bool:
    """Whether compiled code takes this as it is. Another layout would compile it again."""
    return isinstance(values, np.ndarray) and values.dtype == float and values.flags.carray


def plain_pair(y: Array, f: Array) -> tuple[Array, Array]:
    """Return targets and scores of one shape, as compiled code takes them."""
    if not (is_plain(y) and is_plain(f) and y.shape == f.shape):
        y, f = (np.array(each, float, order="C") for each in np.broadcast_arrays(y, f))
    return y, f


def in_rows(loop: Callable[..., None], y: Array, f: Array) -> Local:
    """Return what a compiled loop writes, given flat targets and scores and room for the three results."""
    y, f = plain_pair(y, f)
    values = np.empty(f.shape)
    slopes = np.empty(f.shape)
    curvatures = np.empty(f.shape)
    loop(y.ravel(), f.ravel(), values.ravel(), slopes.ravel(), curvatures.ravel())
    return Local(values, slopes, curvatures)


class Loss(ABC):
    """The base of all losses. Subclass it, in plain NumPy, to fit one of your own.

    Write `value` and `derivatives` for a smooth, convex, non-negative loss. With `conjugate` too, fits
    are certified `optimal`; without it they are `stationary`. A classification loss sets
    ``task = "classification"`` and sees y as −1 and +1.

    `link` says what a score means: ``"identity"`` by default, ``"log"`` to predict its exponential, and
    ``"logit"`` or ``"probit"`` for a share or a probability. For any other meaning write `predict` instead.
    That is code, so such a model cannot be exported.

    Examples
    --------
    >>> import numpy as np, riskmin as rm
    >>> class LogCosh(rm.Loss):
    ...     def value(self, y, f):
    ...         return np.logaddexp(f - y, y - f) - np.log(2)
    ...     def derivatives(self, y, f):
    ...         return np.tanh(f - y), 1 - np.tanh(f - y) ** 2
    >>> rm.ERMRegressor(loss=LogCosh()).fit([[0], [1], [2]], [0, 1, 3]).certificate_.status
    'stationary'
    """

    name: ClassVar[str]
    task: ClassVar[str] = "regression"
    link: ClassVar[Link] = IDENTITY
    _is_quadratic: ClassVar[bool] = False  # Its curvature is 1 everywhere.
    _of_residuals: ClassVar[bool] = False  # Adding one number to a regression's y and f changes nothing.
    _positive_only: ClassVar[bool] = False  # It refuses a negative y.
    _couples_rows: ClassVar[bool] = False  # Its risk is no sum over rows: see `riskmin.losses.coupled`.
    _tuned_by: ClassVar[str | None] = None  # The metric that tunes alpha, if not the loss itself.

    def __init_subclass__(cls) -> None:
        if "name" not in vars(cls):
            cls.name = cls.__name__
        writes_predict = cls.task != "classification" and cls.predict is not Loss.predict
        if writes_predict or cls.probability is not Loss.probability:
            cls.link = UNDECLARED
        elif isinstance(declared := vars(cls).get("link"), str):
            if declared not in LINKS:
                raise unknown("link", declared, LINKS)
            cls.link = LINKS[declared]

    @property
    def head(self) -> HeadKind:
        """What a model with this loss answers."""
        return _HEADS.get(self.task, HeadKind.MEAN)

    @property
    def has_probabilities(self) -> bool:
        """Whether its scores give the probabilities of classes without a calibration."""
        return self.task == "classification" and self.link is not IDENTITY

    @abstractmethod
    def value(self, y: Array, f: Array) -> Array:
        """Return each row's loss at the score f."""

    @abstractmethod
    def derivatives(self, y: Array, f: Array) -> tuple[Array, Array]:
        """Return each row's first and second derivative in f."""

    def conjugate(self, y: Array, u: Array) -> Array | None:
        """Return the supremum over f of u·f − value(y, f), which may be infinite; None if unknown."""
        return None

    def predict(self, f: Array) -> Array:
        """Return what a regressor predicts at the score f."""
        return self.link.mean(f)

    def probability(self, f: Array) -> Array:
        """Return the probability of the positive class at the score f, if it `has_probabilities`."""
        return self.link.mean(f)

    def _evaluate(self, y: Array, f: Array) -> Local:
        """Return all that a Newton step needs. Built-in losses share work between the three parts."""
        gradient, curvature = self.derivatives(y, f)
        return Local(self.value(y, f), gradient, np.maximum(curvature, np.zeros_like(f)))

    def _slack(self, y: Array, f: Array, u: Array) -> Array | None:
        """Return value + conjugate − u·f: each row's share of the duality gap."""
        conjugate = self.conjugate(y, u)
        return None if conjugate is None else self.value(y, f) + conjugate - u * f

    def _bind(self, observed: Observed, total_weight: float) -> Risk:
        """Return the risk of these rows."""
        return Risk(self, observed, total_weight)

    @property
    def _unknown(self) -> str | None:
        """The name of a positive parameter that is left to be estimated between fits."""
        return None

    def _estimated(self, mean_of: RowMean) -> tuple["Loss", list[str]]:
        """Return this loss with that parameter at its best for a fit's scores, and any notes on it."""
        raise NotImplementedError

    def _score(self, raw: Array) -> Array:
        """Return the scores that a caller sees, from the raw ones of a single subproblem."""
        return raw[:, 0] if raw.shape[1] == 1 else raw

    def _for_many_classes(self) -> "Loss | None":
        """Return the loss that takes all classes at once; None to go one against one."""
        return None

    def _best_constant(self, y: Array, weights: Array) -> float | Array | None:
        """Return the constant score of least risk, if it has a closed form."""
        return None

    def _escape(self, y: Array) -> Array | None:
        """Return the sign in which each row's loss falls for ever, or None if it always has a minimum."""
        return None

    def _check_targets(self, y: Array, rows: Array | None) -> None:  # noqa: B027  Most take any number.
        """Refuse targets that the loss does not cover. `rows` are the caller's positions, if known."""


def refuse_targets(bad: Array, y: Array, rows: Array | None, scope: str, other: str) -> None:
    """Name the first bad target, if any, and the `other` loss that takes it."""
    if bad.any():
        where = "" if rows is None else f" in row {rows[bad.argmax()]}"
        cure = f"drop that row, or use {setting('loss', other)}"
        raise RiskminError(f"The {scope}, but y has {y[bad.argmax()]:g}{where}: {cure}.")


def weighted_mean(values: Array, weights: Array) -> float:
    """Return a mean that is exact for constant values, and loses nothing to a common offset."""
    anchor = values[np.argmax(weights)]
    return float(anchor + weights @ (values - anchor) / weights.sum())
