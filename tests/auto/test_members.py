"""The members of the automatic models, their blend, and every loss."""

import numpy as np
import pandas as pd
import pytest
from scipy import special

import riskmin as rm
from riskmin.auto.members import Member, MemberFit
from riskmin.model import Function

pytestmark = pytest.mark.filterwarnings("ignore::riskmin.errors.TableWarning")
QUICK = ["linear", "additive", "trees"]


def rmse(a, b):
    return np.sqrt(np.mean((a - b) ** 2))


def weights_of(model):
    return {name: member.weight for name, member in model.members_.items()}


def table(rows=400, seed=0):
    """Return a frame, and a score with an interaction that no line or sum of smooths can follow."""
    random = np.random.default_rng(seed)
    X = pd.DataFrame({"a": random.normal(size=rows), "b": random.normal(size=rows)})
    X["town"] = random.choice(["Bern", "Chur", "Sion"], rows)
    return X, (0.5 * X["a"] + np.tanh(2 * X["a"] * X["b"]) + 0.5 * (X["town"] == "Bern")).to_numpy(), random


class Wave(Function):
    def __init__(self, height):
        self.height = height

    def scores(self, X):
        return self.height * np.sin(40 * X[:, :1])


class Waves(Member):
    name = "waves"

    def fit(self, job, rows):
        data = job.data.take(rows)
        wave = Wave(1).scores(data.X)[:, 0]
        return MemberFit(Wave(wave @ data.y / (wave @ wave)))


def test_a_toy_member_is_blended_and_explained():
    X = np.random.default_rng(0).normal(size=(300, 2))
    y = 3 * np.sin(40 * X[:, 0]) + 0.1 * X[:, 1]
    model = rm.AutoRegressor(members=["linear", Waves()]).fit(X, y)
    assert model.members_["waves"].weight > 0.9 and model.score(X, y) > 0.95
    reasons = rm.explain(model, X[:20])
    assert reasons.baseline + reasons.contributions.sum(axis=1) == pytest.approx(model.predict(X[:20]))
    assert reasons.importance[0] > 10 * reasons.importance[1]


def test_a_sum_of_smooths_is_kept_alone():
    random = np.random.default_rng(0)
    X = random.uniform(-2, 2, (500, 3))
    model = rm.AutoRegressor().fit(X, np.sin(X[:, 0]) + X[:, 1] ** 2 + 0.5 * random.normal(size=500))
    assert [name for name, weight in weights_of(model).items() if weight] == ["additive"]
    assert any("additive model" in note for note in model.notes_) and model.certificate_.status == "optimal"


def test_the_certificate_says_what_it_does_not_cover():
    X, f, random = table()
    y = f + 0.3 * random.normal(size=len(f))
    blend = rm.AutoRegressor().fit(X, y)
    assert list(blend.members_) == ["linear", "additive", "kernels", "trees"]
    assert blend.members_["trees"].held_out_loss < blend.members_["linear"].held_out_loss
    assert blend.certificate_.status == "optimal" and "trees" in blend.certificate_.assumes
    trees = rm.AutoRegressor(members=["trees"]).fit(X, y).certificate_
    assert trees.status == "unproven" and np.isnan(trees.dual)


def test_a_quantile_is_met_on_new_rows():
    (X, f, random), (new, truth, _) = table(600), table(3000, 1)
    model = rm.AutoRegressor(loss="pinball:quantile=0.9").fit(X, f + 0.3 * random.normal(size=600))
    assert np.mean(special.ndtr((model.predict(new) - truth) / 0.3)) == pytest.approx(0.9, abs=0.03)
    assert rmse(model.predict(new), truth + 0.3 * special.ndtri(0.9)) < 0.35 * truth.std()


@pytest.mark.parametrize("loss", ["poisson", "tweedie", "negative_binomial"])
def test_counts_with_an_exposure(loss, tmp_path):
    (X, f, random), (new, truth, _) = table(600), table(300, 1)
    years = random.uniform(1, 20, 600)
    counts = random.poisson(years * np.exp(f) * random.gamma(10, 0.1, 600))
    members = None if loss == "poisson" else QUICK
    model = rm.AutoRegressor(loss=loss, members=members).fit(X, counts, offset=np.log(years))
    rm.save(model, tmp_path / "model.rmin")
    rates = rm.load(tmp_path / "model.rmin").predict(new, offset=0)
    assert rmse(np.log(rates), truth) < 0.45 * truth.std()
    assert model.predict(new, offset=np.log(3)) == pytest.approx(3 * rates)
    assert loss != "negative_binomial" or 3 < model.theta_ < 15
    with pytest.raises(rm.RiskminError, match="offset"):
        model.predict(new)


