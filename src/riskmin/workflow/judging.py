"""What the screen and the report judge a model by: its leading metric, and a constant guess."""

from dataclasses import replace
from typing import Any

import numpy as np

from riskmin._types import Array
from riskmin.assessment import Assessment, evaluate
from riskmin.assessment.focus import Focus, study_of_targets
from riskmin.assessment.intervals import MeanEstimate, Spread
from riskmin.assessment.scores import pool
from riskmin.assessment.study import Study
from riskmin.cluster.source import Source
from riskmin.data.given import GivenRows
from riskmin.estimators.erm import ERMClassifier, ERMRegressor
from riskmin.model import Model
from riskmin.model.class_heads import ClassHead
from riskmin.model.heads import HazardHead
from riskmin.selection.influence import ratio_values
from riskmin.selection.metrics import NAMES, kind_of

_BEST_LOSSES = {
    **dict.fromkeys(["error", "log_loss", "brier"], "logistic"),
    **dict.fromkeys(["mse", "rmse", "r2"], "squared"),
    "mae": "absolute",
}


def leading(assessment: Assessment, focus: Focus) -> Assessment:
    """Return the result that says most: a square gives way to its root, and a rare class to a ranking."""
    better = {"mse": ["rmse"], "error": ["auc", "average_precision"] * focus.rare}.get(assessment.metric, [])
    return next((assessment[name] for name in better if name in assessment.metrics), assessment)


def constant_score(model: Model, X: Any, y: Any, metric: str, side: dict[str, Any], positive: Any) -> float:
    """Return the training score of the best constant prediction, which a model must beat to be of use.

    `side` has the rows' weights and offset. If the model has an offset, the constant is added to it.
    """
    kind = kind_of(metric)
    if kind.task == "survival":
        return 0.5
    if kind.task == "classes" and (kind.form != "mean" or metric == "cost") and not model.needs_offset:
        return _of_one_label(study_of_targets(model, y, side.get("sample_weight"), positive), metric)
    blank = X.map(_blind) if isinstance(X, Source) else np.zeros((len(y), 1))
    constant = _best_constant(model, blank, y, metric, side)
    return evaluate(constant, blank, y, metric=metric, positive=positive, **side).estimate


def _best_constant(model: Model, blank: Any, y: Any, metric: str, side: dict[str, Any]) -> Any:
    head = model.head
    # An offset means something only on the scale of the model's own loss.
    loss = head.loss if model.needs_offset else _BEST_LOSSES.get(metric, head.loss)
    if not isinstance(head, ClassHead):
        return ERMRegressor(loss).fit(blank, y, **side)
    constant: Any = ERMClassifier(loss, class_weight=model.objective and model.objective.class_weight)
    if head.costs is not None:
        constant.costs = head.named_costs()  # They price its misses, and leave its labels alone.
    return constant.fit(blank, y, **side)


def gain_over_constant(model: Model, found: Assessment, y: Any, side: dict[str, Any]) -> MeanEstimate | None:
    """Return the best constant's loss less the model's, row for row on the tested rows.

    The interval of a loss is mostly about how many hard rows turn up, which the constant pays for too. None
    is for a metric in which the constant's score does not depend on the rows, or that cannot be repeated.
    """
    metric = found.metric
    is_loss = metric in NAMES and (kind_of(metric).form == "mean" or metric == "rmse")
    if found.tested is None or not is_loss or isinstance(model.head, HazardHead):
        return None
    parts, units, _ = found.tested
    losses = _constant_losses(model, y, metric, side, pool(parts).rows)
    paired = [replace(part, values=np.array([losses[part.rows], part.values[0]])) for part in parts]
    spread = Spread(units, over_pairs=False)
    if found.method == "forward":
        return spread.by_periods(paired)
    if found.method == "holdout":
        return spread.by_rows(pool(paired))
    return spread.crossed(pool(paired), zero_one=False)


def _constant_losses(model: Model, y: Any, metric: str, side: dict[str, Any], rows: Array) -> Array:
    """Return each row's part in the score that the best constant has on some `rows`."""
    study = study_of_targets(model, y, side.get("sample_weight"), None)
    if metric == "cost" and not model.needs_offset:
        assert study.interest.costs is not None
        prices = study.interest.costs[study.truth]
        return np.asarray(prices * (study.truth != np.bincount(study.truth, study.weights * prices).argmax()))
    blank = np.zeros((len(y), 1))
    constant = _best_constant(model, blank, y, metric, side)
    weights = study.sample.weights * (np.bincount(rows, minlength=len(y)) > 0)
    on_rows: dict[str, Any] = side | {"sample_weight": weights}
    tested = evaluate(constant, blank, y, metric=metric, **on_rows).tested
    assert tested is not None
    (scores,) = tested.parts
    return np.bincount(scores.rows, scores.values[0], len(y))


def usefulness_notes(found: Assessment | None, baseline: float, gain: MeanEstimate | None) -> list[str]:
    """Say so if a model predicts the tested rows no better than the best constant does."""
    # Later rows may be harder for a constant too, and a model may rank a rare class that it never names.
    if found is None or found.method == "forward" or ("auc" in found.metrics and found["auc"].low > 0.5):
        return []
    kind = kind_of(found.metric)
    where = "these rows"
    if gain is not None:
        baseline = found.estimate + gain.mean
        where = "the same rows"
    if found.estimate > baseline if kind.higher_is_better else found.estimate < baseline:
        return []
    return [
        f"The model is no better than a constant prediction, or hardly: its {kind.words} is "
        f"{found.estimate:.4g} on new data, and the best constant's {baseline:.4g} on {where}."
    ]


def _of_one_label(study: Study, metric: str) -> float:
    y = study.truth[study.rows]
    weights = study.weights[study.rows]
    (place, costs) = study.interest
    shares: Array = np.bincount(y, weights) / weights.sum()
    if metric == "auc":
        return 0.5
    if metric == "average_precision":
        return float(shares.mean() if place is None else shares[place])
    if metric == "cost":
        return float(shares @ costs - (shares * costs).max())
    said = np.full(len(y), shares.argmax() if place is None else place)
    return float(np.average(ratio_values(metric, y, said, weights, place), weights=weights))


def _blind(block: GivenRows) -> GivenRows:
    return block._replace(X=np.zeros((len(block.y), 1)))
