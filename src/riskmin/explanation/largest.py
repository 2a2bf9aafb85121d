"""Each row's strongest reasons for its prediction, as the columns that `riskmin predict` adds."""

import numpy as np
import polars as pl

from riskmin._threads import thread_budget
from riskmin._types import Array, Matrix
from riskmin.errors import RiskminError, setting
from riskmin.explanation.choice import check_explainable, game_of, shares_in_steps
from riskmin.explanation.words import WORDS_NAMED, strongest_words, text_places
from riskmin.model import Head, Model
from riskmin.model.class_heads import ClassHead, OrderedHead


def largest_reasons(
    model: Model, table: pl.DataFrame, features: Matrix, predicted: Array, most: int
) -> dict[str, pl.Series]:
    """The `features` are those of the `table`. A `predicted` label is a position among the classes.

    Only what speaks for a label is a reason for it, so a row may have fewer than `most`, and then has gaps.
    """
    check_explainable(model)
    with thread_budget(model.n_jobs):
        game = game_of(model, features)
        if model.classes is None and len(game.baseline) > 1:
            raise RiskminError(
                f"{setting('explain')} is for one target: use riskmin.explain in Python for more."
            )
        places = []
        sizes = []
        for some, by_output in shares_in_steps(model, game, features):
            shares, support = _support(model.head, by_output, predicted[some])
            places.append(np.argsort(-support, axis=1, kind="stable")[:, :most].copy())
            sizes.append(np.take_along_axis(np.where(support > 0, shares, np.nan), places[-1], axis=1))
    names = pl.Series(model.encoder.column_names())
    columns = {}
    for rank, (place, size) in enumerate(zip(np.vstack(places).T, np.vstack(sizes).T, strict=True), 1):
        contribution = pl.Series(size, nan_to_null=True)
        columns[f"reason_{rank}"] = names.gather(place).set(contribution.is_null(), None)
        columns[f"contribution_{rank}"] = contribution
        if text_places(model):
            directions = size[:, None]
            if len(game.baseline) > 1:
                directions = directions * (predicted[:, None] == np.arange(len(game.baseline)))
            columns[f"words_{rank}"] = _words(model, table, np.where(np.isnan(size), -1, place), directions)
    return columns


def _words(model: Model, table: pl.DataFrame, reasons: Array, directions: Array) -> pl.Series:
    """Name the words of each reason that is a column of sentences."""
    named = pl.Series([None] * len(reasons), dtype=pl.String)
    for place in text_places(model):
        if len(rows := np.flatnonzero(reasons == place)):
            found = strongest_words(model, place, table[rows], directions[rows], WORDS_NAMED)
            named = named.scatter(rows, [", ".join(words) for words in found])
    return named


def _support(head: Head, shares: Array, predicted: Array) -> tuple[Array, Array]:
    """Return each column's contribution to the score that counts, and how much it speaks for the answer."""
    if shares.shape[2] > 1:
        own = shares[np.arange(len(shares)), :, predicted]
        return own, own
    shares = shares[:, :, 0]
    if not isinstance(head, ClassHead):
        return shares, np.abs(shares)
    # One score orders the labels. It has reached one in the middle from the side of the baseline.
    last = 1
    if isinstance(head, OrderedHead) and len(head.classes) > 2:
        predicted = head.ranks[predicted]
        last = len(head.classes) - 1
    direction = np.select([predicted == 0, predicted == last], [-1, 1], np.sign(shares.sum(axis=1)))
    return shares, shares * direction[:, None]
