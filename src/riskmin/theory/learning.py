"""The learning curve: training error and held-out error as a learner is given more of a table's rows."""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from riskmin._names import check_count
from riskmin._threads import parallel_map, thread_budget
from riskmin.assessment.sample import make_sample
from riskmin.assessment.splits import Split
from riskmin.assessment.study import Study, make_study
from riskmin.assessment.tasks import run_split
from riskmin.data.splits import Fold, held_out
from riskmin.errors import RiskminError, SeparationError
from riskmin.selection.metrics import Metric, metric_name
from riskmin.theory.simulation import Estimate, generator, mean_of


@dataclass(frozen=True, eq=False)
class LearningCurve:
    """The result of `learning_curve`.

    Attributes
    ----------
    metric : str
    sizes : list of int
        The numbers of training rows.
    training, held_out : list of Estimate
        The mean score at each size. The errors are those of splitting this one table at random.
    """

    metric: str
    sizes: list[int]
    training: list[Estimate]
    held_out: list[Estimate]


def bounded_splits(study: Study, repeats: int, max_rows: int, random_state: int) -> list[Fold]:
    """Return training and test rows in random order, at most `max_rows` of each, with no group in both."""
    rows = study.rows
    rng = generator(random_state)
    units = np.unique(study.sample.units[rows], return_inverse=True)[1]
    count = int(units.max()) + 1
    if count < 2:
        raise RiskminError("There is nothing to hold out: give at least two rows, or groups, with weight.")
    splits = []
    for _ in range(repeats):
        held = held_out(units, max(1, count // 5), rng)
        splits.append(Fold(rng.permutation(rows[~held])[:max_rows], rng.permutation(rows[held])[:max_rows]))
    return splits


def doublings(most: int) -> list[int]:
    """Return up to five sizes that end at `most`, each twice the one before."""
    return [most >> halvings for halvings in range(4, -1, -1) if most >> halvings >= min(most, 8)]


def learning_curve(
    learner: Any,
    X: Any,
    y: Any,
    *,
    sizes: Sequence[int] | None = None,
    metric: str | Metric | None = None,
    repeats: int = 10,
    max_rows: int = 20_000,
    groups: Any = None,
    sample_weight: Any = None,
    random_state: int = 0,
    n_jobs: int | None = None,
) -> LearningCurve:
    """Hold out a fifth of the rows, and fit a learner to ever more of the others.

    Parameters
    ----------
    learner : estimator
    X, y, metric, groups, sample_weight, random_state, n_jobs
        As in `assess`.
    sizes : sequence of int, optional
        By default five, each twice the one before. A size at which a fit finds separation is left out.
    repeats : int
        The number of splits.
    max_rows : int
        No fit and no test takes more rows than this, which bounds the cost on a large table.

    Examples
    --------
    >>> from riskmin import theory
    >>> theory.learning_curve(theory.Intervals(), *theory.NoisyInterval().sample(200)).sizes
    [10, 20, 40, 80, 160]
    """
    study = make_study([learner], make_sample(X, y, sample_weight, groups), metric)
    repeats = check_count("repeats", repeats, 2)
    max_rows = check_count("max_rows", max_rows, 2)
    splits = bounded_splits(study, repeats, max_rows, random_state)
    most = min(len(train) for train, _ in splits)
    counts = doublings(most) if sizes is None else sorted({check_count("Each size", size) for size in sizes})
    if not counts or counts[-1] > most:
        raise RiskminError(f"Give one or more sizes of at most {most:,}, the rows that are left to train on.")

    with thread_budget(n_jobs):
        return curve_through(dict.fromkeys(counts, study), splits)


def curve_through(studies: Mapping[int, Study], splits: list[Fold]) -> LearningCurve:
    """Fit each study on as many of each split's training rows as its key says."""
    kept = []
    training = []
    tested = []
    for size, study in studies.items():
        parts = [Split((train[:size], test), train[:size]) for train, test in splits]
        try:
            outcomes = parallel_map(functools.partial(run_split, study), parts)
        except SeparationError:
            if size == max(studies):
                raise
            continue
        # The AUC of a set that lacks a class has no weight.
        scored = [each.scores for each in outcomes if all(part.weights.any() for part in each.scores)]
        if len(scored) > 1:
            kept.append(size)
            training.append(mean_of([seen.mean for seen, _ in scored]))
            tested.append(mean_of([unseen.mean for _, unseen in scored]))
    if not kept:
        raise RiskminError("Too few splits hold both classes to be scored: give more rows.")
    return LearningCurve(metric_name(outcomes[0].metric), kept, training, tested)
