"""What a model remembers of how it was fitted. None of it changes a prediction."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from riskmin._types import Array

if TYPE_CHECKING:
    from riskmin.penalties import Penalty
    from riskmin.problem import Certificate


@dataclass(frozen=True)
class Objective:
    """What was minimized, with enough to minimize it again on other rows.

    `loss` is as it was asked for, perhaps with a parameter left open. The head has the one that was fitted.
    """

    loss: Any
    hypothesis: Any
    penalty: "Penalty | None"
    alpha: float
    standardize: bool | str = False
    intercept: bool = True
    class_weight: Any = None


@dataclass(frozen=True)
class Tuning:
    """A search. `results` has a row for each hypothesis and alpha, and `best` is the row that was chosen.

    `alphas` are those of the winning hypothesis, and `path` has a linear winner's coefficients at each.
    """

    results: dict[str, Array]
    best: int
    alphas: Array
    path: Array | None
    rule: str
    prefer_first: bool

    def hypothesis_names(self) -> list[str]:
        """Name the kinds of hypothesis that were tried."""
        return list(dict.fromkeys(str(each).partition(":")[0] for each in self.results["hypothesis"]))


@dataclass(frozen=True)
class MemberRecord:
    """One member of a blend. If its `weight` is 0 it was tried and left out, and may have no certificate."""

    name: str
    weight: float
    held_out_loss: float
    certificate: "Certificate | None"
