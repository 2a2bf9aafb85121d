"""What a model's file gives away of the training data."""

import os

from riskmin.errors import setting
from riskmin.io.atomic import PathLike
from riskmin.model import Model


def without_kernels() -> str:
    """Return the setting that keeps the kernels out of an automatic model."""
    names = ["linear", "additive", "trees"]
    return setting("members", ",".join(names), python=f"members={names}")


def privacy_notes(model: Model, path: PathLike) -> list[str]:
    """Say so if the file that a model was saved or exported to holds training rows."""
    if not model.holds_rows:
        return []
    cure = setting("hypothesis", "trees")
    if model.is_automatic:
        cure = without_kernels()
    return [
        f"{os.fspath(path)!r} holds training rows, since the model predicts from them, and whoever has "
        f"the file can read them back. Guard it as you guard the data, or use {cure}, which keeps none."
    ]
