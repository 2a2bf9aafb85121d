"""What every split shares: the estimators, the rows, and how a prediction is scored."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from sklearn import get_config
from sklearn.utils import get_tags

from riskmin._types import Array
from riskmin.assessment.models import is_for_classes, is_for_survival
from riskmin.assessment.sample import Sample, encode, numbers
from riskmin.data.targets import read_survival
from riskmin.errors import RiskminError, setting
from riskmin.estimators.unwrapping import layers
from riskmin.estimators.validation import class_factors
from riskmin.losses import Squared, peek_at_loss
from riskmin.model.costs import read_costs
from riskmin.selection.concordance import with_strata
from riskmin.selection.metrics import Metric, check_metric

Metrics = str | Metric | Sequence[str | Metric] | None


class Interest(NamedTuple):
    """The position of the class that precision and its kin are for, and the cost of missing each class."""

    positive: int | None = None
    costs: Array | None = None


@dataclass(frozen=True)
class Study:
    """One or two estimators and their data. It can be pickled if they and the metric can."""

    estimators: tuple[Any, ...]
    sample: Sample
    classes: Array | None
    truth: Array  # Positions in `classes`, or numbers.
    weights: Array  # For scoring: the caller's weights times the class weights.
    metric: str | Metric | None
    pairwise: tuple[bool, ...]  # Whether each estimator reads X as a kernel matrix.
    config: dict[str, Any]  # scikit-learn's settings, which do not pass to other threads by themselves.
    notes: tuple[str, ...]
    others: tuple[str | Metric, ...]  # Further metrics, from the same fits.
    interest: Interest

    @property
    def rows(self) -> Array:
        """Return the positions of the rows that take part."""
        return np.flatnonzero(self.sample.weights)


def make_study(
    estimators: Sequence[Any],
    sample: Sample,
    metric: Metrics,
    known_classes: Array | None = None,
    positive: Any = None,
) -> Study:
    """Check that estimators, target and metric suit each other. A fitted model brings `known_classes`."""
    weights = sample.weights
    notes = list[str]()
    used = weights > 0
    if are_for_classes(estimators):
        classes, truth = _classes(sample.y, used, known_classes)
        class_weight, notes = scoring_class_weight(estimators)
        if class_weight is not None:
            weights = weights * _class_factors(class_weight, classes, truth, weights)[truth]
    elif is_for_survival(estimators[0]):
        classes = None
        truth = with_strata(read_survival(sample.y, len(sample.y)), sample.strata)
        metric = "concordance" if metric is None else metric
    else:
        classes = None
        truth = numbers("For a regressor, y", sample.y)
        if not np.isfinite(truth[used]).all():
            raise RiskminError("y has missing or infinite values: drop those rows.")
    if sample.strata is not None and not is_for_survival(estimators[0]):
        raise RiskminError(f"Only a survival model has {setting('strata')}: pass them as a column of X.")
    interest = _interest(estimators, classes, positive)
    metrics = listed_metrics(metric) or ["cost"] * (interest.costs is not None)
    for each in metrics:
        _check_metric(each, estimators, classes)
    if "cost" in metrics and interest.costs is None:
        raise RiskminError(f"The metric 'cost' needs a model with {setting('costs')}: give it some.")
    first = next(iter(metrics), None)
    pairwise = tuple(get_tags(estimator).input_tags.pairwise for estimator in estimators)
    # Weights and groups are routed by name here, which works without any set_fit_request.
    config = get_config() | {"enable_metadata_routing": False}
    return Study(
        tuple(estimators),
        sample,
        classes,
        truth,
        weights,
        first,
        pairwise,
        config,
        tuple(notes),
        tuple(metrics[1:]),
        interest,
    )


def listed_metrics(metric: Metrics) -> list[str | Metric]:
    """Return the metrics that were asked for, of which there may be none."""
    if not isinstance(metric, list | tuple):
        return [] if metric is None else [metric]  # type: ignore[list-item]
    if not metric:
        raise RiskminError("The list of metrics is empty: name one or more, or leave it out.")
    return list(metric)


def _interest(estimators: Sequence[Any], classes: Array | None, positive: Any) -> Interest:
    """By default the class of interest is the costliest, or else the second of two."""
    if classes is None:
        if positive is not None:
            raise RiskminError(f"{setting('positive')} names a class, but the model predicts numbers.")
        return Interest()
    given = [getattr(layers(each)[-1], "costs", None) for each in estimators]
    prices = [read_costs(each, classes) for each in given if each is not None]
    if prices and not np.array_equal(prices[0], prices[-1]):
        raise RiskminError("The two models have different costs: give them the same, or give only one any.")
    costs = next(iter(prices), None)
    labels = classes.tolist()
    if positive is not None:
        if positive not in labels:
            raise RiskminError(f"{setting('positive')} is {positive!r}, but the classes are {labels[:20]}.")
        return Interest(labels.index(positive), costs)
    if costs is not None and np.count_nonzero(costs == costs.max()) == 1:
        return Interest(int(costs.argmax()), costs)
    return Interest(1 if len(labels) == 2 else None, costs)


def are_for_classes(estimators: Sequence[Any]) -> bool:
    if is_for_classes(estimators[0]) != is_for_classes(estimators[-1]):
        raise RiskminError("A classifier cannot be compared with a regressor: pass two of one kind.")
    if is_for_survival(estimators[0]) != is_for_survival(estimators[-1]):
        raise RiskminError("A survival model can be compared only with another: pass two of one kind.")
    return is_for_classes(estimators[0])


def scoring_class_weight(estimators: Sequence[Any]) -> tuple[Any, list[str]]:
    """Return the `class_weight` that the estimators share, or None, and a note on it."""
    first, last = (
        getattr(layers(each)[-1], "class_weight", None) for each in (estimators[0], estimators[-1])
    )
    if first != last:
        return None, ["The two models differ in class_weight, so both are scored without it."]
    return first, ["The score is weighted by class_weight, as the fit is."] * (first is not None)


def _classes(y: Array, used: Array, known: Array | None) -> tuple[Array, Array]:
    if y.ndim != 1:
        raise RiskminError("A classifier needs one label a row in y: assess each column of y by itself.")
    classes, codes = encode("y", y[used])
    if known is not None:
        labels = known.tolist()
        unseen = [label for label in classes.tolist() if label not in labels]
        if len(unseen) == len(classes):
            raise RiskminError(
                f"y holds labels such as {unseen[0]!r}, but the model's are such as {labels[0]!r}: "
                "use the labels that it was fitted on."
            )
        codes = np.array([(labels + unseen).index(label) for label in classes.tolist()])[codes]
        classes = np.array(labels + unseen, dtype=known.dtype if not unseen else None)
    elif len(classes) < 2:
        raise RiskminError(f"y holds only one class, {classes.tolist()[0]!r}: a classifier needs two.")
    truth = np.zeros(len(y), dtype=np.intp)
    truth[used] = codes
    return classes, truth


def _class_factors(class_weight: Any, classes: Array, truth: Array, weights: Array) -> Array:
    totals = np.bincount(truth, weights, minlength=len(classes))
    # A forest's "balanced_subsample" is balanced too, and no row reads the factor of an absent class.
    class_weight = "balanced" if str(class_weight) == "balanced_subsample" else class_weight
    return class_factors(class_weight, classes, np.where(totals > 0, totals, 1.0))


def _check_metric(metric: str | Metric, estimators: Sequence[Any], classes: Array | None) -> None:
    check_metric(metric, classes is not None, is_for_survival(estimators[0]))
    if metric == "auc" and classes is not None and len(classes) != 2:
        raise RiskminError(f"The metric 'auc' needs two classes, not {len(classes)}: use 'error'.")
    for learner in (layers(estimator)[-1] for estimator in estimators):
        if metric == "loss" and not hasattr(learner, "_row_losses"):
            raise RiskminError(
                f"The metric 'loss' is the training loss of a riskmin model, which this "
                f"{type(learner).__name__} is not: name another metric, or write a Metric."
            )


def _estimates_its_loss(model: Any) -> bool:
    """A loss with an estimated parameter has another scale in every split."""
    loss = getattr(layers(model)[-1], "loss", None)
    return bool(getattr(peek_at_loss(loss), "_unknown", None))


def settle_metric(metric: str | Metric | None, models: Sequence[Any]) -> tuple[str | Metric, Any]:
    """Return the metric for these fitted models, and the loss that it stands for if it is "loss"."""
    if metric != "loss" and (metric or is_for_classes(models[0])):
        return metric or "error", None
    first, last = (getattr(layers(model)[-1], "loss_", None) for model in (models[0], models[-1]))
    shared = first == last and hasattr(first, "name") and not _estimates_its_loss(models[0])
    if metric == "loss":
        if first != last:
            raise RiskminError("The two models have different losses: compare them on another metric.")
        return "loss", first
    return ("loss", first) if shared and not isinstance(first, Squared) else ("mse", None)


def common_metric(settled: Sequence[tuple[str | Metric, Any]]) -> str | Metric:
    """Return the metric that `settle_metric` gave in every split."""
    losses = [loss for _, loss in settled if loss is not None]
    if any(metric != settled[0][0] for metric, _ in settled) or any(loss != losses[0] for loss in losses):
        raise RiskminError("The search chose different losses in different splits: name a metric for all.")
    return settled[0][0]
