"""A real scheduler and two worker processes, all on loopback."""

import json
import os
import socket
import sys

import dask
import dask.array as da
import dask.dataframe as dd
import joblib
import numpy as np
import pandas as pd
import polars as pl
import psutil
import pytest
from distributed import Client, get_task_stream
from sklearn import clone
from sklearn.naive_bayes import GaussianNB

import riskmin as rm
from riskmin.auto.members.additive import AdditiveMember
from riskmin.cli import main
from riskmin.cluster import connection


@pytest.fixture(scope="module")
def client():
    with connection.local_cluster(2) as cluster, Client(cluster) as client:
        yield client


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    return lambda line: (main(line.split()), *capsys.readouterr())


def test_every_port_is_on_loopback(client):
    processes = [psutil.Process(pid) for pid in (os.getpid(), *client.run(os.getpid).values())]
    listening = [
        each for process in processes for each in process.net_connections() if each.status == "LISTEN"
    ]
    assert len({process.pid for process in processes}) == 3
    assert {each.laddr.ip for each in listening} == {"127.0.0.1"}


@pytest.mark.parametrize(
    ("model", "target"),
    [
        (rm.ERMClassifier(penalty="l1", alpha=0.01), "three"),
        (rm.ERMClassifier("hinge"), "two"),
        (rm.ERMRegressor(rm.Pinball(0.9)), "numbers"),
        (rm.ERMRegressor("poisson", penalty=None), "counts"),
    ],
    ids=str,
)
def test_fits_equal_the_local_ones(client, data, cut, model, target):
    y = getattr(data, target)
    optimum = clone(model).set_params(tol=1e-9).fit(data.X, y, data.weights).certificate_.primal
    with get_task_stream(client) as stream:
        certificate = model.fit(cut(data.X), cut(y), cut(data.weights)).certificate_
    assert certificate.status == "optimal"
    assert certificate.dual <= optimum * (1 + 1e-9)
    assert certificate.primal == pytest.approx(optimum, rel=1e-4)
    assert len(stream.data) > model.n_passes_


@pytest.mark.parametrize("alphas", [None, 3])
def test_a_search_spreads_whole_paths_and_sends_the_rows_once(client, data, monkeypatch, alphas):
    X, y = data.X[::10], data.two[::10]
    model = rm.ERMClassifierCV(hypothesis=["linear", rm.RBF(0.1)], alphas=alphas, cv=3)
    local, sent, scatter = clone(model).fit(X, y), [], client.scatter
    monkeypatch.setattr(client, "scatter", lambda *given, **named: sent.append(1) or scatter(*given, **named))
    with joblib.parallel_config(backend="dask"), get_task_stream(client) as stream:
        model.fit(X, y)
    assert len(sent) == 1
    assert sum("batch" in str(task["key"]) or "_task" in str(task["key"]) for task in stream.data) == 4 + 3
    np.testing.assert_allclose(model.cv_results_["score"], local.cv_results_["score"], rtol=1e-6)
    np.testing.assert_allclose(model.decision_function(X), local.decision_function(X), atol=1e-6)


@pytest.mark.parametrize("model", [rm.ERMClassifierCV(alphas=3, cv=3), GaussianNB()], ids=str)
def test_assess_spreads_its_splits(client, data, model):
    with joblib.parallel_config(backend="dask"), get_task_stream(client) as stream:
        ours = rm.assess(model, data.X, data.two, cv=4)
    local = rm.assess(model, data.X, data.two, cv=4)
    assert len(stream.data) == 4
    assert (ours.estimate, ours.low, ours.high) == (local.estimate, local.low, local.high)


@pytest.fixture
def folder(data, tmp_path):
    table = pl.DataFrame(
        {
            "a": data.X[:, 0],
            "b": np.where(data.weights == 3, np.nan, data.X[:, 1]),
            "town": np.array(["Basel", "Bern", "Chur"])[data.groups % 3],
            "w": data.weights,
            "y": pl.Series(data.two).scatter([500, 900], None),
        }
    )
    table.write_parquet(tmp_path / "whole.parquet")
    for (town,), rows in table.group_by("town"):
        (tmp_path / "rows" / f"town={town}").mkdir(parents=True)
        rows.drop("town").write_parquet(tmp_path / "rows" / f"town={town}" / "0.parquet")
    table.clear().write_parquet(tmp_path / "rows" / "empty.parquet")
    (tmp_path / "rows" / "_SUCCESS").touch()


