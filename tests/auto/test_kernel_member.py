"""The kernels of the automatic model: many levels in cells, and what their splits may share."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from runtimes import check

import riskmin as rm
from riskmin.auto.members import kernels
from riskmin.selection.cells import CellSizes


def shops(rows, effects, random):
    shop = np.arange(rows) % len(effects)
    X = pd.DataFrame(random.normal(size=(rows, 2)), columns=["a", "b"]).assign(shop=[f"s{at}" for at in shop])
    return X, effects[shop] + np.sin(2 * X["a"])


def test_cells_keep_the_effects_of_rare_levels(monkeypatch, tmp_path):
    random = np.random.default_rng(0)
    effects = random.normal(size=200)
    (X, mean), (new, truth) = shops(1000, effects, random), shops(1000, effects, random)
    y = mean + 0.3 * random.normal(size=len(X))

    model = rm.AutoRegressor(members=["kernels"])

    def error():
        model.fit(X, y)
        assert model.certificate_.status == "optimal"
        return np.sqrt(np.mean((model.predict(new) - truth) ** 2))

    exact = error()
    monkeypatch.setattr(kernels, "cell_sizes", lambda rows, final: CellSizes(0, 130, 50))
    assert error() < 1.2 * exact < 0.3
    check(model, pl.DataFrame(new[:50].to_dict("list")), tmp_path, sql=False)


@pytest.mark.parametrize("timed", [False, True])
def test_a_shared_kernel_learns_from_no_tested_row(timed, monkeypatch):
    monkeypatch.setattr("riskmin.auto.job._FEWEST_TESTED", 100)
    monkeypatch.setattr(kernels, "_SHARED_ROWS", 50)
    monkeypatch.setattr(kernels, "_BOTH_SHAPES_ROWS", 50)
    teachers, checked = {}, []
    learn, fit = kernels._OnScales.learn, kernels._OnScales.fit

    def watched_learn(method, rows, *others, **options):
        kernel = learn(method, rows, *others, **options)
        teachers[kernel] = set(rows)
        return kernel

    def watched_fit(method, kernel, rows, final):
        assert teachers[kernel] <= set(rows)
        assert not (timed and final) or teachers[kernel] == set(rows)
        checked.append(kernel)
        return fit(method, kernel, rows, final)

    monkeypatch.setattr(kernels._OnScales, "learn", watched_learn)
    monkeypatch.setattr(kernels._OnScales, "fit", watched_fit)
    X = pd.DataFrame({"a": np.random.default_rng(0).normal(size=300), "day": np.arange(300)})
    rm.AutoRegressor(members=["kernels"], time="day" if timed else None).fit(X, X["a"].abs())
    assert len(teachers) < len(checked)
