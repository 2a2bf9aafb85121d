"""The rows of `partial_effect`: its columns of interest, encoded, and its controls as they came."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

import narwhals as nw
import numpy as np
import polars as pl
import scipy.sparse
from sklearn.utils import _safe_indexing

from riskmin._names import unknown
from riskmin._types import Array
from riskmin.assessment.sample import encode, make_sample, missing, numbers
from riskmin.data.alignment import check_orders
from riskmin.data.rows import take
from riskmin.errors import RiskminError, setting
from riskmin.inference.columns import EstimatorColumns, encode_complete, read_ways, without_codes
from riskmin.inference.observations import NewRows, Observations, gap_notes
from riskmin.tables.encoder import TableEncoder
from riskmin.tables.frames import as_polars
from riskmin.tables.missing import TARGET, Missing, MissingCodes
from riskmin.tables.words import quoted

_CANNOT_PREDICT = "Partial effects leave the controls' part unknown, so they cannot predict: fit a model."


class _NoPredictions(EstimatorColumns):
    def read(self, data: Any) -> NewRows:
        raise RiskminError(_CANNOT_PREDICT)

    def columns_at(self, data: Observations, at: Mapping[str, Any]) -> Array:
        raise RiskminError(_CANNOT_PREDICT)


def is_matrix(X: Any) -> bool:
    return isinstance(X, np.ndarray) or scipy.sparse.issparse(X)


def observe_interest(
    X: Any, y: Any, of: Any, groups: Any, declared: Missing
) -> tuple[Observations, Any, list[str], MissingCodes]:
    """Return the complete rows, with the columns in `of` as their X, and the controls with their names."""
    check_orders(X=X, y=y, groups=groups)
    sample = make_sample(X, y, None, None)
    if sample.y.ndim != 1:
        raise RiskminError("partial_effect takes one target at a time: pass a single column as y.")
    interest, controls, others = _divide(
        sample.X, [of] if np.isscalar(of) else [] if of is None else list(of)
    )
    ways = read_ways(X, groups, len(sample.y))
    if len(ways) > 1:
        raise RiskminError(
            f"Folds can keep only one kind of group whole: give one column as {setting('groups')}."
        )
    complete = ~np.any([missing(each) for each in (sample.y, *ways)], axis=0)
    gaps = Counter[str]()
    codes = MissingCodes.of(declared, [*interest.columns, *others, TARGET])
    complete &= ~codes.target_gaps(sample.y)
    matrix, rows, encoder = encode_complete(
        TableEncoder(columns=interest.columns, missing=codes),
        interest,
        complete,
        np.ones(len(complete)),
        gaps,
    )
    if constant := [name for name in interest.columns if name not in encoder.encoding_.readings]:
        raise RiskminError(
            f"{quoted(constant)} is constant, so it has no effect to estimate: name another column."
        )
    dropped = len(complete) - len(rows)
    names = encoder.get_feature_names_out().tolist()
    notes = [
        *gap_notes(dropped, np.ones(len(complete)), gaps),
        *encoder.notes_,
        *encoder.encoding_.reference_notes(),
    ]
    target = sample.y[rows]
    if isinstance(target[0], str) and len((coded := encode("y", target))[0]) == 2:
        (no, yes) = coded[0].tolist()
        target = coded[1]
        notes.append(f"Coded the target as 1 for {yes!r} and 0 for {no!r}.")
    if np.isinf(target := numbers("y", target)).any():
        raise RiskminError(f"y is infinite in row {rows[np.isinf(target).argmax()]}: drop that row.")
    clusters = tuple(encode("groups", each[rows])[1] for each in ways)
    ones = np.ones(len(rows))
    source = _NoPredictions(encoder, names, len(names))
    data = Observations(
        X=matrix,
        y=target,
        weights=ones,
        offset=0 * ones,
        clusters=clusters,
        rows=rows,
        names=names,
        source=source,
        dropped=dropped,
        notes=notes,
        polars=isinstance(X, pl.DataFrame),
    )
    return data, _blank(take(controls, rows), others, codes), others, codes


def _divide(X: Any, of: list[Any]) -> tuple[pl.DataFrame, Any, list[str]]:
    """Return the columns of interest, the controls in the caller's kind of container, and their names."""
    plain = is_matrix(X)
    if not hasattr(X, "shape") or len(X.shape) != 2:
        raise RiskminError("X must be a frame or a matrix, with the columns of interest among the controls.")
    names = [f"x{at}" for at in range(X.shape[1])] if plain else [str(name) for name in X.columns]
    places = []
    for each in of:
        if str(each) not in names and not (isinstance(each, int | np.integer) and 0 <= each < len(names)):
            raise unknown("column", each, names)
        places.append(names.index(str(each)) if str(each) in names else int(each))
    places = list(dict.fromkeys(places))
    if not 0 < len(places) < len(names):
        raise RiskminError(f"{setting('of')} must name one or more columns, and leave some as controls.")
    chosen, controls = (
        _safe_indexing(X, each, axis=1) for each in (places, np.setdiff1d(range(len(names)), places).tolist())
    )
    others = [name for at, name in enumerate(names) if at not in places]
    if not plain:
        return as_polars(chosen), controls, others
    values = numbers("X", chosen.toarray() if scipy.sparse.issparse(X) else chosen)
    return pl.from_numpy(values, [names[at] for at in places], orient="row"), controls, others


def _blank(controls: Any, names: list[str], codes: MissingCodes) -> Any:
    """Turn the codes into gaps, which is how any learner knows them."""
    if scipy.sparse.issparse(controls):
        if any(map(codes.codes, names)):
            raise RiskminError(
                f"A sparse matrix has no gaps: pass a frame, or leave out {setting('missing')}."
            )
        return controls
    if isinstance(controls, np.ndarray):
        return without_codes(controls, names, codes)
    if not any(map(codes.codes, names)):
        return controls
    frame = nw.from_native(controls, eager_only=True)
    for name, column in zip(names, frame.iter_columns(), strict=True):
        if (gaps := codes.gaps(name, column.to_numpy())).any():
            known = nw.new_series("known", ~gaps, backend=frame.implementation)
            frame = frame.with_columns(nw.when(known).then(column).alias(column.name))
    return frame.to_native()
