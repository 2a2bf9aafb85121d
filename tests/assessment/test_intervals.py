"""Each method against its formula, worked out here with scikit-learn and SciPy."""

import numpy as np
import pytest
from scipy import stats
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.metrics import log_loss, roc_auc_score
from sklearn.model_selection import (
    GridSearchCV,
    KFold,
    RepeatedKFold,
    ShuffleSplit,
    TimeSeriesSplit,
    cross_val_predict,
    cross_val_score,
)
from sklearn.naive_bayes import GaussianNB
from statsmodels.stats.proportion import proportion_confint

import riskmin as rm
from riskmin.assessment import evaluate

rng = np.random.default_rng(0)
X = rng.normal(size=(120, 3))
NUMBERS = X @ [1.0, -1.0, 0.0] + rng.normal(size=120)
LABELS = (NUMBERS > 0) * 1
TRAIN, TEST = np.arange(70), np.arange(70, 120)
SHUFFLED = ShuffleSplit(25, test_size=0.1, random_state=1)


def test_holdout_error_is_the_exact_binomial_interval():
    model = GaussianNB().fit(X[TRAIN], LABELS[TRAIN])
    errors = int((model.predict(X[TEST]) != LABELS[TEST]).sum())
    expected = errors / 50, *stats.binomtest(errors, 50).proportion_ci(0.9)
    for result in (
        rm.assess(GaussianNB(), X, LABELS, cv=[(TRAIN, TEST)], level=0.9),
        evaluate(model, X[TEST], LABELS[TEST], level=0.9),
    ):
        assert (result.estimate, result.low, result.high) == pytest.approx(expected)
        assert (result.method, result.metric) == ("holdout", "error")


def test_corrected_t_works_on_the_log_scale_for_squared_error():
    means = -cross_val_score(LinearRegression(), X, NUMBERS, cv=SHUFFLED, scoring="neg_mean_squared_error")
    half = stats.t.ppf(0.975, 24) * means.std(ddof=1) * np.sqrt(1 / 25 + 1 / 9)
    result = rm.assess(LinearRegression(), X, NUMBERS, cv=SHUFFLED)
    assert (result.method, result.metric) == ("corrected-t", "mse")
    expected = means.mean() * np.exp(np.array([0, -1, 1]) * half / means.mean())
    assert [result.estimate, result.low, result.high] == pytest.approx(expected)


def test_corrected_t_is_wilson_on_the_effective_rows_for_errors():
    means = 1 - cross_val_score(GaussianNB(), X, LABELS, cv=SHUFFLED)
    share = means.mean()
    rows = min(120, share * (1 - share) / (means.var(ddof=1) * (1 / 25 + 1 / 9)))
    alpha = 2 * stats.norm.sf(stats.t.ppf(0.975, 24))
    result = rm.assess(GaussianNB(), X, LABELS, cv=SHUFFLED)
    assert (result.low, result.high) == pytest.approx(proportion_confint(share * rows, rows, alpha, "wilson"))


@pytest.mark.parametrize("method", ["holdout", "corrected-t", "kfold"])
@pytest.mark.parametrize(("metric", "perfect"), [("error", 0), ("auc", 1)])
def test_a_perfect_score_still_has_width(method, metric, perfect):
    result = rm.assess(GaussianNB(), X + 50 * LABELS[:, None], LABELS, method=method, metric=metric)
    assert result.estimate == pytest.approx(perfect)
    assert 0 <= result.low < result.high - 0.025 < result.high <= 1


def test_kfold_uses_the_variance_of_the_rows():
    predictions = cross_val_predict(LinearRegression(), X, NUMBERS, cv=KFold(7))
    signed = rm.Metric(lambda y, label: label - y)
    result = rm.assess(LinearRegression(), X, NUMBERS, cv=KFold(7), metric=signed)
    assert result.method == "kfold"
    assert result.predictions == pytest.approx(predictions)
    assert (result.low, result.high) == pytest.approx(
        stats.ttest_1samp(predictions - NUMBERS, 0).confidence_interval()
    )


