"""The exceptions and warnings that riskmin raises for input it cannot use."""

from collections.abc import Sequence


class RiskminError(ValueError):
    """Bad input. The message names the cause and the cure."""


class NotSeparableError(RiskminError):
    """A hard margin was asked for, but no surface separates the classes."""


class SeparationError(RiskminError):
    """A plane separates the outcomes, so an unpenalized likelihood has no finite estimate.

    Attributes
    ----------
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
