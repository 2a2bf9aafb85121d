"""Run an export before it is written, and refuse it unless it answers as `predict` does.

The training rows are gone by then, so the rows are made up. Each column is first read alone, in every
spelling that training had: a bound or a small coefficient could hide a misread cell from the predictions.
"""

import warnings
from typing import Any

import numpy as np
import polars as pl

from riskmin._types import Array
from riskmin.errors import RiskminError
from riskmin.exports.formats import SQL, Format
from riskmin.exports.inputs import table_columns
from riskmin.exports.nodes import Node, Program, leaves
from riskmin.exports.sources import Categories, CellSource, read_cells
from riskmin.exports.sql import WIDEST_STEP
from riskmin.kernels.products import as_dense
from riskmin.model import Model
from riskmin.model.calibration import by_class
from riskmin.model.class_heads import ClassHead
from riskmin.model.encoder import NumberColumns
from riskmin.model.head import Answers
from riskmin.tables.codes import DateParts
from riskmin.tables.dates import DAY
from riskmin.tables.encoding import Encoding
from riskmin.tables.words import quoted

_ROWS = 12
_MOST_SPELLINGS = 500  # Of one column's categories. Each is looked up among all, and all in the same way.
_CELL_TOLERANCE = {"number": 1e-12, "date": 1e-11}  # Relative. For a date it is some milliseconds.
# Of the largest answer. It is far above the rounding of an ill-conditioned kernel, and far below a mistake.
_TOLERANCE = 1e-5
_SOME_DAYS = (10_000, 20_000)  # From 1997 to 2024, for a column of dates whose range the model does not keep.


def check(model: Model, program: Program, form: Format, content: bytes) -> None:
    readers = leaves(program.outputs.values())
    for reader in readers:
        if reader.operation == "category":
            _check_categories(reader, form)
        elif form is SQL:  # ONNX is given numbers, not their text.
            _check_spellings(reader)
    if form is SQL and len(readers) > WIDEST_STEP:  # Such a table is for DuckDB, which may not be here.
        return
    cells, features = _made_up_rows(model)
    offset = np.linspace(-1, 1, _ROWS) if model.needs_offset else None
    inputs = {reader.inputs[0]: _input(reader, form, model, cells, offset) for reader in readers}
    with warnings.catch_warnings(action="ignore"):  # Of the made-up rows.
        agrees = _agrees(model.answers(features, offset), program, form.run(content, inputs))
    if not agrees:
        raise RiskminError(
            f"Cannot export this model, since in {form.name} it does not give the answers of its predict: "
            "predict in Python."
        )


def _read_alone(reader: Node, form: Format, cells: list[str]) -> Array:
    content = form.write(Program({"prediction": reader}))
    return np.array(form.run(content, {reader.inputs[0]: np.array(cells, dtype=object)})[0], dtype=float)


def _check_spellings(reader: Node) -> None:
    name = reader.inputs[0]
    source: CellSource = reader.inputs[1]
    if not (cells := list(source.examples)):
        return
    kind = source.reading.kind
    found = _read_alone(reader, SQL, cells)
    right = np.isclose(found, list(source.examples.values()), _CELL_TOLERANCE[kind], 0, equal_nan=True)
    if not right.all():
        plain = "dates as 2021-10-31" if kind == "date" else "plain numbers"
        raise RiskminError(
            f"Cannot export {name!r} to SQL, which would misread its cells like "
            f"{quoted([cells[right.argmin()]])}: fit the model on {plain}, or export it to .onnx."
        )


def _check_categories(reader: Node, form: Format) -> None:
    name = reader.inputs[0]
    categories: Categories = reader.inputs[1]
    codes = categories.loose | categories.exact
    cells = list(codes)[:: 1 + len(codes) // _MOST_SPELLINGS]
    cells += categories.unusual[:: 1 + len(categories.unusual) // _MOST_SPELLINGS]
    found = _read_alone(reader, form, cells).astype(int)
    for cell, code in zip(cells, found, strict=True):
        if not np.array_equal(categories.features[code], categories.features[codes[cell]]):
            raise RiskminError(
                f"Cannot export {name!r} to {form.name}, which would take {quoted([cell])} for another "
                "category: spell it otherwise, and fit again."
            )


def _made_up_rows(model: Model) -> tuple[dict[str, Array], Any]:
    """Return the values or categories of each column, and the same rows as features."""
    random = np.random.default_rng(0)
    encoder = model.encoder
    if not isinstance(encoder, Encoding):
        rows = random.normal(size=(_ROWS, encoder.feature_count()))
        if (typical := model.typical_rows) is not None:
            rows = as_dense(typical[np.arange(_ROWS) % typical.shape[0]]) * (1 + rows / 10)
        if isinstance(encoder, NumberColumns) and encoder.gaps:
            rows[random.integers(_ROWS, size=rows.shape[1]), np.arange(rows.shape[1])] = np.nan
        return dict(zip(encoder.column_names(), rows.T, strict=True)), rows
    cells = {}
    read = {}
    for part in encoder.parts:
        name = part.reading.name
        kind = part.reading.kind
        gap = random.integers(_ROWS)
        if kind == "category":
            cells[name] = random.choice(np.array([*part.keys[:_MOST_SPELLINGS], "never seen"], object), _ROWS)
            cells[name][gap] = ""
            read[name] = read_cells(part.reading, cells[name].tolist())
            continue
        low, high = _SOME_DAYS if isinstance(part, DateParts) else (part.low, part.high)
        cells[name] = low + (high - low) * random.uniform(-0.1, 1.1, _ROWS)
        cells[name][gap] = np.nan
        if kind == "date":
            seconds = np.round(cells[name] * DAY)
            cells[name] = seconds / DAY
            read[name] = (
                pl.Series(name, seconds * 1e3, nan_to_null=True).cast(pl.Int64).cast(pl.Datetime("ms"))
            )
        else:
            read[name] = pl.Series(name, cells[name], nan_to_null=True)
    return cells, encoder.fill(read, _ROWS, [])


def _input(reader: Node, form: Format, model: Model, cells: dict[str, Array], offset: Array | None) -> Array:
    if reader.operation == "matrix":
        return np.column_stack([cells.get(name, np.zeros(_ROWS)) for name in table_columns(model.encoder)])
    name, source = reader.inputs
    if offset is not None and name == "offset":
        return offset
    if form is SQL and reader.operation == "number" and source.reading.kind == "date":
        return np.datetime_as_string(np.round(cells[name] * DAY).astype("datetime64[s]"), timezone="UTC")
    return cells[name]


def _agrees(answers: Answers, program: Program, found: list[Array]) -> bool:
    head = answers.head
    predicted = answers.prediction()
    if not isinstance(head, ClassHead):
        return _are_close(found, predicted)
    labels, *others = found
    if "probability" in program.outputs and not _are_close(others, answers.proba()):
        return False
    if "score" in program.outputs and not _are_close(others, answers.score()):
        return False
    scores = by_class(answers.score()) + (0 if head.costs is None else np.log(head.costs))
    best, second = np.sort(scores)[:, :-3:-1].T
    tied = best - second < _TOLERANCE  # Rounding settles those.
    pairs = zip(labels[~tied], predicted[~tied], strict=True)
    return all(str(label) == str(wanted) or label == wanted for label, wanted in pairs)


def _are_close(found: list[Array], wanted: Array) -> bool:
    wanted = wanted.reshape(_ROWS, -1)
    margin = _TOLERANCE * np.abs(wanted).max()
    return bool(np.allclose(np.column_stack(found).astype(float), wanted, 0, margin, equal_nan=True))
