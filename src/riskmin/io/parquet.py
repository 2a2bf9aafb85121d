"""Parquet: one file as a table, or a folder as pieces that any process can read by itself, one at a time."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import polars as pl
import polars.selectors as cs

from riskmin._threads import slices
from riskmin.errors import RiskminError
from riskmin.tables import limits
from riskmin.tables.frames import as_polars
from riskmin.tables.table import Table, check_width
from riskmin.tables.words import literal_name, quoted, tidy

_PIECE_CELLS = 2**22
_DECIMAL_DIGITS = 38  # The most that Polars holds.


def read_parquet(data: bytes, path: str) -> Table:
    """Return the table in the bytes of one file."""
    names, rows = _shape(data, path)
    if len(names) * rows > limits.CELLS:
        raise RiskminError(f"{path!r} has over {limits.CELLS:,} cells: take a sample of its rows.")
    if not rows:
        raise RiskminError(f"{path!r} has no rows: export it again with its data.")
    with _reading(path):
        return Table(as_polars(_scan(data).collect()))


class Piece(NamedTuple):
    """Some rows of a file."""

    path: str
    start: int
    length: int

    def read(self) -> pl.DataFrame:
        with _reading(self.path, "cannot be read by a worker: each needs the whole file at that path"):
            return as_polars(_scan(self.path).slice(self.start, self.length).collect())


def list_pieces(folder: str) -> tuple[list[Piece], list[str]]:
    """Return the pieces of the Parquet files in and below a folder, in order, and their columns."""
    root = Path(folder).resolve()
    pieces = list[Piece]()
    columns = list[str]()
    for file in sorted(root.rglob("*")):
        unfinished = any(part.startswith((".", "_")) for part in file.relative_to(root).parts)
        if unfinished or file.suffix.lower() not in (".parquet", ".parq", ".pq") or not file.is_file():
            continue
        names, rows = _shape(path := str(file), path)
        if rows and (odd := set(names) ^ set(columns := columns or names)):
            raise RiskminError(
                f"{path!r} and {pieces[0].path!r} differ in the columns {quoted(sorted(odd))}: "
                "keep one table in a folder."
            )
        cuts = slices(rows, _PIECE_CELLS // len(names)) if rows else ()
        pieces += [Piece(path, cut.start, cut.stop - cut.start) for cut in cuts]
    if not pieces:
        raise RiskminError(f"The folder {folder!r} holds no .parquet file with rows: check its name.")
    return pieces, columns


def _scan(source: str | bytes) -> pl.LazyFrame:
    """Return a file's columns, and those that folders such as year=2024 add, under tidy names."""
    os.environ.setdefault("POLARS_IGNORE_TIMEZONE_PARSE_ERROR", "1")  # Or it panics at a zone of +05:30.
    scan = pl.scan_parquet(source, glob=False)
    if isinstance(source, str):  # A folder far above may share a stored column's name, and must not fill it.
        hive = pl.scan_parquet(source, glob=False, hive_partitioning=True, try_parse_hive_dates=False)
        scan = pl.concat([scan, hive.drop(cs.by_index(range(len(scan.collect_schema()))))], how="horizontal")
    names = {name: literal_name(tidy(name)) for name in scan.collect_schema()}
    return scan.rename(names) if len(set(names.values())) == len(names) else scan


def _shape(source: str | bytes, path: str) -> tuple[list[str], int]:
    with _reading(path):
        check_width(len(schema := (scan := _scan(source)).collect_schema()))
        for name, dtype in schema.items():
            if isinstance(dtype, pl.Decimal) and (dtype.precision or 0) > _DECIMAL_DIGITS:
                raise RiskminError(f"Cannot read {name!r}, of the type {dtype}: save that column as floats.")
        return schema.names(), scan.select(pl.len()).collect().item()


@contextmanager
def _reading(path: str, fault: str = "is damaged or incomplete Parquet: copy it again") -> Iterator[None]:
    try:
        yield
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        raise RiskminError(f"{path!r} {fault}.") from error
