"""Two-stage least squares.

The first stage projects each endogenous column on the instruments, the exogenous columns and any absorbed
effects. The second regresses y on those projections. The projections are the fit's basis, so every sandwich
is built on them, while its scores, and so its residuals, come from the columns themselves.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, NamedTuple

import numpy as np

from riskmin._types import Array
from riskmin.errors import RiskminError
from riskmin.inference.absorbed import Absorbed, absorb
from riskmin.inference.basis import Basis, make_basis
from riskmin.inference.fitted import Fitted
from riskmin.inference.levels import Factor
from riskmin.inference.observations import Instruments, Observations
from riskmin.inference.solving import check_size
from riskmin.losses import Squared
from riskmin.tables.words import count, quoted

_ROUNDING = 1e-16  # A share of a column's sum of squares that counts as none.


@dataclass(frozen=True)
class Stage(Fitted):
    """Least squares that knows its `gamma`, since its scores need not lie in its basis."""

    position: Array = field(kw_only=True)

    has_likelihood: ClassVar[bool] = False

    @property
    def gamma(self) -> Array:
        return self.position


@dataclass(frozen=True)
class AbsorbedStage(Absorbed):
    has_likelihood: ClassVar[bool] = False


class TwoStages(NamedTuple):
    """`first` has a fit for each of the `endogenous` columns. The last of its columns are the `excluded`."""

    first: list[Fitted]
    second: Fitted
    endogenous: list[int]
    excluded: list[str]
    explained: Array  # The products of what only the instruments explain of the endogenous columns.


class _Variables:
    """y, then the regressors, then the instruments, as the rows of `stack`, and without any effects."""

    def __init__(
        self, data: Observations, instruments: Instruments, factors: Sequence[Factor], intercept: bool
    ) -> None:
        self.data = data
        self.factors = factors
        self.intercept = intercept and not factors
        self.names = [*data.names, *instruments.names]
        blocks = [data.y - data.offset, data.X.T, instruments.columns.T]
        self.within = absorb(blocks, self.names, data.weights, factors) if factors else None
        stack = np.vstack(blocks) if self.within is None else self.within.stack
        self.y = stack[0]
        self.columns = stack[1:]
        self.effects = 0 if self.within is None else self.within.effects

    def basis(self, columns: Array, places: Sequence[int]) -> Basis:
        """Return the basis of a copy of some columns, or of their projections. It may be overwritten."""
        if self.within is None:
            return make_basis(columns.T, self.data.weights, self.intercept)
        return replace(make_basis(columns.T, self.data.weights, False, self.within.noise[places]), level=None)

    def varies(self, place: int) -> bool:
        column = self.columns[place]
        return bool((column != column[0] * self.intercept).any())

    def coordinates(self, column: Array, basis: Basis) -> Array:
        """Return `gamma` of a column's least squares."""
        weights = self.data.weights
        if not self.intercept:
            return np.asarray((weights * column) @ basis.columns)
        mean = np.average(column, weights=weights)  # A large one would cost the slopes their digits.
        return np.asarray((weights * (column - mean)) @ basis.columns + mean * np.asarray(basis.level))

    def fit(self, data: Observations, basis: Basis, gamma: Array, residuals: Array, within: Array) -> Fitted:
        """`within` is what the effects leave of the outcome."""
        parts: tuple[Any, ...] = (
            data,
            basis,
            Squared(),
            data.y,
            (basis.lift @ gamma)[:, None],
            (data.y - residuals)[:, None],
        )
        if self.within is None:
            return Stage(*parts, position=gamma)
        references = {self.names[at] for at in self.within.references}
        return AbsorbedStage(
            *parts,
            factors=self.factors,
            position=gamma,
            effects_total=float((data.weights * within) @ within / 2),
            effects=self.effects,
            reference_columns=[at for at, name in enumerate(data.names) if name in references],
        )


