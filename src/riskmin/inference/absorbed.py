"""Least squares and Poisson regression with effects that are absorbed instead of estimated by name.

    minimize over w, a₁ … a_K    Σ sᵢ·loss(yᵢ, xᵢ·w + a₁[level₁(i)] + … + a_K[level_K(i)] + offsetᵢ)

By Frisch, Waugh and Lovell, a weighted least-squares problem keeps its w when the effects are taken out of y
and of X. Each of Newton's steps for Poisson is such a problem (Correia, Guimarães and Zylkin 2020).
"""

import operator
import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from riskmin._loops.absorbing import group_sums, peel
from riskmin._threads import parallel_map
from riskmin._types import Array
from riskmin.data.notes import Note, Topic
from riskmin.errors import RiskminError, SeparationError
from riskmin.inference.basis import TILE, gram, make_basis
from riskmin.inference.fitted import Fitted, total_loss
from riskmin.inference.levels import Factor, independent_levels, is_nested
from riskmin.inference.observations import Observations
from riskmin.inference.projection import Projection
from riskmin.inference.solving import check_size
from riskmin.losses import Squared
from riskmin.tables.words import count, quoted

_NOISE = 1e-9  # What a projection may leave of a column that the effects absorb, as a share of its spread.
_SETTLED = 1e-6  # A Newton step that moves no score by more is the last: the next would be its square.
_MOST_STEPS = 200
_CHOSEN_LEVEL = r"treatment\((?:base=)?'?(.+?)'?\).*?\)\[\1(?:\.0)?\]"  # As in C(t, contr.treatment(3))[3].


@dataclass(frozen=True)
class Absorbed(Fitted):
    """The basis spans what the effects leave of the columns, under the weights of the last step."""

    factors: Sequence[Factor] = field(kw_only=True)
    position: Array = field(kw_only=True)
    effects_total: float = field(kw_only=True)  # The loss of the effects alone.
    effects: int = field(kw_only=True)  # How many of them are independent.
    reference_columns: list[int] = field(kw_only=True)

    @property
    def gamma(self) -> Array:
        return self.position

    @property
    def references(self) -> list[str]:
        return [self.data.names[at] for at in self.reference_columns]

    def parameters(self, clustered: bool = False) -> float:
        """As in fixest, a factor that is nested in the clusters costs nothing."""
        clusters = self.data.clusters if clustered else ()
        counted = [each for each in self.factors if not any(is_nested(each.codes, way) for way in clusters)]
        effects = self.effects if len(counted) == len(self.factors) else independent_levels(counted)
        return super().parameters() + max(effects, 1)

    def products(self, masses: Array) -> Array:
        """Under least squares the masses are the weights, for which the basis was made orthonormal."""
        return np.eye(self.basis.rank) if isinstance(self.loss, Squared) else super().products(masses)

    def gradients_by(self, clusters: Array, slopes: Array) -> Array:
        """Return each cluster's weighted sum of `gradients`, as a column, without making each row's."""
        pulls = self.data.weights * slopes[:, 0]
        add_up = partial(group_sums, weights=pulls, groups=clusters, size=clusters.max() + 1)
        return np.array(parallel_map(add_up, self.basis.columns.T, worthwhile=len(pulls) > TILE))

    def null_total(self, total: Callable[[Array], float]) -> float:
        return self.effects_total

    def effects_of(self, levels: Sequence[Any]) -> Array:
        """Return the sum of the effects for new rows, given their levels of each factor."""
        sums = self.scores - self.scores_of(self.data.X, self.data.offset)
        return self.sum_at(self.effects_in(sums[:, 0]), levels)

    def effects_in(self, sums: Array) -> list[Array]:
        """Return effects for each factor that add up to these in the fitted rows. They are overwritten."""
        return Projection([each.codes for each in self.factors]).remove(sums[None], self.data.weights)[0]

    def sum_at(self, effects: Sequence[Array], levels: Sequence[Any]) -> Array:
        """Add up some effects for new rows. A level that was not fitted gives NaN."""
        places = (factor.labels.get_indexer(each) for factor, each in zip(self.factors, levels, strict=True))
        parts = [np.append(each, np.nan)[at] for each, at in zip(effects, places, strict=True)]
        return np.asarray(np.sum(parts, axis=0))


