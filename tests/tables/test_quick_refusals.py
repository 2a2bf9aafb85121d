"""What would hang, or take long and teach nothing, is refused at once."""

import os
import subprocess
import sys

import numpy as np
import pytest

import riskmin as rm

FORK = """
import os, signal, numpy as np, pandas as pd, riskmin as rm
from sklearn.pipeline import make_pipeline

table = pd.DataFrame({"x": np.arange(99) / 7, "town": ["Bern", "Chur", "Sion"] * 33})

def in_child(work):
    if (child := os.fork()) == 0:
        signal.alarm(60)
        try:
            print(work(), flush=True)
        except rm.RiskminError as error:
            print(error, flush=True)
        os._exit(0)
    os.waitpid(child, 0)

encoder = rm.TableEncoder()
in_child(lambda: encoder.fit_transform(table).shape)
model = make_pipeline(encoder, rm.ERMRegressor()).fit(table, table["x"])
expected = model.predict(table)
in_child(lambda: np.allclose(model.predict(table), expected))
in_child(lambda: model.predict(table.astype(str)))
"""


@pytest.mark.skipif(os.name != "posix", reason="needs fork")
def test_a_forked_child_answers_or_names_spawn():
    run = subprocess.run([sys.executable, "-c", FORK], capture_output=True, text=True, check=True)
    unused, plain, parsed = run.stdout.splitlines()
    assert (unused, plain) == ("(99, 4)", "True") and "spawn" in parsed


@pytest.mark.parametrize("kind", [rm.AutoClassifier, rm.ERMClassifier, rm.ERMClassifierCV, rm.SVC])
def test_a_label_for_each_row(kind):
    X = np.random.default_rng(0).normal(size=(3000, 3))
    for labels in (np.arange(3000), np.arange(3000).astype(str)):
        with pytest.raises(rm.RiskminError, match="3,000 classes in 3,000 rows"):
            kind().fit(X, labels)


@pytest.mark.parametrize("kind", [rm.AutoRegressor, rm.ERMRegressor, rm.ERMRegressorCV, rm.SVR])
def test_targets_whose_squares_vanish(kind):
    X = np.random.default_rng(0).normal(size=(60, 3))
    with pytest.raises(rm.RiskminError, match="too small to compute with"):
        kind().fit(X, 1e-200 * X.sum(axis=1))
