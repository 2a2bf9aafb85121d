"""What a report is about: a model, its rows, and what is known of it on new ones."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from riskmin._types import Array, Matrix
from riskmin.assessment.focus import Focus
from riskmin.assessment.result import Assessment
from riskmin.assessment.sample import Sample
from riskmin.data.rows import take
from riskmin.data.targets import read_survival
from riskmin.errors import RiskminError
from riskmin.estimators.unwrapping import as_model
from riskmin.explanation import Explanation, explain
from riskmin.explanation.choice import affordable_rows
from riskmin.losses.links import LOG
from riskmin.model import Model
from riskmin.model.class_heads import ClassHead
from riskmin.model.heads import HazardHead, MeanHead
from riskmin.monitoring.watching import Watch
from riskmin.tables.encoding import Encoding

# A column's importance is known to about a twentieth from the fewest rows. A slow model is worth so many
# times the few seconds of `affordable_rows` to get there.
_MOST_EXPLAINED = 400
_FEWEST_EXPLAINED = 250
_PATIENCE = 12

# Effects are drawn at the values of far more rows, so that no category is left out by chance.
_ROWS_FOR_EFFECTS = 20_000
_CELLS_FOR_EFFECTS = 10**7

_MOST_RANGED = 2000
_LEVEL = 0.9
_CELLS_FOR_TABLES = 2 * 10**7


class ColumnValues(NamedTuple):
    """The `features` and the `values` of some `rows`. `order` lists the columns from the most important."""

    watch: Watch
    rows: Array
    features: Matrix
    values: Array
    order: list[int]


@dataclass(frozen=True)
class Subject:
    """`sample` has the rows as the `estimator` takes them. That is only handed on, to score or refit."""

    estimator: Any
    sample: Sample
    assessment: Assessment
    focus: Focus
    target: str = "y"

    @cached_property
    def model(self) -> Model:
        return as_model(self.estimator)

    @property
    def classes(self) -> list[Any]:
        return [] if self.model.classes is None else list(self.model.classes.tolist())

    @property
    def costs(self) -> dict[Any, float]:
        return self.model.head.named_costs() if isinstance(self.model.head, ClassHead) else {}

    @property
    def has_probabilities(self) -> bool:
        held_out = self.assessment.held_out
        return held_out is not None and held_out.probabilities is not None

    @property
    def side(self) -> dict[str, Any]:
        """What enters a score besides X and y, as arguments."""
        sample = self.sample
        given = {"sample_weight": sample.given_weights, "offset": sample.offset, "strata": sample.strata}
        return {name: values for name, values in given.items() if values is not None}

    @property
    def has_log_link(self) -> bool:
        return isinstance(self.model.head, MeanHead) and self.model.head.loss.link is LOG

    @property
    def has_exposure(self) -> bool:
        return self.has_log_link and self.sample.offset is not None

    @cached_property
    def exposure(self) -> Array:
        """Each row's weight, times the exposure that an offset under a log link stands for."""
        if self.sample.offset is None or not self.has_log_link:
            return self.sample.weights
        return np.asarray(self.sample.weights * np.exp(self.sample.offset))

    @property
    def exposure_name(self) -> str:
        if self.has_exposure:
            return "Exposure"
        return "Weight" if self.sample.weighted else "Rows"

    @property
    def units(self) -> str:
        """What the target is measured in, as it follows the word "in"."""
        head = self.model.head
        if isinstance(head, HazardHead) and head.baseline and head.baseline.in_days:
            return "days"
        origin = self.model.origin
        if origin and origin.target.unit:
            return origin.target.unit
        return "the data's own units" if isinstance(head, HazardHead) else f"the units of {self.target}"

    @property
    def measure(self) -> str:
        return f"{self.target} per unit of exposure" if self.has_exposure else self.target

    def with_unit(self, column: str) -> str:
        encoder = self.model.encoder
        reading = encoder.readings.get(column) if isinstance(encoder, Encoding) else None
        return f"{column}, in {reading.unit}" if reading and reading.unit else column

    @cached_property
    def follow_up(self) -> Array:
        """A survival model's targets, as numbers."""
        return read_survival(self.sample.y, len(self.sample.y))

    @cached_property
    def tested_rows(self) -> Array:
        """The rows that have a held-out prediction of one number."""
        return np.flatnonzero(~np.isnan(self.assessment.predictions) & (self.sample.weights > 0))

    @cached_property
    def columns(self) -> ColumnValues | None:
        """All rows, or as many as fit, if the model has columns."""
        encoder = self.model.encoder
        if (watch := Watch.of(encoder)) is None:
            return None
        width = encoder.feature_count() if isinstance(encoder, Encoding) else len(watch.profile.places)
        rows = self.some_rows(max(_FEWEST_EXPLAINED, _CELLS_FOR_TABLES // max(width, 1)))
        features = self.model.features(take(self.sample.X, rows))
        order = np.arange(len(watch.profile.places))
        if not isinstance(self.reasons, str) and len(order):
            order = np.argsort(-self.reasons.importance[watch.profile.places], kind="stable")
        return ColumnValues(watch, rows, features, watch.values(features), order.tolist())

    def some_rows(self, most: int, among: Any = True) -> Any:
        rows = np.flatnonzero((self.sample.weights > 0) & among)
        return np.sort(np.random.default_rng(0).permutation(rows)[:most])

    @cached_property
    def reasons(self) -> Explanation | str:
        """The explanation of some rows, or why there is none."""
        try:
            affordable = affordable_rows(self.model)
            patience = (
                _PATIENCE if self.model.explained.terms() is None else 1
            )  # A sum of terms is limited by memory.
            if patience * affordable < min(_FEWEST_EXPLAINED, len(self.sample.y)):
                return "This model is too large to explain here in good time: call `explain` on a few rows."
            most = min(max(affordable, _FEWEST_EXPLAINED), _MOST_EXPLAINED)
            reasons = explain(self.model, take(self.sample.X, self.some_rows(most)))
            more = max(most, min(_ROWS_FOR_EFFECTS, _CELLS_FOR_EFFECTS // self.model.encoder.feature_count()))
            return reasons.with_effects_at(take(self.sample.X, self.some_rows(more)))
        except RiskminError as error:
            return str(error)

    @cached_property
    def ranges(self) -> tuple[Any, Any, Any] | None:
        """Some rows' targets, held-out predictions and 90% ranges, if the model has ranges."""
        if not isinstance(self.model.head, MeanHead) or self.model.head.ranges is None:
            return None
        rows = self.some_rows(_MOST_RANGED, ~np.isnan(self.assessment.predictions))
        held = self.assessment.predictions
        features = self.model.features(take(self.sample.X, rows))
        predictions = self.model.answers(features, self.sample.offset_of(rows)).label()
        try:
            steps = self.model.interval(features, predictions, _LEVEL) - predictions[:, None]
        except RiskminError:
            return None  # Too few rows for the level.
        return self.sample.y[rows].astype(float), held[rows], held[rows, None] + steps
