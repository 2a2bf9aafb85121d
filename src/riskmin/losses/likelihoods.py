"""Negative log-likelihoods, shifted so that each is non-negative."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar

import numpy as np
from scipy import special

from riskmin._types import Array
from riskmin.data.observed import Observed
from riskmin.errors import RiskminError
from riskmin.losses.base import Local, Loss, in_rows, plain_pair, refuse_targets, weighted_mean
from riskmin.losses.curvature import SoftmaxCurvature
from riskmin.losses.links import LOG, LOGIT, PROBIT
from riskmin.losses.power import PowerRisk, evaluate_power
from riskmin.losses.risk import DualPoint, Risk

if TYPE_CHECKING:
    from riskmin.hypotheses.design import Design

_RAREST = 1e-12  # The share given to an outcome that a fold lacks, so that its score stays finite.


class Likelihood(Loss):
    """A loss whose value and derivatives come from one computation."""

    @abstractmethod
    def _evaluate(self, y: Array, f: Array) -> Local: ...

    def value(self, y: Array, f: Array) -> Array:
        return self._evaluate(y, f).values

    def derivatives(self, y: Array, f: Array) -> tuple[Array, Array]:
        return self._evaluate(y, f)[1:]

    def _escape(self, y: Array) -> Array | None:
        return y if self.task == "classification" else None


def _positive_share(y: Array, weights: Array) -> float:
    return min(max(float(weights @ (y > 0) / weights.sum()), _RAREST), 1 - _RAREST)


@dataclass(frozen=True)
class Logistic(Likelihood):
    """log(1 + exp(−y·f))."""

    name: ClassVar[str] = "logistic"
    task: ClassVar[str] = "classification"
    link = LOGIT

    def _evaluate(self, y: Array, f: Array) -> Local:
        from riskmin._loops.likelihoods import logistic

        return in_rows(logistic, y, f)

    def conjugate(self, y: Array, u: Array) -> Array:
        wrong = -y * u
        inside = np.clip(wrong, 0, 1)
        entropy = special.xlogy(inside, inside) + special.xlog1py(1 - inside, -inside)
        return np.where(wrong == inside, entropy, np.inf)

    def _best_constant(self, y: Array, weights: Array) -> float:
        return float(special.logit(_positive_share(y, weights)))

    def _for_many_classes(self) -> Loss | None:
        return Multinomial() if type(self) is Logistic else None


def _mills(margins: Array) -> tuple[Array, Array]:
    """Return φ(m)/Φ(m) and minus its derivative, without underflow or cancellation in either tail."""
    ratio = np.sqrt(2 / np.pi) / special.erfcx(-np.minimum(margins, 37) / np.sqrt(2))
    far = np.minimum(margins, -1e3)
    return ratio, np.where(margins < -1e3, 1 - 1 / (far * far), ratio * (margins + ratio))


@dataclass(frozen=True)
class Probit(Likelihood):
    """−log Φ(y·f)."""

    name: ClassVar[str] = "probit"
    task: ClassVar[str] = "classification"
    link = PROBIT

    def _evaluate(self, y: Array, f: Array) -> Local:
        ratio, curvature = _mills(y * f)
        return Local(-special.log_ndtr(y * f), -y * ratio, curvature)

    def conjugate(self, y: Array, u: Array) -> Array:
        # The supremum is where φ/Φ = −y·u. The log of that ratio is concave, so Newton's method converges.
        slopes = np.maximum(-y * u, 1e-290)
        margins = np.sqrt(np.maximum(-2 * np.log(slopes), 0)) - slopes
        for _ in range(50):
            ratio, curvature = _mills(margins)
            step = np.log(ratio / slopes) * ratio / curvature
            margins = margins + step
            if np.all(np.abs(step) <= 1e-9 * (1 + np.abs(margins))):
                break
        return np.where(y * u <= 0, special.log_ndtr(margins) - slopes * margins, np.inf)

    def _best_constant(self, y: Array, weights: Array) -> float:
        return float(special.ndtri(_positive_share(y, weights)))


@dataclass(frozen=True)
class Poisson(Likelihood):
    """Half the Poisson deviance, for the mean exp(f)."""

    name: ClassVar[str] = "poisson"
    link = LOG
    _positive_only = True

    def _evaluate(self, y: Array, f: Array) -> Local:
        return evaluate_power(1, y, f)

    def _bind(self, observed: Observed, total_weight: float) -> Risk:
        return PowerRisk(self, observed, total_weight, 1)

    def conjugate(self, y: Array, u: Array) -> Array:
        return np.asarray(special.entr(y) - special.entr(y + u) - u)

    def _slack(self, y: Array, f: Array, u: Array) -> Array:
        return np.where(y + u >= 0, self.value(np.maximum(y + u, 0), f), np.inf)

    def _best_constant(self, y: Array, weights: Array) -> float:
        return float(np.log(weighted_mean(y, weights) or _RAREST))

    def _escape(self, y: Array) -> Array:
        return np.where(y == 0, -1.0, 0.0)

    def _check_targets(self, y: Array, rows: Array | None) -> None:
        refuse_targets(y < 0, y, rows, "Poisson loss is for counts", "squared")
        if y.max() == 0:
            raise RiskminError(
                "Every count in y is 0, so the Poisson mean has no finite log: check the target."
            )


@dataclass(frozen=True)
class Gamma(Likelihood):
    """Half the gamma deviance, y/μ − log(y/μ) − 1, for the mean μ = exp(f)."""

    name: ClassVar[str] = "gamma"
    link = LOG
    _positive_only = True

    def _evaluate(self, y: Array, f: Array) -> Local:
        return evaluate_power(2, y, f)

    def _bind(self, observed: Observed, total_weight: float) -> Risk:
        return PowerRisk(self, observed, total_weight, 2)

    def conjugate(self, y: Array, u: Array) -> Array:
        return np.asarray(u * np.log(y) + u - special.entr(1 - u))

    def _slack(self, y: Array, f: Array, u: Array) -> Array:
        return Poisson()._slack(np.ones_like(y), np.log(y) - f, -u)

    def _best_constant(self, y: Array, weights: Array) -> float:
        return float(np.log(weighted_mean(y, weights)))

    def _check_targets(self, y: Array, rows: Array | None) -> None:
        refuse_targets(y <= 0, y, rows, "gamma loss is for amounts above 0", "tweedie")


@dataclass(frozen=True)
class Multinomial(Likelihood):
    """The logistic loss beyond two classes. A row of y marks its class, and f has a score for each.

    The curvature is given as the probabilities p, which stand for diag(p) − ppᵀ.
    """

    name: ClassVar[str] = "multinomial"
    task: ClassVar[str] = "classification"
    link = LOGIT

    def _evaluate(self, y: Array, f: Array) -> Local:
        from riskmin._loops.likelihoods import multinomial

        found = Local(np.empty(len(f)), np.empty(f.shape), np.empty(f.shape))
        multinomial(*plain_pair(y, f), *found)
        return found

    def conjugate(self, y: Array, u: Array) -> Array:
        return np.asarray(-special.entr(y + u).sum(axis=1))

    def _slack(self, y: Array, f: Array, u: Array) -> Array:
        # It is a divergence between two rows of probabilities, and in this form it loses nothing near 0.
        return np.asarray(Poisson()._slack(y, special.log_softmax(f, axis=1), u).sum(axis=1))

    def _best_constant(self, y: Array, weights: Array) -> Array:
        scores = np.log(np.maximum(weights @ y / weights.sum(), _RAREST))
        return np.asarray(scores - scores.mean())

    def _bind(self, observed: Observed, total_weight: float) -> Risk:
        return _MultinomialRisk(self, observed, total_weight)


class _MultinomialRisk(Risk):
    """A row has a margin against each rival class."""

    _curvature = SoftmaxCurvature

    def hessian_cost(self, design: "Design") -> float:
        size = design.shape[1] * self.outputs  # It is made from dense tiles.
        return design.shape[0] * size * (2 + size / 16)

    def dual_point(self, scores: Array, guess: Array | None = None) -> DualPoint:
        point = DualPoint(self, scores, guess)
        own = self.observed.y
        rivals = point.slopes * (1 - own)  # Their sum has the digits that p − 1 loses in a sure row.
        point.slopes = rivals - own * rivals.sum(axis=1, keepdims=True)
        return point

    def escape_slopes(self, scores: Array) -> Array:
        return np.asarray((self.slopes(scores) * self._heft()[:, None])[self.observed.y == 0])

    def margins(self, columns: Array) -> tuple[Array, Array]:
        rows, rivals = np.nonzero(self.observed.y == 0)
        contrasts = self.observed.y[rows] - np.eye(self.outputs)[rivals]
        return (columns[rows][:, :, None] * contrasts[:, None, :]).reshape(len(rows), -1), rows
