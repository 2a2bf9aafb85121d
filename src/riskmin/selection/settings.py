"""The choices that hold for all the models of a fit."""

from dataclasses import dataclass

from riskmin.penalties import Penalty
from riskmin.problem import Stop


@dataclass(frozen=True)
class Settings:
    """The choices that a search holds fixed. `loss` is a loss, its name, or "auto".

    `is_fold` says that the rows come from a table whose targets were checked. Their counts may all be 0.
    """

    loss: object
    penalty: Penalty | None
    standardize: bool
    intercept: bool
    stop: Stop
    is_fold: bool = False