def solve_instrumented(
    data: Observations, instruments: Instruments, factors: Sequence[Factor], intercept: bool
) -> TwoStages:
    """Fit both stages, or refuse a model that the instruments do not identify."""
    variables = _Variables(data, instruments, factors, intercept)
    width = len(data.names)
    endogenous = [at for at in instruments.endogenous if variables.varies(at)]
    if not endogenous:
        names = quoted(data.names[at] for at in instruments.endogenous)
        where = " within the levels of the absorbed effects" * bool(factors)
        raise RiskminError(f"{names} does not vary{where}, so no instrument can move it: change the model.")
    exogenous = [at for at in range(width) if at not in instruments.endogenous]
    basis, excluded = _first_basis(variables, exogenous, list(range(width, len(variables.names))))
    kept = [variables.names[at] for at in excluded]
    idle = [name for name in instruments.names if name not in kept]
    _check_order([data.names[at] for at in endogenous], kept, idle)
    check_size(data, basis.rank + variables.effects)

    notes = list(instruments.notes)
    if idle:
        notes.append(f"Left out as instruments, since the other columns determine them: {quoted(idle)}.")
    # Nothing reads the columns of a first stage, which are in its basis.
    template = replace(data, X=data.X[:, :0], names=[*(data.names[at] for at in exogenous), *kept])
    projections = variables.columns[:width].copy()
    first = []
    for at in endogenous:
        column = variables.columns[at]
        gamma = variables.coordinates(column, basis)
        projections[at] = basis.columns @ gamma
        stage = replace(template, y=data.X[:, at], outcome=data.names[at])
        first.append(variables.fit(stage, basis, gamma, column - projections[at], column))
    explained = _explained(first, len(kept))
    second = _second_stage(variables, replace(data, notes=[*data.notes, *notes]), projections)
    return TwoStages(first, second, endogenous, kept, explained)


def _first_basis(variables: _Variables, exogenous: list[int], excluded: list[int]) -> tuple[Basis, list[int]]:
    """Return the first stage's basis, and the instruments that add to it. Of collinear ones the last goes."""
    excluded = [at for at in excluded if variables.varies(at)]
    while excluded:
        places = [*exogenous, *excluded]
        basis = variables.basis(variables.columns[places], places)
        redundant = np.flatnonzero(~basis.identified[-len(excluded) :])
        if not len(redundant):
            return basis, excluded
        del excluded[redundant[-1]]
    others = "the effects or the other regressors" if variables.factors else "the other regressors"
    raise RiskminError(
        f"No instrument is left, since each is constant or follows from {others}: give one that varies apart "
        "from them, and that is not among the regressors."
    )


def _check_order(endogenous: list[str], kept: list[str], idle: list[str]) -> None:
    if len(kept) < len(endogenous):
        reason = f", since the other columns determine {quoted(idle)}" * bool(idle)
        raise RiskminError(
            f"There are {count(len(endogenous), 'endogenous column')} ({quoted(endogenous)}) but only "
            f"{count(len(kept), 'instrument')} ({quoted(kept)}){reason}: give at least as many instruments "
            "as endogenous columns."
        )


def _explained(first: Sequence[Fitted], instruments: int) -> Array:
    """Return the products of what only the instruments explain. Refuse a column of which that is nothing."""
    directions = np.linalg.qr(first[0].basis.lift[-instruments:].T)[0]
    parts = np.array([stage.gamma @ directions for stage in first])
    for stage, part in zip(first, parts, strict=True):
        slopes = stage.gamma[len(stage.coefficients) - len(stage.data.names) :]
        if part @ part <= _ROUNDING * (slopes @ slopes + 2 * stage.total(stage.scores)):
            raise RiskminError(
                f"The instruments say nothing of {stage.data.outcome!r} that the other regressors do not, so "
                "its effect is not identified: give an instrument that moves it."
            )
    return np.asarray(parts @ parts.T)


def _second_stage(variables: _Variables, data: Observations, projections: Array) -> Fitted:
    places = list(range(len(data.names)))
    columns = variables.columns[: len(places)]
    basis = variables.basis(projections, places)
    collinear = ~(basis.identified | basis.constant)[-len(places) :]
    if collinear.any() and variables.basis(columns.copy(), places).rank > basis.rank:
        raise RiskminError(
            f"The instruments cannot tell apart the effects of {quoted(np.compress(collinear, data.names))}: "
            "give each endogenous column an instrument that moves it and not the others alike."
        )
    gamma = variables.coordinates(variables.y, basis)
    coefficients = basis.lift @ gamma
    residuals = variables.y - coefficients[-len(places) :] @ columns
    if variables.intercept:
        residuals -= np.average(residuals, weights=data.weights)
    fit = variables.fit(data, basis, gamma, residuals, variables.y)
    return replace(fit, label="Two-stage least squares")
