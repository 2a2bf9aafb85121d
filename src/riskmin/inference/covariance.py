"""Every covariance is a sandwich, H⁻¹·M·H⁻¹: the curvature H of the loss around the variance M of its slope.

Where the likelihood is right, M is a multiple of H. "HC0" measures M from the rows instead, clustering from
the totals of each cluster, and "HAC" from the rows and their neighbours in time (Newey and West 1987).
A frequency enters M to the first power, and any other weight to the second.

"auto" is the usual kind for the data, unless its intervals would be too narrow.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from riskmin._names import check_count, unknown
from riskmin._types import Array
from riskmin.errors import RiskminError, setting
from riskmin.inference.absorbed import Absorbed
from riskmin.inference.basis import gram
from riskmin.inference.bias_reduced import BiasReduced
from riskmin.inference.dispersion import count_variances, likelihood_holds
from riskmin.inference.fitted import Fitted
from riskmin.inference.freedom import Freedom, IndependentRows
from riskmin.inference.leverage import Leverage
from riskmin.inference.observations import cross
from riskmin.inference.weights import WeightKind
from riskmin.inference.working import WorkingRows
from riskmin.losses import Squared

COVARIANCES = ("auto", "observed", "expected", "HC0", "HC1", "cluster", "CR2", "HC2", "HC3", "HAC")
_FROM_LIKELIHOOD = ("observed", "expected")
_HAT_POWERS = {"HC2": 1, "HC3": 2}  # Of 1 − h, by which a squared residual is divided.
# Where an estimate rests on this many clusters or rows in effect, the usual 95% interval covers about 93%.
FEW_UNITS = 25

# Shares of a variance that a sandwich cannot see: its error is 30% too small, or under a third of the truth.
_DOUBTFUL = 0.5
_LOST = 0.9

_ZERO = 1e-12  # A variance below this share of the usual one is rounding.

# A survey's factor ignores what the coefficients take from the residuals, which matters beyond both of these.
_MANY_PARAMETERS = 10
_ROWS_FOR_EACH = 20


@dataclass(frozen=True)
class Covariance:
    """The covariance of a fit's `gamma`. The marks go with its coefficients."""

    matrix: Array
    kind: str
    description: str
    freedom: Freedom
    lost: Array  # The residuals cannot show their variance.
    doubtful: Array  # They show too little of it.
    hollow: bool = False  # Some doubtful errors would be lost, had they not been asked for by name.
    distrusts_likelihood: bool = False  # The rows depend on each other, or vary more than it allows.

    @property
    def clustered(self) -> bool:
        return self.kind in ("cluster", "CR2")

    @property
    def from_likelihood(self) -> bool:
        return self.kind in _FROM_LIKELIHOOD


def check_kind(cov: object, grouped: bool, lags: object) -> None:
    """Refuse a kind of standard error that the other arguments do not allow."""
    if not isinstance(cov, str) or cov not in COVARIANCES:
        raise unknown("cov", cov, COVARIANCES)
    if cov in ("cluster", "CR2") and not grouped:
        raise RiskminError(f"Clustered errors need groups: give each row's cluster in {setting('groups')}.")
    if cov in _HAT_POWERS and grouped:
        raise RiskminError(
            f"{cov} is for independent rows: leave out {setting('groups')} or {setting('cov')}."
        )
    if lags is not None:
        check_count("lags", lags, 0)
        if cov != "HAC":
            raise RiskminError(f"Only Newey–West errors have lags: add {setting('cov', 'HAC')}.")


def sandwich(fit: Fitted, cov: str, lags: int | None, *, cautious: bool = False) -> Covariance:
    """Return the covariance of the kind asked for. With clusters it is clustered, unless it is "HAC".

    "cluster" is for repeating the tables of other programs. So unless it is to be `cautious`, it gives even
    the errors whose variance the clusters hide.
    """
    parts = _Sandwich(fit, cov == "expected")
    kind = fit.data.weight_kind
    if cov == "HAC":
        return replace(parts.newey_west(lags), distrusts_likelihood=True)
    if fit.data.clusters:
        return replace(parts.clustered(cov, cautious or cov != "cluster"), distrusts_likelihood=True)
    if cov == "auto":
        return parts.from_likelihood("observed") if likelihood_holds(fit) else parts.for_few_rows()
    if cov not in _FROM_LIKELIHOOD:
        return parts.robust(cov)
    if kind is WeightKind.SAMPLING or (kind is WeightKind.PRECISION and fit.quantile is not None):
        return parts.for_few_rows()
    return parts.from_likelihood(cov)


