"""Assess on Dask arrays and frames. A split is a rule that each worker applies, never a list of rows.

Workers return the held-out losses summed in a bounded number of buckets. A bucket holds whole groups, so
buckets are independent draws as rows are, and the same intervals apply.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from numbers import Real
from typing import Any, NamedTuple, cast

import numpy as np

from riskmin._progress import progress_bar
from riskmin._types import Array
from riskmin.assessment import cautions, intervals
from riskmin.assessment.methods import (
    MOST_FOLDS,
    check_method,
    default_method,
    settle_method,
    target_of,
)
from riskmin.assessment.models import fresh_clone
from riskmin.assessment.result import Assessment
from riskmin.assessment.scores import EstimatorAnswers, Scores, pool, score
from riskmin.assessment.study import (
    Interest,
    Metrics,
    are_for_classes,
    common_metric,
    listed_metrics,
    scoring_class_weight,
    settle_metric,
)
from riskmin.assessment.summary import Trials, conclude, largest_value, scale_of, within
from riskmin.cluster.draws import TESTING, seed_of, uniform
from riskmin.cluster.search import check_additive
from riskmin.cluster.source import Source
from riskmin.cluster.summing import add
from riskmin.cluster.table import PartitionedTable, PartitionRows, units_of, weights_of
from riskmin.data.alignment import has_index
from riskmin.data.given import GivenRows
from riskmin.errors import RiskminError
from riskmin.estimators.erm import ERMClassifier, ERMRegressor
from riskmin.estimators.holding import ModelHolder, RawScores
from riskmin.estimators.partitioned import for_workers, named, read_table
from riskmin.estimators.tuned import ERMClassifierCV, ERMRegressorCV
from riskmin.estimators.unwrapping import as_model
from riskmin.model import Model
from riskmin.model.heads import HazardHead
from riskmin.selection.metrics import Metric, check_metric, metric_name
from riskmin.tables.coding import Coding
from riskmin.tables.missing import TARGET, MissingCodes

_BUCKETS = 2**14
_ON_PARTITIONS = (ERMClassifier, ERMRegressor, ERMClassifierCV, ERMRegressorCV, RawScores)


class _Test(NamedTuple):
    """The units whose random number lies in [low, high)."""

    seed: int
    low: float = 0.0
    high: float = 1.0

    def holds(self, units: Array) -> Array:
        draws = uniform(units, self.seed, TESTING)
        return np.asarray((self.low <= draws) & (draws < self.high))


def _tests(method: str, cv: Any, seed: int, rows: int) -> tuple[str, list[_Test]]:
    check_method(method)
    if method in ("bates", "forward") or not isinstance(cv, Real | None):
        raise RiskminError(
            "On partitioned data, use the method 'holdout', 'kfold' or 'corrected-t', with a number for cv."
        )
    method, amount = settle_method(method, cv, default_method(rows, rows, rows))
    if method == "holdout":
        return method, [_Test(seed, 0, amount)]
    folds = int(amount if method == "kfold" else min(amount, MOST_FOLDS))
    places = (divmod(split, folds) for split in range(int(amount)))
    return method, [_Test(seed + (turn << 32), fold / folds, (fold + 1) / folds) for turn, fold in places]


def _without(test: _Test, start: int, block: GivenRows) -> GivenRows:
    return block._replace(weights=weights_of(block) * ~test.holds(units_of(block, start)))


def _training(table: PartitionedTable, test: _Test) -> Source:
    """Return the rows as the caller gave them, with no weight in the test set."""
    from dask.delayed import delayed

    source = table.census.source
    starts = table.census.starts.tolist()
    blocks = zip(starts, source.blocks, strict=True)
    return replace(source, blocks=[delayed(partial(_without, test, start))(block) for start, block in blocks])


def _losses(
    models: list[Any], classes: Array | None, metric: str | Metric, test: _Test, rows: PartitionRows
) -> Any:
    """Return sums by bucket (rows, weights, squared weights, each model's losses), and the kinds of loss."""
    rows = rows.take(test.holds(rows.units))
    if not len(rows.y):
        return None
    answers = [EstimatorAnswers(model, named(model, rows.X), classes, rows.offset) for model in models]
    values = score(answers, metric, rows.positions, rows.y, rows.weights, Interest()).values
    buckets = (rows.units % np.uint64(_BUCKETS)).astype(int)
    terms = (np.ones(len(buckets)), rows.weights, rows.weights**2, *(rows.weights * values))
    kinds = np.array([np.count_nonzero(values < 0), np.count_nonzero((values != 0) & (values != 1))])
    return np.array([np.bincount(buckets, term, _BUCKETS) for term in terms]), kinds


def _open(
    models: Sequence[Any], source: Source, metrics: list[str | Metric]
) -> tuple[PartitionedTable, list[str]]:
    if not all(isinstance(each, _ON_PARTITIONS) for each in models):
        raise RiskminError(
            "Only the ERM estimators and their CV forms are refitted on partitioned data. An automatic "
            "model has its error in assessment_ after fit. For any other, compute() the rows and use "
            "joblib's dask back end."
        )
    classifier = are_for_classes(models)
    (class_weight, notes) = scoring_class_weight(models)
    for metric in metrics:
        check_metric(metric, classifier)
        check_additive(metric)
    return read_table(source, classifier, class_weight, least_classes=1), notes


def _classes(table: PartitionedTable, models: list[Any]) -> Array | None:
    """A model may know classes that these rows lack."""
    if table.classes is None:
        return None
    known = [*table.classes.tolist(), *(each for model in models for each in model.classes_.tolist())]
    return np.array(list(dict.fromkeys(known)))


def _measure(table: PartitionedTable, models: list[Any], metric: str | Metric, test: _Test) -> Any:
    classes = _classes(table, models)
    return table.add_up(partial(_losses, [for_workers(model) for model in models], classes, metric, test))


def _summarize(
    table: PartitionedTable,
    classes: Array | None,
    method: str,
    found: list[Any],
    metric: str | Metric,
    level: float,
    notes: list[str],
) -> Assessment:
    if not (found := [each for each in found if each is not None]):
        raise RiskminError("No test set holds a row with weight: use larger test sets.")
    parts = []
    for sums, _ in found:
        used = np.flatnonzero(sums[1])
        parts.append(
            Scores(used, sums[1, used], sums[3:, used] / sums[1, used], np.zeros((len(sums) - 3, 0)))
        )
    (counts, weights, squares, *losses), (negative, fractional) = add(*found)
    tested = int(counts.sum())
    grouped = table.census.grouped
    spread = intervals.Spread(np.arange(_BUCKETS), False)
    training = table.length - tested // len(parts)
    estimate = by_rows = spread.by_rows(pool(parts))
    if method == "corrected-t" and tested <= table.length:
        estimate = spread.crossed(pool(parts), fractional == 0)
    elif method == "corrected-t":
        estimate = spread.corrected(parts, tested / len(parts) / training)
    distinct = min(tested, table.length)
    draws = (
        intervals.effective_count(weights) if grouped else min(weights.sum() ** 2 / squares.sum(), distinct)
    )
    trials = Trials(
        distinct, draws, draws, method == "holdout" and not grouped and draws > tested * (1 - 1e-12)
    )
    notes += cautions.about_units(int(np.count_nonzero(weights)), grouped)
    target = target_of(method, "risk", len(losses), grouped, len(parts), training, tested)
    about = (level, method, metric_name(metric), target, notes, np.zeros(0))
    floor = by_rows.variance if len(losses) == 2 else None
    scale = scale_of(metric, fractional > 0, negative > 0)
    return within(
        conclude(estimate, scale, trials, floor, about), largest_value(metric, scale, classes, None)
    )


def _summarize_all(
    table: PartitionedTable,
    classes: Array | None,
    method: str,
    found: list[list[Any]],
    metrics: list[str | Metric],
    level: float,
    notes: list[str],
) -> Assessment:
    """`found` has the sums of each split, for each metric."""
    first, *others = (
        _summarize(table, classes, method, sums, metric, level, list(notes))
        for metric, *sums in zip(metrics, *found, strict=True)
    )
    return replace(first, others=tuple(others))


def resample_partitions(
    estimators: Sequence[Any],
    source: Source,
    method: str,
    cv: Any,
    metric: Metrics,
    level: float,
    random_state: Any,
    progress: bool,
) -> Assessment:
    """Assess one estimator, or compare two. Each split repeats the whole fit, with its passes."""
    table, notes = _open(estimators, source, metrics := listed_metrics(metric))
    method, tests = _tests(method, cv, seed_of(random_state), table.length)
    found = []
    settled = []
    stopped = []
    with progress_bar("Assessing", len(tests), progress) as advance:
        for test in tests:
            models = [fresh_clone(estimator).fit(_training(table, test), None) for estimator in estimators]
            settled.append(settle_metric(next(iter(metrics), None), models))
            chosen = [common_metric(settled), *metrics[1:]]
            found.append([_measure(table, models, each, test) for each in chosen])
            stopped.append(any(model.certificate_.status == "stopped" for model in models))
            advance(1)
    notes += cautions.about_limits(stopped)
    return _summarize_all(table, table.classes, method, found, chosen, level, notes)


def _scored(model: Model, block: GivenRows) -> GivenRows:
    """Return a table's partition with raw scores for its X, and no weight where the target is a code."""
    if not block.X.shape[0]:
        return block
    coding = cast(Coding, model.encoder)
    known = ~MissingCodes(coding.target_codes).gaps(TARGET, block.y)
    raw = model.answers(model.features(block.X), block.offset).raw
    X = raw
    if has_index(block.X):  # The index shows whether y is in the same order.
        X = type(block.X)(raw, index=block.X.index)
    return GivenRows(X, block.y, weights_of(block) * known, block.groups)


def _check_columns(model: Any, source: Source, table: PartitionedTable) -> None:
    names = getattr(model, "feature_names_in_", None)
    width = len(table.census.center)
    if width != model.n_features_in_ or not (
        names is None or source.names is None or all(names == source.names)
    ):
        raise RiskminError("X must have the columns that the model was fitted on, in the same order.")


def evaluate_partitions(model: Any, source: Source, metric: Metrics, level: float) -> Assessment:
    """Score a fitted model on every row."""
    if isinstance(model, ModelHolder) and isinstance((held := as_model(model)).encoder, Coding):
        if isinstance(held.head, HazardHead):
            raise RiskminError("A concordance needs all rows in one process: call .compute() on X and y.")
        source = source.map(partial(_scored, replace(held, n_jobs=1)))
        model = RawScores(held)
    table, notes = _open([model], source, metrics := listed_metrics(metric))
    if not isinstance(model, RawScores):
        _check_columns(model, source, table)
    chosen = metrics or [settle_metric(None, [model])[0]]
    found = [_measure(table, [model], each, _Test(0)) for each in chosen]
    return _summarize_all(table, _classes(table, [model]), "holdout", [found], chosen, level, notes)
