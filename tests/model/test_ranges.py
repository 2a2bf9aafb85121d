import numpy as np
import pytest
from scipy import sparse
from sklearn.model_selection import TimeSeriesSplit

import riskmin as rm


def uneven(rows, seed):
    """The noise grows with a column that says nothing of the mean."""
    random = np.random.default_rng(seed)
    X = random.random((rows, 3))
    return X, 1e4 + 5 * X[:, 0] + (0.2 + 2 * X[:, 1]) * random.normal(size=rows)


def inside(ranges, y):
    return (ranges[:, 0] <= y) & (y <= ranges[:, 1])


@pytest.mark.parametrize(
    ("model", "prepare"),
    [
        (rm.ERMRegressorCV(), np.asarray),
        (rm.ERMRegressorCV(cv="loo"), np.asarray),
        (rm.AutoRegressor(), np.asarray),
        (rm.ERMRegressorCV("pinball", alphas=2), sparse.csr_array),
    ],
)
def test_ranges_hold_their_level_and_follow_the_noise(model, prepare, tmp_path):
    (X, y), (new, truth) = uneven(2000, 0), uneven(10_000, 1)
    rm.save(model.fit(prepare(X), y), tmp_path / "model.rmin")
    for level in (0.5, 0.9):
        ranges = rm.load(tmp_path / "model.rmin").predict_interval(prepare(new), level)
        assert inside(ranges, truth).mean() == pytest.approx(level, abs=0.025)
    quiet, loud = new[:, 1] < 0.25, new[:, 1] > 0.75
    assert [inside(ranges, truth)[rows].mean() for rows in (quiet, loud)] == pytest.approx(
        [0.9, 0.9], abs=0.04
    )
    assert np.diff(ranges[loud]).mean() > 3 * np.diff(ranges[quiet]).mean()


def test_ranges_for_new_groups_allow_for_their_effects():
    def clinics(seed):
        random = np.random.default_rng(seed)
        X = np.repeat(random.normal(size=(60, 30)), 5, axis=0) + 0.01 * random.normal(size=(300, 30))
        return X, np.repeat(random.normal(size=60), 5) + 0.1 * random.normal(size=300)

    (X, y), (new, truth), model = clinics(0), clinics(1), rm.ERMRegressorCV(hypothesis=rm.RBF(0.1), alphas=4)
    assert inside(model.fit(X, y).predict_interval(new), truth).mean() < 0.5
    assert inside(model.fit(X, y, groups=np.arange(300) // 5).predict_interval(new), truth).mean() > 0.82


def test_ranges_in_time_are_those_of_forecasts():
    days, covered = np.arange(450.0)[:, None], []
    for seed in range(12):
        walk = np.random.default_rng(seed).normal(size=450).cumsum()
        for cv in (2, TimeSeriesSplit(6, test_size=50)):
            model = rm.ERMRegressorCV(hypothesis=rm.Laplacian(0.1), alphas=[1e-6], cv=cv).fit(
                days[:400], walk[:400]
            )
            covered.append(inside(model.predict_interval(days[400:]), walk[400:]).mean())
    assert np.mean(covered[::2]) < 0.5 and np.mean(covered[1::2]) > 0.8


def test_counts_with_an_exposure_get_no_negative_end():
    random = np.random.default_rng(3)
    X, offset = random.normal(size=(3000, 2)), random.uniform(-1, 3, 3000)
    y = random.poisson(np.exp(0.5 * X[:, 0] + offset))
    model = rm.ERMRegressorCV("poisson", alphas=2).fit(X[:1500], y[:1500], offset=offset[:1500])
    ranges = model.predict_interval(X[1500:], offset=offset[1500:])
    assert ranges.min() == 0 and inside(ranges, y[1500:]).mean() == pytest.approx(0.9, abs=0.03)


def test_a_perfect_fit_has_ranges_of_no_width():
    X = uneven(100, 0)[0]
    ranges = rm.ERMRegressorCV().fit(X, np.full(100, 3.0)).predict_interval(X)
    np.testing.assert_allclose(ranges, 3)


def test_too_few_rows_and_other_limits_are_named():
    X, y = uneven(19, 0)
    model = rm.ERMRegressorCV().fit(X, y)
    assert np.isfinite(model.predict_interval(X, 0.95)).all()
    for call, words in [
        (lambda: model.predict_interval(X, 0.99), "needs 99 held-out rows.* 19: .* at most 0.95"),
        (lambda: model.predict_interval(X, 90), "below 1"),
        (lambda: model.fit(X, y, groups=np.arange(19) % 6).predict_interval(X), "9 held-out groups"),
        (lambda: model.fit(X, np.c_[y, y]).predict_interval(X), "one target"),
    ]:
        with pytest.raises(rm.RiskminError, match=words):
            call()
