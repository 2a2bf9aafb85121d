"""The best game for each kind of function. A kind without an entry gets one that suits any."""

from functools import partial, singledispatch
from typing import NamedTuple

import numpy as np

from riskmin._types import Array, Matrix
from riskmin.errors import RiskminError
from riskmin.explanation.forests import OfTrees
from riskmin.explanation.games import Game, OfParts, OfTerms, Product, Subsets, Walks
from riskmin.explanation.learned import LaplaceProduct, Secants, is_by_column
from riskmin.hypotheses.kernel_basis import KernelBasis
from riskmin.kernels import RBF, Laplacian
from riskmin.kernels.adaptive import LearnedKernel
from riskmin.kernels.products import as_dense
from riskmin.model import Function
from riskmin.model.combinations import Sum
from riskmin.model.expansions import KernelExpansion
from riskmin.model.maps import Mapped
from riskmin.trees.forest import Forest

# So many rows, chosen to have the means of all, leave each column's offset at a few hundredths of its spread.
FEWEST_ROWS = 24
SCORES_A_ROW = 2048  # Up to this many, all subsets of the columns are tried.
MOST_VALUES = 2**25

# In a quick game a forest gets so many pairs of a tree and a background row, or else the fewest a tree.
_MEETINGS = 8000
_FEWEST_MEETINGS = 4


class Players(NamedTuple):
    """So many `columns`, the `owners` of the features, and the `background` that stands in for them.

    They play a `quick` game where an estimate will do, and an exact one would take many times as long.
    """

    background: Matrix
    owners: Array
    columns: int
    quick: bool = False


@singledispatch
def explainer(function: Function, players: Players) -> Game:
    """Return the game that shares a function's scores among the players."""
    return _general(function, players)


def _general(function: Function, players: Players) -> Game:
    background, owners, columns, _ = players
    if (terms := function.terms()) is not None:
        means = np.asarray(terms.expand(background).mean(axis=0)).ravel()
        return OfTerms(terms, means, owners, columns)
    if not players.quick and min(len(background), FEWEST_ROWS) << columns <= SCORES_A_ROW:
        return Subsets(function.scores, background, owners, columns)
    inner = function.function if isinstance(function, Mapped) else function
    if isinstance(function, KernelExpansion | Mapped) and _learned_kernel(inner, owners):
        return Secants(function, background, owners, columns)
    return Walks(function.scores, background, owners, columns)


def _learned_kernel(function: Function, owners: Array) -> LearnedKernel | None:
    """Return the function's kernel, if that is a learned one whose distance can be told apart by column."""
    if not isinstance(function, KernelExpansion) or not function.basis.rows.shape[0]:
        return None
    kernel = function.basis.kernel
    return kernel if isinstance(kernel, LearnedKernel) and is_by_column(kernel, owners) else None


@explainer.register
def _forest(function: Forest, players: Players) -> Game:
    background, owners, columns, quick = players
    each = len(background)
    if quick:
        each = max(_FEWEST_MEETINGS, _MEETINGS // max(1, len(function.splits)))
    return OfTrees(function, background, owners, columns, each)


@explainer.register
def _sum(function: Sum, players: Players) -> Game:
    return OfParts(
        [explainer(part, players) for part in function.parts], function.weights, function.intercepts
    )


@explainer.register
def _kernel_expansion(function: KernelExpansion, players: Players) -> Game:
    background, owners, columns, quick = players
    basis = function.basis
    learned = _learned_kernel(function, owners)
    if learned and not (learned.smooth or function.cells or quick):
        return LaplaceProduct(function, background, owners, columns)
    if not isinstance(basis.kernel, RBF | Laplacian) or function.cells or not basis.rows.shape[0]:
        return _general(function, players)
    features = [np.flatnonzero(owners == column) for column in range(columns)]
    factors = partial(_factors, basis, basis.scaling.apply(dense_rows(basis.rows)), features)
    return Product(function.scores, background, owners, columns, factors, as_dense(function.coefficients))


def _factors(basis: KernelBasis, centres: Array, features: list[Array], rows: Array, some: slice) -> Array:
    """A kernel that is the exponential of a sum over features is the product of itself on each column."""
    kernel = basis.kernel
    scaled = (rows - basis.scaling.center) / basis.scaling.scale
    tiles = [kernel.tile(kernel.embed(scaled[:, own]), kernel.embed(centres[some, own])) for own in features]
    return np.stack(tiles, axis=1)


def dense_rows(rows: Matrix) -> Array:
    if rows.shape[0] * rows.shape[1] > MOST_VALUES:
        raise RiskminError(
            f"This model of {rows.shape[1]:,} columns is too large to explain: use a linear one."
        )
    return np.array(as_dense(rows), dtype=float)
