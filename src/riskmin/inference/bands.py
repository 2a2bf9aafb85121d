"""What all survival curves share: their times, their pointwise bands, and the frame that holds them."""

from typing import Any

import numpy as np
import polars as pl
from scipy.special import ndtri

from riskmin._names import unknown
from riskmin._types import Array
from riskmin.data.follow_up import ROUNDING, in_days
from riskmin.data.given import as_riskmin_error, read_numbers
from riskmin.errors import RiskminError, setting

BANDS = ("log", "log-log")


def check_band(band: object) -> None:
    if not isinstance(band, str) or band not in BANDS:
        raise unknown("band", band, BANDS)


def read_times(times: Any, fitted_in_days: bool) -> Array:
    """Return the times at which a curve is wanted."""
    with as_riskmin_error():
        numbers, are_durations = in_days(np.ravel(times))
    if are_durations and not fitted_in_days:
        raise RiskminError(
            "The fitted times were plain numbers, so a duration has no place among them: give "
            f"{setting('times')} as numbers in the same unit."
        )
    if not len(numbers):
        raise RiskminError(f"{setting('times')} is empty: give some, or leave it out for every event's.")
    return read_numbers("times", numbers, len(numbers))


def steps_taken(steps: Array, times: Array) -> Array:
    """Count the sorted `steps` up to and at each time. An event at 45.4 − 45.1 has happened by 0.3."""
    return np.searchsorted(steps, times + ROUNDING * np.abs(times), "right")


def with_band(survival: Array, error: Array, level: float, band: str) -> dict[str, Array]:
    """Return the columns of a curve whose log has this standard `error`. At 0 it has no band."""
    spread = ndtri((1 + level) / 2) * np.where(survival > 0, error, np.nan)
    with np.errstate(all="ignore"):
        if band == "log":
            low = survival * np.exp(-spread)
            high = np.minimum(survival * np.exp(spread), 1)
        else:
            power = np.exp(-spread / np.log(survival))  # NaN at 1, all of whose powers are 1.
            low = survival**power
            high = survival ** (1 / power)
        return {
            "survival": survival,
            "se": survival * np.where(survival > 0, error, np.nan),
            "low": low,
            "high": high,
        }


def as_frame(columns: dict[str, Any], polars: bool, index: str | None = None) -> Any:
    """Return a Polars frame, or else one of pandas, with one of the columns as its `index`."""
    if polars:
        return pl.DataFrame(columns, nan_to_null=True)
    import pandas as pd

    frame = pd.DataFrame(columns)
    return frame if index is None else frame.set_index(index)