class _Sandwich:
    """The parts that all kinds share."""

    def __init__(self, fit: Fitted, expected: bool) -> None:
        self.fit = fit
        self.data = fit.data
        self.expected = expected
        self.slopes, self.curvature = fit.derivatives(expected)
        tie = fit.tie(fit.basis.rank)
        hessian = fit.hessian(self.curvature, expected) + fit.prior.penalty
        self.bread = tie @ _inverse(tie.T @ hessian @ tie) @ tie.T

    @cached_property
    def gradients(self) -> Array:
        return self.fit.gradients(self.slopes, self.expected)

    @cached_property
    def leverage(self) -> Leverage:
        return Leverage(self.fit, self.curvature)

    def from_likelihood(self, cov: str) -> Covariance:
        fit = self.fit
        matrix = self.bread
        left = self.data.count - self.fit.parameters()
        description = f"{'expected' if fit.firth else cov} information"
        if fit.quantile is not None:
            description = "kernel sandwich" if cov == "observed" else "identically distributed residuals"
            matrix = self._between_bread(fit.quantile * (1 - fit.quantile) * np.eye(len(matrix)))
        elif fit.family.dispersed:
            description = "classical" if isinstance(fit.loss, Squared) else description
            matrix = matrix * fit.dispersion
        elif isinstance(fit, Absorbed):
            matrix = matrix * (self.data.count - 1) / left
        none = np.zeros(len(fit.owners), bool)
        return Covariance(matrix, cov, description, self._freedom(left), none, none)

    def robust(self, cov: str) -> Covariance:
        data = self.data
        left = self.data.count - self.fit.parameters()
        factors: Array | float = 1.0
        description = f"robust ({cov})"
        if cov in _HAT_POWERS:
            factors = self._hat_factors(cov)
        elif cov == "HC1":
            factors = data.count / left
        elif cov == "linearized":
            factors = data.count / (data.count - 1)
            description = "linearized, for sampling weights"
        meat = gram(self.gradients, data.weights**2 / data.copies * factors)
        unseen = self.leverage.hidden_by_rows(corrected=cov in _HAT_POWERS)
        return self._around(meat, cov, description, self._freedom(left), unseen[self.fit.owners])

    def for_few_rows(self) -> Covariance:
        """Robust errors, with fewer degrees of freedom for an estimate that heavy rows dominate."""
        fit = self.fit
        data = self.data
        many = isinstance(fit, Absorbed) or fit.parameters() > max(
            _MANY_PARAMETERS, data.count / _ROWS_FOR_EACH
        )
        covariance = self.robust(
            "linearized" if data.weight_kind is WeightKind.SAMPLING and not many else "HC1"
        )
        # Nobody asked for a sandwich, so one that cannot see an estimate's variance must give none.
        lost = covariance.lost | (self.leverage.hidden_by_rows(corrected=False)[fit.owners] > _LOST)
        covariance = replace(covariance, lost=lost, doubtful=covariance.doubtful & ~lost)
        working = WorkingRows.of(fit, self.curvature)
        variances = count_variances(fit) if data.variances is None else data.variances
        roots = (working.rows * np.sqrt(variances)[:, None, None]).reshape(-1, working.rows.shape[2])
        rows = IndependentRows(roots, data.copies.repeat(working.rows.shape[1]), roots.T @ roots)
        freedom = Freedom(covariance.freedom.count, rows, working.coordinates, FEW_UNITS)
        return replace(covariance, freedom=freedom, distrusts_likelihood=True)

    def newey_west(self, lags: int | None) -> Covariance:
        data = self.data
        lags = int(4 * (len(data.y) / 100) ** (2 / 9)) if lags is None else lags  # Newey and West (1994).
        meat = _newey_west(self.gradients * data.weights[:, None], lags, data.clusters)
        description = f"Newey–West, {lags} lag{'s' * (lags != 1)}{' within groups' * bool(data.clusters)}"
        unseen = self.leverage.hidden_by_rows(corrected=False)[self.fit.owners]
        return self._around(
            meat, "HAC", description, self._freedom(data.count - self.fit.parameters()), unseen
        )

    def clustered(self, cov: str, cautious: bool) -> Covariance:
        fit = self.fit
        data = self.data
        sizes = [int(codes.max()) + 1 for codes in data.clusters]
        fewest = min(sizes)
        if fewest < 2:
            raise RiskminError("All rows are in one group: clustered errors need at least two.")
        if cov == "CR2" and len(sizes) > 1:
            raise RiskminError(
                f"CR2 is for one way of clustering: give one column of {setting('groups')}, or leave out "
                f"{setting('cov')}."
            )
        description = f"clustered in {' and '.join(f'{size:,}' for size in sizes)} groups"
        unseen = np.max([self.leverage.hidden_by(codes) for codes in data.clusters], axis=0)[fit.owners]
        effective = [math.inf]
        if cov == "auto":
            columns = fit.owners[fit.basis.identified[fit.owners] & (unseen <= _LOST)]
            effective = [
                min(size, self.leverage.fewest_clusters(codes, columns, FEW_UNITS))
                for size, codes in zip(sizes, data.clusters, strict=True)
            ]
        if cov == "CR2" or (len(sizes) == 1 and min(effective) < FEW_UNITS):
            return self._bias_reduced(description, unseen)
        meat = self._clustered_meat(data.clusters) * fewest / (fewest - 1)
        # One subject can be cut into any number of (start, stop] rows, so their count means nothing.
        if cov != "HC0" and fit.y.shape[1:] != (3,):
            meat *= (data.count - 1) / (data.count - fit.parameters(clustered=True))
        freedom = self._freedom(fewest - 1)
        # Two ways have no CR2, but they can have the degrees of freedom of the way that gives fewer.
        if min(effective) < min(FEW_UNITS, fewest / 2):
            clusters = self._reduce(data.clusters[int(np.argmin(effective))])
            freedom = Freedom(fewest - 1, clusters, clusters.coordinates)
        elif min(effective) < FEW_UNITS:
            freedom = Freedom(fewest - 1)
        if cautious:
            return self._around(meat, "cluster", description, freedom, unseen)
        covariance = self._around(meat, "cluster", description, freedom, np.minimum(unseen, _LOST))
        return replace(covariance, hollow=bool((unseen > _LOST).any()))

    def _clustered_meat(self, clusters: tuple[Array, ...]) -> Array:
        """With two ways, rows that share both would count twice (Cameron, Gelbach and Miller 2011)."""
        if len(clusters) == 2:
            first, second, both = (self._clustered_meat((each,)) for each in (*clusters, cross(*clusters)))
            return np.asarray(first + second - both)
        if isinstance(self.fit, Absorbed):
            totals = self.fit.gradients_by(clusters[0], self.slopes)
        else:
            totals = np.array(
                [np.bincount(clusters[0], self.data.weights * each) for each in self.gradients.T]
            )
        return np.asarray(totals @ totals.T)

    def _reduce(self, codes: Array) -> BiasReduced:
        return BiasReduced.of(self.fit, codes, self.slopes, self.curvature, self.gradients)

    def _bias_reduced(self, description: str, unseen: Array) -> Covariance:
        codes = self.data.clusters[0]
        clusters = self._reduce(codes)
        # What CR2 leaves unseen, no degrees of freedom make up for.
        lost = (unseen > _LOST) | (clusters.unseen_shares(self.fit.lift) > _DOUBTFUL)
        freedom = Freedom(int(codes.max()) + 1, clusters, clusters.coordinates)
        return self._around(clusters.meat, "CR2", f"{description} (CR2)", freedom, 1.0 * lost)

    def _freedom(self, count: float) -> Freedom:
        estimated = self.fit.family.dispersed or self.data.weight_kind is WeightKind.SAMPLING
        return Freedom(count if estimated else math.inf)

    def _between_bread(self, meat: Array) -> Array:
        """What a smooth's prior adds allows for its bias, which no residual shows."""
        prior = self.fit.prior
        return np.asarray(self.bread @ (meat + prior.dispersion * prior.penalty) @ self.bread)

    def _around(
        self, meat: Array, kind: str, description: str, freedom: Freedom, unseen: Array
    ) -> Covariance:
        """Put the bread around a meat. `unseen` is the share of each variance that the residuals hide."""
        weights = self.data.weights
        lift = self.fit.lift
        matrix = self._between_bread(meat)
        # What it would be if the rows were independent and alike: a yardstick for zero.
        usual = self.bread * (weights @ self.slopes[:, 0] ** 2) / (weights @ np.abs(self.curvature[:, 0, 0]))
        lost = ((lift @ (matrix - _ZERO * usual)) * lift).sum(axis=1) < 0
        if kind in ("cluster", "CR2"):
            lost |= unseen > _LOST
        return Covariance(matrix, kind, description, freedom, lost, ~lost & (unseen > _DOUBTFUL))

    def _hat_factors(self, cov: str) -> Array:
        fit = self.fit
        if not fit.has_hat_values or fit.quantile or (isinstance(fit, Absorbed) and len(fit.factors) > 1):
            raise RiskminError(
                f"{cov} needs each row's leverage, which is not known for quantiles, several classes, "
                f"survival or more than one absorbed factor: use {setting('cov', 'HC1')}."
            )
        rest = 1 - self.leverage.hat_values()
        # A row that is fitted exactly has no residual to scale up. `hidden_by_rows` reports it.
        return np.asarray(np.where(rest > 1e-10, rest, np.inf) ** -_HAT_POWERS[cov])


def _newey_west(gradients: Array, lags: int, clusters: tuple[Array, ...]) -> Array:
    """The rows are in the order of time. With groups, each is a series of its own."""
    if len(clusters) > 1 or lags >= len(gradients):
        raise RiskminError("Newey–West errors take fewer lags than rows, and at most one column of groups.")
    series = clusters[0] if clusters else np.zeros(len(gradients))
    order = np.argsort(series, kind="stable")
    gradients = gradients[order]
    series = series[order]
    meat = gradients.T @ gradients
    for lag in range(1, lags + 1):
        products = (gradients[lag:].T * (series[lag:] == series[:-lag])) @ gradients[:-lag]
        meat += (1 - lag / (lags + 1)) * (products + products.T)
    return np.asarray(meat)


def _inverse(curvature: Array) -> Array:
    values, vectors = np.linalg.eigh(curvature)
    if values[0] <= 1e-14 * values[-1]:
        raise RiskminError(
            "The data carry no information on some combination of the coefficients, so there are no "
            "standard errors: drop the columns that vary only among rows with extreme predictions."
        )
    return np.asarray((vectors / values) @ vectors.T)
