"""Estimators that assess themselves as they are fitted, and what they are asked."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from riskmin.assessment.sample import Subgroups


@dataclass(frozen=True)
class Question:
    """The usual metrics follow these `metrics`. Groups and a time are looked for in the `table`, or in X."""

    metrics: tuple[str, ...] = ()
    positive: Any = None
    by: "Subgroups | None" = None
    table: Any = None


class SelfAssessing:
    """An estimator whose `fit` leaves an `assessment_`, which answers its question."""

    _question: Question | None = Question()

    def _take_question(self) -> Question | None:
        """A question may hold rows, so it serves one fit and is then forgotten."""
        question = self._question
        vars(self).pop("_question", None)
        return question


def ask(estimator: Any, question: Question | None) -> None:
    """Say what the next fit is to assess, if this estimator assesses itself. None asks for nothing."""
    if isinstance(estimator, SelfAssessing):
        estimator._question = question
