"""Assess on Dask arrays and frames. A split is a rule that each worker applies, never a list of rows.

Workers return the held-out losses summed in a bounded number of buckets. A bucket holds whole groups, so
buckets are independent draws as rows are, and the same intervals apply.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np
from sklearn import clone

from riskmin._names import check_count, check_number, unknown
from riskmin._progress import progress_bar
from riskmin._types import Array
from riskmin.assessment import intervals
from riskmin.assessment.models import is_for_classes
from riskmin.assessment.result import Assessment, Comparison
from riskmin.assessment.scores import Answers, Scores, pool, score
from riskmin.assessment.splits import METHODS
from riskmin.cluster.draws import TESTING, seed_of, uniform
from riskmin.cluster.search import check_additive
from riskmin.cluster.source import Block, Source
from riskmin.cluster.table import Rows, Table, add, units_of, weights_of
from riskmin.errors import RiskminError
from riskmin.estimators.erm import ERMClassifier, ERMRegressor
from riskmin.estimators.partitioned import for_workers, named, read_table
from riskmin.estimators.tuned import ERMClassifierCV, ERMRegressorCV
from riskmin.selection.metrics import Metric, check_metric, metric_name

_BUCKETS = 2**14


class _Test(NamedTuple):
    """The units whose random number lies in [low, high)."""

    seed: int
    low: float = 0.0
    high: float = 1.0

    def holds(self, units: Array) -> Array:
        draws = uniform(units, self.seed, TESTING)
        return np.asarray((self.low <= draws) & (draws < self.high))


def _tests(method: str, cv: Any, seed: int, rows: int) -> tuple[str, list[_Test]]:
    if method not in METHODS:
        raise unknown("method", method, METHODS)
    if method == "bates" or not isinstance(cv, Real | None):
        raise RiskminError(
            "On partitioned data, use the method 'holdout', 'kfold' or 'corrected-t', with a number for cv."
        )
    if method == "auto":
        by_size = "corrected-t" if rows <= 5000 else "holdout"
        method = by_size if cv is None else "kfold" if isinstance(cv, Integral) else "holdout"
    if method == "holdout":
        share = check_number("For 'holdout', cv (the test share)", 0.2 if cv is None else cv, 0, 1)
        return method, [_Test(seed, 0, share)]
    count = check_count(f"For {method!r}, cv", (10 if method == "kfold" else 25) if cv is None else cv, 2)
    if method == "kfold":
        return method, [_Test(seed, fold / count, (fold + 1) / count) for fold in range(count)]
    return method, [_Test((seed << 32) + split, 0, 0.1) for split in range(count)]


def _without(test: _Test, start: int, block: Block) -> Block:
    return block._replace(weights=weights_of(block) * ~test.holds(units_of(block, start)))


def _training(table: Table, test: _Test) -> Source:
    """Return the rows as the caller gave them, with no weight in the test set."""
    from dask.delayed import delayed

    source, starts = table.census.source, table.census.starts.tolist()
    blocks = zip(starts, source.blocks, strict=True)
    return replace(source, blocks=[delayed(partial(_without, test, start))(block) for start, block in blocks])


def _losses(models: list[Any], classes: Array | None, metric: str | Metric, test: _Test, rows: Rows) -> Any:
    """Return sums by bucket (rows, weights, squared weights, each model's losses), and the kinds of loss."""
    rows = rows.take(test.holds(rows.units))
    if not len(rows.y):
        return None
    answers = [Answers(model, named(model, rows.X), classes) for model in models]
    values = score(answers, metric, rows.positions, rows.y, rows.weights).values
    buckets = (rows.units % np.uint64(_BUCKETS)).astype(int)
    terms = (np.ones(len(buckets)), rows.weights, rows.weights**2, *(rows.weights * values))
    kinds = np.array([np.count_nonzero(values < 0), np.count_nonzero((values != 0) & (values != 1))])
    return np.array([np.bincount(buckets, term, _BUCKETS) for term in terms]), kinds


def _open(models: Sequence[Any], source: Source, metric: str | Metric | None) -> tuple[Table, list[str]]:
    if not all(
        isinstance(each, ERMClassifier | ERMRegressor | ERMClassifierCV | ERMRegressorCV) for each in models
    ):
        raise RiskminError(
            "Only the ERM estimators and their CV forms take partitioned data: for any other model, "
            "compute() the rows and use joblib's dask back end."
        )
    classifier = is_for_classes(models[0])
    if classifier != is_for_classes(models[-1]):
        raise RiskminError("A classifier cannot be compared with a regressor: pass two of one kind.")
    if metric is not None:
        check_metric(metric, classifier)
        check_additive(metric)
    first, last = (getattr(each, "class_weight", None) for each in (models[0], models[-1]))
    notes = ["The score is weighted by class_weight, as the fit is."] * (first is not None and first == last)
    notes += ["The two models differ in class_weight, so both are scored without it."] * (first != last)
    return read_table(source, classifier, first if first == last else None, least_classes=1), notes


def _settled(metric: str | Metric | None, models: Sequence[Any]) -> str | Metric:
    shared = models[0].loss_ == models[-1].loss_
    if metric == "loss" and not shared:
        raise RiskminError("The two models have different losses: compare them on another metric.")
    if metric is None and is_for_classes(models[0]):
        return "error"
    return metric or ("loss" if shared and models[0].loss_.name != "squared" else "mse")


def _measure(table: Table, models: list[Any], metric: str | Metric, test: _Test) -> Any:
    classes = table.classes
    if classes is not None:  # A model may know classes that these rows lack.
        known = dict.fromkeys(
            [*classes.tolist(), *(each for model in models for each in model.classes_.tolist())]
        )
        classes = np.array(list(known))
    return table.add_up(partial(_losses, [for_workers(model) for model in models], classes, metric, test))


def _target(method: str, grouped: bool, models: int, splits: int, training: int, tested: int) -> str:
    risk = f"{'risk' if models == 1 else 'difference in risk'} on new {'groups' if grouped else 'rows'}"
    if training == 0:
        return f"this model's {risk} like these {tested:,}, if it was not fitted on them"
    return {
        "holdout": f"the {risk} after a fit on {training:,} rows, without the {tested:,} test rows",
        "corrected-t": f"the mean {risk}, tuning included, over training sets of {training:,} rows",
        "kfold": f"the mean {risk} of the models fitted in these {splits} splits",
    }[method]


def _summarize(
    table: Table, method: str, found: list[Any], metric: str | Metric, level: float, notes: list[str]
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
    tested, grouped = int(counts.sum()), table.census.grouped
    spread, training = intervals.Spread(np.arange(_BUCKETS), False), table.length - tested // len(parts)
    estimate = by_rows = spread.by_rows(pool(parts))
    if method == "corrected-t" and len(parts) > 1:
        estimate = spread.corrected(parts, tested / len(parts) / training)
    distinct = min(tested, table.length)
    trials = (
        intervals.effective_count(weights) if grouped else min(weights.sum() ** 2 / squares.sum(), distinct)
    )
    if (units := np.count_nonzero(weights)) < 20:
        notes.append(
            f"The score rests on few {'groups' if grouped else 'rows'} ({units}), so the interval is rough."
        )
    target = _target(method, grouped, len(losses), len(parts), training, tested)
    fields = (level, method, metric_name(metric), target, notes, np.zeros(0))
    zero_one = not fractional and (metric == "error" or isinstance(metric, Metric))
    if len(losses) == 2:
        estimate = estimate._replace(
            variance=max(estimate.variance, by_rows.variance) + 2 * zero_one / trials**2
        )
        low, high = intervals.symmetric(estimate, level)
        return Comparison(estimate.mean, low, high, *fields, intervals.p_value(estimate))
    if not zero_one:
        low, high = (intervals.symmetric if negative else intervals.logarithmic)(estimate, level)
    elif method == "holdout" and not grouped and trials > tested * (1 - 1e-12):
        low, high = intervals.exact_binomial(round(estimate.mean * tested), tested, level)
    else:
        low, high = intervals.wilson(estimate, level, distinct, trials)
    return Assessment(estimate.mean, float(low), float(high), *fields)


def resample_partitions(
    estimators: Sequence[Any],
    source: Source,
    method: str,
    cv: Any,
    metric: str | Metric | None,
    level: float,
    random_state: Any,
    progress: bool,
) -> Assessment:
    """Assess one estimator, or compare two. Each split repeats the whole fit, with its passes."""
    table, notes = _open(estimators, source, metric)
    method, tests = _tests(method, cv, seed_of(random_state), table.length)
    found, meanings, stopped = [], [], 0
    with progress_bar("Assessing", len(tests), progress) as advance:
        for test in tests:
            models = [clone(estimator).fit(_training(table, test), None) for estimator in estimators]
            chosen = _settled(metric, models)
            meanings.append((chosen, chosen == "loss" and models[0].loss_))
            if meanings[-1] != meanings[0]:
                raise RiskminError("The search chose different losses in different splits: name a metric.")
            found.append(_measure(table, models, chosen, test))
            stopped += any(model.certificate_.status == "stopped" for model in models)
            advance(1)
    if stopped:
        notes.append(f"In {stopped} of {len(tests)} splits the fit stopped at a limit, short of the optimum.")
    return _summarize(table, method, found, chosen, level, notes)


def evaluate_partitions(model: Any, source: Source, metric: str | Metric | None, level: float) -> Assessment:
    """Score a fitted model on every row."""
    table, notes = _open([model], source, metric)
    names, width = getattr(model, "feature_names_in_", None), len(table.census.center)
    if width != model.n_features_in_ or not (
        names is None or source.names is None or all(names == source.names)
    ):
        raise RiskminError("X must have the columns that the model was fitted on, in the same order.")
    chosen = _settled(metric, [model])
    return _summarize(table, "holdout", [_measure(table, [model], chosen, _Test(0))], chosen, level, notes)
