"""`Model`: all that saving, exporting, explaining, reporting and predicting need to know of a fit."""

from collections.abc import Iterable
from contextlib import nullcontext
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Self

from riskmin._threads import thread_budget
from riskmin._types import Array, Matrix
from riskmin._warnings import warn
from riskmin.data.given import read_amounts
from riskmin.data.notes import Note
from riskmin.errors import RiskminError, TableWarning, setting
from riskmin.model.encoder import Encoder
from riskmin.model.expansions import KernelExpansion, LinearFunction
from riskmin.model.function import Function
from riskmin.model.head import Answers, Head
from riskmin.model.heads import MeanHead
from riskmin.model.records import MemberRecord, Objective, Tuning

if TYPE_CHECKING:
    from riskmin.assessment.result import Assessment
    from riskmin.problem import Certificate
    from riskmin.tables.targets import Origin


@dataclass(frozen=True, repr=False)
class Model:
    """An encoder, a function and a head, with what is known about their fit.

    Attributes
    ----------
    encoder, function, head
        From a table to features, from those to scores, and from those to answers.
    needs_offset : bool
        Whether it was fitted with an offset, without which its scores mean nothing.
    background : matrix, optional
        The features with which reasons compare a row: typical training rows if the function holds such
        anyway, and else made-up ones.
    certificate : Certificate, optional
        The least convincing one of all its subproblems and members.
    objective, tuning : optional
        What was minimized, and the search that chose it.
    members : tuple of MemberRecord
        Those that an automatic model has tried.
    support_size : int, optional
        The number of its support vectors.
    notes : tuple of Note
    assessment : Assessment, optional
        Its error on new data, as estimated when it was fitted.
    origin : Origin, optional
        What the command line knows of its training file.
    n_jobs : int, optional
        The threads that it may answer on.
    """

    encoder: Encoder
    function: Function
    head: Head
    needs_offset: bool = False
    background: Matrix | None = None
    certificate: "Certificate | None" = None
    objective: Objective | None = None
    tuning: Tuning | None = None
    members: tuple[MemberRecord, ...] = ()
    support_size: int | None = None
    notes: tuple[Note, ...] = ()
    assessment: "Assessment | None" = None
    origin: "Origin | None" = None
    n_jobs: int | None = None

    def __repr__(self) -> str:
        steps = (type(step).__name__ for step in (self.encoder, self.function, self.head))
        return f"<Model: {', '.join(steps)}>"

    @property
    def classes(self) -> Array | None:
        return self.head.classes

    @property
    def is_automatic(self) -> bool:
        return bool(self.members)

    @property
    def blended(self) -> list[str]:
        """The names of the members that have weight."""
        return [member.name for member in self.members if member.weight]

    @property
    def holds_rows(self) -> bool:
        """Whether training rows can be read back from it."""
        return self.function.holds_rows

    @property
    def explained(self) -> Function:
        """The function whose scores are shared among the columns as reasons."""
        return self.head.explained(self.function)

    @property
    def typical_rows(self) -> Matrix | None:
        """What it remembers of its training rows: the background, or else its centres, or their mean."""
        function = self.function
        if self.background is not None:
            return self.background
        if isinstance(function, KernelExpansion) and function.holds_rows and function.basis.rows.shape[0]:
            return function.basis.rows
        if isinstance(function, LinearFunction) and function.means is not None:
            return function.means[None]
        return None

    def with_head(self, **changes: Any) -> Self:
        """Return the model with some fields of its head changed."""
        return replace(self, head=replace(self.head, **changes))

    def with_notes(self, sentences: Iterable[str]) -> Self:
        return replace(self, notes=(*self.notes, *map(Note.of, sentences)))

    def behind(self, encoder: Encoder, notes: Iterable[str]) -> Self:
        """Return the model of the tables that `encoder`, which left `notes`, turns into our features."""
        return replace(self, encoder=encoder, notes=(*map(Note.of, notes), *self.notes))

    def table(self, X: Any) -> Any:
        """Return the rows that the encoder reads, for a user's X."""
        return X

    def features(self, X: Any) -> Matrix:
        """Return the features of new rows, with a warning of each thing in them that deserves a note."""
        notes: list[str] = []
        features = self.encoder.transform(self.table(X), notes)
        for note in notes:
            warn(note, TableWarning)
        return features

    def answers(self, features: Matrix, offset: Any = None) -> Answers:
        """Score some rows of features, from which the head's labels and probabilities then follow."""
        if self.needs_offset and offset is None:
            raise RiskminError(
                f"This model was fitted with an offset, so it needs one to predict: pass "
                f"{setting('offset')}, or 0 for the rate at an exposure of 1."
            )
        if offset is not None and not self.needs_offset:
            raise RiskminError(
                "This model was fitted without an offset: leave it out, or fit again with one."
            )
        with nullcontext() if self.function.is_quick(features) else thread_budget(self.n_jobs):
            raw = self.head.raw(self.function.scores(features), features)
        if offset is not None:
            raw = raw + read_amounts("offset", offset, len(raw))[:, None]
        return Answers(self.head, raw)

    def interval(self, features: Matrix, predictions: Array, level: float) -> Array:
        """Return a (low, high) row around each prediction, which holds its target with that probability."""
        if not isinstance(self.head, MeanHead) or self.head.ranges is None:
            raise RiskminError(
                "This model has no ranges. They come from the tuning of a regressor with one target, on rows "
                "in memory: fit it again, and let it tune."
            )
        return self.head.ranges.around(features, predictions, level)
