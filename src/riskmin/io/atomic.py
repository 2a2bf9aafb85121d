"""Write a file whole or not at all.

The bytes go to a temporary file beside the target, reach the disk, and only then take the target's name.
A crash or a full disk at any point leaves the earlier file as it was.
"""

import itertools
import os
import secrets
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, TypeAlias

from riskmin.errors import RiskminError

PathLike: TypeAlias = str | os.PathLike[str]


def check_output(path: PathLike, inputs: Iterable[PathLike] = ()) -> None:
    """Refuse a path that cannot be written or that is one of `inputs`, before any work is spent."""
    name = os.fspath(path)
    target = Path(os.path.realpath(path))
    try:
        if target.is_dir() or name.endswith(("/", os.sep)):
            raise RiskminError(f"Cannot write {name!r}: it is a folder, so add a file name.")
        if not target.parent.is_dir():
            raise RiskminError(f"Cannot write {name!r}: its folder does not exist, so create that first.")
        if any(_same_file(target, Path(os.path.realpath(other))) for other in inputs):
            raise RiskminError(f"Cannot write {name!r}: this command also uses it, so choose another name.")
        # Renaming would replace a device or a protected file without asking.
        if target.exists() and not (target.is_file() and os.access(target, os.W_OK)):
            raise RiskminError(f"Cannot write {name!r}: it is read-only or no plain file; choose another.")
        probe = _temporary_name(target)
        probe.touch(exist_ok=False)
        probe.unlink()
    except OSError as error:
        raise RiskminError(f"Cannot write {name!r} ({error.strerror}): choose another place.") from error


@contextmanager
def atomic_write(path: PathLike) -> Iterator[BinaryIO]:
    """Yield a binary file that replaces `path` if the block ends without an exception."""
    check_output(path)
    target = Path(os.path.realpath(path))  # Write through a link, not over it.
    temporary = _temporary_name(target)
    try:
        with open(temporary, "xb") as file:
            with suppress(OSError):  # There may be no earlier file, or no modes on this file system.
                shutil.copymode(target, temporary)
            yield file
            file.flush()
            os.fsync(file.fileno())
        _rename(temporary, target)
    except OSError as error:
        raise OSError(error.errno, error.strerror or str(error), os.fspath(path)) from error
    finally:
        temporary.unlink(missing_ok=True)


def _rename(temporary: Path, target: Path) -> None:
    try:
        os.replace(temporary, target)
    except PermissionError as error:  # Windows locks a file that is open, in Excel for one.
        stem, dot, ending = target.name.partition(".")
        names = (target.with_name(f"{stem} ({copy}){dot}{ending}") for copy in itertools.count(2))
        kept = temporary.rename(next(name for name in names if not name.exists()))
        reason = f"it may be open in another program, so the result is in '{kept}'"
        raise PermissionError(error.errno, reason) from error


def _temporary_name(target: Path) -> Path:
    return target.with_name(f".riskmin-{secrets.token_hex(6)}.tmp")


def _same_file(one: Path, other: Path) -> bool:
    return one == other or (one.exists() and other.exists() and one.samefile(other))
