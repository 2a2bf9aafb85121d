"""A model's game: the rows that it is played against, what it costs, and what bounds do to its shares."""

from collections.abc import Iterator

import numpy as np
from scipy.stats import rankdata

from riskmin._progress import progress_bar
from riskmin._threads import slices
from riskmin._types import Array, Matrix
from riskmin.errors import RiskminError
from riskmin.explanation.explainers import (
    FEWEST_ROWS,
    MOST_VALUES,
    SCORES_A_ROW,
    Players,
    dense_rows,
    explainer,
)
from riskmin.explanation.games import Game, OfTerms, Score
from riskmin.kernels import Precomputed
from riskmin.model import Function, Model
from riskmin.model.combinations import Sum
from riskmin.model.expansions import KernelExpansion
from riskmin.model.heads import MeanHead
from riskmin.trees.forest import Forest

_CANDIDATES = 1024

# The fewest rows would miss the mean score, which the baseline is read as. So there the score counts so many
# times all the columns, and the herding makes each choice so many times.
_SCORE_WEIGHT = 16
_SWEEPS = 4

_FEW_SECONDS_OF_WORK = 2e10
_EXACT_COLUMNS = 4  # Up to so many, a blend with kernels tries all subsets.
_EXACT_DEPTH = 6  # A tree's games double with each level, and its predictions do not.
_QUICK_SCORES = 50  # The most that a quick game, or a forest's, costs a row in scores of it.
_FEWEST_IN_STEP = 256  # A step of the progress bar has enough rows to repay what they share.


def check_explainable(model: Model) -> None:
    if isinstance(model.function, KernelExpansion) and isinstance(model.function.basis.kernel, Precomputed):
        raise RiskminError("A precomputed kernel has no columns to explain: fit the model on the columns.")


def game_of(model: Model, rows: Matrix, background: Matrix | None = None) -> Game:
    """Return a model's game. `rows` serve as the background only for a model that remembers none."""
    function = model.explained
    terms = function.terms()
    owners = model.encoder.owners()
    columns = len(model.encoder.column_names())
    if background is not None:
        return explainer(function, Players(background if terms else dense_rows(background), owners, columns))
    if terms is not None and terms.means is not None:
        return OfTerms(terms, terms.means, owners, columns)
    background = model.typical_rows
    if background is None:
        if rows.shape[0] < 2:
            raise RiskminError(
                "This model keeps no rows to compare one row with: explain it among typical rows."
            )
        background = rows
    if terms is None:  # Each background row then costs scores.
        most = max(FEWEST_ROWS, SCORES_A_ROW >> columns)
        if _is_quick(model) or _depth(function):
            most = FEWEST_ROWS
        background = _representatives(function.scores, background, most)
    return explainer(function, Players(background, owners, columns, _is_quick(model)))


def _is_quick(model: Model) -> bool:
    """Say whether it is a default blend whose exact values would take far longer than its predictions."""
    if len(model.encoder.column_names()) <= _EXACT_COLUMNS:
        return False
    if all(member.name != "kernels" for member in model.members):
        return False
    return model.holds_rows or _depth(model.function) > _EXACT_DEPTH


def _depth(function: Function) -> int:
    """Return the levels of its deepest trees, or 0 if it has none."""
    if isinstance(function, Sum):
        return max(map(_depth, function.parts))
    return int(function.splits.shape[1]) if isinstance(function, Forest) else 0


def shares_in_steps(model: Model, game: Game, features: Matrix) -> Iterator[tuple[slice, Array]]:
    """Yield some rows and their shares at a time, behind a progress bar if they take over a few seconds."""
    rows = features.shape[0]
    affordable = affordable_rows(model)
    most = min(max(_FEWEST_IN_STEP, affordable), MOST_VALUES // _values_a_row(model, len(game.baseline)))
    with progress_bar("Explaining", rows, rows > affordable) as advance:
        for some in slices(rows, most):
            yield some, shares_of(model, game, features[some])
            advance(some.stop - some.start)


def _values_a_row(model: Model, outputs: int) -> int:
    return max(1, len(model.encoder.column_names()) * outputs)


def shares_of(model: Model, game: Game, features: Matrix) -> Array:
    """Return the shares by row, column and output. They shrink where the score is held at a bound."""
    shares = game.shares(features)
    if not isinstance(model.head, MeanHead) or model.head.bounds is None:
        return shares
    gains = shares.sum(axis=1)
    scores = model.head.bounds.apply(game.baseline + gains, features)
    held = (scores != game.baseline + gains) & (gains != 0)
    factors = np.divide(scores - game.baseline, gains, out=np.ones(gains.shape), where=held)
    return np.asarray(shares * factors[:, None])


def affordable_rows(model: Model) -> int:
    """Return about how many rows can be explained in a few seconds."""
    function = model.explained
    columns = len(model.encoder.column_names())
    if (terms := function.terms()) is not None:
        return MOST_VALUES // _values_a_row(model, len(terms.intercepts))
    work = max(1.0, function.work(model.encoder.feature_count()))
    if _is_quick(model) or (_depth(function) and not model.holds_rows):
        return int(_FEW_SECONDS_OF_WORK / work / _QUICK_SCORES)
    return int(_FEW_SECONDS_OF_WORK / work / max(SCORES_A_ROW // 2, 2 * FEWEST_ROWS * columns))


def _representatives(score: Score, rows: Matrix, most: int) -> Array:
    """Choose rows one by one, so that their ranks and scores keep the means of all: Welling's herding."""
    rows = dense_rows(rows[np.random.default_rng(0).permutation(rows.shape[0])[:_CANDIDATES]])
    if len(rows) <= most:
        return np.asarray(rows)
    ranks = rankdata(np.nan_to_num(rows, nan=np.inf), axis=0) / len(rows) - 0.5
    traits = np.column_stack([ranks, ranks**2, scores := score(rows).reshape(len(rows), -1)])
    traits = (
        (traits - traits.mean(axis=0)) / np.maximum(traits.std(axis=0), 1e-300) * (np.ptp(traits, axis=0) > 0)
    )
    weight, sweeps = (_SCORE_WEIGHT, _SWEEPS) if most == FEWEST_ROWS else (1, 1)
    traits[:, -scores.shape[1] :] *= np.sqrt(weight * rows.shape[1] / scores.shape[1])
    traits[:, rows.shape[1] : 2 * rows.shape[1]] /= 2
    overlaps = np.round(traits @ traits.T, 6)  # Rounding keeps ties the same on any machine.
    chosen: list[int] = []
    misses = overlaps.diagonal().copy()
    for _ in range(sweeps * most):
        if len(chosen) == most:  # The earliest choice is made again, in view of all the others.
            misses -= 2 * overlaps[chosen.pop(0)]
        open_misses = misses.copy()
        open_misses[chosen] = np.inf
        chosen.append(int(np.argmin(open_misses)))
        misses += 2 * overlaps[chosen[-1]]
    return np.asarray(rows[chosen])
