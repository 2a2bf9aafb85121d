"""The automatic models on Dask frames, with the tasks run in this process."""

from dataclasses import replace

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

import riskmin as rm
from riskmin.assessment import evaluate
from riskmin.auto.averaging import mean_function
from riskmin.auto.members import Member, MemberFit
from riskmin.auto.shard_rows import default_worker_rows
from riskmin.cluster.shards import RawCensus
from riskmin.cluster.source import source_of
from riskmin.data.features import Indicators
from riskmin.errors import RiskminError
from riskmin.model.expansions import LinearFunction
from riskmin.model.function import Function
from riskmin.model.indicators import IndicatorFunction

ROWS = 1500
LINE = {"members": ["linear"], "worker_rows": 500}


@pytest.fixture(autouse=True)
def in_process():
    with dask.config.set(scheduler="synchronous"):
        yield


def houses(rows=ROWS, seed=0):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"a": rng.normal(size=rows), "b": rng.normal(size=rows)})
    X["town"] = rng.choice(["Bern", "Chur", "Sion"], rows)
    X["day"] = pd.Timestamp("2020") + pd.to_timedelta(rng.integers(300, size=rows), "D")
    signal = (X["a"] + (X["town"] == "Bern")).to_numpy()
    X.loc[rng.random(rows) < 0.1, "b"] = np.nan
    return X, signal, rng


def parts(values, count=3):
    return dd.from_pandas(values, npartitions=count)


def test_a_table_that_one_worker_holds_gets_the_model_of_those_rows_in_memory():
    X, signal, rng = houses(150)
    y, weights = signal + rng.normal(size=150), rng.integers(3, size=150)
    local = rm.AutoRegressor().fit(X, y, weights)
    model = rm.AutoRegressor().fit(parts(X), y, weights)
    assert (model.predict(X) == local.predict(X)).all()
    assert (model.assessment_.low, model.assessment_.high) == (local.assessment_.low, local.assessment_.high)
    assert (model.n_shards_, model.notes_) == (1, local.notes_)
    assert model.feature_names_in_.tolist() == list(X)


@pytest.fixture(scope="module")
def blend():
    X, signal, rng = houses()
    y = signal + X["a"] * X["b"].fillna(0) + 0.3 * rng.normal(size=ROWS)
    order = np.argsort(y.to_numpy())
    X, y = (each.iloc[order].reset_index(drop=True) for each in (X, y))
    with dask.config.set(scheduler="synchronous"):
        return rm.AutoRegressor(members=["additive", "trees"], worker_rows=500).fit(parts(X), parts(y)), X, y


def test_shards_of_a_sorted_table_beat_one_shard_and_know_their_error(blend):
    model, X, y = blend
    new, signal, rng = houses(4000, seed=1)
    truth = signal + new["a"] * new["b"].fillna(0) + 0.3 * rng.normal(size=4000)
    some = rng.permutation(ROWS)[:500]
    alone = rm.AutoRegressor(members=["additive", "trees"]).fit(X.iloc[some], y.iloc[some])
    error = np.mean((model.predict(new) - truth) ** 2)
    assert error < np.mean((alone.predict(new) - truth) ** 2)
    assert model.assessment_.low < error < model.assessment_.high
    assert (model.n_shards_, model.worker_rows_) == (3, 500)
    assert "worker_rows=500" in model.notes_[0]


def test_the_model_saves_explains_and_exports(blend, tmp_path):
    import onnxruntime

    model, X, _ = blend
    rm.save(model, tmp_path / "m.rmin")
    loaded = rm.load(tmp_path / "m.rmin")
    assert (loaded.predict(X) == model.predict(X)).all()
    assert (loaded.worker_rows_, loaded.assessment_.estimate) == (500, model.assessment_.estimate)
    rows = X.iloc[700:703]
    reasons = rm.explain(loaded, rows)
    assert reasons.contributions.sum(axis=1) + reasons.baseline == pytest.approx(model.predict(rows))
    rm.export(loaded, tmp_path / "m.onnx")
    assert {each.name for each in onnxruntime.InferenceSession(tmp_path / "m.onnx").get_inputs()} == set(X)


