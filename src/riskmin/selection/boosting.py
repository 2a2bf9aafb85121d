"""Boosted trees on one table: the counterpart of `Learner` for a hypothesis that no solver fits."""

from dataclasses import replace

import numpy as np
from scipy import sparse

from riskmin._types import Array, Matrix
from riskmin.data.features import Features
from riskmin.data.monotone import monotone_signs
from riskmin.data.observations import observations
from riskmin.data.observed import Data
from riskmin.data.splits import Fold
from riskmin.errors import RiskminError, setting
from riskmin.hypotheses.kinds import check_combination
from riskmin.hypotheses.trees import Trees
from riskmin.model.class_heads import OrderedHead
from riskmin.problem import Certificate
from riskmin.selection.learner import Trained, task_of
from riskmin.selection.settings import Settings
from riskmin.trees.booster import NO_BOUND, BinnedTable, Booster
from riskmin.trees.pace import ALONE, ALONE_MULTINOMIAL, default_count

_MOST_CELLS = 2**27  # Of a sparse X that is made dense, and of the scores: 1 GB.


def tree_features(data: Data) -> Features:
    """Return the rows as trees read them: dense, with their gaps and any codes."""
    if data.coded is not None:
        return data.coded
    X: Matrix = data.X
    if not sparse.issparse(X):
        return Features.of_numbers(X, data.names)
    if X.shape[0] * X.shape[1] > _MOST_CELLS:
        raise RiskminError(
            f"Trees read every cell, and this sparse X has {X.shape[0]:,} × {X.shape[1]:,}: use "
            f"{setting('hypothesis', 'linear')}, or give categories and sentences as the columns of a frame."
        )
    return Features.of_numbers(X.toarray(), data.names)


def _fold_marks(folds: list[Fold], rows: int) -> Array:
    """Return a number that two rows share only if every fold treats them alike."""
    marks = np.zeros(rows)
    random = np.random.default_rng(0)
    for fold in folds:
        for part in fold:
            marks += random.random() * np.bincount(part, minlength=rows)
    return marks


class TreeLearner:
    """Boosters of one binned table. They see the `rows` of `data` that are observations, in a random order.

    So neither the order of the rows nor the way that copies are written changes a tree.
    """

    def __init__(self, data: Data, trees: Trees, alpha: float, settings: Settings, folds: list[Fold]) -> None:
        if alpha == 0:
            check_combination(trees, None)
        if not settings.intercept:
            raise RiskminError(f"Every tree has a level of its own: leave out {setting('fit_intercept')}.")
        self.data = data
        self.alpha = alpha
        self.task = task_of(data, trees, settings)
        self._check_outputs()
        features = tree_features(data)
        self.X = X = features.values
        signs = monotone_signs(trees.monotone, features.names, X.shape[1], features.levels > 0)

        beside = [each for each in (data.offset, data.strata) if each is not None]
        columns = [*X.T, *data.y.reshape(len(X), -1).T, *beside, _fold_marks(folds, len(X))]
        self.rows, weights = observations(columns, data.weights, np.random.default_rng(0))
        self.observed = replace(data.observed.take(self.rows), weights=weights)
        self.table = BinnedTable(features.take(self.rows), signs)

        schedule = ALONE_MULTINOMIAL if self.task.multinomial else ALONE
        usual = schedule.pace(len(self.rows))
        self.pace = usual._replace(
            depth=trees.depth or usual.depth,
            learning_rate=trees.learning_rate or usual.learning_rate,
            # The default alpha gives the usual ridge, whatever the rounding of the total weight.
            ridge=usual.ridge * float(np.float32(alpha * data.weights.sum())),
        )
        self.hypothesis = replace(trees, depth=self.pace.depth, learning_rate=self.pace.learning_rate)

    def _check_outputs(self) -> None:
        pairs = len(self.task.pairs)
        if pairs > 1 and pairs * len(self.data.y) > _MOST_CELLS // 8:  # Each pair has its own copy of y too.
            raise RiskminError(
                f"Under the {self.task.loss.name!r} loss trees would score each row for {pairs:,} pairs of "
                f"classes: use {setting('loss', 'logistic')}."
            )

    def copies_in(self, part: Array) -> Array:
        """Return how often each observation is among some rows of `data`."""
        return np.bincount(part, minlength=len(self.data.y))[self.rows]

    def booster(self, train: Array | None = None, seed: int = 0) -> Booster:
        """Return one without any trees yet, which learns from some rows of `data` or from all."""
        observed = self.observed
        if train is not None:
            observed = replace(observed, weights=observed.weights * self.copies_in(train))
        total = float(observed.weights.sum())
        parts = range(self.task.count(observed.y))
        risks = [self.task.risk(observed, part, total, masked=True)[0] for part in parts]
        return Booster(self.table, risks, self.pace, [seed])

    def thresholds(self, booster: Booster, count: int) -> Array | None:
        """Return those between ordered classes, for a booster's first so many trees."""
        if not isinstance(self.task.head, OrderedHead):
            return None
        scores = booster.forest(count).scores(self.X)[self.rows, 0]
        return -booster.terms.risks[0].intercepts(scores, np.zeros(1))

    def trained(self, booster: Booster, count: int) -> Trained:
        """Return the model of a booster's first so many trees."""
        forest = booster.forest(count)
        if self.task.origin is not None:
            forest = replace(forest, intercepts=forest.intercepts + self.task.origin)
        return Trained(
            self.task,
            replace(self.hypothesis, count=count),
            self.alpha,
            forest,
            Certificate.unproven(booster.risks[count], NO_BOUND),
            solved=[],
            rows=[],
            thresholds=self.thresholds(booster, count),
        )

    def fit(self, deadline: float) -> Trained:
        """Grow the trees on all rows, and at least one however late it is."""
        count = self.hypothesis.count or default_count(len(self.rows), self.pace.learning_rate)
        booster = self.booster()
        booster.grow(1)
        booster.grow(count - 1, deadline)
        trained = self.trained(booster, booster.count)
        return trained if booster.count == count else trained.stopped()
