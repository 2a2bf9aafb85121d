"""What `riskmin fit` tries when it is not told. The sizes here bound its running time."""

from typing import Any

from riskmin.hypotheses import Nystroem

EXACT_KERNEL_ROWS = 20_000
ANY_KERNEL_ROWS = 200_000
NYSTROEM_RANK = 500
# Beyond this, three folds score an alpha as surely as five, with half the rows to fit.
FIVE_FOLD_ROWS = 200_000


def default_hypotheses(rows: int, penalty: str, searching: bool) -> tuple[list[Any], list[str]]:
    """Return the hypotheses, simplest first, and a note if the size of the table decided."""
    if penalty == "roughness":
        return ["spline"], []
    if penalty != "l2" or not searching:
        return ["linear"], []
    if rows > ANY_KERNEL_ROWS:
        return ["linear"], [
            f"With over {ANY_KERNEL_ROWS:,} rows only a linear model is tried; "
            "--hypothesis nystroem tries a kernel."
        ]
    if rows > EXACT_KERNEL_ROWS:
        return ["linear", Nystroem("rbf", rank=NYSTROEM_RANK)], [
            f"With over {EXACT_KERNEL_ROWS:,} rows the RBF kernel is approximated at rank {NYSTROEM_RANK}; "
            "--hypothesis rbf uses the exact one."
        ]
    return ["linear", "rbf"], []


def default_folds(rows: int, groups: int) -> int:
    """Return five, or three for a large table, or what a few groups allow once a fifth is held out."""
    return max(2, min(5 if rows <= FIVE_FOLD_ROWS else 3, 4 * groups // 5))
