"""Fit a formula that has smooths: choose their smoothnesses, and solve with those ridges.

The ridges are a normal prior, so the covariance is the posterior's, (H + S)⁻¹ times the dispersion. Its bands
allow for the bias of smoothing, and cover the curve on average over its range (Marra and Wood 2012).
"""

from collections.abc import Sequence
from copy import copy
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import scipy.linalg

from riskmin._types import Array
from riskmin.additive.criterion import RidgeTerms
from riskmin.additive.reml import Smoothed, SmoothnessSearch
from riskmin.data.observed import Observed
from riskmin.errors import RiskminError, setting
from riskmin.hypotheses.design import DenseDesign
from riskmin.inference.absorbed import Absorbed, solve_absorbed
from riskmin.inference.basis import Basis, make_basis
from riskmin.inference.dispersion import OVERDISPERSED, has_fixed_variance
from riskmin.inference.fitted import Fitted, Prior
from riskmin.inference.levels import Factor
from riskmin.inference.observations import Observations
from riskmin.inference.outcomes import Hazards, MultinomialLogit, Ordered
from riskmin.inference.shares import Shares
from riskmin.inference.solving import check_size, loss_of, solve
from riskmin.inference.weights import WeightKind
from riskmin.losses import Multinomial, Squared
from riskmin.losses.risk import Risk
from riskmin.penalties import ElasticNet

if TYPE_CHECKING:
    from riskmin.inference.smooth_terms import SmoothTerm

# For a theta or an overdispersion, which REML takes as known.
_MOST_PASSES = 10
_SETTLED = 1e-3

_STIFFEST = (
    1e8  # A ridge of so many times the rows' curvature holds a direction at 0. More would cost digits.
)


class SmoothFit(NamedTuple):
    """For each of the `terms`: its λ in its variable's units, its `edf`, and the `ranks` for its test."""

    fit: Fitted
    terms: Sequence["SmoothTerm"]
    smoothness: Array
    edf: Array
    ranks: Array


def solve_smooth(
    twin: Any, data: Observations, terms: Sequence["SmoothTerm"], factors: Sequence[Factor]
) -> SmoothFit:
    """Fit the twin's model, or with `factors` least squares with their effects absorbed."""
    if twin.penalty is not None:
        raise RiskminError(f"A smooth has a penalty of its own: leave out {setting('penalty')}, or the s().")
    if factors and not isinstance(loss_of(twin), Squared):
        raise RiskminError(
            "Beside a smooth, effects can be absorbed only in least squares: write them as C(factor)."
        )
    bent = np.concatenate([term.columns[1:] for term in terms])
    owners = np.arange(len(terms)).repeat([len(term.columns) - 1 for term in terms])
    fit, basis = _first_fit(twin, data, terms, factors, bent)
    coefficients = basis.lift[bent - len(data.names)]  # Of the bends, as functions of `gamma`.
    units = np.array([term.basis.unit for term in terms])
    given = np.array([term.basis.smoothness for term in terms], float) / units  # NaN where there is none.
    chosen = np.isnan(given)
    ridges = given.copy()
    converged = True
    for _ in range(_MOST_PASSES):
        shape = _shape(fit)
        dispersion = known = _known_dispersion(fit)
        if chosen.any():
            found = _search(fit, basis, coefficients, owners, given, known)
            ridges[chosen] = found.smoothness
            dispersion = found.dispersion
            converged = found.converged
        roots = [coefficients[owners == at] * np.sqrt(ridge) for at, ridge in enumerate(ridges)]
        if isinstance(fit, Absorbed):
            fit = _shrunk(fit, np.vstack(roots))
        else:
            fit = _penalized(twin, data, basis, np.bincount(bent, ridges[owners], len(data.names)))
        fit, taken, taken_twice = _with_prior(fit, roots, dispersion)
        if not chosen.any() or np.allclose(_shape(fit), shape, _SETTLED, 0):
            break
    notes = list(fit.data.notes)
    if not converged:
        notes.append("The search for the smoothnesses did not settle, so a curve may be too rough or smooth.")
    if has_fixed_variance(fit) and known != 1 and chosen.any():
        notes.append(f"The smoothnesses allow for a variance of {known:.3g} times the likelihood's.")
    fit = replace(fit, data=replace(fit.data, notes=notes))
    sizes = np.array([len(term.columns) for term in terms]) * curves_of(fit)
    return SmoothFit(fit, terms, ridges * units, sizes - taken, sizes - taken_twice)


