"""The rows behind a picture of predictions, given as arrays or as the result of `assess`."""

from typing import Any, NamedTuple

import numpy as np

from riskmin._types import Array
from riskmin.assessment.result import Assessment
from riskmin.data.alignment import check_orders
from riskmin.errors import RiskminError
from riskmin.selection.metrics import relative_scores


class PlottedRows(NamedTuple):
    """Rows with a prediction. Scores can be compared only among the rows of one of the `splits`."""

    truth: Array
    given: Array
    weights: Array
    splits: Array
    classes: Array

    def sets(self, marked: Array) -> list[Array]:
        """Return the rows of each split that has both marked and other rows, or failing that all rows."""
        order = np.argsort(self.splits, kind="stable")
        parts = np.split(order, np.flatnonzero(np.diff(self.splits[order])) + 1)
        return [rows for rows in parts if 0 < marked[rows].sum() < len(rows)] or [order]

    def ranking(self, place: int) -> Array:
        """Return scores that are higher for the class at `place`."""
        wide = self.given if self.given.ndim > 1 else relative_scores(self.given)
        if wide.shape[1] != len(self.classes):
            raise RiskminError(f"y has {len(self.classes)} classes: give a column of scores for each.")
        return np.asarray(wide[:, place])

    def place_of(self, positive: Any) -> int:
        """Return the position of the class of interest, which by default is the second of two."""
        labels = self.classes.tolist()
        if positive is None and len(labels) == 2:
            return 1
        if positive not in labels:
            raise RiskminError(f"positive must name one of the classes {labels[:20]}, not {positive!r}.")
        return int(labels.index(positive))


def tested(y: Any, given: Any, sample_weight: Any, response: str) -> PlottedRows:
    """Keep the rows with a weight and a prediction. An assessment gives its `response`, split by split."""
    check_orders(y=y, predictions=given, sample_weight=sample_weight)
    truth = np.asarray(y)
    weights = np.ones(len(truth)) if sample_weight is None else np.asarray(sample_weight, dtype=float)
    held = given.held_out if isinstance(given, Assessment) else None
    if isinstance(given, Assessment) and (held is None or getattr(held, response) is None):
        raise RiskminError(
            f"This assessment has no {response}: assess one model on rows in memory, with a metric such as "
            "'brier' if the picture needs probabilities."
        )
    values = np.asarray(given if held is None else getattr(held, response))
    if not len(truth) == len(weights) == (len(values) if held is None else given.predictions.shape[0]):
        raise RiskminError(f"y has {len(truth):,} rows: give one prediction, and weight if any, for each.")
    classes = np.unique(truth[weights > 0])
    if held is None:
        rows = np.arange(len(truth))
        splits = np.zeros(len(truth), int)
    else:
        rows = held.rows
        splits = held.splits
        classes = classes if held.classes is None else held.classes
        values = classes[values] if response == "labels" and held.classes is not None else values
        values = relative_scores(values) if response == "scores" and held.classes is not None else values
        if response == "labels":  # Each row counts once, however often it was tested.
            weights = weights / np.maximum(np.bincount(rows, minlength=len(truth)), 1)
    kept = (values == values).reshape(len(values), -1).all(axis=1) & (weights[rows] > 0)
    if not kept.any():
        raise RiskminError("No row has a prediction to draw.")
    return PlottedRows(truth[rows][kept], values[kept], weights[rows][kept], splits[kept], classes)


def sweep(marked: Array, scores: Array, weights: Array) -> tuple[Array, Array]:
    """Return the weight of the marked and of the other rows above each cut-off, from the highest down."""
    _, rank = np.unique(-scores, return_inverse=True)
    hits, alarms = (np.append(0, np.cumsum(np.bincount(rank, weights * side))) for side in (marked, ~marked))
    return hits, alarms


def gains(rows: PlottedRows, place: int, shares: Array) -> Array:
    """Return how much of a class lies in each top share of the rows, ranked within their splits."""
    marked = rows.truth == rows.classes[place]
    scores = rows.ranking(place)
    if not marked.any():
        raise RiskminError(f"No scored row is of the class {rows.classes.tolist()[place]!r}.")
    sweeps = [sweep(marked[own], scores[own], rows.weights[own]) for own in rows.sets(marked)]
    found = sum(np.interp(shares * (hits + alarms)[-1], hits + alarms, hits) for hits, alarms in sweeps)
    return np.asarray(found / sum(hits[-1] for hits, _ in sweeps))
