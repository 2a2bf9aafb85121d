"""Warnings and errors of the library, put in the terms of the user's file."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING

from riskmin.errors import RiskminError, SeparationError, TableWarning
from riskmin.tables.words import count, quoted

if TYPE_CHECKING:
    from riskmin.tables.table import Table


@contextmanager
def warnings_as_notes(notes: list[str]) -> Iterator[None]:
    """Add each distinct warning of the block to `notes`, instead of printing it with a line of our source."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UserWarning)
        # The rows of a file have had their notes when they were read.
        warnings.simplefilter("ignore", TableWarning)
        # With Apple's Accelerate, NumPy warns of sound products.
        warnings.filterwarnings("ignore", ".* encountered in matmul", RuntimeWarning)
        yield
    # Of the fits that stopped, the first speaks for all. The class goes by name, to spare its import.
    stopped = [each for each in caught if each.category.__name__ == "ConvergenceWarning"]
    others = [each for each in caught if each.category.__name__ != "ConvergenceWarning"]
    notes += dict.fromkeys(str(each.message) for each in stopped[:1] + others)


def separation_message(
    error: SeparationError, table: "Table", names: Sequence[str | int], cure: str
) -> RiskminError:
    """Restate a separation with the features' names and the file's lines."""
    columns = [names[column] if isinstance(column, int) and names else column for column in error.columns]
    places = ", ".join(table.place(row) for row in error.rows[:3]) + (", …" if len(error.rows) > 3 else "")
    restated = RiskminError(
        f"The outcomes are separated: {quoted(columns)} predict{'s' * (len(columns) == 1)} "
        f"{count(len(error.rows), 'row')} perfectly ({places}), so no finite estimate exists: {cure}."
    )
    restated.__notes__ = getattr(error, "__notes__", [])
    return restated
