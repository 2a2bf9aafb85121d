import json
from dataclasses import dataclass

import numpy as np
import polars as pl
import pytest

from riskmin.cli import main


@dataclass
class Outcome:
    status: int
    out: str
    err: str

    @property
    def json(self):
        assert self.status == 0, self.err
        return json.loads(self.out)

    @property
    def table(self):
        assert self.status == 0, self.err
        return pl.read_csv(self.out.encode(), infer_schema=False)


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Run a command line in an empty folder."""
    monkeypatch.chdir(tmp_path)

    def run(line):
        status = main(line.split())
        return Outcome(status, *capsys.readouterr())

    return run


@pytest.fixture
def flats(tmp_path):
    """A small table, also written to flats.csv, with a number and a label to predict."""
    rng = np.random.default_rng(0)
    area, age, town = rng.uniform(30, 120, 80).round(1), rng.integers(1, 60, 80), rng.integers(3, size=80)
    rent = (15 * area - 4 * age + 150 * town + rng.normal(0, 60, 80) + 300).round()
    table = pl.DataFrame(
        {
            "area": area,
            "age": age,
            "town": np.array(["Basel", "Bern", "Zürich"])[town],
            "rent": rent,
            "lift": np.where(area - age + rng.normal(0, 25, 80) > 45, "Yes", "No"),
        }
    )
    table.write_csv(tmp_path / "flats.csv")
    return table
