"""The order of a search's work.

Hypotheses run in batches that fit the kernel memory budget. Within a batch, every fold of every hypothesis
is one task, so threads stay busy. A default grid advances in segments, and is dropped once its curve has
turned; a grid that the caller gave is searched whole.
"""

from collections.abc import Callable, Iterator, Sequence

from riskmin._threads import free_threads, run_chains
from riskmin.hypotheses import gram
from riskmin.selection.trial import Trial

# Takes trials to their ends, early ones if allowed, and reports its progress in hundredths of a trial.
Runner = Callable[[list[Trial], bool, Callable[[int], None]], None]


def batches(kernel_rows: Sequence[int]) -> Iterator[slice]:
    """Group hypotheses whose kernel values fit the budget. One without a kernel, at 0 rows, is alone.

    A group has at most one for each thread. That keeps them busy, and more would only hold memory.
    """
    first = held = 0
    for index, rows in enumerate(kernel_rows):
        size = 12 * rows**2
        full = held + size > gram.KERNEL_MEMORY or index - first == free_threads()
        if index > first and (full or not size or not held):
            yield slice(first, index)
            first = index
            held = 0
        held += size
    yield slice(first, None)


def run_here(batch: list[Trial], stops_early: bool, report: Callable[[int], None]) -> None:
    """The `Runner` on this process's threads."""

    def chain(trial: Trial, folds: range, pieces: list[slice]) -> Iterator[None]:
        for piece in pieces:
            trial.advance(folds, piece)
            steps = (piece.stop - piece.start) * len(folds)
            report(100 * steps // (len(trial.alphas) * (trial.scored + trial.keeps_path)))
            yield

    for trial in batch:
        trial.prepare()
    while counts := {
        trial: trial.segment(stops_early and not trial.is_cheap) for trial in batch if trial.left
    }:
        chains = [
            chain(trial, folds, trial.pieces(count))
            for trial, count in counts.items()
            for folds in trial.tasks()
        ]
        run_chains(chains, worthwhile=any(trial.heavy for trial in counts))
        for trial, count in counts.items():
            planned = len(trial.alphas)
            trial.close_segment(count)
            report(100 * (planned - len(trial.alphas)) // planned)
