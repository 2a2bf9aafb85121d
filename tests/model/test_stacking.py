import cvxpy as cp
import numpy as np
import pytest

from riskmin.data.observed import Observed
from riskmin.losses import Logistic, Squared
from riskmin.model.stacking import StackPrior, stack


@pytest.mark.parametrize("loss", [Squared(), Logistic()], ids=lambda loss: loss.name)
def test_the_weights_are_the_oracles(loss):
    random = np.random.default_rng(0)
    truth = 1 + random.normal(size=200)
    predictions = truth[:, None] * [1, 1, -1] + random.normal(size=(200, 3)) * [0.3, 1, 1]
    noisy = truth + random.logistic(size=200)
    y = noisy if loss.name == "squared" else np.sign(noisy)
    prior = StackPrior(np.array([0.5, 0.3, 0.2]), spread=0.4, sum_spread=0.2, shift_spread=0.3)
    found = stack(predictions[:, None], [loss._bind(Observed(y, np.ones(200)), 1.0)], prior)

    weights, shift = cp.Variable(3, nonneg=True), cp.Variable()
    centre = predictions.mean(axis=0) @ prior.shares
    scores = (predictions - centre) @ weights + centre + shift
    risk = (
        cp.sum_squares(scores - y) / 2
        if loss.name == "squared"
        else cp.sum(cp.logistic(cp.multiply(-y, scores)))
    )
    deviations = [(weights - prior.shares * cp.sum(weights)) / 0.4, (cp.sum(weights) - 1) / 0.2, shift / 0.3]
    cp.Problem(cp.Minimize(risk + sum(map(cp.sum_squares, deviations)) / 2)).solve()
    assert found.weights == pytest.approx(weights.value, abs=1e-4)
    assert found.scores(predictions[:, None])[:, 0] == pytest.approx(scores.value, abs=1e-3)
