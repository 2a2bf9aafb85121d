"""A hypothesis's validation scores along its alphas, and the rules that read them."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from riskmin._names import describe
from riskmin._types import Array
from riskmin.errors import RiskminError
from riskmin.hypotheses.kinds import Hypothesis
from riskmin.selection.metrics import kind_of, metric_name, ranked
from riskmin.selection.scoring import COMPARING, TRAINING, TUNING, Metrics

RULES = ("min", "1se")
_USABLE_GAIN = 2 / 3  # Of the gain over a constant, which takes some two fifths of the proper spread.
_SAME_RANKING = 0.003  # Of an area, which under leave-one-out has no standard error to go by.


@dataclass(frozen=True)
class Curve:
    """`scores` has the axes metric, alpha and fold. `entry` is the hypothesis's place in the caller's list.

    Folds count equally unless `fold_weights` is given. `constant_loss` is the best constant's, if known.
    A curve of trees runs along their rising `counts`, at one alpha.
    """

    hypothesis: Hypothesis
    entry: int
    metrics: Metrics
    alphas: Array
    scores: Array
    fold_weights: Array | None = None
    constant_loss: float = 0.0
    counts: Array | None = None
    _summaries: dict[int, tuple[Array, Array]] = field(default_factory=dict, init=False, repr=False)

    def summary(self, which: int) -> tuple[Array, Array]:
        """Return a metric's mean over the folds and its standard error, for each alpha."""
        first = self.metrics.index(self.metrics[which])
        if first not in self._summaries:
            self._summaries[first] = self._summarize(first)
        return self._summaries[first]

    def _summarize(self, which: int) -> tuple[Array, Array]:
        defined = ~np.isnan(self.scores[which]).any(axis=0)
        if not defined.any():
            metric = self.metrics[which]
            raise RiskminError(
                f"No fold can be scored by {metric_name(metric)!r}: each needs {ranked(metric)}."
            )
        scores = self.scores[which] if defined.all() else self.scores[which][:, defined]
        shares = np.ones(scores.shape[1]) if self.fold_weights is None else self.fold_weights[defined]
        shares = shares / shares.sum()
        means = scores @ shares
        return means, np.sqrt((scores - means[:, None]) ** 2 @ shares / max(len(shares) - 1, 1))

    def costs(self, which: int) -> tuple[Array, Array]:
        """Return `summary` turned so that lower is better."""
        means, errors = self.summary(which)
        return -means if kind_of(self.metrics[which]).higher_is_better else means, errors

    def best(self, rule: str = "min") -> int:
        """Return the position of the chosen alpha. They fall, so a tie goes to the first.

        Ranks and labels are blind to the size of the scores, and would be content with a model shrunk to
        nothing. Where their choice is such a one, the held-out training loss chooses among its equals.
        """
        (costs, errors) = self.costs(TUNING)
        kind = kind_of(self.metrics[TUNING])
        least = int(np.argmin(costs))
        allowance = errors[least] if rule == "1se" else 0
        chosen = int(np.argmax(costs <= costs[least] + allowance + 1e-12 * abs(costs[least])))
        if kind.task == "numbers" or kind.form == "mean":
            return chosen
        allowance = max(errors[least], _SAME_RANKING) if kind.form == "ranks" else 1e-12
        losses = self.costs(TRAINING)[0]
        lowest = int(np.argmin(np.where(costs <= costs[least] + allowance, losses, np.inf)))
        constant = max(losses[0], self.constant_loss)
        return chosen if constant - losses[chosen] >= _USABLE_GAIN * (constant - losses[lowest]) else lowest

    def has_turned(self) -> bool:
        """Whether smaller alphas are clearly not worth trying.

        The best must be well behind, and the held-out training loss must be rising or have levelled off
        after a real fall. An error rate alone can be flat long before a model starts to learn.
        """
        decades = np.log10(self.alphas[self.best()] / self.alphas[-1])
        if decades < 0.6 or len(self.alphas) - self.best() < 3:
            return False
        losses, errors = self.costs(TRAINING)
        least = int(np.argmin(losses))
        rises = self.scores[TRAINING, -1] - self.scores[TRAINING, least]
        if losses[-1] - losses[least] > max(2 * np.std(rises) / np.sqrt(len(rises)), 0.02 * losses[least]):
            return True
        earlier = losses[np.argmax(self.alphas <= 10 * self.alphas[-1])]
        learned = losses[0] - losses[least] > max(2 * errors[least], 0.05 * losses[0])
        return bool(decades >= 1.2 and learned and earlier - losses[-1] < 0.01 * earlier)


def winner(curves: Sequence[Curve], prefer_first: bool) -> int:
    """Return the position of the best curve. Ties go to the kind listed first, then to the larger alpha."""
    kinds = [curve.hypothesis.name for curve in curves]
    results = [[float(part[curve.best()]) for part in curve.costs(COMPARING)] for curve in curves]

    def rank(index: int) -> tuple[float, int, float]:
        return (
            float(f"{results[index][0]:.12g}"),
            kinds.index(kinds[index]),
            -curves[index].alphas[curves[index].best()],
        )

    best = min(range(len(curves)), key=rank)
    first = min((index for index, curve in enumerate(curves) if curve.entry == 0), key=rank)
    return first if prefer_first and results[first][0] <= results[best][0] + results[best][1] else best


def results_table(curves: Sequence[Curve]) -> dict[str, Array]:
    """Return one row for each hypothesis and alpha that was tried, or for each count of trees."""
    lengths = [len(curve.alphas) for curve in curves]
    scores, errors = np.hstack([curve.summary(TUNING) for curve in curves])
    table = {
        "hypothesis": np.repeat([describe(curve.hypothesis) for curve in curves], lengths),
        "alpha": np.concatenate([curve.alphas for curve in curves]),
        "score": scores,
        "se": errors,
        "metric": np.repeat([metric_name(curve.metrics[TUNING]) for curve in curves], lengths),
    }
    if any(curve.counts is not None for curve in curves):
        counts = (np.zeros(len(each.alphas), int) if each.counts is None else each.counts for each in curves)
        table["trees"] = np.concatenate(list(counts))
    return table
