"""Whatever our own parsers are given, they return a result or raise a RiskminError."""

import json
import os
from contextlib import suppress
from pathlib import Path
from unittest import mock

import polars as pl
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import riskmin as rm
from riskmin.io.archive import read_archive, write_archive
from riskmin.io.files import read_file
from riskmin.io.libsvm import read_libsvm
from riskmin.io.source import ReadOptions
from riskmin.tables.columns import Reading, read_columns
from riskmin.tables.roles import Roles
from riskmin.tables.table import Table
from riskmin.tables.training import training_data

# FUZZ_EXAMPLES=1000 makes a long run.
fuzz = settings(
    max_examples=int(os.environ.get("FUZZ_EXAMPLES", 40)),
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)


def pieces(*common, most=6):
    """Text made of the pieces that a parser looks for, and of any others."""
    piece = st.sampled_from(common)
    return st.lists(st.one_of(piece, piece, piece, st.text(max_size=2)), max_size=most).map("".join)


NUMBERS = pieces(*"0179.,-+()$%<# e'٣", "000", "1e308", "kg", "NA", "inf", "true")
DATES = pieces(
    *"-/.: TZ", "1", "02", "13", "31", "2024", "0000", "9999", "Jan", "Q1", "pm", "+05:30", " days ", most=9
)
DATES |= st.builds(str, st.datetimes()) | st.builds("{:%d/%m/%y}".format, st.dates())
CELLS = st.sampled_from(["", "1", "2", "2.5", "y", "x", "NA", "Total", "# a", '"', '"a,b"', "*", "\r", "\0"])
CELLS |= CELLS | NUMBERS | DATES


def prepare(path, content, target, header=None):
    path.write_bytes(content)
    with suppress(rm.RiskminError):
        options, roles = ReadOptions(header=header), Roles(target)
        data = training_data(read_file(str(path), options, roles.hints()), roles, None, options)
        assert data.X.shape[0] == len(data.y) > 1


@fuzz
@given(
    st.integers(1, 3).flatmap(
        lambda width: st.lists(st.lists(CELLS, min_size=width, max_size=width + 1), max_size=8)
    ),
    st.sampled_from([[], [["y"]], [["x", "y"]], [["y", "x", ""]], [["title"], [], ["y", "x", "x"]]]),
    st.sampled_from(",;\t| "),
    st.sampled_from([None, None, 0, 2]),
)
def test_layouts(tmp_path, rows, head, separator, header):
    text = "\n".join(map(separator.join, head + rows))
    prepare(tmp_path / "data", text.encode(), "column1" if header == 0 else "y", header)


@fuzz
@given(
    st.binary(max_size=60),
    st.sampled_from([b"", b"y,x\n", b"\xff\xfe", b"1 1:1\n", b"@relation a\n", b"PK\3\4"]),
)
def test_bytes(tmp_path, content, start):
    prepare(tmp_path / "data", start + content, "y")


@pytest.mark.parametrize(("kind", "cells"), [("number", NUMBERS), ("date", DATES)], ids=["numbers", "dates"])
@fuzz
@given(data=st.data())
def test_cells(kind, cells, data):
    frame = pl.DataFrame({"x": data.draw(st.lists(cells, min_size=1, max_size=4))})
    known = data.draw(st.sampled_from([None, Reading("x", kind), Reading("x", kind, unit="%", magnitude=1)]))
    with suppress(rm.RiskminError):
        reading, column = read_columns(Table(frame), {"x": known}, [])["x"]
        assert len(column.to_list()) == frame.height
        assert reading.kind != "number" or column.is_finite().all()


@fuzz
@given(
    st.floats(-1e12, 1e12), st.sampled_from([",.", ".,", " ,", "'."]), st.sampled_from(["{}", "{} €", "<{}"])
)
def test_a_written_number_reads_back(number, marks, form):
    text = form.format(f"{number:,.2f}".translate(str.maketrans(",.", marks)))
    table = Table(pl.DataFrame({"x": [text]}))
    assert read_columns(table, {"x": Reading("x", "number")}, [])["x"][1][0] == float(f"{number:.2f}")


@fuzz
@given(pieces(*"1: \n#-,.", "0:1 ", "2:1e9 ", "qid:", "qid:1 ", "1e999", "19999999:1", "\n-1 ", most=12))
def test_libsvm(tmp_path, text):
    prepare(tmp_path / "data", f"1 1:1\n{text}".encode(), None)
    with suppress(rm.RiskminError):
        read = read_libsvm(text.encode())
        assert read.matrix(*read.extent(), []).nnz == len(read.values)


def places(node):
    """Yield every container in a JSON value with each of its keys."""
    for key in node if isinstance(node, dict) else range(len(node)) if isinstance(node, list) else ():
        yield node, key
        yield from places(node[key])


@fuzz
@given(st.sampled_from(sorted(Path(__file__).parent.glob("models/*.rmin"))), st.data())
def test_model_files(tmp_path, kept, data):
    if data.draw(st.booleans()):
        rm.save(rm.load(kept), kept := tmp_path / "again.rmin")
    description, arrays, version = read_archive(kept)
    found = list(places(description))
    node, key = data.draw(st.sampled_from(found))
    moved = st.sampled_from(found).map(lambda place: json.loads(json.dumps(place[0][place[1]])))
    node[key] = data.draw(moved | st.sampled_from([None, -1, 0, 2**40, 1e308, "", "linear", [], {}]))
    with mock.patch("riskmin.io.archive.VERSION", version):
        write_archive(path := tmp_path / "model.rmin", description, arrays)
    with suppress(rm.RiskminError):
        assert hasattr(rm.load(path), "predict")
