"""`assess` around riskmin's own estimators."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import mean_pinball_loss
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

import riskmin as rm
from riskmin.assessment import evaluate

rng = np.random.default_rng(0)
X = rng.normal(size=(60, 3))
NUMBERS = X[:, 0] + rng.normal(size=60)


def test_tuning_on_coin_flips_is_assessed_at_one_half():
    nested, winners = [], []
    for seed in range(30):
        generator = np.random.default_rng(seed)
        noise, flips = generator.normal(size=(40, 10)), generator.integers(0, 2, 40)
        model = rm.ERMClassifierCV(loss="hinge", hypothesis="rbf", alphas=3, cv=3, n_jobs=1)
        nested.append(rm.assess(model, noise, flips, cv=4, n_jobs=1).estimate)
        winners.append(model.fit(noise, flips).cv_results_["score"].min())
    assert np.mean(nested) == pytest.approx(0.5, abs=0.045)
    assert np.mean(winners) < 0.43


def test_the_default_metric_follows_the_loss():
    quantile = rm.ERMRegressor(loss=rm.Pinball(0.8))
    frame = pd.DataFrame(X, columns=list("abc"))
    for model in (make_pipeline(rm.TableEncoder(), quantile), GridSearchCV(quantile, {"alpha": [0.1]}, cv=2)):
        result = rm.assess(model, frame, NUMBERS, cv=3)
        assert result.metric == "loss"
        assert result.estimate == pytest.approx(mean_pinball_loss(NUMBERS, result.predictions, alpha=0.8))
    assert evaluate(rm.ERMRegressor().fit(X, NUMBERS), X, NUMBERS).metric == "mse"
    assert rm.compare(quantile, rm.ERMRegressor(), X, NUMBERS, cv=3).metric == "mse"
    with pytest.raises(rm.RiskminError, match="different losses"):
        rm.compare(quantile, rm.ERMRegressor(loss=rm.Pinball(0.2)), X, NUMBERS, cv=3, metric="loss")


def test_one_groups_argument_serves_both_levels():
    seen = []

    class Recording(rm.ERMClassifierCV):
        def fit(self, X, y, sample_weight=None, groups=None):
            seen.append(groups)
            return super().fit(X, y, sample_weight, groups)

    result = rm.assess(Recording(alphas=3), X[:12], np.arange(12) % 2, groups=np.arange(12) // 2)
    assert 0 <= result.low < result.high <= 1
    assert [np.unique(groups, return_counts=True)[1].tolist() for groups in seen] == [[2] * 5] * 6


@pytest.mark.parametrize("metric", ["error", "loss", "log_loss"])
def test_a_class_of_one_row(metric):
    result = rm.assess(
        rm.ERMClassifierCV(alphas=3, cv=3, class_weight={"c": 2}),
        X[:13],
        list("aaaaaabbbbbbc"),
        cv=3,
        metric=metric,
    )
    assert np.isfinite([result.estimate, result.low, result.high]).all()
    assert any("'c'" in note for note in result.notes)


def test_separation_in_a_split_names_the_callers_rows():
    x, y = np.array([[9.0], [0], [0], [1], [1]]), [0, 0, 1, 1, 1]
    with pytest.raises(rm.SeparationError, match="one split") as caught:
        rm.assess(rm.ERMClassifier(penalty=None), x, y, cv=[([1, 2, 3, 4], [0])])
    assert caught.value.rows == [3, 4]


def test_a_bad_cell_is_named_by_the_callers_row():
    with pytest.raises(rm.RiskminError, match="NaN in row 59"):
        rm.assess(rm.ERMRegressor(), np.where(X[-1, 0] == X, np.nan, X), NUMBERS)
