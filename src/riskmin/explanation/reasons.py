"""`explain`, and what it returns."""

from collections.abc import Callable
from copy import copy
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from riskmin._names import check_count, unknown
from riskmin._terminal import printable
from riskmin._threads import thread_budget
from riskmin._types import Array, Matrix
from riskmin.assessment.sample import for_each_row, numbers
from riskmin.data.alignment import check_orders
from riskmin.data.targets import read_survival
from riskmin.errors import RiskminError
from riskmin.estimators.unwrapping import as_model
from riskmin.explanation.choice import check_explainable, game_of, shares_in_steps
from riskmin.explanation.games import Game
from riskmin.explanation.words import WORDS_NAMED, strongest_words, text_places
from riskmin.kernels.products import as_dense
from riskmin.model import Model
from riskmin.model.heads import HazardHead
from riskmin.model.overview import html_table
from riskmin.selection.concordance import concordance, with_strata
from riskmin.tables.encoding import Encoding

_CURVE_POINTS = 40
_MOST_CATEGORIES = 100
_COLUMNS_SHOWN = 15
_MOST_VALUES = 2**28  # Which is 2 GB.


class Effect(NamedTuple):
    """Some `values` of a column, and the `effects` on the score of knowing each and nothing else.

    Numbers and dates rise, and categories come commonest first. A gap stands last, as NaN, NaT or None.
    """

    values: Array
    effects: Array


