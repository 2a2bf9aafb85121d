"""What `riskmin fit` tries where no hypothesis is named and the automatic model cannot serve.

That is a LIBSVM file, a penalty, or a flag of tuning. The sizes here bound the running time.
"""

from typing import Any, NamedTuple

from riskmin.errors import setting
from riskmin.hypotheses import Nystroem

EXACT_KERNEL_ROWS = 20_000
# Kernel ridge multiplies by the whole matrix at each step, so that must fit in memory.
EXACT_RIDGE_ROWS = 10_000
EXACT_KERNEL_WORK = 2.4e11  # The rows squared, times the work for one kernel value.
MANY_CLASSES = 10
MOST_KERNEL_CLASSES = 30
ANY_KERNEL_ROWS = 200_000
NYSTROEM_RANK = 500

# Beyond this, three folds score an alpha as surely as five, with half the rows to fit.
FIVE_FOLD_ROWS = 200_000
FIVE_FOLD_ROWS_OF_MANY = 5000


class Size(NamedTuple):
    """A table as the defaults see it. Numbers have 0 `classes`, and without groups each row is one.

    `work` is that of multiplying two rows, in columns of numbers.
    """

    rows: int
    columns: int
    work: float
    classes: int
    groups: int


def default_hypotheses(size: Size, penalty: str, searching: bool) -> tuple[list[Any], list[str]]:
    """Return the hypotheses, simplest first, and a note if the size decided."""

    def linear_only(reason: str, kernel: str) -> tuple[list[Any], list[str]]:
        return ["linear"], [
            f"With {reason} only a linear model is tried; {setting('hypothesis', kernel)} tries a kernel."
        ]

    rows, _, work, classes, _ = size
    if penalty == "roughness":
        return ["spline"], []
    if penalty != "l2" or not searching:
        return ["linear"], []
    if rows > ANY_KERNEL_ROWS:
        return linear_only(f"over {ANY_KERNEL_ROWS:,} rows", "nystroem")
    if classes > MOST_KERNEL_CLASSES:
        return linear_only(f"over {MOST_KERNEL_CLASSES} classes", "rbf")
    exact = EXACT_RIDGE_ROWS if classes == 0 else EXACT_KERNEL_ROWS
    if classes >= 4:  # Each pair has half of the rows or fewer, so the exact kernel goes further.
        exact = max(exact, int(round((EXACT_KERNEL_WORK / (work + 50)) ** 0.5, -3)))
    if rows <= exact:
        return ["linear", "rbf"], []
    if classes > MANY_CLASSES:
        return linear_only(f"{classes} classes and over {exact:,} rows", "rbf")
    return ["linear", Nystroem("rbf", rank=NYSTROEM_RANK)], [
        f"With over {exact:,} rows the RBF kernel is approximated at rank {NYSTROEM_RANK}; "
        f"{setting('hypothesis', 'rbf')} uses the exact one."
    ]


def default_folds(size: Size) -> int:
    """Return five, or three for a large table, or what a few groups allow once a fifth is held out."""
    large = size.rows > (FIVE_FOLD_ROWS if size.classes <= MANY_CLASSES else FIVE_FOLD_ROWS_OF_MANY)
    return max(2, min(3 if large else 5, 4 * size.groups // 5))
