"""Warnings that point at the user's own line, however many wrappers lie between."""

import inspect
import warnings

_LIBRARIES = ("riskmin.", "sklearn.")


def warn(message: str, category: type[Warning]) -> None:
    level = 1
    frame = inspect.currentframe()
    while frame is not None and frame.f_globals.get("__name__", "").startswith(_LIBRARIES):
        frame = frame.f_back
        level += 1
    warnings.warn(message, category, stacklevel=level)