class Explanation:
    """How each source column moves a model's score away from its baseline.

    Attributes
    ----------
    columns : list of str
        The source columns that the model reads.
    contributions : ndarray
        Rows × columns, and a last axis for the outputs if there are several.
    baseline : float or ndarray
        With a row's contributions it adds up to the row's score.
    importance : ndarray
        Each column's mean absolute contribution.
    error_rise : ndarray or None
        Given `y`, how much the error grows when a column is shuffled: the mean squared error, or for classes
        the Brier score, or without probabilities the error rate, and for survival the discordance. It is
        honest on unseen rows.
    exact : bool
        False if the contributions are estimates. They add up either way.
    scale : str
        What the score is, such as "log-odds".
    classes : ndarray or None
        Those of a classifier.
    """

    def __init__(self, model: Model, game: Game, X: Any, features: Matrix, y: Any) -> None:
        self._model = model
        self._game = game
        self._X = X
        self._explained = X  # `_X` may become other rows, for the effect curves.
        self._features = features
        self.columns = model.encoder.column_names()
        self.exact = game.exact
        self.scale = model.head.scale
        self.classes = model.classes
        if features.shape[0] * len(self.columns) * len(game.baseline) > _MOST_VALUES:
            raise RiskminError(
                f"The contributions of {len(self.columns):,} columns to {features.shape[0]:,} rows would "
                "take over 2 GB: explain fewer rows at a time."
            )
        baseline = game.baseline
        shares = np.empty((features.shape[0], len(self.columns), len(baseline)))
        for some, found in shares_in_steps(model, game, features):
            shares[some] = found
        self.contributions = _flat(shares)
        self.baseline = float(baseline[0]) if len(baseline) == 1 else baseline
        self.importance = np.abs(shares).mean(axis=(0, 2))
        self.error_rise = None if y is None else _error_rises(model, features, y)

    def effect(self, column: str | int) -> Effect:
        """Return a column's effect curve, at values that the explained rows hold.

        It is the mean score of the background rows when the column has that value, less the baseline: the
        partial dependence. `column` is a name, or a position in `columns`.
        """
        place = self._place(column)
        values = self._values(place)
        rows = _typical_rows(values)
        with thread_budget(self._model.n_jobs):
            effects = self._game.alone(self._features[rows], place)
        return Effect(values.gather(rows).to_numpy(), _flat(effects))

    def words(self, column: str | int, most: int = WORDS_NAMED) -> list[list[str]]:
        """Return for each row the words of a column of sentences that push most the way of its contribution.

        They are in lower case, the strongest first, and at `most` so many.
        """
        place = self._place(column)
        if place not in text_places(self._model):
            raise RiskminError(
                f"The model does not read {self.columns[place]!r} as sentences, so it has no words: see its "
                "`effect`."
            )
        shares = self.contributions[:, place].reshape(len(self.contributions), -1)
        return strongest_words(self._model, place, self._explained, shares, check_count("most", most))

    def to_frame(self) -> pl.DataFrame:
        """Return the contributions as a Polars frame, with a row for each row and a column for each column.

        With several classes or outputs each has its own columns, as in `size (high)`. A column of sentences
        is followed by its `words`, as in `remark (words)`.
        """
        outputs = np.size(self.baseline)
        labels = range(1, outputs + 1) if self.classes is None else self.classes.tolist()
        endings = [""] if outputs == 1 else [f" ({label})" for label in labels]
        texts = text_places(self._model)
        columns: dict[str, pl.Series] = {}

        def add(name: str, values: pl.Series) -> None:
            while name in columns:
                name += "_"
            columns[name] = values

        for place, name in enumerate(self.columns):
            for ending, values in zip(
                endings, self.contributions[:, place].T.reshape(outputs, -1), strict=True
            ):
                add(name + ending, pl.Series(values))
            if place in texts:
                add(f"{name} (words)", pl.Series([", ".join(words) for words in self.words(place)]))
        return pl.DataFrame(columns)

    def _values(self, place: int) -> pl.Series:
        """Return a source column as it was read: numbers, dates or categories, with null in its gaps."""
        encoder = self._model.encoder
        if isinstance(encoder, Encoding) and encoder.parts:
            return encoder.shown(self._model.table(self._X), place)
        return pl.Series(as_dense(self._features[:, [place]]).ravel(), nan_to_null=True)

    def _category_count(self, column: str | int) -> int:
        return self._values(self._place(column)).n_unique()

    def with_effects_at(self, X: Any) -> "Explanation":
        """Return this with effect curves at the values of other rows, which cost little to add."""
        other = copy(self)
        other._X = X
        other._features = self._model.features(X)
        return other

    def _place(self, column: str | int) -> int:
        if str(column) in self.columns:
            return self.columns.index(str(column))
        if isinstance(column, int | np.integer) and 0 <= column < len(self.columns):
            return int(column)
        raise unknown("column", column, self.columns)

    def _summary(self) -> tuple[str, list[tuple[str, str]], list[str]]:
        """Return a title, the strongest columns with their figures, and a line on any others."""
        title = f"Mean absolute contribution over {len(self.contributions):,} rows"
        figures = self.importance
        if self.contributions.shape == (1, len(self.columns)):  # The signs of one row's reasons matter.
            title = f"Contributions to the {self.scale}, from a baseline of {self.baseline:.4g}"
            figures = self.contributions[0]
        order = np.argsort(-self.importance, kind="stable")[:_COLUMNS_SHOWN]
        rows = [(printable(self.columns[place]), f"{figures[place]:.4g}") for place in order]
        others = len(self.columns) - len(rows)
        return title, rows, [f"and {others:,} more"] if others else []

    def __repr__(self) -> str:
        title, rows, others = self._summary()
        width = max((len(name) for name, _ in rows), default=0)
        return "\n  ".join([title, *(f"{name:<{width}}  {figure}" for name, figure in rows), *others])

    def _repr_html_(self) -> str:
        title, rows, others = self._summary()
        table = html_table(("Column", title), [*rows, *((line, "") for line in others)])
        return f'<div class="tex2jax_ignore mathjax_ignore">{table}</div>'


