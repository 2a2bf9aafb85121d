"""From a function's scores to what `predict` gives, with one rule for each kind of head."""

from functools import singledispatch
from typing import Any

import numpy as np
from scipy import special

from riskmin._types import Array
from riskmin.exports.nodes import Node, across, at_least, at_most, curve, each, join, singles, total
from riskmin.losses.links import IDENTITY, LARGEST_EXPONENT, LOG, LOGIT, PROBIT, Link
from riskmin.losses.ordinal import NARROWEST
from riskmin.model import Head
from riskmin.model.bounds import Bounds
from riskmin.model.calibration import LARGEST_LOG_ODDS, LEAD, Calibration, pair_sides
from riskmin.model.class_heads import ClassHead, OrderedHead
from riskmin.model.heads import MeanHead

# Between these, polynomials of this degree give a probit's log-odds to 1e-11. Beyond, it is 0 or 1 to 1e-19.
_PROBIT_KNOTS = np.linspace(-9, 9, 19)
_PROBIT_DEGREE = 9


def raw_of(head: Head, scores: Node, features: list[Node]) -> Node:
    """Do as `Head.raw` does."""
    if isinstance(head, MeanHead) and head.bounds is not None:
        return _bounded(scores, head.bounds, features)
    if isinstance(head, OrderedHead):
        return scores - head.thresholds
    return scores


@singledispatch
def outputs_of(head: Head, raw: Node) -> dict[str, Node]:
    """Return the prediction, and then any probabilities or score. Unless it has classes, it is a number."""
    return {"prediction": _mean(head.loss.link, raw)}


@outputs_of.register
def _decisions(head: ClassHead, raw: Node) -> dict[str, Node]:
    scores = _by_class(head, raw, head.deciding)
    label = Node("argmax", (scores if head.costs is None else scores + np.log(head.costs),))
    if head.calibration and not head.calibration.decides:
        probabilities = _softmax(_by_class(head, raw, head.calibration))
        return {"prediction": label, "probability": _led_by(label, probabilities)}
    if head.has_probabilities:
        return {"prediction": label, "probability": _softmax(scores)}
    if raw.width == 1:
        return {"prediction": label, "score": raw}
    return {"prediction": label}


def _slack(bounds: Bounds, direction: int, columns: list[Node]) -> Node:
    """Return how far the low or the high bound gives way."""
    parts = []
    periods = zip(bounds.times, bounds.starts, bounds.ends, *bounds.paces(direction), strict=True)
    for column, start, end, before, after in periods:
        moment = each("fill", columns[column], start)
        parts += [at_least(each("sub", start, moment), 0) * before, at_least(moment - end, 0) * after]
    return total(parts)


def _bounded(raw: Node, bounds: Bounds, features: list[Node]) -> Node:
    """Do as `Bounds.apply` does."""
    low: Any = bounds.low
    high: Any = bounds.high
    if len(bounds.times):
        columns = singles(features)
        low = each("sub", low, _slack(bounds, -1, columns))
        high = _slack(bounds, 1, columns) + high
        low = at_least(low, bounds.floor) if np.isfinite(bounds.floor) else low
        high = at_most(high, bounds.ceiling) if np.isfinite(bounds.ceiling) else high
    if np.isfinite(bounds.low):
        raw = at_least(raw, low)
    return at_most(raw, high) if np.isfinite(bounds.high) else raw


def _mean(link: Link, raw: Node) -> Node:
    if link is IDENTITY:
        return raw
    if link is LOG:
        return each("exp", at_most(raw, LARGEST_EXPONENT))
    log_odds = raw if link is LOGIT else _probit_log_odds(raw)
    return each("div", 1, each("exp", at_most(log_odds * -1, LARGEST_EXPONENT)) + 1)


def _by_class(head: ClassHead, raw: Node, calibration: Calibration | None) -> Node:
    """Return a score for each class, whose softmax is its probability if it has one."""
    classes = len(head.classes)
    by_pairs = len(head.pairs) > 1
    scores = raw
    if head.loss.link is PROBIT and (by_pairs or not calibration):
        scores = _probit_log_odds(raw)
    if isinstance(head, OrderedHead):
        scores = _levels(head, raw)
    elif by_pairs and head.loss.has_probabilities:
        scores = _coupled(scores, classes)
    elif by_pairs and calibration and calibration.sharpness is not None:
        scores = _coupled(scores * calibration.sharpness, classes)
    elif by_pairs:
        scores = _votes(raw, classes)
    if calibration:
        scores = scores * calibration.slope + calibration.intercepts
    return scores @ np.array([[0.0, 1.0]]) if scores.width == 1 else scores


def _softmax(scores: Node) -> Node:
    weights = each("exp", scores - Node("largest", (scores,)))
    return weights / across(weights)


def _led_by(label: Node, shares: Node) -> Node:
    """Pool the label with the classes above it. Without sorting, each class is tried as the last of those."""
    others = each("above", each("abs", label - np.arange(shares.width)), 0.5)
    own = each("sub", 1, others)
    levels = [mine := across(shares * own)]
    for at in range(shares.width):
        pool = others * each("sub", 1, each("above", shares[at], shares))
        levels.append((mine + across(shares * pool)) / (across(pool) + 1))
    level = Node("largest", (join(levels),))
    pooled = own * level + others * at_most(shares, level * (1 - LEAD))
    return pooled / across(pooled)


def _probit_log_odds(raw: Node) -> Node:
    def log_odds(f: Array) -> Array:
        return np.asarray(special.log_ndtr(f) - special.log_ndtr(-f))

    places = np.eye(raw.width)
    return total(
        curve(raw[at], log_odds, _PROBIT_KNOTS, _PROBIT_DEGREE) @ places[[at]] for at in range(raw.width)
    )


def _levels(head: OrderedHead, above: Node) -> Node:
    """Return the scores of ordered classes, from the log-odds of being above each threshold."""
    assert head.thresholds is not None
    ranks = head.ranks
    if len(ranks) == 2:
        return above * head.direction
    size = each("abs", above)
    count = above.width
    below = (above + size) * -0.5 - each("log", each("exp", size * -1) + 1)
    room = np.pad(np.log(-np.expm1(np.minimum(-np.diff(head.thresholds), -NARROWEST))), 1)
    upper = np.eye(count, count + 1)[:, ranks]
    lower = np.eye(count, count + 1, 1)[:, ranks]
    return total([below @ upper, (below + above) @ lower, room[ranks]])


def _coupled(log_odds: Node, classes: int) -> Node:
    negative, positive, _ = pair_sides(classes)
    against, towards = (each("exp", at_most(log_odds * sign, LARGEST_LOG_ODDS)) for sign in (-1, 1))
    return each("log", total([1, against @ positive, towards @ negative])) * -1


def _votes(raw: Node, classes: int) -> Node:
    negative, _, signs = pair_sides(classes)
    confidence = raw @ signs
    ties = confidence / (each("abs", confidence) * 3 + 3)
    return total([each("above", raw, 0) @ signs, negative.sum(axis=0), ties])
