"""Learn an adaptive kernel: climb its evidence times a prior, on batches of rows.

    maximize  tempering·log evidence − Σ (parameter − centre)² / (2·spread²)

The steps are Adam's (Kingma and Ba 2015), and their number is fixed, so the cost does not grow with the rows.
A batch of random rows shows the broad shape, and a batch of neighbours shows the detail.
"""

from collections.abc import Iterable
from itertools import cycle

import numpy as np
from scipy.linalg import toeplitz

from riskmin._threads import checkpoint
from riskmin._types import Array, Matrix
from riskmin.data.features import Features
from riskmin.kernels.adaptive import LearnedKernel
from riskmin.kernels.axes import SEGMENTS, Layout
from riskmin.kernels.evidence import Evidence, Parameters
from riskmin.kernels.products import as_dense

# Batches are drawn from a sample of this size.
_ROWS = (3000, 30_000)
_MOST_CELLS = 2**22

# Steps and batch for a table below and above `_MANY_ROWS`. More steps would fit a small table's noise.
_MANY_ROWS = 8000
_STEPS = (36, 80)
_BATCH = (400, 600)

# For a kernel that only scores held-out rows.
_QUICK_STEPS = 20
_QUICK_BATCH = 200

_GROWTH = {0.5: 0.6, 0.85: 1.0, 1.0: 1.4}  # Up to a share of the steps, a share of the batch.
_RUN = 8  # A random batch takes rows of one group or level in runs, which tell its effect from the noise.
_RARE_LEVEL_ROWS = 1500  # In a smaller table a batch holds a good share of each level.

# Adam's. Bold and short, for there are few steps.
_LEARNING_RATE = 0.3
_BETA_1 = 0.7
_BETA_2 = 0.9

_EPSILON = 1e-3
# By rows for each column: the evidence of few is discounted, because a column has some twenty parameters.
_TEMPERING = {15: 0.35, 100: 0.8}
_OBLIQUE = 4  # Further coordinates, each a combination of all columns.
_SEGMENT_CORRELATION = 0.5  # A segment shares this much of its neighbours' slope, which keeps a warp regular.
_PRIOR_SCALES = {"signal": 2.0, "weights": 1.0, "stretches": 0.5, "radii": 0.3, "mixing": 0.3, "trends": 1.5}
_RELATIVE_RATES = {"stretches": 0.3, "radii": 0.18, "mixing": 0.18}  # Details move slowly.
_SMOOTH_RELATIVE_RATES = _RELATIVE_RATES | {"stretches": 0.09}  # A kinked warp would spoil a smooth kernel.