def test_bates_follows_the_algorithm_of_the_paper(capsys):
    def losses(train, test):
        return LinearRegression().fit(X[train], NUMBERS[train]).predict(X[test]) - NUMBERS[test]

    splitter, folds = RepeatedKFold(n_splits=4, n_repeats=2, random_state=3), 4
    splits = list(splitter.split(X))
    inner, outer = [], []
    for k, (train, test) in enumerate(splits):
        others = [fold for _, fold in splits[k - k % folds :][:folds] if fold is not test]
        inner.append(np.mean([losses(np.setdiff1d(train, fold), fold) ** 2 for fold in others]))
        outer.append(losses(train, test) ** 2)
    excess = np.mean(
        [(a - b.mean()) ** 2 - b.var(ddof=1) / len(b) for a, b in zip(inner, outer, strict=True)]
    )
    by_row = np.bincount(np.concatenate([test for _, test in splits]), np.concatenate(outer)) / 2
    naive = by_row.var(ddof=1) / 120
    error = np.sqrt(np.clip(excess * 3 / 4, naive, folds * naive))
    centre = np.mean(inner) - 1.5 * (np.mean(inner) - by_row.mean())

    result = rm.assess(LinearRegression(), X, NUMBERS, method="bates", cv=splitter)
    assert result.estimate == pytest.approx(centre)
    assert np.log(result.high / centre) == pytest.approx(stats.t.ppf(0.975, 119) * error / centre)
    assert "20 fits" in capsys.readouterr().err
    assert "all 120 rows" in result.target


@pytest.mark.parametrize("metric", ["error", "auc"])
def test_bates_draws_its_own_folds(metric):
    result = rm.assess(DummyClassifier(), X, LABELS, method="bates", cv=3, metric=metric, n_jobs=1)
    assert 0.3 < result.low < 0.5 < result.high < 0.7


def test_weighted_auc_and_log_loss_match_scikit_learn():
    weights = np.random.default_rng(1).integers(0, 4, 120)
    model = LogisticRegression().fit(X.round(), LABELS)
    proba = model.predict_proba(X.round())[:, 1]
    for metric, oracle in [("auc", roc_auc_score), ("log_loss", log_loss)]:
        result = evaluate(model, X.round(), LABELS, metric=metric, sample_weight=weights)
        assert result.estimate == pytest.approx(oracle(LABELS, proba, sample_weight=weights))


def test_the_auc_interval_is_as_wide_as_the_auc_varies():
    model, generator = LogisticRegression().fit(X, LABELS), np.random.default_rng(2)
    results = []
    for _ in range(300):
        rows = generator.normal(size=(200, 3))
        results.append(evaluate(model, rows, (rows[:, 0] + generator.normal(size=200) > 1) * 1, metric="auc"))
    spread = np.std([each.estimate for each in results])
    assert np.mean([each.high - each.low for each in results]) == pytest.approx(2 * 1.96 * spread, rel=0.15)


def test_weights_are_copies_in_the_score():
    zero = DummyRegressor(strategy="constant", constant=0)
    result = rm.assess(zero, np.eye(3), [5, 0, 10], cv=[([0], [1, 2])], sample_weight=[1, 9, 1])
    assert result.estimate == pytest.approx(10)


@pytest.mark.parametrize("method", ["holdout", "corrected-t", "kfold"])
@pytest.mark.parametrize(("model", "y"), [(GaussianNB(), LABELS), (LinearRegression(), NUMBERS)])
def test_a_factor_on_the_weights_and_rows_without_weight_change_nothing(method, model, y):
    weights = np.random.default_rng(3).integers(0, 3, 120)
    kept = weights > 0
    plain = rm.assess(model, X[kept], y[kept], method=method, sample_weight=weights[kept])
    scaled = rm.assess(
        model, np.where(kept[:, None], X, np.nan), y, method=method, sample_weight=1e3 * weights
    )
    assert (scaled.estimate, scaled.low, scaled.high) == pytest.approx(
        (plain.estimate, plain.low, plain.high)
    )
    assert np.isnan(scaled.predictions[~kept]).all()


def test_copies_within_a_group_do_not_narrow_the_interval():
    model, rows = LinearRegression().fit(X[TRAIN], NUMBERS[TRAIN]), TEST.repeat(5)
    once, copied = (
        evaluate(model, X[TEST], NUMBERS[TEST]),
        evaluate(model, X[rows], NUMBERS[rows], groups=rows),
    )
    assert (copied.low, copied.high) == pytest.approx((once.low, once.high))


def test_time_ordered_splits_allow_for_runs_of_bad_rows():
    y = np.random.default_rng(4).normal(size=20).repeat(30)
    rows, splits = np.arange(600.0)[:, None], list(TimeSeriesSplit().split(y))
    zero = DummyRegressor(strategy="constant", constant=0)
    ordered = rm.assess(zero, rows, y, cv=TimeSeriesSplit())
    mirrored = rm.assess(zero, rows, y[::-1], cv=[(599 - train, 599 - test) for train, test in splits])
    assert ordered.estimate == pytest.approx(mirrored.estimate)
    assert ordered.high - ordered.low > 3 * (mirrored.high - mirrored.low)
    assert np.isnan(ordered.predictions[:100]).all()
    scored = evaluate(zero.fit(rows, y), rows[100:], y[100:], time=np.arange(500))
    assert scored.high == pytest.approx(ordered.high, rel=0.1)


