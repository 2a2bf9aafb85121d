"""Minimize  ½Σ wᵢ·(yᵢ − xᵢ·θ − b)² + alpha·Σ (l1ⱼ|θⱼ| + ½l2ⱼθⱼ²)  for falling alphas, on many columns.

An active-set method (Osborne, Presnell and Turlach 2000) reads the design where it lies, so folds share it
and only the support has its sums of products. It watches the columns that are near to entering, by a guess
at how fast their correlations move. After a segment of alphas one pass over all columns checks that guess,
and the path resumes more cautiously from the first alpha at which a column was missed.
"""

import numpy as np

from riskmin._types import Array
from riskmin.hypotheses.design import DenseDesign
from riskmin.hypotheses.scaling import spreads
from riskmin.penalties.elastic import WORK_BETWEEN_CHECKS
from riskmin.problem import Problem, Stop

_SEGMENT = 16  # Alphas between two passes. So few dual points lie close to a span of four.
_SIGMAS = 5.0  # A correlation is taken to move by at most so many times what a random column's would.
_WARIER = 2.0  # The factor by which caution rises after a miss, and falls after a segment without one.
_STALE_RIDGE = 1.4  # A factor serves until alpha has fallen by this much. A round then cuts an error to 0.3.
_MOST_ROUNDS = {np.float32: 100, np.float64: 2000}  # For one alpha. Beyond, rounding is in the way.
_LEAST_ALPHA = 1e-13  # Of the alpha that no correlation can reach. It stands in for 0.
_ROUNDINGS = 4  # The error of a product, in roundings of Cauchy and Schwarz's bound.
_SPARE_ROOM = 64  # In the factor, beyond a column for each row.


