"""The features along which a trend may go on beyond the training rows."""

import numpy as np

from riskmin._types import Array
from riskmin.tables.encoding import Encoding

NAMES_OF_TIME = {"year", "quarter", "month", "week", "day", "date", "period", "time", "trend", "t"}


def time_features(encoding: Encoding, time: str | None) -> Array:
    """Return the places among an encoding's features of its dates, and of numbers that count time."""
    names = [
        name
        for name, reading in encoding.readings.items()
        if reading.kind == "date"
        or (reading.kind == "number" and (name == time or name.casefold() in NAMES_OF_TIME))
    ]
    return np.flatnonzero(np.isin(encoding.feature_names(), names))