def test_compare_is_the_difference_on_shared_splits():
    a, b = LinearRegression(), DummyRegressor()
    result, mirrored = rm.compare(a, b, X, NUMBERS), rm.compare(b, a, X, NUMBERS)
    assert result.estimate == pytest.approx(
        rm.assess(a, X, NUMBERS).estimate - rm.assess(b, X, NUMBERS).estimate
    )
    assert (mirrored.low, mirrored.p_value) == pytest.approx((-result.high, result.p_value))
    assert rm.compare(a, b, X, NUMBERS, level=1 - result.p_value).high == pytest.approx(0, abs=1e-6)
    assert "Model a is better" in str(result) and "Model b is better" in str(mirrored)
    assert "Model a is better" in str(rm.compare(GaussianNB(), DummyClassifier(), X, LABELS, metric="auc"))


def test_compare_on_one_split_is_the_paired_t_test():
    models = LinearRegression(), DummyRegressor()
    a, b = ((m.fit(X[TRAIN], NUMBERS[TRAIN]).predict(X[TEST]) - NUMBERS[TEST]) ** 2 for m in models)
    result = rm.compare(*models, X, NUMBERS, cv=[(TRAIN, TEST)])
    assert result.p_value == pytest.approx(stats.ttest_rel(a, b).pvalue)


def test_a_model_ties_with_itself_without_claiming_certainty():
    result = rm.compare(GaussianNB(), GaussianNB(), X, LABELS)
    assert (result.estimate, result.p_value) == (0, 1)
    assert result.low < -0.02 and result.high > 0.02


def test_the_default_tests_every_row_once_in_five_fits():
    fits = []

    class Counted(LinearRegression):
        def fit(self, X, y):
            fits.append(len(y))
            return super().fit(X, y)

    result = rm.assess(Counted(), X, NUMBERS)
    assert fits == [96] * 5 and result.method == "corrected-t"
    losses = (result.predictions - NUMBERS) ** 2
    freedom = min(119, 2 * 120 / (stats.kurtosis(losses) + 2))
    half = stats.t.ppf(0.975, freedom) * np.sqrt(2) * stats.sem(losses)
    centre = losses.mean() + 0.5 * stats.skew(losses) * (120 / 119) ** 1.5 / np.sqrt(120) * np.sqrt(
        2
    ) * stats.sem(losses)
    expected = [losses.mean(), *(centre * np.exp(np.array([-1, 1]) * half / losses.mean()))]
    assert [result.estimate, result.low, result.high] == pytest.approx(expected)
    assert not np.isnan(rm.assess(Counted(), X, NUMBERS, method="corrected-t", cv=25).predictions).any()
    assert fits[5:] == [108] * 25


def test_forward_splits_predict_each_period_from_its_past():
    days = np.random.default_rng(5).permutation(120)
    walk, order = NUMBERS.cumsum()[days], np.argsort(days)
    result = rm.assess(LinearRegression(), X, walk, time=np.datetime64("2024-01-01") + days)
    periods = TimeSeriesSplit(5, test_size=12)
    means = -cross_val_score(
        LinearRegression(), X[order], walk[order], cv=periods, scoring="neg_mean_squared_error"
    )
    assert (result.method, result.estimate) == ("forward", pytest.approx(means.mean()))
    assert (
        np.log(result.high / result.estimate)
        >= 0.999 * stats.t.ppf(0.975, 4) * stats.sem(means) / means.mean()
    )
    assert np.array_equal(np.isnan(result.predictions), days < 60) and "next 12 rows" in result.target
    assert "drifts" in str(result) and "drifts" not in str(rm.assess(DummyRegressor(), X, LABELS, time=days))
    last = rm.assess(LinearRegression(), X, walk, time=days, method="holdout")
    assert np.array_equal(np.isnan(last.predictions), days < 96)


def test_a_search_is_tuned_forward_too_and_rows_of_one_time_stay_together():
    seen = []

    class Watched(LinearRegression):
        def fit(self, X, y):
            self.last_ = X.max()
            return super().fit(X, y)

        def predict(self, X):
            seen.append(X.min() - self.last_)
            return super().predict(X)

    days = np.random.default_rng(6).integers(30, size=120)
    rm.assess(GridSearchCV(Watched(), {"fit_intercept": [True, False]}), days[:, None], NUMBERS, time=days)
    assert len(seen) > 25 and min(seen) >= 1


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"method": "forward"}, "need `time`"),
        ({"method": "kfold", "time": np.arange(120)}, "shuffles the rows"),
        ({"time": np.ones(120)}, "two different times"),
        ({"time": np.r_[1, 2, np.nan, np.ones(117)]}, "row 3: every row needs its time"),
    ],
)
def test_bad_times(arguments, message):
    with pytest.raises(rm.RiskminError, match=message):
        rm.assess(LinearRegression(), X, NUMBERS, **arguments)
