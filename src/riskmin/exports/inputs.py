"""From the columns of a table to the features that a learner reads."""

from typing import Any

import numpy as np

from riskmin.errors import RiskminError
from riskmin.exports.nodes import Node, each, take
from riskmin.exports.sources import Categories, CellSource
from riskmin.exports.sql_dates import DAYS_BEFORE_1970
from riskmin.model import Encoder
from riskmin.model.encoder import NumberColumns
from riskmin.tables.codes import CALENDAR_DAY, CALENDAR_DAYS, DateParts, NumberValues
from riskmin.tables.coding import Coding
from riskmin.tables.columns import Reading
from riskmin.tables.cycles import DateFeatures
from riskmin.tables.encoding import Encoding

# A leap year is every fourth, but not every 100th, but every 400th.
_ALTERNATING = np.array([[1], [-1], [1]])


def plain_number(name: str) -> Node:
    return Node("number", (name, CellSource(Reading(name, "number"))))


def table_columns(encoder: Encoder) -> list[str]:
    """Name all columns of the training table, whether or not they give features."""
    return encoder.columns.tolist() if isinstance(encoder, Encoding) else encoder.column_names()


def _takes_matrix(encoder: Encoder) -> bool:
    """Say whether it was fitted on an array of numbers, whose columns have no names of their own."""
    if isinstance(encoder, Coding):
        return not encoder.named and all(reading.kind == "number" for reading in encoder.readings.values())
    return isinstance(encoder, NumberColumns) and not encoder.named


def features_of(encoder: Encoder, for_sql: bool) -> list[Node]:
    """Return the features in their order, a source column at a time."""
    names = table_columns(encoder)
    matrix = Node("matrix", ("X",), len(names)) if _takes_matrix(encoder) and not for_sql else None
    if not isinstance(encoder, Encoding):
        return [matrix] if matrix else list(map(plain_number, names))
    features = []
    for part in encoder.parts:
        name = part.reading.name
        features += _encoded(part, encoder.spellings.get(name, ()), matrix and matrix[names.index(name)])
    return features


def _encoded(part: Any, spellings: tuple[str, ...], x: Node | None) -> list[Node]:
    """`x` has the column's numbers, if they come from a matrix."""
    name = part.reading.name
    kind = part.reading.kind
    if kind == "category":
        categories = Categories.of(part, spellings)
        return [take(Node("category", (name, categories)), categories.features)]
    if kind not in ("number", "date"):
        raise RiskminError(
            f"Cannot export the column {name!r}, which holds sentences: fit the model without it."
        )
    source = CellSource(part.reading, spellings)
    x = x or Node("number", (name, source))
    for code in source.missing_values():
        x = each("blank", x, code)
    if isinstance(part, DateParts):
        return [x, *map(_cycles(x).get, part.cycles)]  # type: ignore[list-item]
    if isinstance(part, NumberValues):
        return [each("within", x, *part.fences) if np.isfinite(part.fences).all() else x]
    features = [each("fill", x, part.mean)] * (part.low < part.high) + [each("gap", x)] * part.indicator
    if isinstance(part, DateFeatures):
        values = _cycles(x)
        features += [
            take(each("fill", values[own.name], len(own.table) - 1), own.table) for own in part.cycles
        ]
    return features


def _cycles(days: Node) -> dict[str, Node]:
    """Return the parts of the calendar, counting years from March so that a leap day comes last."""

    def quotient(whole: Node, divisor: Any) -> Node:
        return each("floor", (whole + 0.5) / divisor)

    def remainder(whole: Node, divisor: int) -> Node:
        return whole - quotient(whole, divisor) * divisor

    hours = each("floor", days * 24 + 1e-7)  # A third of a millisecond, against rounding.
    day = quotient(hours, 24)
    of_era = remainder(day + DAYS_BEFORE_1970, 146_097)  # The calendar repeats after 400 years.
    year = quotient(of_era - quotient(of_era, [1460, 36_524, 146_096]) @ _ALTERNATING, 365)
    of_year = of_era - year * 365 - quotient(year, [4, 100, 400]) @ _ALTERNATING
    month = remainder(quotient(of_year * 5 + 2, 153) + 2, 12) + 1
    day_of_year = remainder(of_year + 60, 366) + 1  # As in a leap year, whose 1 March is day 61.
    return {
        "hour": remainder(hours, 24),
        "weekday": remainder(day + 3, 7),
        "month": month,
        "day of year": day_of_year,
        CALENDAR_DAY: take(each("fill", day_of_year, 0), np.arange(float(CALENDAR_DAYS))[:, None]),
    }
