"""Each format's writer, and a way to run what it wrote that needs no further package."""

import math
import sqlite3
from collections.abc import Callable, Mapping
from contextlib import closing
from typing import Any, NamedTuple

import numpy as np

from riskmin._types import Array
from riskmin.errors import RiskminError
from riskmin.exports.expressions import identifier
from riskmin.exports.nodes import Program
from riskmin.exports.sql import query

# A build of SQLite may lack these.
_FUNCTIONS: dict[str, Callable[[float], float]] = {
    "EXP": math.exp,
    "LN": math.log,
    "FLOOR": np.floor,
    "SQRT": math.sqrt,
}


class Format(NamedTuple):
    """`run` takes the file's bytes and its inputs by name, and returns each column of the outputs."""

    name: str
    write: Callable[[Program], bytes]
    run: Callable[[bytes, Mapping[str, Array]], list[Array]]


def _write_sql(program: Program) -> bytes:
    return query(program).encode()


def _run_sql(content: bytes, inputs: Mapping[str, Array]) -> list[Array]:
    rows = zip(*(column.tolist() for column in inputs.values()), strict=True)
    with closing(sqlite3.connect(":memory:")) as database:
        for name, function in _FUNCTIONS.items():
            database.create_function(name, 1, _keeping_null(function))
        try:
            database.execute(f"CREATE TABLE data ({', '.join(map(identifier, inputs))})")
            database.executemany(f"INSERT INTO data VALUES ({', '.join('?' * len(inputs))})", rows)
            answers = database.execute(content.decode()).fetchall()
        except sqlite3.Error as error:
            raise RiskminError(
                f"Cannot export to SQL, since SQLite {sqlite3.sqlite_version} does not run the query "
                f"({error}): export to .onnx."
            ) from error
    return list(np.array(answers, dtype=object).T)


def _keeping_null(function: Callable[[float], float]) -> Callable[[Any], float | None]:
    return lambda x: None if x is None else float(function(x))


def _write_onnx(program: Program) -> bytes:
    from riskmin.exports.onnx import graph

    return graph(program)


def _run_onnx(content: bytes, inputs: Mapping[str, Array]) -> list[Array]:
    from riskmin.exports.onnx import run

    return run(content, inputs)


SQL = Format("SQL", _write_sql, _run_sql)
ONNX = Format("ONNX", _write_onnx, _run_onnx)
