"""The outer form of a model file: a zip of one JSON description and its arrays, with checksums.

    manifest.json    the format, its version, and the SHA-256 of every other member
    model.json       the description
    arrays/N.npy     the arrays that it refers to by number

Nothing is unpacked to disk, and no size that the file claims is believed before it is checked.
"""

import hashlib
import io
import json
import zipfile
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from riskmin import __version__
from riskmin._types import Array
from riskmin.errors import RiskminError
from riskmin.io.atomic import PathLike, atomic_write
from riskmin.tables import limits

FORMAT = "riskmin-model"
VERSION = 3
_MANIFEST = "manifest.json"
_DESCRIPTION = "model.json"


class Refusal(Exception):
    """Why a file is not loaded, as the rest of a sentence that starts with its name."""


def write_archive(path: PathLike, description: Any, arrays: Sequence[Array]) -> None:
    """Write a model file, whole or not at all. The same model gives the same bytes."""
    members = {_DESCRIPTION: json.dumps(description, allow_nan=False, separators=(",", ":")).encode()}
    for number, array in enumerate(arrays):
        content = io.BytesIO()
        np.lib.format.write_array(content, array, version=(1, 0), allow_pickle=False)
        members[f"arrays/{number}.npy"] = content.getvalue()
    if _too_large({name: len(content) for name, content in members.items()}):
        raise RiskminError("The model is too large for a file: use Nystroem, or fewer rows or features.")
    manifest = {
        "format": FORMAT,
        "version": VERSION,
        "written_by": __version__,
        "sha256": _checksums(members),
    }
    with atomic_write(path) as file, zipfile.ZipFile(file, "w") as archive:
        for name, data in {_MANIFEST: json.dumps(manifest, indent=1).encode(), **members}.items():
            archive.writestr(zipfile.ZipInfo(name), data, zipfile.ZIP_DEFLATED, compresslevel=1)


def read_archive(path: PathLike) -> tuple[Any, list[Array], int]:
    """Return the description, arrays and format. Damage raises whatever the zip or JSON reader raises."""
    with zipfile.ZipFile(path) as archive:
        sizes = {member.filename: member.file_size for member in archive.infolist()}
        if _too_large(sizes):
            raise Refusal("is larger than any model that riskmin saves: check where it came from")

        def content(member: str) -> bytes:
            with archive.open(member) as file:
                return file.read(sizes[member] + 1)

        manifest = json.loads(content(_MANIFEST))
        if manifest["format"] != FORMAT or (version := manifest["version"]) < 1:
            raise ValueError("not a model")
        if version > VERSION:
            raise Refusal(
                f"is in model format {version}, and this riskmin reads up to {VERSION}: upgrade riskmin"
            )
        members = {name: content(name) for name in sizes if name != _MANIFEST}
        if manifest["sha256"] != _checksums(members) or len(sizes) != len(archive.infolist()):
            raise Refusal("was altered after it was saved: use the original, or fit it again")
    arrays = [_array(members.pop(f"arrays/{number}.npy")) for number in range(len(members) - 1)]
    return json.loads(members[_DESCRIPTION]), arrays, version


def _too_large(sizes: Mapping[str, int]) -> bool:
    longest_json = max(sizes.get(_MANIFEST, 0), sizes.get(_DESCRIPTION, 0))
    return sum(sizes.values()) > limits.FILE_BYTES or longest_json > limits.DESCRIPTION_BYTES


def _checksums(members: Mapping[str, bytes]) -> dict[str, str]:
    return {name: hashlib.sha256(content).hexdigest() for name, content in members.items()}


def _array(data: bytes) -> Array:
    """Unlike `np.load`, this never allocates what a header merely claims."""
    np.lib.format.read_magic(file := io.BytesIO(data))
    shape, by_columns, dtype = np.lib.format.read_array_header_1_0(file)
    return (
        np.frombuffer(data, dtype, offset=file.tell()).copy().reshape(shape, order="F" if by_columns else "C")
    )