def explain(model: Any, X: Any, y: Any = None, *, background: Any = None) -> Explanation:
    """Share each row's score among the source columns, by their Shapley values.

    The score is a classifier's `decision_function` and a regressor's prediction, or its logarithm under a
    loss such as Poisson's; for ordered classes it is the one score that the thresholds cut. The values are
    exact for lines, splines and trees, for kernels that are products over the columns, and for any model of
    a few columns. Otherwise they are a repeatable estimate, and `exact` says so. Either way they add up.

    Parameters
    ----------
    model : estimator or Pipeline
        Fitted. Behind a `TableEncoder`, all features of one column count as one.
    X : array, sparse matrix or frame
        The rows to explain, as `predict` takes them.
    y : array, optional
        Their targets, for `error_rise`.
    background : like X, optional
        The rows to compare with, which stand in for the columns that are not known. By default they are what
        the model remembers of its training rows, or `X` if that is nothing. The time grows with their number.

    Returns
    -------
    Explanation

    Examples
    --------
    >>> import riskmin as rm
    >>> model = rm.ERMRegressor(penalty=None).fit([[0, 0], [1, 0], [0, 1], [1, 1]], [0, 2, 10, 12])
    >>> reasons = rm.explain(model, [[1, 0]])
    >>> round(reasons.baseline, 6), reasons.contributions.round(6).tolist()
    (6.0, [[1.0, -5.0]])
    """
    check_orders(X=X, y=y)
    fitted = as_model(model)
    check_explainable(fitted)
    with thread_budget(fitted.n_jobs):
        features = fitted.features(X)
        game = game_of(fitted, features, None if background is None else fitted.features(background))
        return Explanation(fitted, game, X, features, y)


def _flat(shares: Array) -> Array:
    return shares[..., 0] if shares.shape[-1] == 1 else shares


def _typical_rows(values: pl.Series) -> Array:
    """Return one row for each common category or for each of some quantiles, and one with a gap."""
    present = values.is_not_null().arg_true().to_numpy()
    gaps = values.is_null().arg_true().to_numpy()
    codes = values.drop_nulls().to_physical().to_numpy()
    _, first, counts = np.unique(codes, return_index=True, return_counts=True)
    if isinstance(values.dtype, pl.Enum):
        first = first[np.argsort(-counts, kind="stable")[:_MOST_CATEGORIES]]
    elif len(first) > _CURVE_POINTS:
        first = first[
            np.unique(np.searchsorted(np.cumsum(counts), np.linspace(1, len(codes), _CURVE_POINTS)))
        ]
    return np.concatenate([present[first], gaps[:1]]).astype(np.intp)


def _error_rises(model: Model, features: Matrix, y: Any) -> Array:
    rows = as_dense(features)
    error = _error(model, y, len(rows))
    shuffled = rows[np.random.default_rng(0).permutation(len(rows))]
    owners = model.encoder.owners()
    columns = range(len(model.encoder.column_names()))
    errors = [error(np.where(owners == column, shuffled, rows)) for column in columns]
    return np.asarray(np.array(errors) - error(rows))


def _error(model: Model, y: Any, count: int) -> Callable[[Array], float]:
    """Return what measures the model's error on some features."""
    classes = model.classes
    if model.needs_offset:
        raise RiskminError("A model with an offset has no error without it: leave out y.")
    if isinstance(model.head, HazardHead):
        times = with_strata(read_survival(y, count), None)
        return lambda rows: 1 - concordance(times, model.answers(rows).score(), np.ones(count))
    y = for_each_row("y", y, count, outputs=True)
    if classes is None and not np.isfinite(y := numbers("For a regressor, y", y)).all():
        raise RiskminError("y has missing or infinite values: drop those rows.")
    if classes is not None and not np.isin(y, classes).any():
        raise RiskminError(f"y has none of the model's classes, such as {classes.tolist()[0]!r}.")

    def error(rows: Array) -> float:
        answers = model.answers(rows)
        if classes is None:
            return float(np.mean((answers.label().reshape(y.shape) - y) ** 2))
        if not answers.has_probabilities:
            return float(np.mean(answers.prediction() != y))
        misses = (answers.proba() - (y[:, None] == classes)) ** 2
        return float(misses.sum(axis=1).mean() / (2 if len(classes) == 2 else 1))

    return error
