"""What a fit or a search has to tell its caller, in memory and on partitions alike."""

from collections.abc import Sequence

import numpy as np

from riskmin._types import Array
from riskmin.data.observed import Data
from riskmin.data.splits import Fold
from riskmin.errors import SeparationError, setting
from riskmin.selection.curve import Curve
from riskmin.trees.pace import MOST_TREES

CUT_SHORT = "The search reached its time limit, so its scores and its choice are rough: raise {}."


def rare_class_notes(labels: Array) -> list[str]:
    """Name the classes that some fold lacks, if any."""
    names = ", ".join(map(repr, labels[:10].tolist()))
    return [f"Some folds lack the rare class {names}, so the tuning says little about it."] * bool(names)


def rare_classes(data: Data, folds: list[Fold]) -> list[str]:
    """Return a note on the classes that some fold cannot train on or that are fewer than the folds.

    Leave-one-out has no list of folds, and lacks only a class of one row.
    """
    if data.classes is None:
        return []
    rare = np.bincount(data.y) < min(len(folds) or 2, 10)
    for train, _ in folds:
        rare |= np.bincount(data.y[train], minlength=len(data.classes)) == 0
    return rare_class_notes(data.classes[rare])


def sample_note(kernel: bool, used: int, rows: int) -> str:
    return (
        f"The {'kernel' if kernel else 'linear model'} was tuned on {used:,} of the {rows:,} rows, and keeps "
        "that cost C on all; give a grid of alphas to tune on all."
    )


def dear_kernel_note(rows: int) -> str:
    return (
        f"An exact kernel on {rows:,} rows has {rows**2:.0e} values, so this fit may take minutes or hours: "
        f"{setting('hypothesis', 'nystroem')} takes a time in proportion to the rows."
    )


def edge_notes(curves: Sequence[Curve], index: int) -> list[str]:
    """Return notes on a winner whose best alpha or gamma lies on the edge of its grid."""
    curve = curves[index]
    notes = []
    if curve.counts is not None:
        note = f"The held-out rows were still gaining at {MOST_TREES:,} trees: raise their learning_rate."
        return [note] * int(len(curve.counts) > 1 and curve.counts[curve.best()] == MOST_TREES)
    if len(curve.alphas) > 1 and curve.best() in (0, len(curve.alphas) - 1):
        side, beyond = ("largest", "larger") if curve.best() == 0 else ("smallest", "smaller")
        notes.append(
            f"The best alpha, {curve.alphas[curve.best()]:.3g}, is the {side} one tried, on the edge of "
            f"the grid: a {beyond} one may do as well or better."
        )
    alike = [each.hypothesis for each in curves if each.hypothesis.name == curve.hypothesis.name]
    *gammas, gamma = (
        getattr(getattr(each, "kernel", each), "gamma", 0) for each in [*alike, curve.hypothesis]
    )
    if min(gammas) < max(gammas) and gamma in (min(gammas), max(gammas)):
        side = "largest" if gamma == max(gammas) else "smallest"
        notes.append(
            f"The best gamma, {gamma:.3g}, is the {side} one tried, on the edge of the grid: one beyond "
            "may do better."
        )
    return notes


def separation_error(
    columns: Sequence[int], rows: Sequence[int], count: int, names: Array | None, has_rivals: bool
) -> SeparationError:
    """Return the error for `count` separated rows, of which `rows` are the first, in the caller's terms.

    `has_rivals` says that Firth's penalty and the maximal margin could take these rows.
    """
    named = list(columns) if names is None else [str(names[column]) for column in columns]
    listed = ", ".join(map(repr, named[:8])) + (f" and {len(named) - 8} more" if len(named) > 8 else "")
    shown = ", ".join(map(str, rows[:8])) + (", …" if count > 8 else "")
    cures = "add a penalty such as 'l2'"
    if has_rivals:
        cures = (
            f"use Firth's {setting('penalty', 'firth')}, a penalty such as 'l2', or the maximal margin, "
            "SVC(C=inf)"
        )
    return SeparationError(
        f"No finite estimate exists, because column{'s' * (len(named) != 1)} {listed} "
        f"separate{'s' * (len(named) == 1)} "
        f"the outcome in {count:,} row{'s' * (count != 1)} ({shown}, counted from 0): {cures}.",
        named,
        rows,
    )
