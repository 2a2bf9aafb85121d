"""Kernel matrices, a tile at a time. A tile is used while it is in cache, and then dropped."""

import numpy as np

from riskmin._threads import checkpoint, parallel_map, slices
from riskmin._types import Array, Matrix
from riskmin.kernels.functions import EXPONENTIAL, BaseKernel
from riskmin.kernels.points import Points
from riskmin.kernels.products import tile_times

_SIDE = 512
_DEAR_COLUMN = 2**13  # Multiplications, from which a few hundred columns of a tile are worth a thread.
_MIRRORED = 100  # With more values in a row, a kernel value is quicker to copy than to compute.
_THREADED = 2**24  # Multiplications, in a matrix that is worth threads.


def kernel_product(kernel: BaseKernel, left: Points, right: Points, coefficients: Matrix) -> Array:
    """Return k(left, right) @ coefficients in float64. The coefficients may be a sparse matrix."""
    out = np.zeros((len(left.tags), *coefficients.shape[1:]))
    if len(right.tags) == 0 or len(left.tags) == 0:
        return out
    if len(left.tags) * len(right.tags) <= _SIDE**2:
        return tile_times(kernel.tile(left, right), coefficients)
    pieces = [(right.take(piece), coefficients[piece]) for piece in slices(len(right.tags), _SIDE)]

    def add_up(rows: slice) -> None:
        points = left.take(rows)
        for others, factors in pieces:
            checkpoint()
            out[rows] += kernel.times(points, others, factors)

    parallel_map(add_up, slices(len(left.tags), max(_SIDE, _SIDE**2 // len(right.tags))))
    return out


def own_product(kernel: BaseKernel, points: Points, coefficients: Array) -> Array:
    """Return k(points, points) @ coefficients, computing one triangle of tiles."""
    pieces = points.pieces(_SIDE)

    def add_up(last: int) -> Array:
        (rows, own) = pieces[last]
        out = np.zeros((pieces[last][0].stop, *coefficients.shape[1:]))
        for columns, others in pieces[: last + 1]:
            checkpoint()
            tile = kernel.tile(own, others)
            out[rows] += tile @ coefficients[columns]
            if others is not own:
                out[columns] += tile.T @ coefficients[rows]
        return out

    total, *rest = parallel_map(add_up, reversed(range(len(pieces))))
    for part in rest:
        total[: len(part)] += part
    return total


def fill_rows(kernel: BaseKernel, left: Points, right: Points, out: Array, slots: Array) -> None:
    """Write k(left, right) to the rows `slots` of `out`."""
    pieces = [(left.take(piece), slots[piece]) for piece in slices(len(slots), _SIDE)]

    def fill(piece: tuple[slice, Points]) -> None:
        columns, others = piece
        for points, where in pieces:
            checkpoint()
            kernel.write(points, others, out, where, columns)

    cheap = len(slots) <= _SIDE // 2 and len(slots) * left.stored_in_row < _DEAR_COLUMN
    parallel_map(fill, right.pieces(4 * _SIDE if cheap else _SIDE))


def kernel_columns(kernel: BaseKernel, points: Points, few: Points) -> Array:
    """Return k(points, few). Unlike their rows, this needs no other layout of all the points."""
    work = len(few.tags) * points.values.shape[0] * points.values.shape[1]
    pieces = points.pieces(2 * _SIDE)
    tiles = parallel_map(lambda piece: kernel.tile(piece[1], few), pieces, worthwhile=work > _THREADED)
    return np.concatenate(tiles)


def kernel_matrix(kernel: BaseKernel, points: Points, dtype: type = np.float64) -> Array:
    """Return the whole matrix of a set of points. If tiles are dear, one triangle of them is mirrored."""
    count = len(points.tags)
    mirrored = points.worth_mirroring
    if count <= (_SIDE if mirrored else _SIDE // 2):
        partner = points if mirrored else Points(points.values.copy(), points.tags)
        return kernel.tile(points, partner).astype(dtype, copy=False)
    out: Array = np.empty((count, count), dtype)
    slots = np.arange(count)

    def fill_strip(rows: slice) -> None:
        checkpoint()
        kernel.write(points.take(rows), points, out, slots[rows], slice(0, count))

    if kernel.writes_in_place(points, points) and points.stored_in_row <= _MIRRORED:
        if points.is_dense:  # Whole rows at a time, so that each fresh page is filled while it is in cache.
            parallel_map(fill_strip, slices(count, _SIDE // 2))
        else:
            fill_rows(kernel, points, points, out, slots)
        return out
    pieces = points.take(slice(None)).pieces(_SIDE // 2)

    def fill(last: int) -> None:
        rows, own = pieces[last]
        for columns, others in pieces[: last + 1]:
            checkpoint()
            kernel.write(own, others, out, slots[rows], columns)
            if others is not own:
                out[columns, rows] = out[rows, columns].T

    work = count**2 * (points.values.shape[1] + EXPONENTIAL)
    parallel_map(fill, reversed(range(len(pieces))), worthwhile=work > _THREADED)
    return out