def test_the_command_line_fits_a_folder_as_it_does_one_file(client, run, folder):
    options = "--target y --weights w --alpha 0.01 --assess holdout --json"
    status, out, err = run(f"fit rows {options} --out m.rmin --scheduler {client.scheduler.address}")
    assert status == 0, err
    ours, local = json.loads(out), json.loads(run(f"fit whole.parquet {options}")[1])
    assert ours.keys() == local.keys()
    for key in ("rows", "coefficients", "training_error", "baseline"):
        assert ours[key] == pytest.approx(local[key], rel=1e-4, abs=1e-6)
    assert ours["error"]["low"] < ours["training_error"] < ours["error"]["high"]
    error = json.loads(run("evaluate m.rmin whole.parquet --weights w --json")[1])["error"]["estimate"]
    assert error == pytest.approx(ours["training_error"])


def test_a_folder_takes_an_exposure(client, run, tmp_path):
    rng = np.random.default_rng(0)
    table = pl.DataFrame({"x": rng.normal(size=600), "years": rng.uniform(0.5, 9, 600)})
    table = table.with_columns(claims=rng.poisson(table["years"] * np.exp(table["x"] / 2)))
    table.write_parquet(tmp_path / "whole.parquet")
    (tmp_path / "rows").mkdir()
    for number, part in enumerate(table.iter_slices(300)):
        part.write_parquet(tmp_path / "rows" / f"{number}.parquet")
    options = "--target claims --exposure years --alpha 0.01 --assess holdout --json"
    line = f"fit rows {options} --out m.rmin --scheduler {client.scheduler.address}"
    ours, local = json.loads(run(line)[1]), json.loads(run(f"fit whole.parquet {options}")[1])
    for key in ("coefficients", "training_error", "baseline"):
        assert ours[key] == pytest.approx(local[key], rel=1e-3)
    assert ours["error"]["low"] < ours["training_error"] < ours["error"]["high"]
    error = json.loads(run("evaluate m.rmin whole.parquet --json")[1])["error"]["estimate"]
    assert error == pytest.approx(ours["training_error"])
    part.with_columns(part["years"].scatter(6, 0)).write_parquet(tmp_path / "rows" / "1.parquet")
    status, _, err = run(line)
    assert status == 2 and "1.parquet" in err and "row 7: an exposure must be" in err


@pytest.mark.parametrize(
    "flags",
    [
        "--target y --weights w --metric auc",
        "--target b --groups town",
        "--target stay --event w1 --time day",
    ],
)
def test_a_small_folder_gets_the_automatic_model_of_one_file(client, run, tmp_path, data, flags):
    table = pl.DataFrame(
        {
            "a": data.X[:, 0],
            "b": np.where(data.weights == 3, np.nan, data.X[:, 1]),
            "town": np.array(["Basel", "Bern", "Chur"])[data.groups % 3],
            "day": pl.Series(data.groups).cast(pl.Date),
            "stay": data.numbers,
            "w": data.weights,
            "w1": data.weights > 0,
            "y": data.two,
        }
    ).sort("town")
    table.write_parquet(tmp_path / "whole.parquet")
    (tmp_path / "rows").mkdir()
    for number, part in enumerate(table.iter_slices(400)):
        part.write_parquet(tmp_path / "rows" / f"{number}.parquet")
    flags += (
        " --members linear --columns a,town --json" if "groups" not in flags else " --members linear --json"
    )
    status, out, err = run(f"fit rows {flags} --scheduler {client.scheduler.address}")
    assert status == 0, err
    assert json.loads(out) == json.loads(run(f"fit whole.parquet {flags}")[1])


def test_a_larger_folder_is_fitted_in_shards(client, run, folder, monkeypatch):
    monkeypatch.setattr("riskmin.io.partitions._SAMPLE_ROWS", 400)
    flags = f"--members linear,additive --worker-rows 500 --scheduler {client.scheduler.address}"
    status, out, err = run(f"fit rows --target y --out m.rmin --json {flags}")
    assert status == 0, err
    assert "3 random shards of the 1,498 rows, as --worker-rows 500" in err
    assert "Skipped 2 rows" in err
    fitted, scored = json.loads(out), json.loads(run("evaluate m.rmin whole.parquet --json")[1])
    assert fitted["rows"] == scored["rows"]
    assert fitted["error"]["low"] < scored["error"]["estimate"] < fitted["error"]["high"] < fitted["baseline"]
    status, _, err = run(f"fit rows --target y --monotone town=1 {flags}")
    assert status == 2 and "--monotone" in err


def test_the_command_line_spreads_the_search_of_a_file(client, run, folder):
    line = "fit whole.parquet --target a --hypothesis linear --assess kfold --json"
    assert run(f"{line} --scheduler {client.scheduler.address}")[:2] == (0, run(line)[1])


