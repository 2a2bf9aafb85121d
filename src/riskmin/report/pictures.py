"""The plots that apply to a model, each as an SVG image inside a data address.

An image is a document of its own that can run no script and fetch nothing, and its text is drawn by the
browser, so names in any script are shown.
"""

import base64
import io
import logging
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from riskmin.estimators.unwrapping import reach
from riskmin.model.heads import HazardHead
from riskmin.report.bands import band_of
from riskmin.report.subject import Subject
from riskmin.tables.coding import Coding
from riskmin.theory.learning import LearningCurve

Drawing = tuple[str, str, Callable[..., Any]]
_MOST_EFFECTS = 5
_RISKS = ["low risk", "middle", "high risk"]
_ROWS_THAT_FIT = 18
_ROWS_AN_INCH = 7


@dataclass(frozen=True)
class Picture:
    """A plot with its title, a caption that says how to read it, and the image."""

    title: str
    caption: str
    source: str


@contextmanager
def quiet_matplotlib() -> Iterator[None]:
    """Load Matplotlib without its complaints about a read-only home, with which it copes."""
    logger = logging.getLogger("matplotlib")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        import matplotlib.style

        settings = {"svg.fonttype": "none", "svg.hashsalt": "riskmin", "font.size": 10.5}
        with matplotlib.style.context(["default", settings]), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
            yield
    finally:
        logger.setLevel(level)


def pictures(subject: Subject, curve: LearningCurve | None) -> dict[str, list[Picture]]:
    """Return the pictures of each section of the page. Call it inside `quiet_matplotlib`."""
    sections = {
        "reasons": _reasons(subject),
        "decisions": _classes(subject) if subject.classes else _numbers(subject),
        "method": _choices(subject, curve),
    }
    return {name: [_picture(*drawing) for drawing in drawings] for name, drawings in sections.items()}


def _picture(title: str, caption: str, draw: Callable[..., Any]) -> Picture:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(4.6, 3.5), layout="constrained")
    image = io.BytesIO()
    draw(ax=(ax := figure.add_subplot()))
    if (rows := len(ax.get_yticks())) > _ROWS_THAT_FIT:  # A long list of categories gets a taller picture.
        figure.set_figheight(1 + rows / _ROWS_AN_INCH)
        ax.tick_params(axis="y", labelsize="small")
    figure.savefig(image, format="svg", metadata=dict.fromkeys(["Date", "Creator", "Format", "Type"]))
    return Picture(title, caption, "data:image/svg+xml;base64," + base64.b64encode(image.getvalue()).decode())


def _reasons(subject: Subject) -> Iterator[Drawing]:
    from riskmin import plots

    if isinstance(reasons := subject.reasons, str) or not reasons.importance.any():
        return
    caption = (
        f"How far each column moves the {reasons.scale}, over {len(reasons.contributions):,} "
        "rows. This is what the model relies on, which need not be a cause."
    )
    yield "Importance", caption, partial(plots.importance, reasons)
    caption = "The change from the average when only this column is known."
    for place in np.argsort(-reasons.importance, kind="stable")[:_MOST_EFFECTS].tolist():
        if reasons.importance[place] > 0:
            draw = partial(plots.effect, reasons, reasons.columns[place], positive=subject.focus.label)
            yield f"Effect of {subject.with_unit(reasons.columns[place])}", caption, draw
            caption = ""


def _held_out_rows(subject: Subject) -> tuple[Any, str]:
    held = subject.assessment.held_out
    assert held is not None
    rows = np.unique(held.rows)
    return rows, f"{len(rows):,} rows, each predicted by models that had not seen it"


def _numbers(subject: Subject) -> Iterator[Drawing]:
    from riskmin import plots

    if isinstance(subject.model.head, HazardHead):
        yield from _risk_groups(subject)
        return
    if subject.has_exposure:  # Counts that are mostly 0 have no residuals to read, and the bands say more.
        return
    if subject.ranges is not None:
        caption = "Some rows, each predicted by models that had not seen it, with a 90% range around that."
        yield "Ranges", caption, partial(plots.ranges, *subject.ranges)
    y = subject.sample.y
    scores = subject.assessment.predictions
    words = _held_out_rows(subject)[1]
    outputs = zip(y.reshape(len(y), -1).T[:4], scores.reshape(len(y), -1).T, strict=False)
    for index, (truth, predicted) in enumerate(outputs):
        caption = f"{words}. A bend is a pattern that the model missed; a fan means uneven noise."
        title = "Residuals" + (f" of output {index + 1}" if y.ndim > 1 else "")
        yield title, caption, partial(plots.residuals, truth, predicted)


