"""A raw table as the training rows of an ERM estimator, in each view that its hypotheses need."""

from dataclasses import replace
from typing import Any

import numpy as np

from riskmin._types import Array, Matrix
from riskmin.data.features import Features
from riskmin.data.observed import Data
from riskmin.errors import RiskminError
from riskmin.estimators.base import as_list
from riskmin.estimators.reading import TableEstimator, TableView, TrainingRows, is_trees
from riskmin.hypotheses import Linear, Spline, Trees
from riskmin.penalties import Ridge, resolve_penalty
from riskmin.selection.learner import task_of
from riskmin.selection.settings import Settings
from riskmin.selection.text_scores import score_words
from riskmin.tables.coder import ColumnCoder
from riskmin.tables.coding import Coding
from riskmin.tables.records import as_frame, has_names
from riskmin.tables.views import CodeView, IndicatorView


def _by_name(hypothesis: Any, coding: Coding) -> Any:
    """Return a hypothesis whose `monotone` names features, in place of source columns."""
    if not isinstance(hypothesis, Spline | Trees) or hypothesis.monotone is None:
        return hypothesis
    signs = coding.monotone_signs(hypothesis.monotone)
    names = coding.feature_names()
    return replace(hypothesis, monotone={names[at]: int(signs[at]) for at in np.flatnonzero(signs)})


def _with_text_scores(
    estimator: TableEstimator, coding: Coding, coded: Features, data: Data
) -> tuple[Coding, Features]:
    """Return the coding with its words scored, and the features of the training rows."""
    if coded.words is None:
        return coding, coded

    def columns_of(word_scores: Array, words: Matrix) -> Array:
        return replace(coding, word_scores=word_scores).text_scores(words)

    settings = Settings(estimator._choices()[0], Ridge(), False, True, estimator._stop())
    word_scores, columns = score_words(data, task_of(data, Linear(), settings), coded.words, columns_of)
    coding = replace(coding, word_scores=word_scores)
    levels = np.pad(coded.levels, (0, columns.shape[1]))
    names = np.array(coding.feature_names(), dtype=object)
    return coding, Features(coding.side_by_side(coded.values, columns), levels, names)


def _is_unpenalized(estimator: TableEstimator) -> bool:
    """Then each category needs a reference level."""
    penalty = resolve_penalty(estimator._choices()[2])
    return penalty is None or not penalty._has_alpha or estimator.get_params().get("alpha") == 0


def read_raw_table(
    estimator: TableEstimator, X: Any, y: Any, sample_weight: Any, **columns: Any
) -> TrainingRows:
    frame = as_frame(X)
    if frame.is_empty():
        raise RiskminError("The table is empty: give at least one row and one column.")
    data, _, _ = estimator._read(X, y, sample_weight, rows=frame.height, **columns)
    table = frame if has_names(X) else np.asarray(X)
    if len(data.y) < frame.height:
        table = table[data.positions]
    targets = data.y if data.classes is None else data.classes[data.y]
    options = {name: vars(estimator)[name] for name in ("columns", "categorical", "missing")}

    def read(coder: ColumnCoder) -> tuple[Coding, Features]:
        coder.fit(table, targets if targets.ndim == 1 else None, data.weights)
        return _with_text_scores(estimator, coder.encoding_, coder.encoding_.code(table, []), data)

    hypotheses = as_list(estimator.hypothesis)
    codes = indicators = None
    if any(map(is_trees, hypotheses)):
        coding, features = read(coder := CodeView(**options))
        data = replace(data, X=features.values, names=features.names, coded=features)
        hypotheses = [_by_name(each, coding) if is_trees(each) else each for each in hypotheses]
        codes = TableView(coding, coder.notes_)
    if codes is None or not all(map(is_trees, hypotheses)):
        one_hot = IndicatorView(**options)
        one_hot.drop_first = _is_unpenalized(estimator)
        coding, features = read(one_hot)
        data = replace(data, X=features.values, names=features.names)
        hypotheses = [each if is_trees(each) else _by_name(each, coding) for each in hypotheses]
        indicators = TableView(coding, one_hot.notes_ + coding.reference_notes() * one_hot.drop_first)
    estimator.n_features_in_ = frame.width
    if has_names(X):
        estimator.feature_names_in_ = coding.columns
    return TrainingRows(data, data.X, hypotheses, codes, indicators)
