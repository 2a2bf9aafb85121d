"""From a path, or standard input, to bytes and then to UTF-8."""

import gzip
import io
import math
import os
import sys
import zlib
from contextlib import nullcontext
from dataclasses import dataclass
from typing import IO, Any

import charset_normalizer

from riskmin.errors import RiskminError, setting
from riskmin.tables import limits
from riskmin.tables.columns import CellOptions
from riskmin.tables.forks import need_polars

# The library rates text as prose, which figures are not. Shown one letter, it takes the first that fits.
_GUESS: dict[str, Any] = {
    "cp_isolation": ["utf_8", "utf_16", "cp1252"],
    "steps": 1,
    "chunk_size": 1,
    "threshold": math.inf,
    "language_threshold": math.inf,
}
_LARGE_BYTES = 2**28  # Beyond this, the time to unpack a file twice is small beside that of its fit.
_SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}


@dataclass(frozen=True)
class ReadOptions(CellOptions):
    """What the user has settled about a file. None leaves it to the evidence in the file."""

    sheet: str | None = None
    header: int | None = None
    separator: str | None = None
    encoding: str | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.separator is not None:
            separator = _SEPARATOR_NAMES.get(self.separator, self.separator)
            if len(separator) != 1 or not separator.isascii() or separator in '"\r\n':
                raise RiskminError(
                    f"{setting('separator')} takes one character, tab or space, not {separator!r}."
                )
            object.__setattr__(self, "separator", separator)


def read_bytes(path: str) -> bytes:
    """Return the content of a file, or of standard input for "-", with any gzip undone."""
    need_polars()
    try:
        if path != "-":
            _check_size(os.stat(path).st_size, path)
        with nullcontext(sys.stdin.buffer) if path == "-" else open(path, "rb") as file:
            data = _bounded(file, path)
        if data.startswith(b"\x1f\x8b"):
            data = _unzipped(data, path)
    except FileNotFoundError as error:
        raise RiskminError(f"There is no file {path!r}: check its name and folder.") from error
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise RiskminError(f"{path!r} is a damaged or incomplete gzip file: copy it again.") from error
    except OSError as error:
        raise RiskminError(f"Cannot read {path!r} ({error.strerror}): name a readable file.") from error
    if not data or data.isspace():
        raise RiskminError(f"{path!r} is empty: export the table again.")
    return data


def _bounded(file: IO[bytes] | gzip.GzipFile, path: str) -> bytes:
    content = io.BytesIO()
    while block := file.read(2**24):
        _check_size(content.tell() + len(block), path)
        content.write(block)
    return content.getvalue()


def _unzipped(data: bytes, path: str) -> bytes:
    """The last bytes of a gzip file give its size, less any multiple of 4 GB, so a large one is counted."""
    file = gzip.GzipFile(fileobj=io.BytesIO(data))
    stated = int.from_bytes(data[-4:], "little")
    if stated > _LARGE_BYTES or len(data) > _LARGE_BYTES // 4:
        _check_size(file.seek(limits.FILE_BYTES + 1), path)
        file.seek(0)
    return _bounded(file, path)


def _check_size(size: int, path: str) -> None:
    if size > limits.FILE_BYTES:
        raise RiskminError(
            f"{path!r} is over {limits.FILE_BYTES / 2**30:g} GB: take a sample of its rows, or save it as a "
            f"folder of Parquet files for {setting('scheduler')}."
        )


def to_utf8(data: bytes, encoding: str | None, path: str, notes: list[str]) -> bytes:
    """Return text as UTF-8 without a byte-order mark."""
    try:
        guess = None if encoding else charset_normalizer.from_bytes(data, **_GUESS)[0]
        text = data.decode(encoding) if encoding else str(guess)
        if guess and guess.encoding == "cp1252":
            notes.append(
                f"Read the text as Windows-1252; if letters look wrong, name its {setting('encoding')}."
            )
        return text.removeprefix("\ufeff").encode()
    except (LookupError, ValueError) as error:
        cure = f"name its {setting('encoding')}, or save it as CSV or xlsx"
        raise RiskminError(
            f"Cannot read {path!r} as text in {encoding or 'a usual encoding'}: {cure}."
        ) from error
