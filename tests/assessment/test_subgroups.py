"""`by=`: each subgroup's figures are those of its own rows."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import recall_score, roc_auc_score

import riskmin as rm
from riskmin.assessment import evaluate

RNG = np.random.default_rng(0)
X = pd.DataFrame({"a": RNG.normal(size=400), "site": RNG.integers(3, size=400)})
Y = X["a"] + 2 * (X["site"] == 1) + RNG.normal(size=400)


def test_a_subgroup_of_a_fitted_classifier():
    model = LogisticRegression().fit(X, Y > 1)
    result = evaluate(model, X, Y > 1, by="site", metric=["error", "auc", "recall"])
    assert list(result.by) == [0, 1, 2]
    for value, part in result.by.items():
        rows, y = X[X["site"] == value], Y[X["site"] == value] > 1
        alone = evaluate(model, rows, y)
        chances = model.predict_proba(rows)[:, 1]
        assert (part.rows, part.low, part.high) == pytest.approx((len(y), alone.low, alone.high))
        assert result["auc"].by[value].estimate == pytest.approx(roc_auc_score(y, chances))
        assert part["recall"].estimate == pytest.approx(recall_score(y, model.predict(rows)))
        assert part.calibration.estimate == pytest.approx(y.mean() - chances.mean())
        assert part.flagged.estimate == pytest.approx(model.predict(rows).mean())
    assert result.by[1].calibration.low > 0 > result.by[0].calibration.high


def test_subgroups_share_the_fits_and_the_weights():
    weights = 1 + np.arange(400) % 3
    result = rm.assess(Ridge(), X, Y, by=X["site"], sample_weight=weights)
    assert result.estimate == rm.assess(Ridge(), X, Y, sample_weight=weights).estimate
    own = (X["site"] == 1).to_numpy()
    residuals = (Y - result.predictions)[own]
    assert result.by[1].estimate == pytest.approx(np.average(residuals**2, weights=weights[own]))
    assert result.by[1].calibration.estimate == pytest.approx(np.average(residuals, weights=weights[own]))
    assert result.by[1].flagged is None and not result.without_rows().by


def test_a_quantile_is_checked_by_the_share_below_it():
    model = rm.ERMRegressor("pinball:quantile=0.9").fit(X, Y)
    below = (model.predict(X) >= Y)[X["site"] == 1].mean()
    assert evaluate(model, X, Y, by="site").by[1].calibration.estimate == pytest.approx(below - 0.9)


def test_one_row_gaps_and_markup():
    labels = pd.Series(["alone"] + [None] * 9 + ["<b>x"] * 390, name="<i>")
    result = rm.assess(LogisticRegression(), X, Y > 1, by=labels, metric=["auc", "error"])
    assert list(result.by) == ["<b>x", "alone", None]
    assert np.isnan(result.by["alone"]["error"].low) and "only one tested row" in repr(result)
    page = result._repr_html_()
    assert "<table>" in page and "&lt;b&gt;x" in page and "<b>" not in page and "<i>" not in page
    frame = result.to_frame().filter(subgroup="(missing)", metric="error")
    assert frame["rows", "estimate"].row(0) == (9, result.by[None]["error"].estimate)


@pytest.mark.parametrize(
    ("by", "message"),
    [("town", "Unknown .*'town'"), ("a", "400 subgroups"), ([1, 2], "each of the 400 rows")],
)
def test_bad_subgroups(by, message):
    with pytest.raises(rm.RiskminError, match=message):
        rm.assess(Ridge(), X, Y, by=by)
