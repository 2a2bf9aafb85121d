"""Threads, forks and caches."""

import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import joblib
import numpy as np
import pytest
from oracles import estimator, sample, scores

import riskmin as rm
from riskmin._jit import jit
from riskmin._threads import thread_count

pytestmark = pytest.mark.usefixtures("no_numerical_warnings")

# This fit needs one small compiled loop.
SMALL_FIT = """
import riskmin as rm
print(rm.ERMRegressor("huber").fit([[0], [1], [3]], [0, 1, 9]).certificate_.status)
"""
EVERY_LOOP = """
import os, numpy as np, riskmin as rm
from scipy import sparse

def fit():
    X = np.random.default_rng(0).normal(size=(600, 4))
    y = X[:, 0] * X[:, 1] > 0
    models = rm.SVC(n_jobs=2), rm.LassoCV(alphas=3), rm.ERMClassifier("logistic", "rbf")
    return [model.fit(rows, y).predict(rows).sum() for model in models for rows in (X, sparse.csr_array(X))]

first = fit()
if hasattr(os, "fork"):
    if (child := os.fork()) == 0:
        os._exit(int(fit() != first))
    assert os.waitpid(child, 0)[1] == 0
print("optimal")
"""


def start(code, **environment):
    kept = {name: value for name, value in os.environ.items() if not (environment and "CACHE" in name)}
    return subprocess.Popen(
        [sys.executable, "-c", code],
        env=kept | environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


def compiled(process):
    """Wait for a fit to succeed, and return whether it compiled anything."""
    output, errors = process.communicate(timeout=500)
    assert output.strip() == "optimal", errors
    return "compiling" in errors


def test_a_fork_can_fit_and_a_second_process_compiles_nothing():
    compiled(start(EVERY_LOOP))
    assert not compiled(start(EVERY_LOOP))


def test_two_processes_on_an_empty_cache(tmp_path):
    both = [start(SMALL_FIT, NUMBA_CACHE_DIR=str(tmp_path)) for _ in range(2)]
    assert sum(map(compiled, both)) > 0
    assert not compiled(start(SMALL_FIT, NUMBA_CACHE_DIR=str(tmp_path)))


def test_a_damaged_cache_is_compiled_again(tmp_path):
    assert compiled(start(SMALL_FIT, NUMBA_CACHE_DIR=str(tmp_path)))
    for index in tmp_path.rglob("*.nbi"):
        index.write_bytes(b"")
    assert compiled(start(SMALL_FIT, NUMBA_CACHE_DIR=str(tmp_path)))
    assert all(index.stat().st_size for index in tmp_path.rglob("*.nbi"))


def test_a_cache_write_that_fails_costs_nothing(monkeypatch):
    def fail(*given):
        raise OSError("No space left on device")

    monkeypatch.setattr("numba.core.caching.FunctionCache.load_overload", lambda *given: None)
    monkeypatch.setattr("numba.core.caching.FunctionCache.save_overload", fail)
    assert jit()(double)(2) == 4


def double(number):
    return 2 * number


NEIGHBOURS = """
import threading, joblib, numba, numpy as np, riskmin as rm
from riskmin._threads import thread_count
X = np.random.default_rng(0).normal(size=(3000, 4))
rm.SVC().fit(X[:50], X[:50, 0] > 0)

@numba.experimental.jitclass([("count", numba.int64)])
class Theirs:
    def __init__(self):
        self.count = 1

assert Theirs().count == 1
assert thread_count(None) == 1
print_later = lambda: print(rm.SVC(n_jobs=2).fit(X, X[:, 0] > 0).certificate_.status)
threading.Thread(target=lambda: (threading.main_thread().join(), print_later())).start()
"""


def test_other_numba_code_a_thread_limit_and_a_thread_that_outlives_the_main_one():
    compiled(start(NEIGHBOURS, OMP_NUM_THREADS="1"))


def test_a_joblib_thread_takes_one_core():
    assert joblib.Parallel(2, backend="threading")([joblib.delayed(thread_count)(None)] * 2) == [1, 1]


def test_an_install_and_a_home_that_cannot_be_written(tmp_path):
    # Permissions do not stop root, but a file in the place of each cache folder does.
    package = tmp_path / "riskmin"
    shutil.copytree(Path(rm.__file__).parent, package, ignore=shutil.ignore_patterns("__pycache__"))
    for blocked in (package / "_loops" / "__pycache__", tmp_path / "home"):
        blocked.touch()
    assert compiled(start(SMALL_FIT, PYTHONPATH=str(tmp_path), HOME=str(tmp_path / "home")))
    assert not list(tmp_path.rglob("*.nbi"))


CASES = [
    ("hinge", False, (1500, 5), {"hypothesis": "rbf"}),
    ("hinge", True, (500, 5), {"hypothesis": [rm.RBF(0.1), rm.RBF(1.0)], "alphas": [0.1, 0.001]}),
    ("multinomial", False, (800, 5), {"hypothesis": "rbf"}),
    ("logistic", True, (8000, 30), {"alphas": 3, "cv": 2}),
    ("pinball", False, (10000, 30), {}),
    ("squared", True, (100, 2500), {"penalty": "l1", "alphas": 10}),
]


@pytest.mark.parametrize(("loss", "tuned", "shape", "arguments"), CASES)
def test_results_depend_on_neither_n_jobs_nor_other_threads(loss, tuned, shape, arguments):
    X, y, _ = sample(loss, *shape)

    def results(n_jobs):
        model = estimator(loss, tuned, n_jobs=n_jobs, **arguments).fit(X, y)
        return np.append(scores(model, X), model.cv_results_["score"] if tuned else 0)

    alone = results(1)
    with ThreadPoolExecutor(2) as pool:
        for found in pool.map(results, [2, 5]):
            assert np.array_equal(found, alone)