def test_bad_folders_get_one_sentence(client, run, folder, tmp_path):
    address = f"--scheduler {client.scheduler.address}"

    def refused(line, words):
        status, _, err = run(line)
        assert (status, words in err, len(err.splitlines())) == (2, True, 1), err

    refused("fit rows --target y", "--scheduler local")
    refused(f"fit rows --target yy {address}", "'y'")
    refused(f"fit rows --target y --report r.html {address}", "--report")
    refused(f"fit rows --target y --assess kfold {address}", "holds out itself")
    refused(f"fit rows --target y --time a --alpha 1 {address}", "only the automatic model takes --time")
    refused(f"fit rows --target y --worker-rows 5 {address}", "--worker-rows")
    refused("fit whole.parquet --target y --worker-rows 500", "Parquet folder")
    (tmp_path / "nothing").mkdir()
    refused(f"fit nothing --target y {address}", "no .parquet file")
    pl.DataFrame({"other": [1]}).write_parquet(tmp_path / "rows" / "z.parquet")
    refused(f"fit rows --target y {address}", "differ in the columns")
    (tmp_path / "rows" / "z.parquet").write_bytes(b"PAR1 cut short")
    refused(f"fit rows --target y {address}", "damaged")


def test_an_unreachable_scheduler_is_named(run, monkeypatch):
    monkeypatch.setattr(connection, "_PATIENCE", 0.3)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))  # Ours, and not listening.
        status, _, err = run(f"fit --example diabetes --scheduler tcp://127.0.0.1:{closed.getsockname()[1]}")
    assert status == 2
    assert "No Dask scheduler answers" in err


def test_a_missing_extra_says_how_to_install_it(run, monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    status, _, err = run("fit --example diabetes --scheduler local")
    assert status == 2
    assert "pip install 'riskmin[dask]'" in err


def test_killing_a_worker_in_the_middle_of_a_fit_gives_the_same_model(client, data, cut, tmp_path):
    """It comes late, so that few tests wait for the worker's successor."""
    marker, tester = tmp_path / "killed", os.getpid()

    class Fatal(rm.losses.Logistic):
        """Ends the first worker that comes to the certificate, inside its task."""

        def _slack(self, y, f, u):
            if os.getpid() != tester:
                try:
                    marker.touch(exist_ok=False)
                except FileExistsError:
                    pass
                else:
                    os._exit(1)
            return super()._slack(y, f, u)

    before = set(client.run(os.getpid).values())
    survivor = rm.ERMClassifier(Fatal()).fit(cut(data.X), cut(data.two))
    assert marker.exists()
    assert sum(map(psutil.pid_exists, before)) == 1
    undisturbed = rm.ERMClassifier("logistic").fit(cut(data.X), cut(data.two))
    assert survivor.certificate_ == undisturbed.certificate_
    assert (survivor.coef_ == undisturbed.coef_).all()


def test_the_automatic_model_is_the_same_without_a_cluster_and_after_a_lost_worker(client, data, tmp_path):
    marker, tester = tmp_path / "killed", os.getpid()

    class Fatal(AdditiveMember):
        """Ends a worker inside the second such task, when it holds shards and finished fits."""

        def candidate(self, job):
            if os.getpid() != tester:
                with marker.open("a") as file:
                    file.write("x")
                if marker.read_text() == "xx":
                    os._exit(1)
            return super().candidate(job)

    table = pd.DataFrame(data.X, columns=list("abcdef")).assign(y=data.numbers + data.X[:, 3] ** 2)
    model = rm.AutoRegressor(members=["linear", Fatal()], worker_rows=500)
    frame = dd.from_pandas(table, npartitions=4)
    client.wait_for_workers(2)
    before = set(client.run(os.getpid).values())
    survivor = clone(model).fit(frame.drop(columns="y"), frame["y"])
    assert sum(map(psutil.pid_exists, before)) < 2
    frame = dd.from_pandas(table, npartitions=3)
    with dask.config.set(scheduler="threads"):
        model.fit(frame.drop(columns="y"), frame["y"])
    assert (survivor.predict(frame).compute() == model.predict(table)).all()
    assert survivor.assessment_.high == model.assessment_.high


def test_a_frame_that_is_persisted_or_read_anew_gives_the_same_fit(client, data, monkeypatch):
    monkeypatch.setattr("riskmin.cluster.table._KEPT_SHARE", 0)
    frame = dd.from_pandas(pd.DataFrame(data.X, columns=list("abcdef")).assign(y=data.numbers), npartitions=3)
    expected = rm.ERMRegressor().fit(data.X, data.numbers).coef_
    for each in (frame, frame.persist()):
        np.testing.assert_allclose(rm.ERMRegressor().fit(each.drop(columns="y"), each["y"]).coef_, expected)
    X = da.from_array(data.X, chunks=500).persist()
    np.testing.assert_allclose(rm.ERMRegressor().fit(X, data.numbers).coef_, expected)
