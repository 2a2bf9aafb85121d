"""Sentences for the user. Code that must tell them apart asks for their topic, never for their text."""

from enum import Enum
from typing import Self


class Topic(Enum):
    """What a note is about. Model files hold these values."""

    REMARK = "remark"
    WARNING = "warning"  # The figures may be wrong.
    TIME_ORDER = "time order"  # A warning that declaring the time answers.
    OMITTED_ROWS = "omitted rows"
    SPELLING = "spelling"  # Of one column's cells, so it goes if the column does.


class Note(str):
    """A sentence with its `topic`, and the `column` that it is about, if that matters.

    >>> note = Note.warning("'price' gives the target away.")
    >>> note, note.is_warning, Note.of("Read 'day' as dates.").topic
    ("Warning: 'price' gives the target away.", True, <Topic.REMARK: 'remark'>)
    """

    topic: Topic
    column: str | None

    def __new__(cls, text: str, topic: Topic = Topic.REMARK, column: str | None = None) -> Self:
        note = super().__new__(cls, text)
        note.topic = topic
        note.column = column
        return note

    @classmethod
    def of(cls, sentence: str) -> "Note":
        """Return a note as it is, and plain text as a remark."""
        return sentence if isinstance(sentence, Note) else cls(sentence)

    @classmethod
    def warning(cls, text: str, topic: Topic = Topic.WARNING) -> Self:
        return cls(f"Warning: {text}", topic)

    @property
    def is_warning(self) -> bool:
        return self.topic in (Topic.WARNING, Topic.TIME_ORDER)


def topic_of(sentence: str) -> Topic:
    return Note.of(sentence).topic
