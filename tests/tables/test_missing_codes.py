"""A number that stands for "missing" is refused until `missing` says what it is."""

import numpy as np
import pandas as pd
import pytest
from sklearn.pipeline import make_pipeline

import riskmin as rm
from riskmin.tables.sentinels import sentinels

RNG = np.random.default_rng(0)
INCOMES = RNG.lognormal(10, 0.8, 400).round()
X = RNG.normal(50, 10, 400)
Y = 2 * X + RNG.normal(size=400)
GAPS = np.arange(400) % 20 == 0
CODED_X, CODED_Y = np.where(GAPS, -999, X), np.where(GAPS, -999, Y)
SLOPE = np.polyfit(X[~GAPS], Y[~GAPS], 1)[0]


@pytest.mark.parametrize(
    ("values", "codes"),
    [
        *((INCOMES, [code]) for code in (-1, -8, -98, -100, -999, 9999999)),
        (np.append(INCOMES, np.zeros(50)), [-9, -8, -1]),
        (X, [-999, -998]),
        (X, [-999, 9999]),
        (X - 50, [-999.25]),
        (INCOMES - 20_000, [-999]),
        (RNG.integers(1, 6, 400), [-9, -8]),
        (RNG.integers(0, 21, 400), [98, 99]),
        (RNG.integers(0, 2, 400), [9]),
    ],
)
def test_codes_are_found(values, codes):
    assert sentinels(values.astype(float)) == []
    assert sentinels(np.concatenate([values, np.repeat(codes, 12), [np.nan]])) == list(map(str, codes))


@pytest.mark.parametrize(
    "values",
    [
        RNG.poisson(6, 400) - 3,
        np.tile([-1, 0, 1], 50),
        np.tile(np.arange(-10, 101, 10), 9),
        np.tile([9, 19, 99], 50),
        np.tile([199, 249, 999], 50),
        np.tile([92, 95, 99], 50),
        np.append(INCOMES, -3500),
        np.maximum(RNG.normal(0, 50, 400), -100),
        RNG.integers(18, 100, 400),
        np.full(5, np.nan),
    ],
)
def test_ordinary_numbers_are_no_codes(values):
    assert sentinels(values.astype(float)) == []


def regress(x, y, **missing):
    return rm.regress("y ~ x", pd.DataFrame({"x": x, "y": y}), **missing).coef[1]


def infer(x, y, **missing):
    return rm.infer(rm.ERMRegressor(penalty=None), pd.DataFrame({"x": x}), y, **missing).coef[1]


@pytest.mark.parametrize("slope", [regress, infer])
@pytest.mark.parametrize(("name", "x", "y"), [("x", CODED_X, Y), ("y", X, CODED_Y)])
def test_a_regression_needs_to_be_told(slope, name, x, y):
    with pytest.raises(rm.RiskminError, match=rf"'{name}' has -999.*missing=\{{'{name}': \[-999\]\}}"):
        slope(x, y)
    for missing in (-999, [-999.0], "-999", {name: -999}, {name: [-1, -999]}):
        assert slope(x, y, missing=missing) == pytest.approx(SLOPE)
    for missing in ("none", {name: "none"}):
        assert slope(x, y, missing=missing) == pytest.approx(np.polyfit(x, y, 1)[0])


def test_a_partial_effect_needs_to_be_told():
    table = pd.DataFrame({"x": CODED_X, "z": INCOMES})
    with pytest.raises(rm.RiskminError, match="'x' has -999"):
        rm.partial_effect(table, Y, "x")
    assert rm.partial_effect(table, Y, "x", missing=-999).coef[0] == pytest.approx(SLOPE, abs=0.01)


def test_an_encoder_remembers_its_codes(tmp_path):
    coded, gapped = (pd.DataFrame({"x": np.where(GAPS, cell, X)}) for cell in (-999, np.nan))
    with pytest.raises(rm.RiskminError, match="'x' has -999"):
        rm.TableEncoder(columns=["x"], missing=-1).fit(coded)
    model = make_pipeline(rm.TableEncoder(missing={"x": [-999]}), rm.ERMRegressor(penalty=None)).fit(coded, Y)
    assert model[-1].coef_[0] == pytest.approx(SLOPE, rel=1e-4)
    rm.save(model, tmp_path / "model.rmin")
    loaded = rm.load(tmp_path / "model.rmin")
    assert loaded.predict(coded).tolist() == model.predict(gapped).tolist()
    assert loaded.predict({"x": -999}) == pytest.approx(model.predict(gapped[:1]))
    for missing, message in ((None, "'y' has -999"), (-999, "drop such rows"), ({"z": 1}, "Unknown")):
        with pytest.raises(rm.RiskminError, match=message):
            rm.TableEncoder(missing=missing).fit(gapped, CODED_Y)


def test_the_automatic_model_leaves_out_a_coded_target():
    table = pd.DataFrame({"x": X})
    with pytest.raises(rm.RiskminError, match="'y' has -999"):
        rm.AutoRegressor().fit(table, CODED_Y)
    told = rm.AutoRegressor(missing=-999).fit(table, CODED_Y)
    assert told.predict(table) == pytest.approx(rm.AutoRegressor().fit(table[~GAPS], Y[~GAPS]).predict(table))
