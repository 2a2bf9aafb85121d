"""Pictures of a classifier in two columns: its boundary, and an SVM's margins, support vectors and slack."""

from collections.abc import Callable, Sequence
from typing import Any

import narwhals as nw
import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import ListedColormap
from matplotlib.lines import Line2D
from scipy import sparse

from riskmin._types import Array
from riskmin.data.alignment import check_orders
from riskmin.errors import RiskminError
from riskmin.estimators.unwrapping import as_model, layers
from riskmin.model.class_heads import ClassHead
from riskmin.plots import _style
from riskmin.plots._style import COLORS, GREY, INK

_MARKERS = "os^vDP*X"
_LEGEND = {"fontsize": "x-small", "loc": "upper center", "ncols": 3, "columnspacing": 1, "handletextpad": 0.4}
_MOST_DOTS = 1000
_GRID = 151
_TOUCHING = 1e-3


def boundary(
    model: Any, X: Any, y: Any, *, names: Sequence[str] | None = None, ax: Axes | None = None
) -> Axes:
    """Draw the rows of a two-column table over the regions that a fitted classifier gives each class.

    For a two-class SVM it adds the margins, rings the support vectors, and joins each row that has slack to
    its own margin. Beyond 1,000 rows the dots are a sample.

    Parameters
    ----------
    model : classifier or pipeline
    X, y : array-like
        The rows that it was fitted on. Rings are drawn only if there are as many.
    names : two strings, optional
        For the axes, in place of the names of the columns.
    ax : Axes, optional

    Examples
    --------
    >>> import riskmin as rm
    >>> X, y = rm.theory.TwoGaussians(distance=3).sample(40)
    >>> ax = rm.plots.boundary(rm.SVC(kernel="linear").fit(X, y), X, y)
    """
    check_orders(X=X, y=y)
    points, like_X, own_names = _two_columns(X)
    learner = layers(model)[-1]
    truth = np.ravel(y)
    if not hasattr(learner, "classes_") or len(truth) != len(points):
        raise RiskminError("This plot needs a fitted classifier, and one label in y for each row of X.")
    classes = np.asarray(learner.classes_)
    ax = _style.one_axes(ax)
    spans = np.where(np.ptp(points, axis=0) > 0, np.ptp(points, axis=0), 1.0)
    # The top is left free for the legend.
    low = points.min(axis=0) - 0.07 * spans
    high = points.max(axis=0) + [0.07, 0.25] * spans
    extra = ((high - low).max() - (high - low)) / 2 * _alike(spans)
    sides = np.linspace(low - extra, high + extra, _GRID).T
    grid = like_X(np.stack(np.meshgrid(*sides), axis=-1).reshape(-1, 2))
    shown = _style.some_rows(len(points), _MOST_DOTS)
    keys: dict[str, Any] = {}
    size = float(np.clip(3000 / len(shown), 7, 26))
    if len(classes) == 2 and hasattr(model, "decision_function") and not getattr(learner, "costs", None):
        scores = np.reshape(model.decision_function(grid), (_GRID, _GRID))
        ax.contourf(*sides, scores, [-1e300, 0, 1e300], colors=COLORS[:2], alpha=0.08)
        _level(ax, sides, scores, 0, colors=INK, linewidths=1.6)
        is_svm = getattr(learner, "slack_", None) is not None or hasattr(learner, "support_")
        head = as_model(model).head
        if is_svm and isinstance(head, ClassHead) and not head.deciding:  # That moves the margins off ±1.
            for level in (-1, 1):
                _level(ax, sides, scores, level, colors=GREY, linewidths=1, linestyles="dashed")
            keys["margin"] = Line2D([], [], color=GREY, linewidth=1, linestyle="dashed")
            signs = np.where(truth[shown] == classes[1], 1.0, -1.0)
            segments = _slack(lambda at: model.decision_function(like_X(at)), points[shown], signs, spans)
            if len(segments):
                ax.add_collection(LineCollection(list(segments), colors=INK, linewidths=0.7, alpha=0.5))
                keys["slack"] = Line2D([], [], color=INK, linewidth=0.7, alpha=0.5)
    else:
        regions = np.searchsorted(classes, model.predict(grid)).reshape(_GRID, _GRID) % len(COLORS)
        shades: dict[str, Any] = {"cmap": ListedColormap(COLORS), "vmin": -0.5, "vmax": len(COLORS) - 0.5}
        ax.imshow(regions, extent=tuple(sides[:, [0, -1]].flat), origin="lower", alpha=0.13, **shades)
    dots = []
    for index, label in enumerate(classes):
        marker = _MARKERS[(index + index // len(COLORS)) % len(_MARKERS)]
        across, up = points[shown][truth[shown] == label].T
        dots.append(
            ax.scatter(across, up, size, color=_style.color(index), marker=marker, linewidths=0, zorder=3)
        )
    rings = _support(learner, len(points), shown)
    if len(rings):
        ring: dict[str, Any] = {"facecolors": "none", "edgecolors": INK, "linewidths": min(0.9, size / 25)}
        keys["support vector"] = ax.scatter(points[rings, 0], points[rings, 1], 4 * size, zorder=4, **ring)
    # Margins look perpendicular only if a step is as long across as it is up.
    ax.set(xlim=sides[0, [0, -1]], ylim=sides[1, [0, -1]], aspect="equal" if _alike(spans) else "auto")
    _style.finish(ax, *(own_names if names is None else names))
    listed = dots[:9]
    labels = [*map(_style.short, classes[: len(listed)]), *keys]
    _style.legend(ax, [*listed, *keys.values()], labels, **_LEGEND)
    return ax


def _two_columns(X: Any) -> tuple[Array, Callable[[Array], Any], list[str]]:
    """Return X as numbers, a function that puts other numbers in X's kind of container, and two names."""
    frame = nw.from_native(X, eager_only=True, pass_through=True)
    try:
        points = np.asarray(X.toarray() if sparse.issparse(X) and X.shape[1] == 2 else X, dtype=float)
    except (TypeError, ValueError):
        points = np.empty(0)
    if points.ndim != 2 or points.shape[1] != 2 or not len(points) or not np.isfinite(points).all():
        raise RiskminError(
            "A boundary is drawn in two columns of numbers: fit a model on just two, without gaps."
        )
    if not isinstance(frame, nw.DataFrame):
        return points, sparse.csr_array if sparse.issparse(X) else np.asarray, ["x0", "x1"]

    def like_X(values: Array) -> Any:
        columns = dict(zip(frame.columns, values.T, strict=True))
        return nw.from_dict(columns, backend=frame.implementation).to_native()

    return points, like_X, list(frame.columns)


def _alike(spans: Array) -> bool:
    return bool(spans.max() < 2.5 * spans.min())


def _level(ax: Axes, sides: Array, scores: Array, level: float, **style: Any) -> None:
    if scores.min() < level < scores.max():
        ax.contour(*sides, scores, [level], **style)


def _support(learner: Any, count: int, shown: Array) -> Array:
    support = np.asarray(getattr(learner, "support_", []), dtype=int)
    fitted_rows = getattr(learner, "slack_", None)
    same_rows = support.max(initial=0) < count if fitted_rows is None else len(fitted_rows) == count
    return np.intersect1d(support, shown) if same_rows else support[:0]


def _slack(score: Callable[[Array], Array], points: Array, signs: Array, spans: Array) -> Array:
    """Return a segment from each row with slack to its margin, found by Newton's method on sign·score = 1."""
    short = signs * score(points) < 1 - _TOUCHING
    starts = points[short]
    signs = signs[short]
    if not len(starts):
        return starts
    units = np.full(2, spans.max()) if _alike(spans) else spans
    ends = starts.copy()
    for _ in range(25):
        here = score(ends)
        if np.abs(signs - here).max() < _TOUCHING:
            break
        slopes = np.column_stack([(score(ends + 1e-5 * step) - here) / 1e-5 for step in np.diag(units)])
        steepness = np.maximum(np.linalg.norm(slopes, axis=1), 1e-12)
        # A curved boundary needs short steps, or they would jump over the margin.
        lengths = np.clip((signs - here) / steepness, -0.1, 0.1)
        ends += (lengths / steepness)[:, None] * slopes * units
    return np.asarray(np.stack([starts, ends], axis=1)[np.abs(signs - score(ends)) < 10 * _TOUCHING])


def budgets(X: Any, y: Any, values: Sequence[float], *, model: Any = None, axes: Any = None) -> list[Axes]:
    """Fit an SVM to two columns for each slack budget in `values`, and draw their boundaries in a row.

    `model` is an `SVC` that gives the other settings; by default it is linear. `axes` needs a panel for each.

    Examples
    --------
    >>> import riskmin as rm
    >>> X, y = rm.theory.TwoGaussians(distance=5).sample(30)
    >>> len(rm.plots.budgets(X, y, [2, 5, 10]))
    3
    """
    from sklearn.base import clone

    from riskmin.estimators.svm import SVC

    _two_columns(X)
    model = SVC(kernel="linear") if model is None else model
    if not isinstance(model, SVC) or np.ndim(values) != 1 or not len(values):
        raise RiskminError("Give a list of one or more budgets, and as model a riskmin.SVC or nothing.")
    fits = [clone(model).set_params(budget=value).fit(X, y) for value in values]
    panels = _style.many_axes(axes, len(fits), len(fits), (3.4, 3.6))
    for index, (ax, value, fit) in enumerate(zip(panels, values, fits, strict=True)):
        boundary(fit, X, y, ax=ax)
        title = f"budget {value:g}\nmargin {fit.margin_:.2g}, {len(fit.support_)} support vectors"
        ax.set_title(title, fontsize="medium")
        if index < len(fits) - 1 and (key := ax.get_legend()) is not None:
            key.remove()
        if index:
            ax.set_ylabel("")
    return panels
