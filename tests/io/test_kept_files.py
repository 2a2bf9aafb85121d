"""Files that earlier versions wrote still say what they said: at the prompt too, and with their reasons."""

import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import riskmin as rm
from riskmin.cli import main

pytestmark = pytest.mark.filterwarnings("ignore::riskmin.errors.TableWarning")
KEPT = Path(__file__).parent / "models"
RECORDS = {file.stem: json.loads(file.read_text()) for file in sorted(KEPT.glob("*.json"))}


def having(key):
    return [name for name, record in RECORDS.items() if key in record]


@pytest.fixture(params=["as written", "saved again"])
def path(request, name, tmp_path):
    if request.param == "as written":
        return KEPT / f"{name}.rmin"
    rm.save(rm.load(KEPT / f"{name}.rmin"), tmp_path / "again.rmin")
    return tmp_path / "again.rmin"


def rows_of(name):
    rows = RECORDS[name]["rows"]
    return pl.DataFrame(rows) if isinstance(rows, dict) else np.array(rows)


@pytest.mark.parametrize("name", RECORDS)
def test_the_answers_are_those_of_the_version_that_wrote_the_file(name, path):
    model, record = rm.load(path), RECORDS[name]
    for method, answers in record["answers"].items():
        found = getattr(model, method)(rows_of(name), **record.get("arguments", {}).get(method, {}))
        assert found.shape == np.shape(answers)
        assert found.ravel().tolist() == pytest.approx(np.ravel(answers).tolist())


@pytest.mark.parametrize("name", having("reasons"))
def test_so_are_the_reasons(name, path):
    found, expected = rm.explain(rm.load(path), rows_of(name)), RECORDS[name]["reasons"]
    assert found.columns == expected["columns"]
    np.testing.assert_allclose(found.baseline, expected["baseline"], atol=1e-7)
    np.testing.assert_allclose(found.contributions, expected["contributions"], atol=1e-7)


@pytest.mark.parametrize("name", having("predictions"))
def test_so_are_the_commands_and_the_stored_estimate(name, path, tmp_path, capsys):
    def printed(line):
        assert main(line.split()) == 0
        return capsys.readouterr().out

    record = RECORDS[name]
    rows_of(name).write_csv(new := tmp_path / "new.csv")
    found = pl.read_csv(printed(f"predict {path} {new}{record['flags']}").encode())
    assert_frame_equal(found, pl.read_csv(record["predictions"].encode()), check_column_order=False)
    evaluated = json.loads(printed(f"evaluate {path} {new} --json"))["error"]
    assert evaluated["metric"] == record["evaluated"]["metric"]
    assert evaluated["estimate"] == pytest.approx(record["evaluated"]["estimate"])
    expected = record["expected"]
    sentence = f"the estimate was {expected['estimate']:.4g}  (95% interval {expected['low']:.4g} to"
    assert sentence in printed(f"evaluate {path} {new}")
