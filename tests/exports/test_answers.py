"""An export answers as `predict` does: through links and bounds, without an answer, and at any width."""

import pickle

import numpy as np
import onnx
import polars as pl
import pytest
import sklearn
from runtimes import by_databases, by_onnxruntime, check
from scipy import special

import riskmin as rm
from riskmin.cli import main
from riskmin.losses.links import LOG

pytestmark = pytest.mark.filterwarnings("ignore::riskmin.errors.TableWarning")
X = np.random.default_rng(0).normal(size=(60, 2))


class Squares(rm.Loss):
    def value(self, y, f):
        return (f - y) ** 2 / 2

    def derivatives(self, y, f):
        return f - y, np.ones_like(f)


class Clipped(Squares):
    def predict(self, f):
        return np.clip(f, -5, 5)


class Counts(rm.Loss):
    link = "log"

    def value(self, y, f):
        return special.kl_div(y, np.exp(f))

    def derivatives(self, y, f):
        return np.exp(f) - y, np.exp(f)


class Shares(rm.Loss):
    link = "logit"

    def value(self, y, f):
        return np.logaddexp(0, f) - y * f

    def derivatives(self, y, f):
        return special.expit(f) - y, special.expit(f) * special.expit(-f)


def test_a_loss_of_ones_own_is_exported_by_its_declared_link(tmp_path):
    for loss, y in ((Squares(), X[:, 0]), (Counts(), np.exp(X[:, 0])), (Shares(), special.expit(X[:, 0]))):
        model = rm.ERMRegressor(loss, penalty=None).fit(X, y)
        np.testing.assert_allclose(model.predict(X), y, atol=1e-5)
        check(model, 3 * X, tmp_path)
    assert pickle.loads(pickle.dumps(Counts.link)) is LOG
    with pytest.raises(rm.RiskminError, match="did you mean 'logit'"):
        type("Typo", (Squares,), {"link": "logitt"})


def test_a_prediction_that_is_code_is_refused(tmp_path):
    class Doubled(rm.ERMRegressor):
        def predict(self, X):
            return 2 * super().predict(X)

    clipped = rm.ERMRegressor(Clipped()).fit(X, X[:, 0])
    assert clipped.predict([[100, 0]]) == 5
    for name in ("a.sql", "a.onnx"):
        with pytest.raises(rm.RiskminError, match=r"'Clipped'.*link"):
            rm.export(clipped, tmp_path / name)
        with pytest.raises(rm.RiskminError, match="does not give the answers of its predict"):
            rm.export(Doubled().fit(X, X[:, 0]), tmp_path / name)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("model", "y"),
    [
        (rm.ERMClassifier(), X[:, 0] > 0),
        (rm.ERMClassifier("hinge"), np.digitize(X[:, 0], [-0.5, 0.5])),
        (rm.ERMClassifier(hypothesis="rbf"), np.where(X[:, 0] > 0, "yes", "no")),
        (rm.ERMRegressor("poisson", "spline"), np.exp(X[:, 0])),
    ],
)
def test_a_gap_that_nothing_fills_gives_no_answer(model, y, tmp_path):
    rows = np.array([[np.nan, 1], [np.inf, 1], [1, 1]])
    rm.export(model.fit(X, y), tmp_path / "a.onnx")
    labels, *others = by_onnxruntime(tmp_path / "a.onnx", rows)
    assert all(label == "" or np.isnan(label) for label in labels[:2])
    assert all(np.isnan(other[:2]).all() for other in others)
    assert labels[2] == pytest.approx(model.predict(rows[2:]).astype(labels.dtype).item())
    if model.hypothesis != "rbf":
        rm.export(model, tmp_path / "a.sql")
        for labels, *_ in by_databases(tmp_path / "a.sql", rows):
            assert labels[:2].tolist() == [None, None]


def test_bounds_and_strays_of_the_default_model(tmp_path):
    days = np.datetime64("2020-01-01") + np.arange(60)
    frame = pl.DataFrame({"x": X[:, 0], "day": days})
    model = rm.AutoRegressor(time="day").fit(frame, 20 + X[:, 0] + np.arange(60) / 9 + X[:, 1] / 9)
    new = pl.DataFrame(
        {"x": [30.0, -30, 1e6, 0, 30, None], "day": days[0] + np.array([9, 9, 9, 900, 62, -900])}
    )
    assert model.predict(new)[0] < 35
    check(model, new.cast({"day": pl.Datetime}), tmp_path)
    names = [node.name for node in onnx.load(tmp_path / "model.onnx").graph.node]
    assert all(names) and len(set(names)) == len(names)  # onnxruntime 1.20 needs that.


def test_a_spline_of_600_columns_runs(tmp_path):
    wide = np.random.default_rng(0).normal(size=(12, 600))
    model = rm.ERMRegressor(hypothesis=rm.Spline(knots=2), alpha=1.0).fit(wide, wide[:, 0])
    rm.export(model, tmp_path / "a.sql")
    (found,) = next(by_databases(tmp_path / "a.sql", wide * 1.1))
    np.testing.assert_allclose(found, model.predict(wide * 1.1), atol=1e-9)


@pytest.mark.parametrize(("hypothesis", "holds"), [("rbf", True), ("spline", False), ("trees", False)])
def test_the_commands_say_that_a_file_holds_training_rows(hypothesis, holds, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    pl.DataFrame(X, ["x", "y"]).write_csv("a.csv")
    fit = f"fit a.csv --target y --hypothesis {hypothesis} --assess none --out a.rmin"
    for line, name in ((fit, "a.rmin"), ("export a.rmin --out a.onnx", "a.onnx")):
        assert main(line.split()) == 0
        assert (f"'{name}' holds training rows" in capsys.readouterr().err) == holds


def test_a_model_with_requests_for_metadata_is_saved(tmp_path):
    with sklearn.config_context(enable_metadata_routing=True):
        model = rm.ERMRegressor().set_fit_request(sample_weight=True).fit(X, X[:, 0])
    rm.save(model, tmp_path / "a.rmin")
    np.testing.assert_array_equal(rm.load(tmp_path / "a.rmin").predict(X), model.predict(X))
