"""12% is 12 to one file and 0.12 to another. Training settles which, so no cell depends on its batch."""

import numpy as np

from riskmin._types import Array
from riskmin.errors import RiskminError

_POINTS = 2.0  # Numbers of this mean size are no shares or ratios.


def percent_factor(name: str, magnitude: float, largest: float) -> float:
    """Return what 1% is among training numbers of this mean and greatest size, which had no sign."""
    if magnitude >= _POINTS:
        return 1.0
    if 0 < max(magnitude, largest) <= 1:
        return 0.01
    raise RiskminError(
        f"{name!r} had no percent signs in training, and its numbers do not show whether 12% is 12 or 0.12: "
        "write these as they were written there."
    )


def check_not_fractions(name: str, bare: Array, magnitude: float) -> None:
    """Refuse `bare` numbers that look like fractions, in a column of percentages of this mean size."""
    sizes = np.abs(bare[~np.isnan(bare) & (bare != 0)])
    # A tenth of the usual size is half way to a hundredth of it.
    if len(sizes) and sizes.max() <= 1 and sizes.mean() < magnitude / 10:
        raise RiskminError(
            f"{name!r} holds percentages, and {sizes[0]:g} without a sign may be {sizes[0]:g}% or "
            f"{100 * sizes[0]:g}%: write it with its sign."
        )
