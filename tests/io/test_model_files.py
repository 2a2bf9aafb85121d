import dataclasses
import hashlib
import io
import json
import random
import zipfile
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse
from sklearn import clone, model_selection
from sklearn.base import BaseEstimator
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import riskmin as rm
from riskmin.hypotheses import HYPOTHESES
from riskmin.io import registry
from riskmin.io.model_file import read_model
from riskmin.losses import LOSSES, Squared
from riskmin.model import Model
from riskmin.penalties import PENALTIES
from riskmin.profiles.seen import Seen
from riskmin.tables import limits

KEPT = Path(__file__).parent / "models"
X = np.random.default_rng(0).normal(size=(40, 3))
Y = np.exp(X[:, 0] + X[:, 1] / 2) + np.random.default_rng(1).random(40)
TWO = np.where(Y + 2 * np.sin(np.arange(40)) > 1.7, "high", "low")
THREE = np.digitize(Y, [1.2, 2.2])


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.rmin"


def assert_same(one, other):
    """Compare two values all the way down."""
    if scipy.sparse.issparse(one):
        assert_same(one.toarray(), other.toarray())
    elif isinstance(one, np.ndarray):
        assert one.dtype == other.dtype
        np.testing.assert_array_equal(one, other)
    elif isinstance(one, dict):
        assert one.keys() == other.keys()
        assert_same([one[key] for key in one], [other[key] for key in one])
    elif isinstance(one, list | tuple):
        assert type(one) is type(other)
        for pair in zip(one, other, strict=True):
            assert_same(*pair)
    elif isinstance(one, Seen):
        assert_same(one.profile, other.profile)
    elif dataclasses.is_dataclass(one) or isinstance(one, BaseEstimator):
        assert type(one) is type(other)
        cached = {name for name in dir(one) if isinstance(getattr(type(one), name, None), cached_property)}
        assert_same(
            *({name: vars(each)[name] for name in vars(each).keys() - cached} for each in (one, other))
        )
    else:
        assert one == other or (one != one and other != other)


def round_trip(model, path):
    rm.save(model, path)
    return rm.load(path)


CASES = [
    *((rm.ERMRegressor(loss=name), Y) for name, loss in LOSSES.items() if loss.task == "regression"),
    *((rm.ERMClassifier(loss=name), THREE) for name, loss in LOSSES.items() if loss.task != "regression"),
    *((rm.ERMClassifier(hypothesis=name), TWO) for name in HYPOTHESES if name != "precomputed"),
    *((rm.ERMClassifier(penalty=name), TWO) for name in (None, "l1", "firth")),
    (rm.ERMRegressor(penalty=rm.ElasticNet(l1_ratio=0.2, factors=[0, 1, 2])), np.c_[Y, -Y]),
    (rm.ERMRegressor(hypothesis=rm.Spline([-1, 0, 1]), penalty=rm.Roughness(1, 1)), Y),
    (rm.ERMClassifierCV(hypothesis=["linear", rm.RBF(0.3)], alphas=3, class_weight={0: 2.0}), THREE),
    (rm.ERMRegressorCV(penalty="l1", alphas=np.array([0.1, 0.01]), cv=3), Y),
    (rm.SVC(C=np.inf), TWO),
    (rm.SVC(kernel="linear"), THREE),
    (rm.SVR(kernel="poly"), Y),
    (rm.SVC(probability=True), THREE),
    (rm.NuSVC(nu=0.3), THREE),
    (rm.NuSVR(kernel="linear"), Y),
    (rm.OneClassSVM(), Y),
    (rm.ERMSurvivalCV(alphas=2, cv=2), np.c_[Y, THREE > 0]),
    (rm.AutoRegressor(), Y),
    (rm.AutoClassifier(costs={"low": 2}), TWO),
    (rm.LassoCV(alphas=5), Y),
    (rm.LassoCV(alphas=5, positive=True), Y),
]