def _start(evidence: Evidence, oblique: int, random: np.random.Generator) -> Parameters:
    """Start from a nearly additive model in which all columns matter alike."""
    warps = len(evidence.lengths)
    trends = evidence.trends.shape[1]
    sources = warps + len(evidence.codes)
    total_weight = 1.8 if evidence.smooth else 0.3
    return Parameters(
        noise=np.log(0.2),
        shared=np.log(0.1),
        signal=np.log(0.5),
        weights=np.log(np.full(sources, total_weight) / sources),
        stretches=np.zeros((warps, SEGMENTS)),
        radii=np.zeros(len(evidence.owners)),
        mixing=random.normal(size=(warps, min(oblique, warps // 2))) * _PRIOR_SCALES["mixing"] / 3,
        trends=np.log(np.full(trends, 0.1) / trends),
    )


class _Batches:
    """Draws rows at random. Rows that share a group, or a level that few rows have, come in runs."""

    def __init__(self, evidence: Evidence, random: np.random.Generator) -> None:
        self.rows = len(evidence.targets)
        self.random = random
        keys = [codes for codes in evidence.codes if self._has_rare_levels(codes)]
        if evidence.groups is not None:
            keys = [evidence.groups]
        # The rows come shuffled, so neighbours in each order have only their key in common.
        self.orders = cycle([np.argsort(key, kind="stable") for key in keys] or [None])

    def _has_rare_levels(self, codes: Array) -> bool:
        """Whether a random row seldom meets its own level in a random batch."""
        sizes = np.bincount(codes)
        return bool(self.rows > _RARE_LEVEL_ROWS and np.median(sizes[codes]) * _BATCH[0] < self.rows)

    def draw(self, size: int) -> Array:
        order = next(self.orders)
        if order is None:
            return self.random.permutation(self.rows)[:size]
        runs = self.random.permutation(-(-self.rows // _RUN))
        places = (runs[:, None] * _RUN + np.arange(_RUN)).ravel()
        return np.asarray(order[places[places < self.rows][:size]])


def _flat(parts: Iterable[Array]) -> Array:
    return np.concatenate([np.ravel(part) for part in parts], dtype=float)


def _for_each(at: Parameters, values: dict[str, float], otherwise: float) -> Array:
    return _flat(np.full_like(part, values.get(name, otherwise)) for name, part in at._asdict().items())


def _centred(values: Array) -> Array:
    return np.asarray(values - values.sum() / max(1, len(values)))


class _Adam:
    """The running moments of the gradient."""

    def __init__(self, size: int) -> None:
        self.first_moment = np.zeros(size)
        self.second_moment = np.zeros(size)

    def direction(self, gradient: Array, step: int) -> Array:
        self.first_moment += (1 - _BETA_1) * (gradient - self.first_moment)
        self.second_moment += (1 - _BETA_2) * (gradient**2 - self.second_moment)
        mean = self.first_moment / (1 - _BETA_1**step)
        square = self.second_moment / (1 - _BETA_2**step)
        return np.asarray(mean / (np.sqrt(square) + _EPSILON))


def _climb(
    evidence: Evidence, at: Parameters, steps: int, batch: int, random: np.random.Generator
) -> Parameters:
    rows = len(evidence.targets)
    prior_precisions = _for_each(at, _PRIOR_SCALES, np.inf) ** -2
    relative_rates = _SMOOTH_RELATIVE_RATES if evidence.smooth else _RELATIVE_RATES
    learning_rates = _LEARNING_RATE * _for_each(at, relative_rates, 1)
    tempering = np.interp(rows / max(1, len(at.weights)), [*_TEMPERING], [*_TEMPERING.values()])
    correlations = toeplitz(_SEGMENT_CORRELATION ** np.arange(SEGMENTS))
    flat = _flat(at)
    views = np.split(flat, np.cumsum([np.size(part) for part in at])[:-1])
    at = Parameters(*(view.reshape(np.shape(part)) for view, part in zip(views, at, strict=True)))
    adam = _Adam(len(flat))
    batches = _Batches(evidence, random)
    for step in range(1, steps + 1):
        checkpoint()
        growth = next(share for until, share in _GROWTH.items() if step <= until * steps)
        size = min(rows, int(batch * growth))
        if size < rows and 4 * step > steps and step % 2 == 0:  # Neighbours mean little at first.
            chosen = evidence.nearest(at, int(random.integers(rows)), size)
        else:
            chosen = batches.draw(size)
        try:
            slopes = evidence.gradient(at, chosen)
        except np.linalg.LinAlgError:
            at.noise[...] += 1
            continue
        slopes = slopes._replace(stretches=slopes.stretches @ correlations)
        offsets = at._replace(weights=_centred(at.weights), trends=_centred(at.trends))
        gradient = tempering * rows / size * _flat(slopes) - prior_precisions * _flat(offsets)
        decay = min(1, 2 * (steps + 1 - step) / steps)
        flat += decay * learning_rates * adam.direction(gradient, step)
    return at


def most_rows(columns: int) -> int:
    """Return how many shuffled rows are worth handing to `learn_kernel`."""
    return int(np.clip(_MOST_CELLS // columns, *_ROWS))


def learn_kernel(
    features: Features,
    targets: Matrix,
    weights: Array,
    groups: Array | None,
    *,
    smooth: bool,
    oblique: bool = False,
    quick: bool = False,
    seed: int = 0,
) -> LearnedKernel:
    """Return the kernel under which the targets are likeliest.

    `targets` has a column for each output. `groups` are numbers. `oblique` adds coordinates that mix the
    columns, which suits a boundary between classes. A `quick` kernel learns from fewer and smaller batches.
    """
    X = features.values
    random = np.random.default_rng([seed, smooth])
    targets = as_dense(targets)
    targets = targets - np.average(targets, axis=0, weights=weights)
    targets /= np.abs(targets).max() or 1
    targets /= np.sqrt(np.average(targets**2, axis=0, weights=weights).mean()) or 1
    direction = np.linalg.eigh(targets.T @ targets)[1][:, -1]
    layout = Layout(
        X, features.levels, targets @ (direction * np.sign(direction[np.abs(direction).argmax()]))
    )
    evidence = Evidence(layout, X, targets, weights, groups, smooth)
    many = len(X) >= _MANY_ROWS
    steps, batch = (_QUICK_STEPS, _QUICK_BATCH) if quick else (_STEPS[many], _BATCH[many])
    start = _start(evidence, _OBLIQUE * oblique, random)
    return evidence.kernel(_climb(evidence, start, steps, batch, random), X.shape[1])
