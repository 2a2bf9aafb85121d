"""What a model makes of stray numbers, numbered ids, the calendar and rare categories."""

import zipfile

import numpy as np
import pandas as pd
import pytest
import sklearn
from sklearn.pipeline import make_pipeline
from typer.testing import CliRunner

import riskmin as rm
from riskmin.cli.commands import app
from riskmin.errors import TableWarning


def fit_file(frame, folder, flags):
    frame.to_csv(folder / "table.csv", index=False)
    words = ["fit", str(folder / "table.csv"), "--target", "y", "--out", str(folder / "model.rmin")]
    result = CliRunner().invoke(app, words + flags.split(), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return rm.load(folder / "model.rmin")


def test_a_stray_number_is_a_gap_in_the_fit_and_in_new_rows():
    rng = np.random.default_rng(0)
    x = rng.normal(100, 5, 200)
    y = 2 * x + rng.normal(size=200)
    stray, gap = (pd.DataFrame({"x": np.append(cell, x[1:])}) for cell in (12345, np.nan))
    model, expected = rm.AutoRegressor().fit(stray, y), rm.AutoRegressor().fit(gap, y).predict(gap)
    assert sum("'x' has 1 value far outside" in note for note in model.notes_) == 1
    for rows in (stray, stray[:2], {"x": -7000}):
        with pytest.warns(TableWarning, match="taken as missing"):
            predictions = model.predict(rows)
        np.testing.assert_allclose(predictions, expected[: len(predictions)])


@pytest.mark.parametrize(("name", "stores"), [("store_id", 50), ("StoreID", 8)])
def test_an_id_that_recurs_is_a_category(name, stores, tmp_path):
    rng = np.random.default_rng(0)
    store, effects = np.arange(600) % stores, rng.normal(size=stores)
    X = pd.DataFrame({name: 1001 + store, "x": rng.normal(size=600)})
    truth = effects[store] + X["x"]
    y = truth + rng.normal(size=600) / 10
    models = (
        rm.AutoRegressor().fit(X, y),
        make_pipeline(rm.TableEncoder(), rm.ERMRegressor()).fit(X, y),
        fit_file(X.assign(y=y), tmp_path, f"--alpha 0.001 --assess none --columns {name},x"),
    )
    for model in models:
        assert np.mean((model.predict(X) - truth) ** 2) < 0.002


def riders(rng, days=400):
    dates = pd.date_range("2021-01-04", periods=days)
    means = np.where(dates.day_of_week < 5, 1000.0, 300.0)
    return pd.DataFrame({"date": dates, "y": means + rng.uniform(-50, 50, days)}), means


def test_a_quantile_follows_the_weekday(tmp_path):
    frame, means = riders(np.random.default_rng(0))
    model = fit_file(frame[:350], tmp_path, "--time date --loss pinball:quantile=0.9 --assess none")
    assert model.predict(frame[350:]) == pytest.approx(means[350:] + 40, abs=20)


def test_the_calendar_is_that_of_pandas_for_frames_and_records():
    times = pd.Series(pd.date_range("2020-01-01", periods=3000, freq="5h"))
    encoder = rm.TableEncoder().fit(frame := pd.DataFrame({"at": times}))
    parts = (times.dt.day_of_week, times.dt.month, times.dt.hour)
    expected = np.hstack([pd.get_dummies(part) for part in parts])
    np.testing.assert_array_equal(encoder.transform(frame)[:, 1:], expected)
    np.testing.assert_array_equal(encoder.transform({"at": "2020-01-01 05:00"})[0, 1:], expected[1])
    with pytest.warns(TableWarning, match="gap"):
        np.testing.assert_allclose(encoder.transform({"at": None})[0, 1:], expected.mean(axis=0))
    assert encoder.get_feature_names_out()[[1, 8]].tolist() == ["at (weekday)=Mon", "at (month)=Jan"]
    assert rm.TableEncoder(calendar=False).fit_transform(frame).shape[1] == 1


@pytest.mark.parametrize(("frequency", "periods", "width"), [("W", 40, 1), ("MS", 60, 13), ("YS", 90, 1)])
def test_only_a_cycle_that_the_dates_fill_counts(frequency, periods, width):
    frame = pd.DataFrame({"at": pd.date_range("1990-01-01", periods=periods, freq=frequency)})
    assert rm.TableEncoder().fit_transform(frame).shape[1] == width


@pytest.mark.parametrize("flags", ["--hypothesis linear", ""])
@pytest.mark.parametrize(("rows", "people"), [(400, 60), (40, 12), (200, 1)])
def test_a_rare_category_is_in_no_file(flags, rows, people, tmp_path):
    rng = np.random.default_rng(0)
    contact = rng.choice(["desk", "phone"], rows).astype(object)
    contact[:people] = [f"person{number}@example.org" for number in range(people)]
    frame = pd.DataFrame({"contact": contact, "x": rng.normal(size=rows)})
    frame["y"] = frame["x"] + (contact == "desk") + rng.normal(size=rows) / 2
    report = f" --report {tmp_path / 'report.html'}" if flags and people == 12 else " --assess none"
    model = fit_file(frame, tmp_path, flags + report)
    rm.export(model, tmp_path / "model.onnx")
    with zipfile.ZipFile(tmp_path / "model.rmin") as archive:
        written = [archive.read(name) for name in archive.namelist()]
    written += [path.read_bytes() for path in tmp_path.iterdir() if path.suffix in (".onnx", ".html")]
    assert b"phone" in b"".join(written) and b"@example" not in b"".join(written)
    model.predict(frame)  # Its own rare rows bring no warning.


@pytest.mark.parametrize("output", ["pandas", "polars"])
def test_scikit_learns_setting_for_output_changes_no_answer(output, tmp_path):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"x": rng.normal(size=80), "town": rng.choice(list("abc"), 80)})
    y = X["x"] + (X["town"] == "b") + rng.normal(size=80)

    def answers():
        line = make_pipeline(rm.TableEncoder(), rm.ERMRegressor(penalty=None))
        found = [rm.infer(line, X, y).coef, rm.partial_effect(X, y, of="x").coef]
        found.append(rm.assess(line, X, y, method="holdout").estimate)
        for model in (rm.AutoRegressor().fit(X, y), line.fit(X, y)):
            rm.save(model, tmp_path / "model.rmin")
            rm.export(model, tmp_path / "model.onnx")
            found += [model.predict(X), rm.load(tmp_path / "model.rmin").predict({"x": 1, "town": "b"})]
            found.append(rm.explain(model, X[:5]).contributions)
        return np.concatenate([np.ravel(each) for each in found])

    expected = answers()
    with sklearn.config_context(transform_output=output):
        np.testing.assert_allclose(answers(), expected)