class LogCosh(rm.Loss):
    def value(self, y, f):
        return np.logaddexp(f - y, y - f) - np.log(2)

    def derivatives(self, y, f):
        return np.tanh(f - y), 1 - np.tanh(f - y) ** 2


@pytest.mark.parametrize("loss", ["absolute", "huber", LogCosh()], ids=["absolute", "huber", "own"])
def test_a_robust_loss_ignores_wild_targets(loss):
    (X, f, random), (new, truth, _) = table(), table(300, 1)
    y = f + 0.2 * random.normal(size=len(f))
    y[:4] = 3000 + 1000 * random.random(4)
    assert rmse(rm.AutoRegressor(loss=loss).fit(X, y).predict(new), truth) < 0.5 * truth.std()


@pytest.mark.parametrize("loss", ["hinge", "probit", "ordinal"])
def test_classes_under_any_loss_get_probabilities(loss):
    (X, f, random), (new, truth, _) = table(500), table(300, 1)
    cuts, names = np.array([-1.0, 2.0]), np.array(["low", "mid", "high"])
    y = names[np.digitize(3 * f + random.logistic(size=len(f)), cuts)]
    y = pd.Series(pd.Categorical(y, names, ordered=loss == "ordinal"))
    model = rm.AutoClassifier(loss=loss).fit(X, y)
    shares = np.diff(special.expit(cuts - 3 * truth[:, None]), prepend=0, append=1)
    assert model.classes_.tolist() == sorted(names)
    assert rmse(model.predict_proba(new), shares[:, np.argsort(names)]) < 0.14


def test_survival_curves_are_near_the_true_ones(tmp_path):
    (X, f, random), (new, truth, _) = table(700), table(300, 1)
    events, ends = random.exponential(np.exp(-f)), random.exponential(3, len(f))
    y = np.column_stack([np.minimum(events, ends), events < ends])
    rm.save(rm.AutoSurvival().fit(X, y), tmp_path / "model.rmin")
    model = rm.load(tmp_path / "model.rmin")
    assert np.corrcoef(model.predict(new), truth)[0, 1] > 0.85
    assert rmse(model.predict_survival(new, [0.5])[:, 0], np.exp(-0.5 * np.exp(truth))) < 0.12
    with pytest.raises(rm.RiskminError, match="no event"):
        rm.AutoSurvival().fit(X, y * [1, 0])


def test_a_monotone_column_is_so_everywhere():
    X, f, random = table()
    model = rm.AutoRegressor(monotone={"a": 1, "b": -1}).fit(X, f + 0.3 * random.normal(size=len(f)))
    assert "kernels" not in model.members_
    grid = np.concatenate([[-1e9, -100], np.linspace(-4, 4, 41), [100, 1e9]])
    rows = pd.DataFrame({"a": grid.repeat(len(grid)), "b": np.tile(grid, len(grid)), "town": "Chur"})
    surface = model.predict(rows).reshape(len(grid), -1)
    assert np.diff(surface, axis=0).min() >= -1e-12 and np.diff(surface, axis=1).max() <= 1e-12
    assert np.ptp(surface[2:-2, 20]) > 1


def test_a_category_of_many_levels_is_learned_and_its_noise_is_not():
    random = np.random.default_rng(0)
    shops, noise = random.integers(300, size=(2, 2000))
    effects = random.normal(size=300)
    X = pd.DataFrame({"shop": [f"s{each}" for each in shops], "clerk": [f"c{each}" for each in noise]})
    y = effects[shops] + 0.5 * random.normal(size=2000)
    model = rm.AutoRegressor(members=QUICK).fit(X[:1500], y[:1500])
    assert rmse(model.predict(X[1500:]), effects[shops[1500:]]) < 0.33


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"members": ["tree"]}, "trees"),
        ({"members": []}, "is empty"),
        ({"members": ["kernels"], "monotone": {"a": 1}}, "can obey"),
        ({"monotone": {"town": 1}}, "is a category"),
        ({"monotone": {"c": 1}}, "'c'"),
        ({"loss": "hinge"}, "for classes"),
        ({"loss": "gamma"}, "above 0"),
    ],
)
def test_settings_without_a_meaning_are_refused(settings, message):
    X, f, _ = table(30)
    with pytest.raises(rm.RiskminError, match=message):
        rm.AutoRegressor(**settings).fit(X, f)


def test_a_few_rows_get_the_very_scores_of_many_from_the_additive_member():
    X, score, random = table()
    X["steps"] = random.integers(4, size=len(X))
    X.loc[::3, "a"] = np.nan
    model = rm.AutoRegressor(members="additive").fit(X, score + X["steps"] ** 2)
    rows = model.model_.features(X[:40])
    rows[1, :2] = [-50, 50]
    singly = np.vstack([model.model_.function.scores(row[None]) for row in rows])
    assert np.array_equal(singly, model.model_.function.scores(rows))