class WideLasso:
    """The solution at the latest alpha. Rows without weight get scores too."""

    def __init__(self, problem: Problem) -> None:
        from riskmin._loops.wide_lasso import ActiveSet, Strengths

        design = problem.design
        penalty = problem.regularizer
        null = problem.null_fit()
        assert isinstance(design, DenseDesign)
        self.design = design
        self.weights = problem.risk.weights
        rows, width = design.shape
        self.mean = float(null.coefficients[0])
        self.target = np.where(self.weights > 0, -problem.slopes(null), 0.0)
        room = min(int(np.count_nonzero(self.weights)) + _SPARE_ROOM, width)
        self.state = ActiveSet(
            theta=penalty.clip(np.zeros(width)),
            residuals=np.empty(rows),
            correlations=np.zeros(width),
            leeway=np.zeros(width),
            dual=np.zeros(rows),
            factor=np.empty((room, room)),
            order=np.empty(room, np.int64),
        )
        self._read(design.rough_values())
        self.scale = float(self._length(self.state.residuals))
        kinks = penalty.kinks()
        # A column without a kink is held to the tolerance of the one that enters most easily.
        keenest = np.divide(self.columns.spreads, kinks, out=np.zeros(width), where=kinks > 0).max()
        self.thresholds = np.where(kinks > 0, kinks, self.columns.spreads / (keenest or 1.0))
        self.least_alpha = _LEAST_ALPHA * (keenest * self.scale or 1.0)
        lower = penalty.clip(np.full(width, -np.inf))
        upper = penalty.clip(np.full(width, np.inf))
        self.terms = Strengths(kinks, penalty.curvature, lower, upper, np.zeros(width))
        self.ridges = penalty.curvature
        self.has_ridge = bool(self.ridges.any())
        self.least_caution = min(1.0, _SIGMAS / np.sqrt(np.count_nonzero(self.weights)))
        self.caution = self.least_caution
        self.thetas = np.empty((_SEGMENT, width))
        self.residuals = np.empty((_SEGMENT, rows))

    def _length(self, residuals: Array) -> Array:
        return np.asarray(np.sqrt(residuals**2 @ self.weights))

    def _read(self, values: Array) -> None:
        """Work on the design in this precision from here on."""
        from riskmin._loops.wide_lasso import Candidates, moments

        values = np.ascontiguousarray(values.T)
        total = self.weights.sum()
        sums, squares = moments(values, self.weights)
        means = sums / total * self.design.intercept
        spread = np.sqrt(total) * spreads(means, squares / total)
        self.columns = Candidates(values, self.weights, means, spread, float(np.finfo(values.dtype).eps))
        self.sizes = np.sqrt(squares) * (spread > 0)
        used = np.flatnonzero(self.state.theta)
        self.state.residuals[:] = self.target - self.state.theta[used] @ (values[used] - means[used, None])
        self._forget()

    def _forget(self) -> None:
        """Have the factor made anew, and every column looked at."""
        self.count = 0
        self.factored_at = np.nan
        self.state.leeway[:] = np.where(self.columns.spreads > 0, 0.0, np.inf)

    def _is_single(self) -> bool:
        return bool(self.columns.values.dtype == np.float32)

    def _refactor(self, alpha: float) -> None:
        from riskmin._loops.wide_lasso import refactor

        theta = self.state.theta
        terms = self.terms
        inside = (theta != 0) & (terms.lower < theta) & (theta < terms.upper) & (self.columns.spreads > 0)
        support = np.flatnonzero(inside)
        self.count = len(support)
        self.factored_at = alpha
        self.state.order[: self.count] = support
        refactor(self.columns, self.ridges, self.state, self.count, alpha)

    def _make_room(self) -> None:
        state = self.state
        count = self.count
        room = min(len(state.order) * 3 // 2 + 1, len(state.theta))
        self.state = state._replace(factor=np.empty((room, room)), order=np.resize(state.order, room))
        self.state.factor[:count, :count] = state.factor[:count, :count]

    def _solve(self, alphas: Array, stop: Stop) -> bool:
        """Fill the first rows of `thetas` and `residuals`. Return whether there was time for all."""
        from riskmin._loops.wide_lasso import follow_path

        done = rounds = 0
        while done < len(alphas):
            if not self._serves(alphas[done : done + 1]):
                self._refactor(float(alphas[done]))
            if self.count == len(self.state.order) < len(self.state.theta):
                self._make_room()
            finished, spent, self.count = follow_path(
                self.columns, self.terms, self.state, self.count, self.factored_at,
                alphas[done : done + self._serves(alphas[done:])], self.caution, WORK_BETWEEN_CHECKS,
                self.thetas[done:], self.residuals[done:],
            )  # fmt: skip
            done += finished
            rounds = spent if finished else rounds + spent
            if done < len(alphas) and stop.expired():
                self.thetas[done:] = self.state.theta
                self.residuals[done:] = self.state.residuals
                return False
            if rounds <= _MOST_ROUNDS[self.columns.values.dtype.type]:
                continue
            rounds = 0
            if self._is_single():
                self._read(self.design.values)
            else:
                self.thetas[done] = self.state.theta
                self.residuals[done] = self.state.residuals
                done += 1
        return True

    def _serves(self, alphas: Array) -> int:
        """Return for how many of these alphas the factor will do. Too large a ridge shortens steps."""
        if np.isnan(self.factored_at):
            return 0
        if not self.has_ridge:
            return len(alphas)
        return int(np.count_nonzero(_STALE_RIDGE * alphas >= self.factored_at))

    def _settled(self, alphas: Array) -> int:
        """Return how many of the segment's solutions hold for all columns."""
        from riskmin._loops.wide_lasso import first_miss

        count = len(alphas)
        precision = self.columns.values.dtype
        duals = self.residuals[:count] * (self.weights > 0) / alphas[:, None]
        unit = float(self._length(duals).max()) or 1.0
        duals /= unit
        mixes = np.zeros((4, count))
        mixes[:count] = np.linalg.eigh((duals * self.weights) @ duals.T)[1].T[::-1][:4]
        basis = mixes @ duals
        errors = self._length(duals - mixes.T @ basis) + _ROUNDINGS * self.columns.epsilon
        padded = np.zeros((_SEGMENT, len(self.weights)), precision)
        padded[:count] = duals * self.weights
        return first_miss(
            self.columns, self.terms, self.thetas, padded, (basis * self.weights).astype(precision),
            mixes * unit, errors * unit, unit, self.caution, self.state.leeway,
        )  # fmt: skip

    def advance(self, alphas: Array, stop: Stop) -> tuple[Array, Array]:
        """Solve for the first few alphas, and perhaps for none.

        Return the scores of all rows, and the coefficients, which the next call overwrites.
        """
        alphas = np.maximum(alphas[:_SEGMENT], self.least_alpha)
        np.multiply(self.thresholds, stop.tolerance, out=self.terms.allowed)
        rounding = self.columns.epsilon * self.scale / alphas[-1] * self.sizes  # At most, in a correlation.
        if self._is_single() and np.any(rounding > self.terms.allowed):
            self._read(self.design.values)
        settled = len(alphas)
        if self._solve(alphas, stop) and self.caution < 1:  # At 1 the leeway is a bound, and no guess.
            settled = self._settled(alphas)
        if settled < len(alphas):
            self.caution = min(1.0, self.caution * _WARIER)
            self.state.theta[:] = self.thetas[settled]
            self.state.residuals[:] = self.residuals[settled]
            self._forget()
        elif self.caution > self.least_caution:
            self.caution = max(self.least_caution, self.caution / _WARIER)
        thetas = self.thetas[:settled]
        thetas[:, 0] = self.mean - thetas @ self.columns.means
        return self.mean + self.target - self.residuals[:settled], thetas