def curves_of(fit: Fitted) -> int:
    """Count the curves of one smooth: one for each class but the first in a multinomial model."""
    return int(fit.scores.shape[1]) if isinstance(fit, MultinomialLogit) else 1


def _first_fit(
    twin: Any, data: Observations, terms: Sequence["SmoothTerm"], factors: Sequence[Factor], bent: Array
) -> tuple[Fitted, Basis]:
    """Return a fit without a penalty, and the basis of all columns.

    Straight lines are enough to show whether there is an estimate, and how the loss reads y.
    """
    if factors:
        absorbed = solve_absorbed(twin.loss, data, factors)
        _check_identified(absorbed.basis, data, terms)
        return absorbed, absorbed.basis
    basis = make_basis(data.X, data.weights, twin.fit_intercept)
    check_size(data, basis.rank)
    _check_identified(basis, data, terms)
    straight = np.setdiff1d(np.arange(len(data.names)), bent)
    names = [data.names[column] for column in straight]
    return solve(copy(twin), replace(data, X=data.X[:, straight], names=names)), basis


def _penalized(twin: Any, data: Observations, basis: Basis, ridges: Array) -> Fitted:
    """Solve with a ridge for each column, beside the total loss."""
    penalty = ElasticNet(l1_ratio=0, factors=ridges)
    estimator = copy(twin).set_params(penalty=penalty, alpha=1 / data.weights.sum(), standardize=False)
    return solve(estimator, data, basis)


def _check_identified(basis: Basis, data: Observations, terms: Sequence["SmoothTerm"]) -> None:
    for term in terms:
        if not basis.identified[term.columns - len(data.names)].all():
            raise RiskminError(
                f"The rows cannot tell {term.name} from the other terms. A smooth includes the straight "
                f"line, so leave out any other term or effect of {term.variable} alone. In a group with few "
                f"distinct values, use fewer knots, as in s({term.variable}, k=4)."
            )


def _known_dispersion(fit: Fitted) -> float | None:
    """Counts that are clearly overdispersed would make a rough curve of their noise."""
    if fit.family.dispersed:
        return None
    data = fit.data
    inflation = 1.0
    if has_fixed_variance(fit):
        if data.weight_kind is not WeightKind.SAMPLING:
            return 1.0 if 1 / OVERDISPERSED < fit.dispersion < OVERDISPERSED else fit.dispersion
        inflation = fit.pearson / data.weights.sum()
    return float(inflation * (data.weights @ (data.weights / data.copies)) / data.weights.sum())


def _shape(fit: Fitted) -> list[float]:
    """Return what the search takes from a fit, besides its rows."""
    return [_known_dispersion(fit) or 1.0, fit.shape_parameters().get("theta", 1.0)]


def _search(
    fit: Fitted, basis: Basis, coefficients: Array, owners: Array, given: Array, dispersion: float | None
) -> Smoothed:
    """Run REML on a design of the intercept, the free directions made orthonormal, and the bends."""
    data = fit.data
    first = len(fit.coefficients) - len(data.names)
    rotation, triangle = np.linalg.qr(coefficients[:, first:].T, "complete")
    size = len(owners)
    bends = scipy.linalg.solve_triangular(triangle[:size], rotation[:, :size].T).T
    columns = basis.columns[:, first:] @ np.hstack([rotation[:, size:], bends])
    columns = np.column_stack([np.full(len(columns), float(first)), columns])
    free = columns.shape[1] - size
    chosen = np.isnan(given)
    numbers = np.where(chosen, np.cumsum(chosen) - 1, -1)
    fixed = np.concatenate([[1.0 - first], np.zeros(free - 1), np.nan_to_num(given)[owners]])
    terms = RidgeTerms(np.append(np.full(free, -1), numbers[owners]), fixed, np.full(chosen.sum(), -1))
    risk = _risk(fit)
    # Only a sampling weight makes no row more exact.
    copies = data.copies if data.weight_kind is WeightKind.SAMPLING else data.weights
    if isinstance(fit, Shares):
        columns = np.vstack([columns, columns])
        copies = risk.observed.weights
    design = DenseDesign(columns, bool(first))
    effects = fit.effects if isinstance(fit, Absorbed) else 0
    return SmoothnessSearch(design, risk, terms, dispersion, copies, data.count, effects).run()


