"""The job behind `riskmin check`."""

import json
from collections.abc import Sequence

import numpy as np
import polars as pl

from riskmin._terminal import printable
from riskmin.cli import printing
from riskmin.errors import RiskminError
from riskmin.io.applying import read_new_data
from riskmin.io.atomic import atomic_write, check_output
from riskmin.io.model_file import read_model
from riskmin.io.predictions import check_format, write_table
from riskmin.io.source import ReadOptions
from riskmin.monitoring.diagnosis import Diagnosis, as_written, examine, watch_of
from riskmin.tables.roles import Roles
from riskmin.tables.table import Table

ALARM = 3  # The exit status under --strict. 1 and 2 say that the check itself failed.


def check(
    model_path: str,
    path: str,
    options: ReadOptions,
    roles: Roles,
    keep: Sequence[str],
    out: str | None,
    as_json: bool,
) -> Diagnosis:
    """Print the diagnosis of a file, and write each row's reason to `out`."""
    if out == "-":
        raise RiskminError("The summary goes to standard output: give --out a file name, or use --json.")
    if keep and out is None:
        raise RiskminError("--keep copies columns to the table of --out: name its file.")
    if out is not None:
        check_output(out, [model_path, "/dev/stdin" if path == "-" else path])
        check_format(out)
    model = as_written(read_model(model_path))
    watch = watch_of(model)
    data = read_new_data(model, path, options, roles, scored=False)
    found = examine(watch, data.X, data.written.frame)
    if out is not None:
        table = _reason_table(found, data.written, keep)
        with atomic_write(out) as file:
            write_table(table, file, out)
    notes = [*data.notes, *found.notes]
    printing.notes(notes)
    if as_json:
        print(json.dumps(_summary(found, data.written, notes), indent=2))
    else:
        print(printable("\n".join(found.lines(data.written.place))))
    return found


def _reason_table(found: Diagnosis, written: Table, keep: Sequence[str]) -> pl.DataFrame:
    kept = written.columns(keep, "keep")
    if "unusual" in kept:
        raise RiskminError("Cannot keep 'unusual', since the output has that column: rename it first.")
    reasons = pl.Series(found.unusual.tolist(), dtype=pl.String)
    return pl.DataFrame({name: written.frame[name] for name in kept} | {"unusual": reasons})


def _summary(found: Diagnosis, written: Table, notes: list[str]) -> dict[str, object]:
    rows = np.flatnonzero(found.unusual != "").tolist()
    return {
        "rows": len(found.unusual),
        "unusual": [{"place": written.place(row), "reason": found.unusual[row]} for row in rows],
        "too_many": found.too_many,
        "drifted": found.drifted,
        "columns": [each._asdict() for each in found.shifts],
        "notes": notes,
    }
