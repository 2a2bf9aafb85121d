"""Long tables of whole numbers in SQL, such as the statistics of thousands of categories.

A database plans a CASE branch by branch. So a table is one text of numbers that have equally many digits,
and a row reads its own by SUBSTR.
"""

from riskmin._types import Array
from riskmin.exports.expressions import Term, number, sql

_FEWEST_PACKED = 32  # A shorter table is easier to read as a CASE.


def is_packable(values: Array) -> bool:
    """Say whether a table is long, and has only whole numbers."""
    return len(values) >= _FEWEST_PACKED and bool((values.clip(-1e9, 1e9).round() == values).all())


def packed(code: Term, values: Array) -> Term:
    """Return the whole number at a code's position."""
    least = values.min()
    digits = len(str(int(values.max() - least)))
    return sql(
        "(CAST(SUBSTR('{text}', 1 + {digits} * CAST({code} AS INTEGER), {digits}) AS INTEGER) + {least})",
        text=in_digits(values - least, digits),
        digits=str(digits),
        code=code,
        least=number(least),
    )


def in_digits(values: Array, digits: int) -> str:
    """Write whole numbers from 0 on side by side, each with so many digits."""
    return (f"%0{digits}d" * len(values)) % tuple(values.tolist())


def position(key: Term, keys: Array) -> Term:
    """Return the place of a whole number among some, from 1 on, or else 0."""
    origin = 10 ** len(str(keys.max()))  # It gives all the same length.
    return sql(
        "FLOOR((INSTR('{text},', ',' || CAST({origin} + {key} AS BIGINT) || ',') - 1) / {step} + 1)",
        text="".join(f",{origin + own}" for own in keys.tolist()),
        origin=str(origin),
        key=key,
        step=number(len(str(origin)) + 1),
    )
