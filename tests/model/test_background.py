"""A model without kernels holds no training row, and still explains a single one."""

import zipfile

import numpy as np
import pytest

import riskmin as rm
from riskmin.data.features import Features
from riskmin.model.background import made_up_rows


def test_they_are_spread_as_the_rows_are():
    random = np.random.default_rng(0)
    size = random.normal(size=3000)
    gapped = np.where(random.random(3000) < 0.3, np.nan, size)
    X = np.column_stack([size, size + random.normal(size=3000) / 2, gapped, size > 1, np.arange(3000) % 4])
    weights = np.where(X[:, 4] == 3, 0, 1 + 3 * (X[:, 4] == 0))
    rows = made_up_rows(Features(X, np.array([0, 0, 0, 0, 4])), weights)
    np.testing.assert_allclose(rows[:, :2].std(axis=0), X[:, :2].std(axis=0), rtol=0.06)
    assert np.corrcoef(rows[:, :2].T)[0, 1] == pytest.approx(np.corrcoef(X[:, :2].T)[0, 1], abs=0.05)
    assert np.isnan(rows[:, 2]).mean() == pytest.approx(0.3, abs=0.04)
    assert set(rows[:, 3]) == {0, 1}
    np.testing.assert_allclose(np.bincount(rows[:, 4].astype(int)) / 200, [4 / 6, 1 / 6, 1 / 6], atol=0.03)


@pytest.mark.parametrize("count", [2, 7, 60])
def test_no_number_of_a_few_rows_is_among_them(count):
    X = np.random.default_rng(count).normal(size=(count, 80))
    assert not np.isin(made_up_rows(Features.of_numbers(X), np.ones(count)), X).any()


@pytest.mark.parametrize(
    "model",
    [
        rm.AutoRegressor(members=["linear", "additive", "trees"]),
        rm.AutoRegressor(members=["additive"]),
        rm.ERMRegressor(hypothesis=rm.Trees(count=40)),
    ],
)
def test_a_file_without_kernels_has_no_row_and_explains_one(model, tmp_path):
    X = np.random.default_rng(1).normal(size=(300, 4))
    model.fit(X, (X[:, 0] > 0) * X[:, 1] + X[:, 2] * X[:, 3])
    rm.save(model, tmp_path / "a.rmin")
    rm.export(model, tmp_path / "a.onnx")
    with zipfile.ZipFile(tmp_path / "a.rmin") as archive:
        content = b"".join(map(archive.read, archive.namelist())) + (tmp_path / "a.onnx").read_bytes()
    # A column's least and largest values are kept, and some knots.
    found = np.vectorize(lambda x: np.float64(x).tobytes() in content or str(x).encode() in content)(X)
    assert not found.all(axis=1).any() and found.mean() < 0.1
    loaded = rm.load(tmp_path / "a.rmin")
    assert not loaded.model_.holds_rows
    reasons = rm.explain(loaded, X[:1])
    assert reasons.exact
    assert reasons.baseline + reasons.contributions.sum() == pytest.approx(model.predict(X[:1])[0])
    assert reasons.baseline == pytest.approx(model.predict(X).mean(), abs=0.1)
