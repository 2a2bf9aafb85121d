"""The caller's Dask arrays and frames, lined up partition by partition. Nothing is read yet."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from riskmin._types import Array
from riskmin.data.alignment import check_orders, has_index, is_reordered, two_orders
from riskmin.data.given import GivenRows
from riskmin.errors import RiskminError


@dataclass(frozen=True)
class Source:
    """Delayed `GivenRows` for each partition, and the names of the columns if they have any."""

    blocks: list[Any]
    names: Array | None = None

    def map(self, function: Callable[[GivenRows], GivenRows]) -> "Source":
        from dask.delayed import delayed

        return Source([delayed(function)(block) for block in self.blocks])

    def numbered(self) -> list[Any]:
        """Return each partition as a delayed pair of its number and itself."""
        from dask.delayed import delayed

        return [delayed(tuple)([index, block]) for index, block in enumerate(self.blocks)]


def is_partitioned(X: Any) -> bool:
    """Say whether X is a Dask collection, without importing Dask."""
    return isinstance(X, Source) or (hasattr(X, "__dask_graph__") and hasattr(X, "to_delayed"))


def _partitions(collection: Any) -> list[Any]:
    if hasattr(collection, "chunks"):
        whole_rows = collection.rechunk(dict.fromkeys(range(1, collection.ndim), -1))
        return list(whole_rows.to_delayed().ravel())
    # Optimized apart, X and y of one Parquet folder would each merge its files in a way of its own.
    return list(collection.to_delayed(optimize_graph=False))


def _known_lengths(collection: Any) -> tuple[int, ...] | None:
    lengths = getattr(collection, "chunks", [[np.nan]])[0]
    return None if np.isnan(lengths).any() else tuple(lengths)


def _lengths(collection: Any) -> tuple[int, ...]:
    from dask.base import compute
    from dask.delayed import delayed

    return _known_lengths(collection) or compute(*map(delayed(len), _partitions(collection)))


def _index(values: Any) -> Any:
    """Return the labels of all rows, or None if they have none."""
    if is_partitioned(values):
        return values.index.compute() if has_index(values._meta) else None
    return values.index if has_index(values) else None


def _check_order(name: str, values: Any, X: Any) -> None:
    """Compare the labels of rows that are about to be cut anew, and so lose them."""
    if has_index(X._meta) and (index := _index(values)) is not None and is_reordered(_index(X), index):
        raise two_orders("X", name)


def _aligned(name: str, values: Any, X: Any, count: int) -> list[Any]:
    """Return something with an entry for each row, cut as X is."""
    import dask.array as da
    from dask.delayed import delayed

    if values is None or np.isscalar(values):
        return [values] * count
    if is_partitioned(values):
        parts = _partitions(values)
        known = (_known_lengths(X), _known_lengths(values))
        if len(parts) == count and (None in known or known[0] == known[1]):
            return parts
        _check_order(name, values, X)
        shape = np.shape(values._meta)[1:]
        dtype = np.asarray(values._meta).dtype
        shape = values.shape[1:] if hasattr(values, "chunks") else shape
        values = da.concatenate(
            [
                da.from_delayed(delayed(np.asarray)(part), (length, *shape), dtype)
                for part, length in zip(parts, _lengths(values), strict=True)
            ]
        )
    else:
        _check_order(name, values, X)
        values = np.asarray(values)
    lengths = _lengths(X)
    if len(values) != sum(lengths):
        raise RiskminError(f"X has {sum(lengths)} rows but {name} has {len(values)}: give one for each row.")
    chunks = (lengths, *values.shape[1:])
    return _partitions(values.rechunk(chunks) if is_partitioned(values) else da.from_array(values, chunks))


def _block(*parts: Any) -> GivenRows:
    return GivenRows(*parts)


def _check_shape(X: Any) -> None:
    if X.ndim != 2:
        raise RiskminError(f"X must have rows and columns, but it has {X.ndim} dimension(s): reshape it.")


def source_of(X: Any, y: Any, sample_weight: Any = None, groups: Any = None, offset: Any = None) -> Source:
    """Line up the rows. X is a Dask collection; the others may be in memory."""
    from dask.delayed import delayed

    if isinstance(X, Source):
        return X
    _check_shape(X)
    if y is None:
        raise RiskminError("This estimator requires y to be passed, but the target y is None.")
    parts = _partitions(X)
    named = {"y": y, "sample_weight": sample_weight, "groups": groups, "offset": offset}
    check_orders(**named)
    others = [_aligned(name, values, X, len(parts)) for name, values in named.items()]
    columns = list(getattr(X, "columns", [None]))
    names = np.array(columns, dtype=object) if all(isinstance(name, str) for name in columns) else None
    return Source([delayed(_block)(*each) for each in zip(parts, *others, strict=True)], names)


def map_rows(function: Callable[[Any, Any], Array], X: Any, offset: Any, example: Array) -> Any:
    """Return a lazy Dask array of `function` of each partition and its offset.

    `example` is its result for one row.
    """
    import dask.array as da
    from dask.delayed import delayed

    def apply(part: Any, offset: Any) -> Array:
        return function(part, offset) if len(part) else example[:0]

    _check_shape(X)
    parts = _partitions(X)
    task = delayed(apply)
    offsets = _aligned("offset", offset, X, len(parts))
    return da.concatenate(
        [
            da.from_delayed(task(part, own), (length, *example.shape[1:]), example.dtype)
            for part, own, length in zip(
                parts, offsets, _known_lengths(X) or [np.nan] * len(parts), strict=True
            )
        ]
    )