def _risk_groups(subject: Subject) -> Iterator[Drawing]:
    from riskmin import plots
    from riskmin.inference import kaplan_meier

    rows = subject.tested_rows
    y = subject.follow_up[rows]
    weights = subject.sample.weights[rows]
    bands = band_of(subject.assessment.predictions[rows], weights, len(_RISKS))
    if bands.max() + 1 < len(_RISKS) or not y[:, -1].any():
        return
    start = y[:, 0] if y.shape[1] == 3 else None
    curves = kaplan_meier(y[:, -2], y[:, -1], bands, start=start, sample_weight=weights)
    caption = f"The share still without the event, for each third of the rows. Time is in {subject.units}."
    yield "Survival by predicted risk", caption, partial(plots.survival, curves.to_frame(), labels=_RISKS)


def _classes(subject: Subject) -> Iterator[Drawing]:
    from riskmin import plots

    sample = subject.sample
    label = subject.focus.label
    (rows, words) = _held_out_rows(subject)

    def drawn(plot: Callable[..., Any], **options: Any) -> Callable[..., Any]:
        return partial(plot, sample.y, subject.assessment, sample_weight=sample.given_weights, **options)

    if subject.has_probabilities:
        caption = "On the diagonal, the probabilities mean what they say. The bars allow for chance."
        yield "Calibration", caption, drawn(plots.calibration, positive=label)
    if label in sample.y[rows].tolist():
        caption = "What is found by working down the rows from the highest score. Chance is the diagonal."
        yield "Lift", caption, drawn(plots.lift, positive=label)
    if subject.has_probabilities and subject.costs and len(subject.classes) == 2:
        caption = "What each cut-off would have cost on new rows. The model uses the marked one."
        yield "Cost", caption, drawn(plots.cost_curve, costs=subject.costs)
    caption = f"{words}{', by weight' if sample.weighted else ''}. Off the diagonal are the mistakes."
    yield "Confusion matrix", caption, drawn(plots.confusion)
    if len(np.unique(sample.y[rows])) > 1:
        caption = "What each cut-off on the score would catch, against its false alarms."
        caption += " Each class stands against the rest; the weakest are named." * (len(subject.classes) > 2)
        yield "ROC curve", caption, drawn(plots.roc, positive=label if len(subject.classes) == 2 else None)


def _choices(subject: Subject, curve: LearningCurve | None) -> Iterator[Drawing]:
    from riskmin import plots
    from riskmin.plots.tuning import tree_counts

    model = subject.model
    sample = subject.sample
    if (
        subject.classes
        and model.encoder.feature_count() == 2
        and sample.offset is None
        and not isinstance(model.encoder, Coding)
    ):
        caption = "The regions that the final model gives each class, under the rows that it learned from."
        learner, features = reach(subject.estimator, sample.X)
        names = model.encoder.feature_names()
        yield "Boundary", caption, partial(plots.boundary, learner, features, sample.y, names=names)
    if model.tuning is not None and tree_counts(model.tuning)[model.tuning.best]:
        caption = "Too few trees miss signal, and too many follow noise."
        yield "Validation curve", caption, partial(plots.validation_curve, model)
    elif model.tuning is not None and len(model.tuning.alphas) > 1:
        caption = (
            "Too weak a penalty follows noise, and too strong a one misses signal. "
            "The chosen point looks better here than it will do on new data."
        )
        yield "Validation curve", caption, partial(plots.validation_curve, model)
        if model.tuning.path is not None:
            caption = (
                "How the coefficients shrink as the penalty grows. The largest at the chosen alpha are named."
            )
            yield "Coefficient path", caption, partial(plots.coefficient_path, model)
    if curve is not None and len(curve.sizes) > 1:
        caption = (
            f"The chosen model, refitted on up to {curve.sizes[-1]:,} rows without a new search. "
            "Where the two lines have met, more rows change little."
        )
        yield "Learning curve", caption, partial(plots.learning_curve, curve)
