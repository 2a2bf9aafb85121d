"""A linear model of standardized numbers and of indicators, with a ridge or on a wide table a lasso."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from riskmin._threads import parallel_map
from riskmin._types import Array, Matrix
from riskmin.auto.job import Job
from riskmin.auto.members.base import Candidate, Member, MemberFit, tuned
from riskmin.auto.members.surrogate import stacked_candidate
from riskmin.auto.targets import indicators
from riskmin.data.features import Indicators
from riskmin.data.observed import Data
from riskmin.data.splits import Fold
from riskmin.hypotheses import Linear
from riskmin.kernels.products import as_dense
from riskmin.losses import Logistic, Loss, Squared
from riskmin.model.calibration import calibrate
from riskmin.model.expansions import LinearFunction
from riskmin.model.function import Function
from riskmin.model.indicators import IndicatorFunction
from riskmin.model.records import Objective
from riskmin.model.stacking import Stacked
from riskmin.penalties import ElasticNet, Penalty, Ridge, resolve_penalty
from riskmin.problem import Stop
from riskmin.selection.learner import Learner, Trained
from riskmin.selection.scoring import TUNING
from riskmin.selection.search import Plan, search
from riskmin.selection.settings import Settings

_LOGIT_CLASSES = 10  # With more, least squares on indicators is far quicker, and is calibrated afterwards.

# Enough to choose alpha, and to score a split.
_TUNING_ROWS = 8000
_FOLD_ROWS = 50_000

_ROWS_PER_NUMBER = 5  # With fewer, a lasso is tried too, since most columns may be idle.
_SKETCH = 2  # For many classes, alpha is tuned on so many random sums of their indicators.

# The tolerance of a fit that only scores held-out rows, and of the last.
_ROUGH = 1e-3
_FINAL = 1e-4

_PLAIN_STRENGTH = 10.0  # So many rows with a slope of 0: enough to steady columns that are nearly alike.


class Setting(NamedTuple):
    """`strength` is alpha times the total weight, which means the same for any number of rows."""

    penalty: Penalty
    strength: float


class Line:
    """Linear fits to the rows of a job, whose features are a `matrix`.

    With `squares`, classes are fitted by least squares on their indicators.
    """

    def __init__(self, job: Job, matrix: Matrix, squares: bool) -> None:
        self.data: Data = replace(job.data, X=matrix)
        self.loss: Loss = job.task.loss
        self.squares = squares
        if squares:
            self.loss = Squared()

    def _rows(self, rows: Array, sketched: bool = False) -> Data:
        data = self.data.take(rows)
        if not self.squares:
            return data
        assert data.classes is not None
        marks = indicators(data.y, len(data.classes))
        if sketched and marks.shape[1] > _SKETCH:
            marks = marks @ np.random.default_rng(0).normal(size=(marks.shape[1], _SKETCH))
        return replace(data, y=as_dense(marks), classes=None, offset=None)

    def _settings(self, penalty: Penalty, tolerance: float) -> Settings:
        return Settings(
            self.loss, penalty, standardize=False, intercept=True, stop=Stop(tolerance), is_fold=True
        )

    def tune(
        self, splits: list[Fold], penalties: list[Penalty], most_rows: int, strengths: Array | None = None
    ) -> tuple[list[Setting], Array]:
        """Return the settings that were tried on at most so many rows, and their losses by split."""
        used = np.unique(np.concatenate([part[:most_rows] for split in splits for part in split]))
        folds = [
            Fold(np.flatnonzero(np.isin(used, train)), np.flatnonzero(np.isin(used, test)))
            for train, test in splits
        ]
        data = self._rows(used, sketched=True)
        weight = float(data.weights.sum())
        plan = Plan(
            [Linear()], None if strengths is None else strengths / weight, folds, "loss", keeps_path=False
        )
        settings: list[Setting] = []
        losses = []
        for penalty in penalties:
            curve = search(data, self._settings(penalty, _ROUGH), plan).curves[0]
            settings += [Setting(penalty, alpha * weight) for alpha in curve.alphas.tolist()]
            losses.append(np.nan_to_num(curve.scores[TUNING]))
        return settings, np.vstack(losses)

    def fit(self, setting: Setting, rows: Array) -> Trained:
        is_final = len(rows) == len(self.data.y)
        data = self._rows(rows)
        learner = Learner(data, Linear(), self._settings(setting.penalty, _FINAL if is_final else _ROUGH))
        return learner.fit(setting.strength / learner.total_weight)


def takes_squares(job: Job) -> bool:
    """Say whether a multinomial logit would be slow, or in some split would lack a class."""
    classes = job.data.classes
    if classes is None or type(job.task.loss) is not Logistic or job.data.offset is not None:
        return False
    lacking = any(len(np.unique(job.data.y[train[:_TUNING_ROWS]])) < len(classes) for train, _ in job.splits)
    return lacking or len(classes) > _LOGIT_CLASSES


def _monotone_ridge(signs: Array) -> Penalty:
    if not signs.any():
        return Ridge()
    return ElasticNet(l1_ratio=0, lower=np.where(signs > 0, 0, -np.inf), upper=np.where(signs < 0, 0, np.inf))


def _penalties(job: Job, view: Indicators) -> list[Penalty]:
    if job.signs.any():
        return [_monotone_ridge(np.pad(job.signs[view.numbers], (0, len(view.sources) - len(view.numbers))))]
    is_wide = _ROWS_PER_NUMBER * len(view.numbers) > len(job.data.y)
    names = ["l2", "l1"] if is_wide else ["l2"]
    return [penalty for name in names if (penalty := resolve_penalty(name))]


def plain_lines(job: Job, trains: list[Array]) -> list[Function]:
    """Return for each training set a line in the numbers alone, under a light ridge that is not tuned."""
    view = job.features.one_hot()
    numbers = len(view.numbers)
    line = Line(job, as_dense(view.matrix(job.data.X)[:, :numbers]), squares=False)
    setting = Setting(_monotone_ridge(job.signs[view.numbers]), _PLAIN_STRENGTH)

    def fit(train: Array) -> Function:
        found = line.fit(setting, train[:_FOLD_ROWS])
        coefficients = np.pad(found.coefficients, [(0, len(view.sources) - numbers), (0, 0)])
        return IndicatorFunction(view, LinearFunction(coefficients, found.function.intercepts))

    return parallel_map(fit, trains)


class LinearMember(Member):
    name = "linear"
    prior = 0.5  # The additive member can do nearly all that it can.
    readable = True
    monotone = True

    def candidate(self, job: Job) -> Candidate:
        view = job.features.one_hot()
        line = Line(job, view.matrix(job.data.X), takes_squares(job))
        settings, losses = line.tune(job.splits, _penalties(job, view), _TUNING_ROWS)
        best, by_split = job.choices(losses)

        def scores_of(option: int, split: int) -> Array:
            train, test = job.splits[split]
            return line.fit(settings[option], train[:_FOLD_ROWS]).function.scores(line.data.X[test])

        def finish(stacked: Stacked | None = None) -> MemberFit:
            trained = line.fit(settings[best], job.all_rows)
            function = LinearFunction(trained.coefficients, trained.function.intercepts)
            if stacked is not None:
                slope = stacked.weights[0]
                intercepts = slope * function.intercepts + stacked.intercepts
                function = LinearFunction(slope * function.coefficients, intercepts)
            objective = Objective(line.loss, trained.hypothesis, settings[best].penalty, trained.alpha)
            return MemberFit(IndicatorFunction(view, function), trained.certificate, objective)

        candidate = tuned(best, by_split, scores_of, finish)
        if not line.squares:
            return candidate
        predictions = candidate.cross_fitted[:, :, None]
        tested = job.data.observed.take(job.tested)
        return stacked_candidate(
            job,
            predictions,
            lambda rows: calibrate(predictions[rows], tested.y[rows], tested.weights[rows]),
            finish,
        )
