"""The rows of a shard: how many a worker holds, and how they become a job for the members."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from riskmin._names import check_count
from riskmin.cluster.shards import WORKER_BYTES, RawCensus
from riskmin.data.given import GivenRows
from riskmin.data.observed import Data
from riskmin.errors import RiskminError, setting
from riskmin.tables.records import as_frame, has_names

# The default suits `WORKER_BYTES`. It follows from the table alone, so that the cluster changes no model.
_SHARD_BYTES = 1.1e9  # What is left beside the libraries, before Dask would pause the worker.

# What a row takes at the peak of a fit, and what each column, further class and character of text adds.
_ROW_BYTES = 1500
_COLUMN_BYTES = 50
_CLASS_BYTES = 250
_CHARACTER_BYTES = 200

_FEWEST_ROWS = 500


def check_worker_rows(given: Any) -> int | None:
    return None if given is None else check_count(setting("worker_rows"), given, _FEWEST_ROWS)


def _rows_in(size: float, row_bytes: float) -> int:
    """Return how many rows fit in so many bytes, to two digits."""
    return max(_FEWEST_ROWS, int(float(f"{size / row_bytes:.2g}")))


def default_worker_rows(census: RawCensus, memory: float) -> int:
    """Return how many rows of a table's shape a worker holds. Refuse a task `memory` that surely cannot."""
    row_bytes = (
        _ROW_BYTES
        + _COLUMN_BYTES * census.columns
        + _CLASS_BYTES * max(0, len(census.firsts) - 2)
        + _CHARACTER_BYTES * census.characters
    )
    rows = _rows_in(_SHARD_BYTES, row_bytes)
    if min(rows, census.rows) * row_bytes > memory:
        fewer = _rows_in(memory * _SHARD_BYTES / WORKER_BYTES / 2, row_bytes)
        raise RiskminError(
            f"A worker has {memory / 1e9:.2g} GB for each thread, too little for a shard of {rows:,} rows: "
            f"give it {WORKER_BYTES / 1e9:g} GB, or pass {setting('worker_rows', fewer)}."
        )
    return rows


def _stacked(parts: Sequence[Any]) -> Any:
    """Return what goes with the rows of some pieces, end to end. One value may stand for all."""
    import pandas as pd

    if parts[0] is None or np.isscalar(parts[0]):
        return parts[0]
    if isinstance(parts[0], pd.DataFrame):  # Its columns may be of several types.
        return pd.concat(parts, ignore_index=True)
    return np.concatenate([np.asarray(part) for part in parts])


def joined(pieces: Sequence[GivenRows], levels: list[Any] | None) -> GivenRows:
    """Return the rows of some pieces as one table. `levels` are those of a target that declares an order."""
    import pandas as pd

    tables, *others = zip(*pieces, strict=True)
    y, *beside = map(_stacked, others)
    X: Any
    if has_names(tables[0]):
        X = pl.concat(map(as_frame, tables), how="vertical_relaxed", rechunk=True)
    else:
        X = np.concatenate(tables)
    if levels is not None:
        y = pd.Categorical(y, levels, ordered=True)
    return GivenRows(X, y, *beside)


def with_every_class(data: Data, first: Data, random: np.random.Generator) -> Data:
    """Give rows with labels the classes of the `first` shard's.

    A class that they lack gets one made-up row, as in Laplace's rule, so that its score stays finite.
    """
    assert first.classes is not None
    y = first.classes.searchsorted(data.y)
    if len(lacking := np.setdiff1d(np.arange(len(first.classes)), y)):
        data = data.take(np.append(np.arange(len(y)), random.integers(len(y), size=len(lacking))))
        y = np.append(y, lacking)
    return replace(data, y=y, classes=first.classes, levels=first.levels, order=first.order)