def uninformative_rows(
    factors: Sequence[Factor], keep: Array, weights: Array, counts: Array | None
) -> tuple[Array, Array]:
    """Mark, among the rows to `keep`, the singletons, and those of levels whose Poisson `counts` are all 0.

    The effects fit both exactly, so they say nothing about w and only make the sample look larger.
    """
    levels = np.array([each.codes for each in factors])
    single = np.zeros_like(keep)
    empty = np.zeros_like(keep)
    keep = keep.copy()
    while True:
        for codes in levels if counts is not None else ():
            totals = np.bincount(codes[keep & (counts != 0)], minlength=codes.max() + 1)
            empty |= keep & (totals[codes] == 0)
        keep &= ~empty
        peeled = peel(levels, keep, weights <= 1)
        single |= peeled
        keep &= ~peeled
        if counts is None or not peeled.any():
            return single, empty


class Within(NamedTuple):
    """What the effects leave of some columns, which are the rows of `stack`. The last of them have names."""

    projection: Projection
    stack: Array
    noise: Array  # In each named column.
    effects: int  # How many are independent.
    references: list[int]  # Among the named columns.


def absorb(
    blocks: Sequence[Array], names: Sequence[str], weights: Array, factors: Sequence[Factor]
) -> Within:
    """Take the effects out of a copy of some columns. A named one of which only noise is left becomes 0."""
    shares = weights / weights.sum()
    columns = [column for block in blocks for column in np.atleast_2d(block)]
    stack = np.empty((len(columns), len(weights)))
    jobs: list[Callable[[], Any]] = [
        partial(Projection, [each.codes for each in factors]),
        partial(independent_levels, factors),
        *(partial(_centre, shares, column, out) for column, out in zip(columns, stack, strict=True)),
    ]
    threaded = len(weights) > TILE
    projection, effects, *noises = parallel_map(operator.call, jobs, worthwhile=threaded)
    within = stack[-len(names) :]
    noise = np.array(noises[-len(names) :])
    projection.remove(stack, weights)
    left = np.array(parallel_map(partial(_spread, shares), within, worthwhile=threaded))
    within[left <= 10 * noise] = 0
    return Within(projection, stack, noise, effects, _drop_references(within, names, shares, noise))


def solve_absorbed(loss: Any, data: Observations, factors: Sequence[Factor]) -> Absorbed:
    """Fit least squares or Poisson. The factors have a level for each row of `data`."""
    if not data.names:
        raise RiskminError("The formula has only absorbed effects: add a regressor before the |.")
    weights = data.weights
    y = data.y
    blocks = [y - data.offset, data.X.T] if isinstance(loss, Squared) else [data.X.T]
    projection, stack, noise, effects, references = absorb(blocks, data.names, weights, factors)
    within = stack[-len(data.names) :]
    basis = make_basis(within.T, weights, False, noise)
    if not basis.rank:
        raise RiskminError(
            f"The effects absorb {quoted(data.names)}: add a regressor that varies within their levels."
        )
    check_size(data, basis.rank + effects)
    if isinstance(loss, Squared):
        gamma = (weights * stack[0]) @ basis.columns
        score = (alone := y - stack[0]) + basis.columns @ gamma
    else:
        gamma, score, separated = _poisson(loss, data, projection, basis.columns.T)
        if separated.any():
            return _without(separated, loss, data, factors, basis.identified)
        alone = _poisson(loss, data, projection, np.empty((0, len(y))))[1]
    return Absorbed(
        data,
        replace(basis, level=None),
        loss,
        y,
        (basis.lift @ gamma)[:, None],
        score[:, None],
        factors=factors,
        position=gamma,
        effects_total=total_loss(loss, y, alone, weights),
        effects=effects,
        reference_columns=references,
    )