@pytest.mark.parametrize(("estimator", "y"), CASES, ids=lambda value: str(value)[:50] * (np.ndim(value) == 0))
def test_the_whole_fitted_state_comes_back(estimator, y, path):
    frame = pd.DataFrame(X, columns=["a", "b", "c"])
    model = clone(estimator).fit(frame, y)
    loaded = round_trip(model, path)
    if hasattr(model, "assessment_"):  # A file keeps its figures, and nothing about a training row.
        assert loaded.assessment_.held_out is None and loaded.assessment_.high == model.assessment_.high
        model.assessment_ = model.assessment_.without_rows()
    assert_same(model, loaded)
    np.testing.assert_array_equal(loaded.predict(frame), model.predict(frame))


def test_sparse_support_vectors_and_an_encoder(path):
    model = rm.SVC().fit(scipy.sparse.csr_matrix(X), THREE)
    assert_same(model, round_trip(model, path))
    frame = pl.DataFrame({"x": [None, *X[1:, 0]], "kind": TWO})
    model = make_pipeline(rm.TableEncoder(), rm.ERMRegressor()).fit(frame, Y)
    assert_same(model.steps, round_trip(model, path).steps)


def test_every_built_in_part_has_a_name():
    assert all(registry.name_of(part) for table in (LOSSES, PENALTIES, HYPOTHESES) for part in table.values())


def test_every_name_leads_to_a_class_and_back():
    assert [registry.name_of(registry.type_named(name)) for name in registry.TYPES] == list(registry.TYPES)
    assert registry.name_of(type("Model", (Model,), {})) is None


def test_a_file_holds_only_what_is_declared(path):
    model = rm.ERMRegressor().fit(X, Y)
    model.scribble_, model._scribble = 1, 2
    loaded = round_trip(model, path)
    assert vars(model).keys() - vars(loaded).keys() == {"scribble_", "_scribble"}
    with zipfile.ZipFile(path) as archive:
        assert json.loads(archive.read("manifest.json"))["version"] == 3
        ((_, step),) = json.loads(archive.read("model.json"))["steps"]
    assert step["fitted"].keys() == {"model_", "coef_", "intercept_", "n_features_in_"}
    assert list(step["fitted"]["model_"]["arguments"]) == [field.name for field in dataclasses.fields(Model)]


def test_edited_coefficients_of_a_drop_in_are_saved(path):
    model = rm.SVC(kernel="linear").fit(X, THREE)
    model.coef_ = -model.coef_
    rm.save(model, path)
    np.testing.assert_array_equal(read_model(path).answers(X).score(), model.decision_function(X))


def test_a_pipeline_keeps_its_frames_and_its_typed_notes(path):
    frame = pd.DataFrame({"x": X[:, 0], "copy": Y})
    model = make_pipeline(rm.TableEncoder(), rm.ERMRegressor()).set_output(transform="pandas").fit(frame, Y)
    loaded = round_trip(model, path)
    assert list(loaded[0].transform(frame)) == ["x", "copy"]
    assert [note.is_warning for note in read_model(path).notes] == [True]


def test_a_file_is_kept_for_every_hypothesis():
    assert set(HYPOTHESES) <= {file.stem for file in KEPT.glob("*.rmin")}


@pytest.mark.parametrize(
    "cv",
    [
        model_selection.KFold(3, shuffle=True, random_state=1),
        model_selection.RepeatedKFold(n_splits=2, n_repeats=2, random_state=1),
        model_selection.PredefinedSplit(np.arange(40) % 2),
        model_selection.TimeSeriesSplit(2),
        [(np.arange(30), np.arange(30, 40)), (np.arange(10, 40), range(10))],
    ],
)
def test_splitters_survive_and_refit_alike(cv, path):
    model = rm.ERMRegressorCV(cv=cv, alphas=3).fit(X, Y)
    assert_same(clone(round_trip(model, path)).fit(X, Y).cv_results_, model.cv_results_)


def test_other_splits_do_not_stop_a_save(path):
    model = rm.ERMRegressorCV(cv=model_selection.KFold(3).split(X), alphas=3).fit(X, Y)
    loaded = round_trip(model, path)
    np.testing.assert_array_equal(loaded.predict(X), model.predict(X))
    with pytest.raises(rm.RiskminError, match="set cv before fitting again"):
        loaded.fit(X, Y)


class Mine(Squared):
    pass


