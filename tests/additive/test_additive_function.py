from dataclasses import replace

import numpy as np

import riskmin as rm
from riskmin.additive.table import fit_additive
from riskmin.data.features import Features
from riskmin.data.observed import Observed
from riskmin.exports import onnx
from riskmin.exports.functions import scores_of
from riskmin.exports.nodes import Node, Program, take
from riskmin.io.model_file import read_model
from riskmin.losses import Squared


def fitted():
    """Return rows with gaps, far values and new levels, and a function of two numbers and a category."""
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.normal(size=300), rng.lognormal(size=300), rng.integers(3, size=300)])
    y = np.sin(2 * X[:, 0]) + np.log(X[:, 1]) + X[:, 2] + rng.normal(size=300) / 3
    X[:30, 1] = np.nan
    risk = Squared()._bind(Observed(y, np.ones(300)), 300.0)
    function = fit_additive(Features(X, np.array([0, 0, 3])), [risk]).function
    return np.vstack([X, [np.nan, 1e30, -1], [-1e30, 0, 2]]), function


def test_onnx_gives_the_scores():
    X, function = fitted()
    matrix = Node("matrix", ("X",), 3)
    features = [matrix[:2], take(matrix[2] + 1, np.arange(-1, 3))]
    program = Program({"prediction": scores_of(function, features, False)}, columns=3)
    (found,) = onnx.run(onnx.graph(program), {"X": X})
    np.testing.assert_allclose(found.ravel(), function.scores(X).ravel(), atol=1e-9)


def test_a_file_keeps_the_function(tmp_path):
    X, function = fitted()
    model = rm.ERMRegressor().fit(np.eye(3), [1, 2, 3])
    model.model_ = replace(model.model_, function=function)
    rm.save(model, tmp_path / "model.rmin")
    np.testing.assert_array_equal(read_model(tmp_path / "model.rmin").function.scores(X), function.scores(X))
