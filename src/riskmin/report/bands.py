"""Held-out rows in bands of their score, with what happened in each against what the model expected."""

import math

import numpy as np

from riskmin._types import Array
from riskmin.losses import Absolute, Pinball
from riskmin.model.heads import HazardHead
from riskmin.monitoring.watching import number
from riskmin.report.figures import Grid
from riskmin.report.subject import Subject

_MOST_BANDS = 10
_ROWS_A_BAND = 30
_HELD_OUT = "Each row was scored by models that had not seen it."


def band_of(scores: Array, weights: Array, count: int) -> Array:
    """Number so many bands of about equal weight, from the lowest scores up. Ties stay together."""
    _, ranks = np.unique(scores, return_inverse=True)
    sizes = np.bincount(ranks, weights)
    middles = (np.cumsum(sizes) - sizes / 2) / sizes.sum()
    bands = np.minimum((middles * count).astype(int), count - 1)
    return np.asarray(np.unique(bands, return_inverse=True)[1][ranks])


def _bands(scores: Array, weights: Array) -> list[Array]:
    bands = band_of(scores, weights, min(_MOST_BANDS, max(2, len(scores) // _ROWS_A_BAND)))
    return [np.flatnonzero(bands == band) for band in range(bands.max() + 1)]


def amount(size: float) -> str:
    """Return a count of rows, a weight or an exposure."""
    return f"{size:,.0f}" if size >= 100 else f"{size:.3g}"


def ratio(actual: float, expected: float) -> str:
    return f"{actual / expected:.2f}" if expected > 0 else "–"


def _span(scores: Array, pattern: str) -> str:
    return " to ".join(dict.fromkeys(format(end, pattern) for end in (scores.min(), scores.max())))


def pattern_for(values: Array) -> str:
    """Return a format with the same decimals for all values, which gives a typical one three digits."""
    size = float(np.mean(np.abs(values)))
    if not 1e-5 < size < 1e12:
        return ".3g"
    return f",.{max(0, 2 - math.floor(math.log10(size)))}f"


def score_bands(subject: Subject) -> Grid | None:
    """Return None for several targets, and for several classes of which none is of interest."""
    if isinstance(subject.model.head, HazardHead):
        return _of_events(subject)
    if subject.classes:
        return _of_a_class(subject)
    return _of_numbers(subject) if subject.sample.y.ndim == 1 else None


def _of_a_class(subject: Subject) -> Grid | None:
    held = subject.assessment.held_out
    label = subject.focus.label
    assert held is not None and held.classes is not None
    if label is None or (held.probabilities is None and held.scores.ndim > 1):
        return None
    place = held.classes.tolist().index(label)
    if held.probabilities is None:
        given = held.scores if place else -held.scores
    else:
        given = held.probabilities[:, place]
    rows, repeats = np.unique(held.rows, return_inverse=True)
    scores = np.bincount(repeats, given) / np.bincount(repeats)
    weights = subject.sample.weights[rows]
    marked = weights * (subject.sample.y[rows] == label)
    lines: list[tuple[str, ...]] = []
    found = 0.0
    for own in _bands(scores, weights)[::-1]:
        found += marked[own].sum() / (marked.sum() or 1)
        actual = f"{marked[own].sum() / weights[own].sum():.1%}"
        if held.probabilities is None:
            lines.append((_span(scores[own], pattern_for(scores)), f"{len(own):,}", actual, f"{found:.0%}"))
        else:
            expected = f"{np.average(scores[own], weights=weights[own]):.1%}"
            lines.append((_span(scores[own], ".1%"), f"{len(own):,}", expected, actual, f"{found:.0%}"))
    header: tuple[str, ...] = ("Score", "Rows", "Actual", "Found")
    if held.probabilities is not None:
        header = (f"Chance of “{label}”", "Rows", "Expected", "Actual", "Found")
    caption = (
        f"Actual is the share of “{label}” in a band, and found the share of all “{label}” that lie in it or "
        f"in those above it. {_HELD_OUT}"
    )
    return Grid("Score bands", header, lines, caption)


def _of_numbers(subject: Subject) -> Grid:
    rows = subject.tested_rows
    y = subject.sample.y[rows].astype(float)
    predicted = subject.assessment.predictions[rows]
    weights = subject.sample.weights[rows]
    loss = subject.model.head.loss
    lines: list[tuple[str, ...]] = []
    if isinstance(loss, Pinball | Absolute):
        quantile = loss.quantile if isinstance(loss, Pinball) else 0.5
        for own in _bands(predicted, weights)[::-1]:
            below = np.average(y[own] <= predicted[own], weights=weights[own])
            lines.append(
                (
                    _span(predicted[own], pattern_for(predicted)),
                    f"{len(own):,}",
                    f"{quantile:.1%}",
                    f"{below:.1%}",
                )
            )
        caption = f"The share of rows whose {subject.target} is at most its prediction. {_HELD_OUT}"
        return Grid("Score bands", ("Prediction", "Rows", "Expected", "Actual"), lines, caption)

    exposure = subject.exposure[rows]
    rates = predicted * weights / exposure
    pattern = pattern_for(rates)
    for own in _bands(rates, exposure)[::-1]:
        size = exposure[own].sum()
        expected = weights[own] @ predicted[own] / size
        actual = weights[own] @ y[own] / size
        gap = ratio(actual, expected) if subject.has_log_link else format(actual - expected, pattern)
        means = (format(expected, pattern), format(actual, pattern))
        lines.append((_span(rates[own], pattern), amount(size), *means, gap))
    comparison = "A/E" if subject.has_log_link else "A − E"
    header = ("Prediction", subject.exposure_name, "Expected", "Actual", comparison)
    return Grid(
        "Score bands", header, lines, f"Means of {subject.measure}, actual (A) and expected (E). {_HELD_OUT}"
    )


def expected_events(y: Array, scores: Array, weights: Array, strata: Array | None) -> Array:
    """Return each row's hazard over its time at risk, with Breslow's baseline for these scores."""
    expected = np.zeros(len(y))
    codes = np.zeros(len(y), int) if strata is None else np.unique(strata, return_inverse=True)[1]
    for own in np.split(np.argsort(codes, kind="stable"), np.cumsum(np.bincount(codes))[:-1]):
        times, last = np.unique(y[own, -2], return_inverse=True)
        first = np.searchsorted(times, y[own, 0], "right") if y.shape[1] == 3 else np.zeros(len(own), int)
        hazards = weights[own] * np.exp(scores[own] - scores[own].max())
        changes = np.bincount(last, hazards) - np.bincount(first, hazards, len(times) + 1)[1:]
        at_risk = np.cumsum(changes[::-1])[::-1]
        events = np.bincount(last, weights[own] * y[own, -1])
        steps = np.divide(events, at_risk, out=np.zeros(len(times)), where=at_risk > 0)
        cumulative = np.append(0, np.cumsum(steps))
        expected[own] = hazards * (cumulative[last + 1] - cumulative[first])
    return expected


def _of_events(subject: Subject) -> Grid:
    rows = subject.tested_rows
    y = subject.follow_up[rows]
    weights = subject.sample.weights[rows]
    scores = subject.assessment.predictions[rows]
    strata = None if subject.sample.strata is None else subject.sample.strata[rows]
    expected = expected_events(y, scores, weights, strata)
    hazards = np.exp(scores - np.median(scores))
    lines: list[tuple[str, ...]] = []
    for own in _bands(scores, weights)[::-1]:
        events = weights[own] @ y[own, -1]
        foreseen = expected[own].sum()
        cells = (f"{len(own):,}", f"{foreseen:,.1f}", number(events), ratio(events, foreseen))
        lines.append((_span(hazards[own], ".2f"), *cells))
    caption = "Actual (A) and expected (E) events, whose totals agree by design. "
    caption += f"Hazards are relative to the median row. {_HELD_OUT}"
    return Grid("Score bands", ("Hazard ratio", "Rows", "Expected", "Actual", "A/E"), lines, caption)