def dot(a, b):
    return a @ b.T


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (rm.ERMRegressor(loss=Mine()), r"a Mine \(in ERMRegressor.loss\)"),
        (rm.ERMRegressor(hypothesis=rm.Kernel(dot)), "a Kernel"),
        (rm.SVR(kernel=dot), "the function dot"),
        (rm.ERMRegressorCV(metric=rm.Metric(lambda y, f: abs(y - f)), alphas=2), "a Metric"),
        (Ridge(), "Cannot save Ridge"),
        (make_pipeline(StandardScaler(), rm.ERMRegressor()), "StandardScaler"),
    ],
)
def test_code_is_refused_by_name(model, message, path):
    with pytest.raises(rm.RiskminError, match=message):
        rm.save(model.fit(X, Y), path)
    assert not list(path.parent.iterdir())


def test_an_unfitted_model_is_refused(path):
    with pytest.raises(rm.RiskminError, match="not fitted"):
        rm.save(rm.SVC(), path)


def rewrite(path, member, change, checksums=True):
    with zipfile.ZipFile(KEPT / "linear.rmin") as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    members[member] = change(members.get(member))
    if checksums and member != "manifest.json":
        manifest = json.loads(members["manifest.json"])
        manifest["sha256"][member] = hashlib.sha256(members[member]).hexdigest()
        members["manifest.json"] = json.dumps(manifest)
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return path


def npy(array):
    file = io.BytesIO()
    np.save(file, array, allow_pickle=True)
    return file.getvalue()


@pytest.mark.parametrize(
    ("member", "change", "checksums", "message"),
    [
        ("manifest.json", lambda old: old.replace(b'"version": 1', b'"version": 4'), True, "upgrade riskmin"),
        ("model.json", lambda old: old.replace(b'"l1_ratio"', b'"later"'), True, "'later'.* upgrade riskmin"),
        ("model.json", lambda old: old.replace(b"0.3", b"0.4"), False, "was altered"),
        ("arrays/0.npy", lambda old: old[:-1] + b"\x01", False, "was altered"),
        ("extra.txt", lambda old: b"hello", False, "was altered"),
        ("model.json", lambda old: old.replace(b"penalty.elasticnet", b"pathlib.Path"), True, "not know"),
        ("model.json", lambda old: old.replace(b'"notes_"', b'"predict"'), True, "damaged"),
        ("model.json", lambda old: old.replace(b'features_in_":2', b'features_in_":3'), True, "damaged"),
        ("arrays/0.npy", lambda old: npy(np.array([{}], dtype=object)), True, "damaged"),
        ("arrays/0.npy", lambda old: npy(np.zeros(1000))[:200], True, "damaged"),
    ],
)
def test_edited_files_are_refused(path, member, change, checksums, message):
    with pytest.raises(rm.RiskminError, match=message):
        rm.load(rewrite(path, member, change, checksums))


@pytest.mark.parametrize(
    ("field", "change"),
    [
        ("splits", lambda old: old + 100),
        ("splits", lambda old: old - 100),
        ("lows", lambda old: old[:1]),
        ("leaves", lambda old: old[:, :2]),
    ],
)
def test_a_forest_that_would_read_beyond_its_arrays_is_refused(path, field, change):
    model = rm.ERMRegressor(hypothesis=rm.Trees(count=3, depth=2)).fit(X, Y)
    forest = model.model_.function
    vars(forest)[field] = change(vars(forest)[field])
    with pytest.raises(rm.RiskminError, match="damaged"):
        round_trip(model, path)


def test_an_oversized_file_is_refused(monkeypatch):
    monkeypatch.setattr(limits, "FILE_BYTES", 1000)
    with pytest.raises(rm.RiskminError, match="larger than any model"):
        rm.load(KEPT / "linear.rmin")


def test_random_damage_gives_a_refusal_or_the_same_model(path):
    data, rng, refused = (KEPT / "encoder.rmin").read_bytes(), random.Random(0), 0
    original = rm.load(KEPT / "encoder.rmin")
    for _ in range(300):
        at, junk = rng.randrange(len(data)), rng.randbytes(rng.choice([1, 1, 8]))
        path.write_bytes(rng.choice([data[:at], data[:at] + junk + data[at + len(junk) :]]))
        try:
            assert_same(rm.load(path).steps, original.steps)
        except rm.RiskminError:
            refused += 1
    assert refused > 200
