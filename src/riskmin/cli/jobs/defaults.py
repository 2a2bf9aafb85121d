"""What `riskmin fit` tries when it is not told. The sizes here bound its running time."""

from typing import Any

from riskmin.hypotheses import Nystroem

EXACT_KERNEL_ROWS = 20_000
EXACT_RIDGE_ROWS = (
    10_000  # Kernel ridge multiplies by the whole matrix at each step, so it must fit in memory.
)
MOST_KERNEL_CLASSES = 30
ANY_KERNEL_ROWS = 200_000
NYSTROEM_RANK = 500
# Beyond this, three folds score an alpha as surely as five, with half the rows to fit.
FIVE_FOLD_ROWS = 200_000
ASSESSING_SECONDS = 200


def default_hypotheses(rows: int, classes: int, penalty: str, searching: bool) -> tuple[list[Any], list[str]]:
    """Return the hypotheses, simplest first, and a note if the size decided. Numbers have 0 classes."""
    if penalty == "roughness":
        return ["spline"], []
    if penalty != "l2" or not searching:
        return ["linear"], []
    if rows > ANY_KERNEL_ROWS:
        return ["linear"], [
            f"With over {ANY_KERNEL_ROWS:,} rows only a linear model is tried; "
            "--hypothesis nystroem tries a kernel."
        ]
    if classes > MOST_KERNEL_CLASSES:
        return ["linear"], [
            f"With over {MOST_KERNEL_CLASSES} classes only a linear model is tried; --hypothesis rbf "
            "tries a kernel."
        ]
    # From four classes on, each pair has half of the rows or fewer, and the exact kernel is the quicker.
    exact = EXACT_RIDGE_ROWS if classes == 0 else EXACT_KERNEL_ROWS if classes < 4 else ANY_KERNEL_ROWS
    if rows > exact:
        return ["linear", Nystroem("rbf", rank=NYSTROEM_RANK)], [
            f"With over {exact:,} rows the RBF kernel is approximated at rank {NYSTROEM_RANK}; "
            "--hypothesis rbf uses the exact one."
        ]
    return ["linear", "rbf"], []


def default_folds(rows: int, groups: int) -> int:
    """Return five, or three for a large table, or what a few groups allow once a fifth is held out."""
    return max(2, min(5 if rows <= FIVE_FOLD_ROWS else 3, 4 * groups // 5))


def default_assessment(rows: int, seconds: float) -> tuple[dict[str, Any], list[str]]:
    """Return how to assess a search that took `seconds`, and a note if "auto" would take too long."""
    splits = int(ASSESSING_SECONDS / max(seconds, 1e-3))
    if rows > 5000 or splits >= 25:
        return {"method": "auto"}, []
    chosen: dict[str, Any] = {"method": "corrected-t", "cv": splits} if splits >= 5 else {"method": "holdout"}
    used = f"{splits} splits" if splits >= 5 else "one split"
    return chosen, [
        f"One search took {seconds:.0f} s, so the error is estimated from {used} and its interval is wider; "
        "--assess corrected-t uses all 25."
    ]
