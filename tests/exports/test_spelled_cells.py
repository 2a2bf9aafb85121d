"""An export reads cells as training spelled them, or is refused."""

import zipfile
from datetime import datetime, timedelta

import duckdb
import numpy as np
import polars as pl
import pytest
from runtimes import by_databases, check
from sklearn.pipeline import make_pipeline

import riskmin as rm
from riskmin.cli import main

pytestmark = pytest.mark.filterwarnings("ignore::riskmin.errors.TableWarning")
RANDOM = np.random.default_rng(0)
AMOUNTS = (10 ** RANDOM.uniform(1, 7, 60)).round(2)
MOMENTS = [datetime(1995, 1, 1) + timedelta(minutes=int(m)) for m in RANDOM.integers(0, 15e6, 60)]
DAYS = np.array([moment.toordinal() for moment in MOMENTS]) - 730_000.0
MINUTES = np.array([moment.hour * 60.0 + moment.minute for moment in MOMENTS])
MONTHS = np.array([moment.replace(day=1).toordinal() for moment in MOMENTS]) - 730_000.0
SIGNED = AMOUNTS * RANDOM.choice([-1, 1], 60)
EUROPEAN = str.maketrans(",.", ".,")


def line(frame, y):
    return make_pipeline(rm.TableEncoder(columns=frame.columns), rm.ERMRegressor(alpha=1e-12)).fit(frame, y)


def in_sql(model, frame, folder):
    rm.export(model, folder / "model.sql")
    return [found for (found,) in by_databases(folder / "model.sql", frame)]


def dated(form):
    return [f"{moment:{form}}" for moment in MOMENTS]