def test_it_predicts_and_is_evaluated_on_partitions(blend):
    model, X, y = blend
    lazy = model.predict(parts(X))
    assert isinstance(lazy, da.Array)
    assert (lazy.compute() == model.predict(X)).all()
    assert (model.predict_interval(parts(X), 0.8).compute() == model.predict_interval(X, level=0.8)).all()
    assert model.score(parts(X), parts(y)) == model.score(X, y)
    assert evaluate(model, parts(X), parts(y)).estimate == pytest.approx(evaluate(model, X, y).estimate)
    with pytest.raises(RiskminError, match="assessment_"):
        rm.assess(model, parts(X), parts(y))


def test_a_line_with_an_exposure_and_weights_is_nearly_that_of_all_rows():
    X, signal, rng = houses()
    offset, weights = rng.normal(size=ROWS), rng.uniform(0, 2, ROWS) * (rng.random(ROWS) < 0.9)
    y = rng.poisson(np.exp(signal + offset))
    local = rm.AutoRegressor(loss="poisson", members=["linear"]).fit(X, y, weights, offset=offset)
    model = rm.AutoRegressor(loss="poisson", **LINE).fit(parts(X), y, weights, offset=da.from_array(offset))
    assert model.coef_table()["coefficient"][0] == pytest.approx(1, abs=0.04)
    ratios = model.predict(parts(X), offset=offset).compute() / local.predict(X, offset=offset)
    assert np.abs(np.log(ratios)).mean() < 0.03
    assert "shards" in model.certificate_.assumes


def test_the_mean_of_lines_scores_as_they_do_on_average():
    rng = np.random.default_rng(0)
    levels = np.array([0, 3, 0, 0])
    lines = []
    for gapped, spreads in (([0], [1, np.inf, np.inf]), ([0, 2], [2, 3, np.inf]), ([2], [4, 1, np.inf])):
        view = Indicators(levels, rng.normal(size=3), np.array(spreads, float), np.array(gapped))
        line = LinearFunction(rng.normal(size=(len(view.sources), 2)), rng.normal(size=2))
        lines.append(IndicatorFunction(view, line))
    X = rng.normal(size=(40, 4))
    X[:, 1] = rng.integers(-1, 3, 40)
    X[::3, 0] = X[::4, 2] = np.nan
    shares = np.array([0.5, 0.3, 0.2])
    mean = mean_function(lines, shares)
    assert isinstance(mean.function, LinearFunction)
    assert mean.scores(X) == pytest.approx(np.tensordot(shares, [line.scores(X) for line in lines], 1))


def test_a_class_and_a_category_that_shards_lack():
    X, signal, rng = houses()
    y = np.where(signal + rng.logistic(size=ROWS) > 0.3, "yes", "no").astype(object)
    y[-1] = "maybe"
    X.loc[::60, "town"] = [f"village {number}" for number in range(25)]
    model = rm.AutoClassifier(members=["linear", "additive"], worker_rows=500).fit(parts(X), y)
    assert model.classes_.tolist() == ["maybe", "no", "yes"]
    chances = model.predict_proba(parts(X)).compute()
    assert np.abs(chances[:, 2] - 1 / (1 + np.exp(0.3 - signal))).mean() < 0.05
    assert 0 < chances[:, 0].mean() < 0.01


def test_ordered_classes_keep_their_order():
    X, signal, rng = houses()
    levels = ["low", "mid", "high"]
    codes = np.digitize(signal + rng.logistic(size=ROWS), [-1, 1])
    y = pd.Series(pd.Categorical.from_codes(codes, levels, ordered=True))
    model = rm.AutoClassifier(loss="ordinal", **LINE).fit(parts(X), parts(y))
    assert list(model.loss_.levels) == levels
    assert np.diff(model.thresholds_) == pytest.approx(2, abs=0.3)


def test_monotone_holds_for_the_mean_and_arrays_are_taken():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1000, 2))
    y = X[:, 0] + np.sin(4 * X[:, 0]) + rng.normal(size=1000)
    model = rm.AutoRegressor(monotone={"x0": 1}, worker_rows=500).fit(da.from_array(X, chunks=300), y)
    steps = np.diff(model.predict(np.column_stack([np.linspace(-2, 2, 200), np.zeros(200)])))
    assert steps.min() >= -1e-12 and steps.sum() > 2
    assert "kernels" not in model.members_