def _risk(fit: Fitted) -> Risk:
    data = fit.data
    loss = fit.loss
    y = fit.y
    weights = data.weights
    offset = data.offset
    if isinstance(fit, Absorbed):  # The target is what the effects leave of it.
        offset = fit.scores[:, 0] - fit.basis.columns @ fit.gamma
    elif isinstance(fit, Shares):
        weights = np.append(y * weights, (1 - y) * weights)
        y = np.repeat([1.0, -1.0], len(y))
        offset = np.tile(offset, 2)
    elif isinstance(fit, MultinomialLogit):
        loss = Multinomial()
        y = np.eye(len(fit.classes))[y]
    elif isinstance(fit, Hazards):
        y = fit.risk.observed.y
    observed = Observed(np.array(y), weights, offset if offset.any() else None, strata=data.strata)
    risk: Risk = loss._bind(observed, float(weights.sum()))
    return risk


def _shrunk(fit: Absorbed, root: Array) -> Absorbed:
    """In orthonormal columns, a ridge shrinks each of its singular directions by a factor of its own."""
    _, values, directions = np.linalg.svd(root, full_matrices=False)
    change = -(directions @ fit.gamma * values**2 / (1 + values**2)) @ directions
    gamma = fit.gamma + change
    scores = fit.scores + (fit.basis.columns @ change)[:, None]
    return replace(fit, coefficients=(fit.basis.lift @ gamma)[:, None], scores=scores, position=gamma)


def _with_prior(fit: Fitted, roots: list[Array], dispersion: float | None) -> tuple[Fitted, Array, Array]:
    """Return the fit with its ridges, and each one's share of tr(M) and of tr(M²), for M = (H + S)⁻¹S."""
    count = fit.scores.shape[1]
    coupling = np.eye(count)
    if isinstance(fit, MultinomialLogit):  # The ridge is on each class's curve less the mean of all.
        coupling -= 1 / (count + 1)
    elif isinstance(fit, Ordered):
        coupling /= count
    tie = fit.tie(fit.basis.rank)
    hessian = tie.T @ fit.hessian(fit.derivatives(False)[1], False) @ tie
    penalties = []
    for root in roots:
        _, values, directions = np.linalg.svd(root, full_matrices=False)
        ridges = np.minimum(values**2, _STIFFEST * hessian.diagonal().mean())
        penalties.append(np.kron(coupling, (directions.T * ridges) @ directions))
    total = np.sum(penalties, axis=0)
    inverse = np.linalg.inv(hessian + tie.T @ total @ tie)
    shares = [inverse @ tie.T @ penalty @ tie for penalty in penalties]
    whole = np.sum(shares, axis=0)
    taken = np.array([np.trace(share) for share in shares])
    taken_twice = np.array([np.sum(share * whole.T) for share in shares])
    fit = replace(fit, prior=Prior(total, 1.0, float(taken.sum()), float(taken_twice.sum())))
    if dispersion is None:
        slopes, curvature = fit.derivatives(False)
        dispersion = float(fit.data.weights @ slopes[:, 0] ** 2 / (fit.data.weights @ curvature[:, 0, 0]))
    return replace(fit, prior=fit.prior._replace(dispersion=dispersion)), taken, taken_twice
