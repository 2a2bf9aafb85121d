"""What the automatic estimators share: reading a raw table, and holding the model that is fitted to it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self, cast

import numpy as np
import polars as pl
from sklearn.utils import check_random_state

from riskmin._threads import thread_budget
from riskmin._types import Array
from riskmin._warnings import warn
from riskmin.assessment.question import Question, SelfAssessing
from riskmin.assessment.sample import Sample
from riskmin.auto.assessing import own_assessment
from riskmin.auto.blending import Blend, fit_blend, usable_members
from riskmin.auto.fitting import CodedTable, CrossFitted, Setup, model_of, set_up
from riskmin.auto.job import Job
from riskmin.auto.members import resolve_members
from riskmin.auto.partitioned import fit_on_shards
from riskmin.auto.repeats import with_repeats
from riskmin.cluster.source import is_partitioned
from riskmin.data.given import GivenRows
from riskmin.data.monotone import check_one_score
from riskmin.data.observations import ranks
from riskmin.data.observed import Data, Observed
from riskmin.data.targets import declared_levels
from riskmin.errors import RiskminError, TableWarning, setting
from riskmin.estimators.holding import ModelHolder
from riskmin.losses import NegativeBinomial
from riskmin.model import Function, Head, Model
from riskmin.model.class_heads import OrderedHead
from riskmin.model.coefficients import coefficients_of
from riskmin.monitoring.watching import unusual_notes
from riskmin.selection.task import Task
from riskmin.tables.coder import ColumnCoder
from riskmin.tables.coding import Coding
from riskmin.tables.missing import TARGET, Missing, MissingCodes
from riskmin.tables.records import as_frame, has_names
from riskmin.tables.times import read_times
from riskmin.tables.words import count


def _table_of(X: Any) -> pl.DataFrame:
    frame = as_frame(X)
    if frame.is_empty():
        raise RiskminError("The table is empty: give at least one row and one column.")
    return frame


def _sample_of(X: Any, frame: pl.DataFrame, observed: Observed, y: Any) -> Sample:
    if observed.groups is not None:
        observed = replace(observed, groups=ranks(observed.groups))
    table = frame if has_names(X) else np.asarray(X)
    return Sample(**vars(observed), X=table, ordered=y if declared_levels(y) else None)


@dataclass(eq=False, repr=False, kw_only=True)
class Automatic(SelfAssessing, ModelHolder):
    _attributes: ClassVar[tuple[str, ...]] = ("worker_rows_", "n_shards_")

    members: Any = None
    monotone: Any = None
    columns: Sequence[str] | None = None
    categorical: Sequence[str] | None = None
    time: str | None = None
    missing: Missing = None
    n_jobs: int | None = None
    random_state: Any = 0
    progress: bool = False
    worker_rows: int | None = None

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.categorical = True
        return tags

    def __getstate__(self) -> dict[str, Any]:
        """A pickle gets the figures of the assessment, and not its scores of the training rows."""
        state: dict[str, Any] = super().__getstate__()
        if "model_" not in state:
            return state
        return state | {"assessment_": self.model_.assessment}

    @property
    def encoder_(self) -> ColumnCoder:
        coder = self._coder()
        coder._hold(cast(Coding, self.model_.encoder))
        return coder

    def _hold(self, model: Model) -> None:
        super()._hold(model)
        self.assessment_: Any = model.assessment
        self.members_ = {record.name: record for record in model.members}
        if isinstance(self.loss_, NegativeBinomial):
            self.theta_ = self.loss_.theta
        if isinstance(model.head, OrderedHead):
            self.thresholds_ = model.head.thresholds

    def _features(self, X: Any) -> Array:
        features: Array = super()._features(X)
        for note in unusual_notes(self.model_.encoder, features):
            warn(note, TableWarning)
        return features

    def _coder(self) -> ColumnCoder:
        return ColumnCoder(
            columns=self.columns, categorical=self.categorical, time=self.time, missing=self.missing
        )

    def _observed(self, given: GivenRows, rows: int, may_be_zero: bool = False) -> Observed:
        """Check all that goes with the rows of X."""
        raise NotImplementedError

    def _read(self, given: GivenRows) -> tuple[pl.DataFrame, Observed]:
        frame = _table_of(given.X)
        return frame, self._observed(given, len(frame))

    def _checked(self, block: GivenRows) -> tuple[MissingCodes, Observed]:
        codes = MissingCodes.of(self.missing, [*as_frame(block.X[:1]).columns, TARGET])
        return codes, self._observed(block, block.X.shape[0], may_be_zero=True)

    def _check_partition(self, block: GivenRows) -> Array | None:
        """Refuse a bad row while it still knows its place. Return the labels, if they are classes."""
        self._checked(block)
        return None

    def _task(self, data: Data, y: Any, notes: list[str]) -> tuple[Data, Task]:
        """Return the rows with their targets as the loss takes them. `y` is as the caller gave it."""
        raise NotImplementedError

    def _head(self, job: Job, coding: Coding, function: Function, scores: Array, y: Any) -> Head:
        """Return the head, with what it learns from the held-out `scores`."""
        raise NotImplementedError

    def _usable_rows(self, frame: pl.DataFrame, observed: Observed, notes: list[str]) -> Data:
        """Return the rows that have a weight and a target, as yet without their columns."""
        targets = observed.y if observed.y.ndim == 1 else observed.y[:, -2]
        unknown = MissingCodes.of(self.missing, [*frame.columns, TARGET]).target_gaps(targets)
        if unknown.any():
            notes.append(f"Skipped {count(int(unknown.sum()), 'row')} without a value in the target.")
        kept = np.flatnonzero((observed.weights > 0) & ~unknown)
        if not len(kept):
            raise RiskminError(f"Every target is a code of {setting('missing')}: name fewer codes.")
        rows = len(frame)
        data = Data(**vars(observed), X=np.empty((rows, 0)), positions=np.arange(rows), given=rows).take(kept)
        return data if data.groups is None else replace(data, groups=ranks(data.groups).astype(float))

    def _coded(self, X: Any, frame: pl.DataFrame, data: Data, y: Array, notes: list[str]) -> CodedTable:
        """Learn to read the columns. `y` has the rows' own labels, for the notes."""
        if len(data.y) < len(frame):
            frame = frame[data.positions]
        coder = self._coder()
        rows = frame if has_names(X) else np.asarray(X)[data.positions]
        features = coder.fit_transform(rows, y if y.ndim == 1 else None, data.weights)
        notes += coder.notes_
        coding = coder.encoding_
        data = replace(data, X=features.values)
        if self.time is not None:
            data = replace(data, time=read_times(frame, self.time))
        signs = coding.monotone_signs(self.monotone)
        if signs.any() and data.classes is not None and data.order is None:
            check_one_score(len(data.classes))
        return CodedTable(coding.without_fences(signs != 0), data, features.words, signs)

    def _set_up(self, given: GivenRows, seed: int) -> Setup:
        frame, observed = self._read(given)
        notes: list[str] = []
        usable = self._usable_rows(frame, observed, notes)
        data, task = self._task(usable, given.y, notes)
        table = self._coded(given.X, frame, data, usable.y, notes)
        return set_up(_sample_of(given.X, frame, observed, given.y), table, task, given.y, notes, seed)

    def _keep(self, model: Model) -> None:
        """Hold a new model, and show what a saved one has among its attributes."""
        self._hold(replace(model, n_jobs=self.n_jobs))
        coding = cast(Coding, model.encoder)
        self.n_features_in_ = len(coding.columns)
        if coding.named:
            self.feature_names_in_ = coding.columns
        if (line := coefficients_of(model)) is not None:
            self.intercept_ = float(line.intercepts[0]) if model.classes is None else line.intercepts

    def _assess(self, setup: Setup, folds: CrossFitted, question: Question) -> None:
        if question.table is None:  # Only a shard's frame is left.
            question = replace(question, table=setup.sample.X)
        try:
            found = own_assessment(self, setup.sample, setup.table, folds, question)
        except (ValueError, ArithmeticError) as error:  # The model is of use without it.
            self._hold(self.model_.with_notes([f"The error on new data could not be estimated. {error}"]))
            return
        self._hold(replace(self.model_, assessment=found.without_rows()))
        self.assessment_ = found

    def _conclude(self, setup: Setup, blend: Blend, question: Question | None, elsewhere: int = 0) -> None:
        """Hold and assess the model of a blend, which may have learned from so many rows `elsewhere` too."""

        def head_of(job: Job, function: Function, scores: Array) -> Head:
            return self._head(job, setup.table.coding, function, scores, setup.y)

        notes = list(setup.notes)
        with thread_budget(self.n_jobs):
            if any(each.holds_rows for each in resolve_members(self.members)) and setup.table.words is None:
                blend = with_repeats(blend, setup.job, setup.table.data, notes)
            model, held_out = model_of(replace(setup, notes=notes), blend, head_of)
        self._keep(model)
        if question is not None:
            self._assess(setup, held_out._replace(elsewhere=elsewhere), question)

    def _fit(self, given: GivenRows) -> Self:
        self._forget()
        question = self._take_question()
        members = resolve_members(self.members)
        if not isinstance(self.time, str | None):
            raise RiskminError(
                f"{setting('time')} is the name of a column: add the times to X, and name that."
            )
        seed = int(check_random_state(self.random_state).randint(2**31))
        if is_partitioned(given.X):
            model, self.worker_rows_, self.n_shards_ = fit_on_shards(self, given, members, seed, question)
            self._keep(model)
            return self
        with thread_budget(self.n_jobs):
            setup = self._set_up(given, seed)
            blend = fit_blend(setup.job, usable_members(setup.job, members), self.progress)
        if question is not None and question.table is None:
            question = replace(question, table=given.X)  # Its index may show a time.
        self._conclude(setup, blend, question)
        return self
