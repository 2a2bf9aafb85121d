"""Trees and additive models, alone and blended, in ONNX and in SQL."""

import numpy as np
import polars as pl
import pytest
from forests import random_forest, random_rows
from runtimes import by_databases, by_onnxruntime, check

import riskmin as rm
from riskmin.exports.formats import ONNX, SQL
from riskmin.exports.programs import program_of
from riskmin.losses import Squared
from riskmin.model import Model
from riskmin.model.calibration import Calibration
from riskmin.model.encoder import NumberColumns
from riskmin.model.heads import MeanHead
from riskmin.trees.forest import Lookup, Ratio

pytestmark = pytest.mark.filterwarnings("ignore::riskmin.errors.TableWarning")
NO_KERNELS = ["linear", "additive", "trees"]


def table(rows, shops):
    random = np.random.default_rng(rows)
    size = np.exp(random.normal(size=rows))
    return pl.DataFrame(
        {
            "size": np.where(random.random(rows) < 0.1, np.nan, size),
            "debt": (size * np.exp(random.normal(size=rows) / 3)).round(1),
            "shop": [None if at == 3 else f"shop {at}" for at in random.integers(shops, size=rows)],
            "town": [f"town {at}" for at in random.integers(20, size=rows)],
            "kind": random.choice(list("abcde"), rows),
        }
    ).fill_nan(None)


TRAINING, NEW = table(400, 35), table(60, 45)
SIGNAL = TRAINING.select(
    2 * (pl.col("debt") > pl.col("size").fill_null(1))
    + (pl.col("shop").rank("dense").fill_null(0) % 3) * (pl.col("kind") < "c")
    + pl.col("town").rank("dense") / 10
).to_numpy()[:, 0] + np.random.default_rng(0).normal(size=400)


def everywhere(rows, folder):
    return [by_onnxruntime(folder / "a.onnx", rows), *by_databases(folder / "a.sql", rows)]


@pytest.mark.parametrize(("trees", "depth", "outputs"), [(0, 3, 1), (1, 1, 1), (20, 8, 3), (3000, 3, 1)])
def test_any_forest_is_matched_at_ties_gaps_and_new_levels(trees, depth, outputs, tmp_path):
    random = np.random.default_rng(trees)
    forest = random_forest(random, trees, depth, outputs)
    rows = random_rows(random, 40)
    rows = np.vstack([rows, rows[:5]])
    rows[-5:, :3] = np.nextafter(rows[-5:, :3], 1)
    rows[0, :2] = 1e150, 1e-200  # Their ratio overflows.
    model = Model(NumberColumns(5, gaps=True), forest, MeanHead(Squared()))
    wanted = forest.scores(rows)
    for name, form in (("a.onnx", ONNX), ("a.sql", SQL)):  # `export` would try numbers in place of the codes.
        (tmp_path / name).write_bytes(form.write(program_of(model, form is SQL)))
    for (found,) in everywhere(rows, tmp_path):
        np.testing.assert_allclose(found.reshape(wanted.shape), wanted, rtol=0, atol=1e-10)


def test_a_fitted_forest_with_ratios_and_pairs_of_categories(tmp_path):
    model = rm.AutoRegressor(members=["trees"]).fit(TRAINING, SIGNAL)
    forests = model.model_.function.parts[0].parts  # A deep and a shallow one.
    kinds = {(type(own), len(own.columns)) for forest in forests for own in forest.derived}
    assert kinds == {(Ratio, 2), (Lookup, 1), (Lookup, 2)}
    check(model, NEW, tmp_path)


@pytest.mark.parametrize(
    ("model", "y"),
    [
        (rm.AutoRegressor(members=["additive"]), SIGNAL),
        (rm.AutoClassifier(members=["additive"]), np.digitize(SIGNAL, [2, 3.5])),
        (rm.AutoClassifier(members=NO_KERNELS), np.digitize(SIGNAL, [2, 3.5])),
        (rm.AutoClassifier(members=["trees"], loss="ordinal"), np.digitize(SIGNAL, [2, 3.5])),
        (rm.AutoClassifier(members=["trees"], loss="hinge"), np.digitize(SIGNAL, [2, 3.5])),
        (rm.AutoSurvival(members=NO_KERNELS), np.c_[np.exp(-SIGNAL), np.arange(400) % 4 > 0]),
        (rm.ERMRegressor("huber", rm.Trees(count=30)), SIGNAL),
        (rm.ERMClassifier(hypothesis=rm.Trees(count=30)), SIGNAL > 2),
    ],
)
def test_every_head_without_kernels_runs_in_sql(model, y, tmp_path):
    check(model.fit(TRAINING[:160], y[:160]), NEW, tmp_path)


def test_a_blend_with_an_offset(tmp_path):
    exposure = np.log(1 + np.arange(400) % 3)
    counts = np.random.default_rng(1).poisson(np.exp(SIGNAL / 3 + exposure))
    model = rm.AutoRegressor(loss="poisson", members=NO_KERNELS).fit(TRAINING, counts, offset=exposure)
    for name in ("a.onnx", "a.sql"):
        rm.export(model, tmp_path / name)
    for (found,) in everywhere(NEW.with_columns(offset=exposure[:60]), tmp_path):
        np.testing.assert_allclose(found, model.predict(NEW, offset=exposure[:60]), rtol=1e-10)


def test_trees_of_an_array_answer_at_its_gaps(tmp_path):
    X = TRAINING.select("size", "debt").to_numpy()
    check(rm.ERMClassifier(hypothesis=rm.Trees(count=20)).fit(X, SIGNAL > 2), X[:50], tmp_path)


def test_a_moment_midway_between_two_of_training_falls_on_the_same_side(tmp_path):
    hours = np.datetime64("2021-03-01T00", "ms") + np.arange(400) * np.timedelta64(7, "h")
    frame = pl.DataFrame({"when": hours})
    model = rm.ERMRegressor(hypothesis=rm.Trees(count=60)).fit(frame[::2], SIGNAL[::2])
    check(model, frame, tmp_path)


def test_pairs_of_classes_whose_scores_say_nothing_give_their_shares(tmp_path):
    model = rm.ERMClassifierCV(hypothesis=rm.Trees(count=1), loss="hinge", probability=True)
    model.fit(TRAINING[:90], np.arange(90) % 3)
    flat = Calibration.flat(np.array([0, 1, 1, 2]), np.ones(4), 3)
    model.model_ = model.model_.with_head(calibration=flat)
    check(model, NEW, tmp_path)
