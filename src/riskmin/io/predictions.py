"""The job behind `riskmin predict`: one row for each row of its input."""

import gzip
import io
import sys
from collections.abc import Sequence
from pathlib import PurePath
from typing import Any, BinaryIO

import polars as pl

from riskmin._names import check_count, check_number
from riskmin._terminal import printable
from riskmin.errors import RiskminError, setting
from riskmin.io.applying import NewData, read_new_data
from riskmin.io.atomic import atomic_write, check_output
from riskmin.io.model_file import read_model
from riskmin.io.source import ReadOptions
from riskmin.model import Model
from riskmin.monitoring.watching import unusual_notes
from riskmin.tables.cells import spelled
from riskmin.tables.roles import Roles
from riskmin.workflow.notes import warnings_as_notes

# A spreadsheet runs a cell that starts so, unless it is a number or a bare sign.
_FORMULA = r"^\s*[=+\-@＝＋－＠]|^[\t\r]"
_HARMLESS = r"^[+\-]?[\p{Sc}]?[0-9.,]*([eE][+\-]?[0-9]+)? ?[%\p{Sc}]?$"


def predict(
    model_path: str,
    path: str,
    options: ReadOptions,
    roles: Roles,
    keep: Sequence[str],
    out: str | None,
    level: float | None,
    reasons: int | None,
) -> list[str]:
    """Write the predictions to `out` or to standard output, and return the notes."""
    reasons = None if reasons is None else check_count(setting("explain"), reasons)
    out = None if out == "-" else out
    if out is not None:
        check_output(out, [model_path, "/dev/stdin" if path == "-" else path])
        check_format(out)
    model = read_model(model_path)
    data = read_new_data(model, path, options, roles, scored=False)
    notes = data.notes + unusual_notes(model.encoder, data.X, "`riskmin check`")
    with warnings_as_notes(notes):
        table = prediction_table(model, data, keep, level, reasons)
    if out is None and sys.stdout.isatty():
        write_table(table, shown := io.BytesIO())
        sys.stdout.write(printable(shown.getvalue().decode()))
    elif out is None:
        write_table(table, sys.stdout.buffer)
        sys.stdout.buffer.flush()
    else:
        with atomic_write(out) as file:
            write_table(table, file, out)
    return notes


def prediction_table(
    model: Model, data: NewData, keep: Sequence[str], level: float | None, reasons: int | None
) -> pl.DataFrame:
    """Return the kept columns, `prediction`, the probabilities, a score and any reasons."""
    origin = model.origin
    answers = model.answers(data.X, **data.side)
    predicted = answers.label()
    classes = answers.classes
    columns: dict[str, Any] = {"prediction": predicted}
    if predicted.ndim == 2:
        columns = {f"prediction_{output + 1}": values for output, values in enumerate(predicted.T)}
    elif classes is not None:
        labels = list(origin.labels) if origin and origin.labels else [str(label) for label in classes]
        columns["prediction"] = pl.Series(labels).gather(predicted)
        likelihood = model.head.loss.has_probabilities
        if answers.has_probabilities:
            shares = answers.proba().T
            columns |= {f"probability_{label}": values for label, values in zip(labels, shares, strict=True)}
        if len(classes) == 2 and (not likelihood or model.is_automatic):
            columns["score"] = answers.score()
    if level is not None:
        level = check_number(setting("interval"), level, 0, 1)
        columns["low"], columns["high"] = model.interval(data.X, predicted, level).T
    if reasons is not None:
        from riskmin.explanation.largest import largest_reasons

        columns |= largest_reasons(model, data.written.frame, data.X, predicted, reasons)
    kept = data.written.columns(keep, "keep")
    if clash := [name for name in kept if name in columns]:
        raise RiskminError(f"Cannot keep {clash[0]!r}, since the output has that column: rename it first.")
    return pl.DataFrame({name: data.written.frame[name] for name in kept} | columns)


def check_format(path: str) -> None:
    """Refuse a name that promises a format which we do not write."""
    if PurePath(path).suffix.lower() in (".xlsx", ".xls", ".ods", ".json", ".zip", ".rmin"):
        raise RiskminError(f"Cannot write {path!r} in that format: end it in .csv, .tsv, .gz or .parquet.")


def write_table(frame: pl.DataFrame, file: BinaryIO, name: str = "") -> None:
    """Write Parquet, TSV or CSV, gzipped or not, as the file's `name` says."""
    name = name.lower()
    if name.endswith(".parquet"):
        return frame.write_parquet(file)
    columns = [column if column.dtype.is_numeric() else _as_plain_text(spelled(column)) for column in frame]
    safe = pl.DataFrame(dict(zip(_as_plain_text(pl.Series(frame.columns)), columns, strict=True)))
    separator = "\t" if name.removesuffix(".gz").endswith(".tsv") else ","
    for number, part in enumerate(safe.iter_slices(100_000)):  # Joined gzip streams are one file.
        text = part.write_csv(separator=separator, include_header=number == 0).encode()
        file.write(gzip.compress(text, mtime=0) if name.endswith(".gz") else text)


def _as_plain_text(text: pl.Series) -> pl.Series:
    risky = text.str.contains(_FORMULA) & ~text.str.contains(_HARMLESS)
    return ("'" + text).zip_with(risky.fill_null(False), text)
