"""The ERM estimators' way in: a matrix of numbers as it is, or a raw table through the one reader."""

import importlib
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from sklearn.base import clone

from riskmin._types import Matrix
from riskmin.data.alignment import has_index
from riskmin.data.observed import Data
from riskmin.estimators.base import Estimator, as_list, is_named
from riskmin.estimators.validation import read_rows
from riskmin.hypotheses.trees import Trees
from riskmin.model.encoder import Encoder, NumberColumns
from riskmin.selection.boosting import tree_features
from riskmin.selection.learner import Trained
from riskmin.selection.settings import Settings

_NUMBERS_AS_OBJECTS = ("integer", "floating", "mixed-integer-float", "decimal", "boolean", "empty")


class TableView(NamedTuple):
    """An encoder of a raw table, with the notes that it left."""

    encoder: Encoder
    notes: list[str]


class TrainingRows(NamedTuple):
    """The `hypotheses` are as given, but that `monotone` goes by name. `X` stands for all rows given.

    A raw table has a view in `codes` for the trees, and one in `indicators` for any other hypothesis.
    """

    data: Data
    X: Matrix
    hypotheses: list[Any]
    codes: TableView | None = None
    indicators: TableView | None = None


def is_trees(hypothesis: Any) -> bool:
    return isinstance(hypothesis, Trees) or is_named(hypothesis, Trees.name)


def _holds_more_than_numbers(X: Any) -> bool:
    """Say whether X is records, or a frame with text, categories or dates. A matrix loads no library."""
    if has_index(X) and X.ndim == 2:
        infer_dtype = importlib.import_module("pandas").api.types.infer_dtype
        others = [at for at, dtype in enumerate(X.dtypes) if dtype.kind not in "fiubc"]
        return any(infer_dtype(X.iloc[:, at]) not in _NUMBERS_AS_OBJECTS for at in others)
    if type(X).__module__.startswith("polars"):
        import narwhals as nw

        frame = nw.from_native(X, eager_only=True, pass_through=True)
        if isinstance(frame, nw.DataFrame):
            return not all(dtype.is_numeric() or dtype == nw.Boolean for dtype in frame.schema.values())
    return type(X) is dict or (isinstance(X, list) and bool(X) and isinstance(X[0], Mapping))


class TableEstimator(Estimator):
    """The base of the estimators that take any hypothesis class, and a raw table too."""

    columns: Any
    categorical: Any
    missing: Any

    def _takes_gaps(self) -> bool:
        return all(map(is_trees, as_list(self.hypothesis)))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = self._takes_gaps()
        return tags

    def _reads_table(self, X: Any) -> bool:
        if self._is_precomputed():
            return False
        is_told = any(each is not None for each in (self.columns, self.categorical, self.missing))
        return is_told or _holds_more_than_numbers(X)

    def _read_training(self, X: Any, y: Any, sample_weight: Any, **columns: Any) -> TrainingRows:
        if self._reads_table(X):
            from riskmin.estimators.raw_tables import read_raw_table

            return read_raw_table(self, X, y, sample_weight, **columns)
        data, _, X = self._read(X, y, sample_weight, **columns)
        return TrainingRows(data, X, as_list(self.hypothesis))

    def _keep_fit(self, trained: Trained, rows: TrainingRows, settings: Settings, notes: list[str]) -> Data:
        """Keep a model behind the view of its hypothesis, and return the rows in that view."""
        data = rows.data
        view = rows.indicators
        if isinstance(trained.hypothesis, Trees):
            data = replace(data, X=tree_features(data).values)
            view = rows.codes
        self._keep(trained, data, settings, notes)
        model = self.model_
        if view is not None:
            self._hold(model.behind(*view))
        elif isinstance(trained.hypothesis, Trees) and isinstance(model.encoder, NumberColumns):
            self._hold(replace(model, encoder=replace(model.encoder, gaps=True)))
        return data


def takes_matrix(estimator: Any, X: Any) -> bool:
    """Say whether this is one of our estimators, which would take X as numbers and read no table."""
    if isinstance(estimator, TableEstimator):
        return not estimator._reads_table(X)
    return isinstance(estimator, Estimator)


def check_cells(estimator: Estimator, X: Any) -> None:
    """Refuse a matrix with a cell that the estimator's `fit` would refuse."""
    if takes_matrix(estimator, X):
        read_rows(clone(estimator), X, reset=True, gaps=estimator._takes_gaps())
