"""Trees in a search. The folds and the refit grow in step, until the held-out rows have stopped gaining."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from riskmin._threads import parallel_map
from riskmin._types import Array
from riskmin.data.observed import Data, Observed, OutOfFold
from riskmin.data.splits import Fold
from riskmin.errors import RiskminError, setting
from riskmin.hypotheses.trees import Trees
from riskmin.losses import HeadKind
from riskmin.problem import Stop
from riskmin.selection.boosting import TreeLearner
from riskmin.selection.curve import Curve
from riskmin.selection.held_out import HeldOutScores
from riskmin.selection.learner import Trained
from riskmin.selection.metrics import Metric
from riskmin.selection.scoring import TRAINING, TUNING, fold_scores, metrics_for
from riskmin.selection.settings import Settings
from riskmin.trees.booster import Booster
from riskmin.trees.pace import MOST_TREES, ROUND, Patience, default_count

_ESTIMATING_FOLDS = 3  # For one parameter of the loss, when no search gives held-out scores.
_ONE_FOLD = np.zeros(1, int)


class _Fold(NamedTuple):
    """`raw` makes the raw scores of the `tested` rows from the booster's scores of all."""

    booster: Booster
    tested: Observed
    raw: Callable[[Array], Array]


class TreeTrial:
    """`scores` has an entry, by metric and fold, for each of the `counts` of trees."""

    def __init__(
        self, learner: TreeLearner, entry: int, metric: str | Metric | None, folds: list[Fold]
    ) -> None:
        self.learner = learner
        self.entry = entry
        self.metrics = metrics_for(learner.task, metric)
        self.splits = folds
        self.refit = learner.booster()
        self.folds = parallel_map(self._open, range(len(folds)))
        self.counts: list[int] = []
        self.scores: list[Array] = []

    def _open(self, index: int) -> _Fold:
        train, test = self.splits[index]
        booster = self.learner.booster(train, 1 + index)
        copies = self.learner.copies_in(test)
        rows = np.flatnonzero(copies)
        tested = self.learner.observed.take(rows)
        tested = replace(tested, weights=tested.weights * copies[rows])
        if not self.learner.task.loss._couples_rows:
            return _Fold(booster, tested, lambda scores: scores[rows])
        raw = self.refit.terms.risks[0].for_held_out(booster.terms.risks[0], rows)
        return _Fold(booster, tested, lambda scores: raw(scores[:, 0]))

    def _advance(self, count: int, deadline: float) -> bool:
        """Grow all boosters to so many trees and score the folds, unless the time runs out first."""

        def grow(fold: _Fold | None) -> Array | None:
            booster = self.refit if fold is None else fold.booster
            booster.grow(count - booster.count, deadline)
            if fold is None:
                return None
            raw = fold.raw(booster.scores)[None]
            return fold_scores(self.learner.task, self.metrics, fold.tested, raw, _ONE_FOLD)

        _, *scores = parallel_map(grow, [None, *self.folds])
        if any(booster.count < count for booster in (self.refit, *(fold.booster for fold in self.folds))):
            return False
        self.counts.append(count)
        self.scores.append(np.dstack([each for each in scores if each is not None]))
        return True

    def run(self, stop: Stop, report: Callable[[int], None]) -> None:
        """Report the progress in hundredths. A count that was asked for is the only one on the curve."""
        asked = self.learner.hypothesis.count
        rate = self.learner.pace.learning_rate
        most = asked or MOST_TREES
        expected = asked or default_count(len(self.learner.rows), rate)
        # A metric of labels may stand still while the loss is falling, and the other way round.
        watched = {which: Patience(rate) for which in (TUNING, TRAINING)}
        shown = 0
        self._advance(1, np.inf)
        while (count := self.counts[-1]) < most:
            latest = self._curve(slice(-1, None))
            gaining = [each.lasts(count, latest.costs(which)[0][0]) for which, each in watched.items()]
            if not (asked or any(gaining)):
                break
            done = 100 * count // (asked or count + expected)
            report(done - shown)
            shown = done
            if not self._advance(min(most, ROUND * (count // ROUND + 1)), stop.deadline):
                break
        report(100 - shown)

    def _curve(self, looks: slice) -> Curve:
        counts = np.array(self.counts[looks])
        alphas = np.full(len(counts), self.learner.alpha)
        scores = np.hstack(self.scores[looks])
        return Curve(self.learner.hypothesis, self.entry, self.metrics, alphas, scores, counts=counts)

    def curve(self) -> Curve:
        return self._curve(slice(-1 if self.learner.hypothesis.count else 0, None))

    def trained(self, count: int, keeps_scores: bool) -> Trained:
        """Return the refit at so many trees. Held-out scores also serve to estimate a loss's parameter."""
        trained = self.learner.trained(self.refit, count)
        has_mean = self.learner.task.loss.head is HeadKind.MEAN
        if not (keeps_scores or (has_mean and self.learner.data.y.ndim == 1)):
            return trained
        return trained._replace(out_of_fold=self._out_of_fold(count))

    def _out_of_fold(self, count: int) -> OutOfFold:
        learner = self.learner
        thresholds = [learner.thresholds(fold.booster, count) for fold in self.folds]
        outputs = self.refit.scores.shape[1] if thresholds[0] is None else len(thresholds[0])
        held = HeldOutScores(learner.data, self.splits, 1, outputs)
        for index, (fold, own) in enumerate(zip(self.folds, thresholds, strict=True)):
            if len(rows := held.rows[places := held.of_fold(index)]):
                scores = fold.booster.forest(count).scores(learner.X[rows])
                held.raw[0, places] = scores if own is None else scores - own
        return held.at(0, learner.data)


def tree_folds(folds: list[Fold] | None) -> list[Fold]:
    """Refuse leave-one-out, which has no list of folds."""
    if folds is None:
        raise RiskminError(
            f"Leaving one out would grow the trees anew for every row: use {setting('cv', 10)}, or the like."
        )
    return folds


def fit_trees(data: Data, trees: Trees, alpha: float, settings: Settings) -> Trained:
    """Return the trees of all rows, with held-out scores if the loss has a parameter to estimate."""
    learner = TreeLearner(data, trees, alpha, settings, [])
    if learner.task.loss._unknown is None:
        return learner.fit(settings.stop.deadline)
    count = trees.count or default_count(len(learner.rows), learner.pace.learning_rate)
    folds = data.splits(_ESTIMATING_FOLDS, 0)
    trial = TreeTrial(TreeLearner(data, replace(trees, count=count), alpha, settings, folds), 0, None, folds)
    trial.run(settings.stop, lambda steps: None)
    trained = trial.trained(trial.counts[-1], keeps_scores=True)
    return trained if trial.counts[-1] == count else trained.stopped()
