"""The rating table. Under a log link effects multiply, so each level is a factor on a base level."""

from typing import NamedTuple

import numpy as np

from riskmin._types import Array
from riskmin.kernels.products import as_dense
from riskmin.monitoring.watching import number
from riskmin.profiles.profile import ColumnKind
from riskmin.report.bands import amount, band_of, ratio
from riskmin.report.columns import level_name
from riskmin.report.figures import Grid
from riskmin.report.subject import ColumnValues, Subject

_COLUMNS_RATED = 12
_MOST_LEVELS = 25

# A number with more values is cut into so many bands.
_BANDS = 6
_FEW_VALUES = 10

_BACKGROUND_ROWS = 100  # Where columns interact, a factor is the geometric mean over so many rows.
_MOST_CELLS = 20_000_000


class Rating(NamedTuple):
    introduction: str
    tables: list[Grid]


class _Level(NamedTuple):
    """Some `rows` of the `Columns`, and the one of them whose value the factor is taken at."""

    name: str
    rows: Array
    example: int


def _levels(columns: ColumnValues, column: int, exposure: Array) -> list[_Level]:
    watch = columns.watch
    values = columns.values[:, column]
    known = np.flatnonzero(~np.isnan(values))
    known = known[np.argsort(values[known], kind="stable")]
    distinct, codes = np.unique(values[known], return_inverse=True)
    is_category = watch.profile.kinds[column] == ColumnKind.CATEGORY
    if not is_category and len(distinct) > _FEW_VALUES:
        codes = band_of(values[known], exposure[known], _BANDS)
    levels = []
    for rows in np.split(known, np.flatnonzero(np.diff(codes)) + 1) if len(known) else ():
        example = rows[np.searchsorted(np.cumsum(exposure[rows]), exposure[rows].sum() / 2)]
        low, name, high = (level_name(watch, column, values[row]) for row in (rows[0], example, rows[-1]))
        if low != high:
            name = f"{low} to {high}, at {name}"
        levels.append(_Level(name, rows, example))
    if len(gaps := np.flatnonzero(np.isnan(values))):
        levels.append(_Level("(missing)", gaps, gaps[0]))
    return levels


def _features_of(subject: Subject, columns: ColumnValues, column: int) -> Array:
    return np.flatnonzero(subject.model.encoder.owners() == columns.watch.profile.places[column])


def _mean_scores(subject: Subject, background: Array, own: Array, examples: Array) -> Array:
    """Return the mean score of the background when its features `own` are those of each example."""
    rows = np.repeat(background[None], len(examples), axis=0)
    rows[:, :, own] = examples[:, None, own]
    scores = subject.model.function.scores(rows.reshape(-1, background.shape[1]))
    return np.asarray(scores[:, 0].reshape(len(examples), -1).mean(axis=1))


def _table(subject: Subject, columns: ColumnValues, column: int, background: Array) -> tuple[Grid, int]:
    """Return a column's table, and the example of its base level."""
    exposure = subject.exposure[columns.rows]
    levels = _levels(columns, column, exposure)
    sizes = np.array([exposure[level.rows].sum() for level in levels])
    shown = np.sort(np.argsort(-sizes, kind="stable")[:_MOST_LEVELS])
    base = int(sizes[shown].argmax())
    examples = as_dense(columns.features[[levels[at].example for at in shown]])
    scores = _mean_scores(subject, background, _features_of(subject, columns, column), examples)
    predicted = subject.assessment.predictions[columns.rows]
    weights = subject.sample.weights[columns.rows] * ~np.isnan(predicted)
    actual = weights * subject.sample.y[columns.rows].astype(float)
    expected = weights * np.nan_to_num(predicted)
    scale = subject.exposure.sum() / exposure.sum()
    lines: list[tuple[str, ...]] = []
    for place, at in enumerate(shown):
        level = levels[at]
        name = f"{level.name} (base)" if place == base else level.name
        fit = ratio(actual[level.rows].sum(), expected[level.rows].sum())
        lines.append((name, amount(scale * sizes[at]), f"{np.exp(scores[place] - scores[base]):.3f}", fit))
    caption = f"The {len(shown)} largest of {len(levels):,} levels." if len(shown) < len(levels) else ""
    header = ("Level", subject.exposure_name, "Factor", "A/E")
    return Grid(columns.watch.names()[column], header, lines, caption), levels[shown[base]].example


def rating(subject: Subject) -> Rating | None:
    """Return None unless the model predicts one number through a log link."""
    if not subject.has_log_link or subject.sample.y.ndim > 1 or (columns := subject.columns) is None:
        return None
    model = subject.model
    is_product = model.function.terms() is not None
    count = 1 if is_product else min(_BACKGROUND_ROWS, len(columns.rows))
    if not columns.order or count * _MOST_LEVELS * model.encoder.feature_count() > _MOST_CELLS:
        return None
    background = as_dense(columns.features[np.linspace(0, len(columns.rows) - 1, count).astype(int)])
    bases = background.copy()
    tables = []
    for column in columns.order[:_COLUMNS_RATED]:
        table, example = _table(subject, columns, column, background)
        tables.append(table)
        own = _features_of(subject, columns, column)
        bases[:, own] = as_dense(columns.features[[example]])[:, own]
    text = f"A column's base level is the one with the most {subject.exposure_name.lower()}. "
    if len(tables) == len(model.encoder.column_names()):
        rate = number(np.exp(model.function.scores(bases[:1])[0, 0]))
        text += f"With every column at its base, the model predicts {rate} for {subject.measure}. "
    else:
        text += f"These are the {len(tables)} columns that matter most. "
    if is_product:
        text += "Any other level multiplies the prediction by its factor. "
    else:
        text += "Columns interact in this model, so each factor is an average over the other columns. "
    text += "A/E is actual over expected, on rows that the models had not seen."
    if len(columns.rows) < np.count_nonzero(subject.sample.weights):
        text += f" The figures are estimated from {len(columns.rows):,} rows drawn at random."
    return Rating(text, tables)