def _drop_references(within: Array, names: Sequence[str], shares: Array, noise: Array) -> list[int]:
    """Zero the chosen or first of a term's levels where the effects absorb their sum, as an intercept would.

    In `C(quarter):treated | state`, the quarters add up to `treated`, which the formula cannot know.
    """
    terms = defaultdict(list)
    for at, name in enumerate(names):
        for level in re.finditer(r"\[(?!T\.).*?\](?=:|$)", name):
            terms[name[: level.start()], name[level.end() :]].append(at)
    references = []
    for term in terms.values():
        columns = [at for at in term if within[at].any()]
        absorbed = _spread(shares, within[columns].sum(axis=0)) <= 10 * noise[columns].sum()
        if columns and absorbed:
            chosen = [at for at in columns if re.search(_CHOSEN_LEVEL, names[at])]
            reference = (chosen or columns)[0]
            within[reference] = 0
            references.append(reference)
    return references


def _centre(shares: Array, column: Array, out: Array) -> float:
    """Centre a column into `out`, and return the noise that a projection will leave in it."""
    mean = shares @ column
    np.subtract(column, mean, out=out)
    return float(_NOISE * _spread(shares, out) + 10 * np.finfo(float).eps * abs(mean))


def _spread(shares: Array, column: Array) -> float:
    return float(np.sqrt(np.einsum("i,i,i", column, column, shares)))


def _poisson(
    loss: Any, data: Observations, projection: Projection, columns: Array
) -> tuple[Array, Array, Array]:
    """Return gamma, the scores, and the rows whose mean falls for ever. `columns` is projected in place."""
    y = data.y
    weights = data.weights
    gamma = np.zeros(len(columns))
    stack = np.vstack([y, columns])
    value = np.inf
    # The start is no fit of the model, so the first step has to take out the difference as well.
    score = np.log((y + np.average(y, weights=weights)) / 2)
    stray = score - data.offset
    for _ in range(_MOST_STEPS):
        mean = np.maximum(np.exp(score), np.finfo(float).tiny)
        masses = weights * mean
        residuals = y / mean - 1
        stack[0] = residuals + stray
        projection.remove(stack, masses)
        change = np.linalg.lstsq(gram(stack[1:].T, masses), stack[1:] @ (masses * stack[0]))[0]
        step = residuals - stack[0] + change @ stack[1:]
        length = 1.0
        # A step that lowers only the means of zero counts proves that no estimate exists.
        if value < np.inf and max(step.max(), -step[y > 0].min()) < _SETTLED * max(1, -step.min()):
            if step.min() > -_SETTLED:
                columns[:] = stack[1:]
                return gamma + change, score + step, np.zeros(len(y), bool)
            if step.min() < -0.5:
                return gamma, score, step < -np.sqrt(_SETTLED)
        while (trial := weights @ loss.value(y, score + length * step)) > value + 1e-12 * masses.sum():
            length /= 2
        gamma = gamma + length * change
        score = score + length * step
        value = trial
        stray = 0 * stray
    raise RiskminError("The Poisson fit did not settle: drop rows with extreme regressors, or absorb less.")


def _without(
    separated: Array, loss: Any, data: Observations, factors: Sequence[Factor], identified: Array
) -> Absorbed:
    """Drop zero counts that the effects together can fit exactly. If it takes a regressor, refuse."""
    rows = np.flatnonzero(~separated)
    note = f"Dropped {count(int(separated.sum()), 'row')} with zero counts"
    omitted = Note(f"{note} that the effects together fit exactly.", Topic.OMITTED_ROWS)
    fewer = replace(data.take(rows), notes=[*data.notes, omitted])
    try:
        fit = solve_absorbed(loss, fewer, [each.take(rows) for each in factors])
        lost = identified & ~fit.basis.identified
    except SeparationError:
        raise
    except RiskminError:  # No regressor is left.
        lost = identified
    if names := [name for name, marked in zip(data.names, lost, strict=True) if marked]:
        raise SeparationError(
            f"With the effects, {quoted(names)} can pick out {count(int(separated.sum()), 'row')} whose "
            "counts are all 0, so no finite estimate exists: drop those rows, or that regressor.",
            names,
            data.rows[separated].tolist(),
        )
    return fit
