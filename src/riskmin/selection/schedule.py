"""The order of a search's work.

Hypotheses run in waves that fit the kernel memory budget. Within a wave, every fold of every hypothesis
is one task, so threads stay busy. A default grid advances in stretches, and is dropped once its curve has
turned; a grid that the caller gave is searched whole.
"""

from collections.abc import Callable, Iterator, Sequence

from riskmin._threads import has_threads, parallel_map
from riskmin.hypotheses import gram
from riskmin.selection.trial import Trial

# Takes trials to their ends, early ones if allowed, and reports its progress in hundredths of a trial.
Runner = Callable[[list[Trial], bool, Callable[[int], None]], None]


def waves(kernel_rows: Sequence[int]) -> Iterator[slice]:
    """Group hypotheses whose kernel values fit the budget. One without a kernel, at 0 rows, is alone.

    With no threads to keep busy, as in a split of `assess`, each is alone, which holds the least memory.
    """
    first, held, budget = 0, 0, gram.KERNEL_MEMORY if has_threads() else 0
    for index, rows in enumerate(kernel_rows):
        size = 12 * rows**2
        if index > first and (held + size > budget or not size or not held):
            yield slice(first, index)
            first, held = index, 0
        held += size
    yield slice(first, None)


def run_here(wave: list[Trial], stops_early: bool, report: Callable[[int], None]) -> None:
    """The `Runner` on this process's threads."""

    def advance(task: tuple[Trial, range, int]) -> None:
        trial, lanes, count = task
        trial.advance(lanes, count)
        report(100 * count * len(lanes) // (len(trial.alphas) * (trial.scored + trial.keeps_path)))

    for trial in wave:
        trial.prepare()
    while counts := {
        trial: trial.stretch(stops_early and not trial.is_cheap) for trial in wave if trial.left
    }:
        tasks = [(trial, lanes, count) for trial, count in counts.items() for lanes in trial.tasks()]
        parallel_map(advance, tasks, worthwhile=any(trial.heavy for trial in counts))
        for trial, count in counts.items():
            planned = len(trial.alphas)
            trial.close_stretch(count)
            report(100 * (planned - len(trial.alphas)) // planned)