SPELLINGS = {
    "thousands": ([f"{x:,.2f}" for x in SIGNED], SIGNED),
    "dollars": ([f"${x:.2f}" for x in AMOUNTS], AMOUNTS),
    "accounts": ([f"(${-x:,.2f})" if x < 0 else f"$ {x:,.2f}" for x in SIGNED], SIGNED),
    "euros": ([f"{x:,.2f} €".translate(EUROPEAN) for x in SIGNED], SIGNED),
    "spaces": ([f"{x:,.2f}".replace(",", "\xa0").replace(".", ",") for x in AMOUNTS], AMOUNTS),
    "area": ([f"{x} m2" for x in AMOUNTS], AMOUNTS),
    "percent": ([f"{x}%" for x in SIGNED], SIGNED),
    "magnitudes": ([f"{x / 1e6:.8f}M" if x > 1e6 else f"{x / 1e3:.5f}K" for x in AMOUNTS], AMOUNTS),
    "flags": ([f"{x} p" if at % 4 else f"{x}" for at, x in enumerate(AMOUNTS)], AMOUNTS),
    "clock": ([f"{moment.hour}:{moment:%M}" for moment in MOMENTS], MINUTES),
    "half days": (dated("%I:%M:%S %p"), MINUTES),
    "day first": (dated("%d/%m/%Y"), DAYS),
    "month first": ([f"{m.month}/{m.day}/{m:%y %I:%M %p}" for m in MOMENTS], DAYS + MINUTES / 1440),
    "points": (dated("%d.%m.%Y"), DAYS),
    "named": (dated("%B %d, %Y"), DAYS),
    "months": (dated("%b-%y"), MONTHS),
    "UTC": (dated("%Y-%m-%dT%H:%M:%SZ"), DAYS + MINUTES / 1440),
    "zones": (
        [f"{m:%Y-%m-%d %H:%M:%S}.250{'+05:30' if m.day % 2 else '-0800'}" for m in MOMENTS],
        DAYS + MINUTES / 1440 - [5.5 / 24 if m.day % 2 else -8 / 24 for m in MOMENTS],
    ),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_sql_reads_numbers_and_dates_as_they_were_spelled(spelling, tmp_path):
    cells, values = SPELLINGS[spelling]
    frame = pl.DataFrame({"x": cells})
    for found in in_sql(line(frame, values), frame, tmp_path):
        np.testing.assert_allclose(found, values, atol=1e-8 * np.ptp(values))


@pytest.mark.parametrize(
    ("spelling", "strays"),
    [
        ("thousands", ["12 apples", "1-2", "1.2.3", "--5", "1,5", "e5", "5e", "-", None]),
        ("day first", ["31/02/2020", "00/00/0000", "soon", "12", "1/2/2020 6:99", "1/2/2020/3", "", None]),
    ],
)
def test_a_stray_cell_is_a_gap(spelling, strays, tmp_path):
    cells, values = SPELLINGS[spelling]
    frame = pl.DataFrame({"x": cells + strays})
    model = line(frame, np.append(values, np.zeros(len(strays))))
    for found in in_sql(model, frame, tmp_path):
        np.testing.assert_allclose(found, model.predict(frame), atol=1e-9 * np.ptp(values))


def test_a_spelling_without_a_translation_is_refused_before_anything_is_written(tmp_path):
    model = line(pl.DataFrame({"day": dated("%A, %d %B %Y")}), DAYS)
    rm.save(model, tmp_path / "model.rmin")
    with pytest.raises(rm.RiskminError, match=r"'day' to SQL.*day, 11 \w+ 2021.*2021-10-31"):
        rm.export(rm.load(tmp_path / "model.rmin"), tmp_path / "model.sql")
    assert not (tmp_path / "model.sql").exists()


CATEGORIES = [
    "Ge\u0300ve",
    "Gève",
    "a\tb",
    "c\nd",
    "e\r\nf",
    "g     h",
    "07",
    "7",
    "１２",
    "İz",
    "Maß\u200b",
    "NA\t",
]


@pytest.mark.parametrize("categorical", [None, ["kind"]])
def test_categories_match_as_they_were_spelled(categorical, tmp_path):
    frame = pl.DataFrame({"kind": CATEGORIES * 6})
    model = make_pipeline(rm.TableEncoder(categorical=categorical), rm.ERMRegressor())
    model.fit(frame, np.arange(72) % 12)
    check(model, pl.DataFrame({"kind": [*CATEGORIES, "007", "a b", "other", None]}), tmp_path)


def test_the_command_line_exports_what_it_read_from_a_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    frame = pl.DataFrame(
        {name: SPELLINGS[name][0] for name in ("dollars", "euros", "clock", "day first", "UTC")}
    )
    frame = frame.with_columns(
        kind=pl.Series(CATEGORIES[:3] * 10 + ["07", "7"] * 15),
        lift=pl.Series(["Yes", "No", "No"] * 20),
        shift=pl.Series(["6:15", "14:00", "22:30", "6:15"] * 15),
        member=pl.Series(np.arange(60) % 2),
        size=pl.Series(["NaN", "-1", *map(str, range(58))]),
    )
    frame.with_columns(y=RANDOM.normal(size=60)).write_csv("a.csv")
    flags = "--hypothesis linear --alpha 0.1 --assess none --missing NaN --missing size=-1"
    assert main(f"fit a.csv --target y {flags} --out a.rmin".split()) == 0
    assert main(["export", "a.rmin", "--out", "a.sql"]) == 0
    assert main(["predict", "a.rmin", "a.csv", "--out", "b.csv"]) == 0
    wanted = pl.read_csv("b.csv")["prediction"]
    for (found,) in by_databases(tmp_path / "a.sql", frame.cast(pl.String)):
        np.testing.assert_allclose(found, wanted, atol=1e-9)
    typed = duckdb.connect()  # It makes dates, times and numbers of what it can.
    typed.execute("SET TimeZone = 'Asia/Kolkata'")
    typed.execute("CREATE TABLE data AS SELECT * REPLACE (member = 1 AS member) FROM read_csv('a.csv')")
    np.testing.assert_allclose(
        np.ravel(typed.sql((tmp_path / "a.sql").read_text()).fetchall()), wanted, atol=1e-9
    )


def test_the_spellings_tell_nothing_of_a_row(tmp_path):
    names = ["Bern", "Chur "] * 27 + [f"Zoe\u0308\tRare{at}" for at in range(6)]
    frame = pl.DataFrame({"who": names, "pay": [*SPELLINGS["dollars"][0][:-1], "ask Smith"]})
    rm.save(line(frame, AMOUNTS), tmp_path / "model.rmin")
    described = zipfile.ZipFile(tmp_path / "model.rmin").read("model.json").decode()
    assert "$999.99" in described
    assert not any(secret in described for secret in ["Rare", *frame["pay"][:-1]])
    assert "Smith" not in str(rm.load(tmp_path / "model.rmin")[0].encoding_.spellings)
