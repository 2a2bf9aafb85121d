"""The exceptions and warnings that riskmin raises for input it cannot use, and how they name a setting."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from riskmin._terminal import printable

# Shared by all threads, since any of them may write a message.
_spellings: list[Callable[[str, object], str]] = []


def setting(name: str, value: object = ..., *, python: str | None = None) -> str:
    """Return a setting as its user would type it, for a message that is being written now.

    `python` stands in for a setting that only the command line has.

    >>> setting("penalty", "l2"), setting("groups"), setting("decimal", python="a column of numbers")
    ("penalty='l2'", '`groups`', 'a column of numbers')
    """
    if _spellings:
        return _spellings[-1](name, value)
    return python or (f"`{name}`" if value is ... else f"{name}={value!r}")


@contextmanager
def settings_spelled(spell: Callable[[str, object], str]) -> Iterator[None]:
    """Let a front end spell the settings in the messages of this block."""
    _spellings.append(spell)
    try:
        yield
    finally:
        _spellings.pop()


def speller() -> Callable[[str, object], str] | None:
    """Return what spells the settings now, for messages that another process is to write."""
    return _spellings[-1] if _spellings else None


class RiskminError(ValueError):
    """Bad input. The message names the cause and the cure."""

    def __str__(self) -> str:
        return printable(super().__str__())


class NotSeparableError(RiskminError):
    """A hard margin was asked for, but no surface separates the classes."""


class SeparationError(RiskminError):
    """A plane separates the outcomes, so an unpenalized likelihood has no finite estimate.

    Parameters
    ----------
    message : str
        The cause and the cure. The other two are attributes too.
    columns : list
        The columns that the plane uses: names where the input has them, else positions.
    rows : list of int
        Positions of the rows that it predicts perfectly.
    """

    def __init__(self, message: str, columns: Sequence[str | int] = (), rows: Sequence[int] = ()) -> None:
        super().__init__(message)
        self.columns = list(columns)
        self.rows = list(rows)


class TableWarning(UserWarning):
    """New rows hold something that the training rows did not."""