def test_sentences_are_read():
    rng = np.random.default_rng(0)
    words = rng.choice(["good", "bad", "the", "room", "was", "and", "view", "very"], (1000, 6))
    X = pd.DataFrame({"review": list(map(" ".join, words))})
    signal = (words == "good").any(axis=1) - 1.0 * (words == "bad").any(axis=1)
    model = rm.AutoRegressor(**LINE).fit(parts(X), signal + 0.1 * rng.normal(size=1000))
    assert model.n_shards_ == 2
    assert np.mean((model.predict(X) - signal) ** 2) < 0.2 * signal.var()


def test_times_to_an_event():
    X, signal, rng = houses()
    y = pd.DataFrame({"time": rng.exponential(np.exp(-signal)), "event": rng.random(ROWS) < 0.8})
    model = rm.AutoSurvival(**LINE).fit(parts(X), parts(y))
    assert np.polyfit(signal, model.predict(parts(X)).compute(), 1)[0] == pytest.approx(1, abs=0.15)
    assert np.abs(model.predict_survival(X, 1)[:, 0] - np.exp(-0.8 * np.exp(signal))).mean() < 0.07
    with pytest.raises(RiskminError, match="strata"):
        model.fit(parts(X), parts(y), X["town"])


class Recalled(Function):
    def __init__(self, known):
        self.known = known

    def scores(self, X):
        return np.array([[self.known.get(key, 0.0)] for key in X[:, 0].tolist()])


class Memory(Member):
    """It knows the target of any first column that it has seen, so it wins just where rows leak."""

    name = "memory"

    def fit(self, job, rows):
        return MemberFit(Recalled(dict(zip(job.data.X[rows, 0].tolist(), job.data.y[rows], strict=True))))


@pytest.mark.parametrize("kind", ["groups", "time", "copies", "many copies"])
def test_nothing_leaks_from_other_shards(kind):
    rng = np.random.default_rng(0)
    units = 750 if kind == "copies" else 100
    unit = rng.permutation(ROWS) % units
    X = pd.DataFrame({"key": np.sort(rng.random(units))[unit]})
    y = rng.normal(size=units)[unit]
    if "copies" not in kind:
        y += 0.01 * rng.normal(size=ROWS)
    model = rm.AutoRegressor(members=[Memory()], time="key" if kind == "time" else None, worker_rows=500)
    model.fit(parts(X), y, groups=unit if kind == "groups" else None)
    assert model.assessment_["r2"].estimate < 0.05
    assert "first shard's fit" in model.notes_[1]


def test_row_numbers_do_not_give_away_a_sorted_target():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"record": np.arange(ROWS), "noise": rng.integers(ROWS, size=ROWS)})
    model = rm.AutoRegressor(**LINE).fit(parts(X), np.sort(rng.normal(size=ROWS)))
    assert model.model_.encoder.column_names() == ["noise"]
    assert any("'record': its values run like row numbers" in note for note in model.notes_)


def test_the_default_shard_follows_the_table_and_small_workers_are_told():
    def census(X):
        return RawCensus.of(source_of(parts(X), np.arange(len(X))), lambda block: None)

    numbers = pd.DataFrame(np.ones((30, 12)))
    plain = replace(census(numbers), rows=10**7)
    assert default_worker_rows(plain, 2e9) == default_worker_rows(plain, np.inf) == 520_000
    assert default_worker_rows(census(numbers.assign(town="New York")), np.inf) > 500_000
    assert default_worker_rows(census(numbers.assign(text="a long review " * 10)), np.inf) < 50_000
    with pytest.raises(RiskminError, match=r"0\.8 GB .* worker_rows=100000"):
        default_worker_rows(plain, 8e8)


def test_bad_rows_are_named_by_partition():
    X, signal, _ = houses(90)
    y = np.exp(signal)

    def refused(words, X=X, y=y, weights=None, **settings):
        with pytest.raises(RiskminError, match=words):
            rm.AutoRegressor(**settings).fit(parts(X), y, weights)

    spoilt = np.arange(90) == 65
    refused("partition 2: y has NaN in row 5", y=np.where(spoilt, np.nan, y))
    refused("partition 2: .* -1 in row 5", y=np.where(spoilt, -1, y), loss="poisson")
    refused("90 rows but y has 89", y=y[1:])
    refused("no row with a weight", weights=np.zeros(90))
    refused("different orders", y=pd.Series(y)[::-1])
    refused("constant", y=np.ones(90))
    refused("worker_rows.*500", worker_rows=20)
    refused("'size'", monotone={"size": 1})
