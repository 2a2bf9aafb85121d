import itertools
import math
import pickle

import numpy as np
import pytest
from sklearn.tree import DecisionTreeClassifier

from riskmin import RiskminError, theory
from riskmin.theory import Intervals, Thresholds, vc_bound


@pytest.mark.parametrize("seed", range(20))
def test_fits_have_the_least_weighted_error_of_any_member(seed):
    rng = np.random.default_rng(seed)
    x, y, weights = rng.integers(8, size=15), rng.integers(2, size=15), rng.integers(4, size=15)
    for model, highs in ((Thresholds(), [9]), (Intervals(), range(9))):
        members = [(low <= x) & (x < high) for low, high in itertools.product(range(9), highs)]
        least = min(np.average(member != y, weights=weights) for member in members)
        model.fit(x[:, None], y, weights)
        assert 1 - model.score(x, y, weights) == pytest.approx(least) == model.training_error_


def test_fits_take_any_labels_one_class_and_neighbouring_floats():
    assert Intervals().fit([1, 2, 3], ["a", "b", "a"]).predict([0, 2.2]).tolist() == ["a", "b"]
    assert Intervals().fit([1, 2], [0, 0]).predict([-9, 1.5, 9]).tolist() == [0, 0, 0]
    assert Thresholds().fit([1, 2], [1, 1]).predict([-9, 9]).tolist() == [1, 1]
    assert Intervals().fit(1 + np.arange(4) * 2.0**-52, [0, 1, 1, 0]).training_error_ == 0
    with pytest.raises(RiskminError, match="two classes"):
        Intervals().fit([1, 2, 3], [0, 1, 2])


def test_the_worked_example():
    bound = vc_bound(0.1, 1000, 11, 0.05)
    assert bound == pytest.approx(0.469145, abs=5e-7) and not bound.vacuous
    assert vc_bound(0.1, 1000, theory.Halfspaces(10)) == bound
    assert pickle.loads(pickle.dumps(vc_bound(0.1, 1000, 11, 0.2))).delta == 0.2


@pytest.mark.parametrize(("n", "dimension"), [(100, 11), (11, 11), (1, 500), (10**9, math.inf)])
def test_a_vacuous_bound_is_called_vacuous(n, dimension):
    bound = vc_bound(0.0, n, dimension, 0.05)
    assert bound.vacuous and bound >= 1 and "vacuous" in str(bound) and "vacuous" in f"{bound}"


@pytest.mark.parametrize("n", [300, 3000])
def test_the_bound_holds_in_a_simulation(n):
    for seed in range(100):
        model = Intervals().fit(*theory.NoisyInterval(0.3, 0.7, 0.1).sample(n, seed))
        low, high = np.clip([model.low_, model.high_], 0, 1)
        disagreement = high - low + 0.4 - 2 * max(0, min(high, 0.7) - max(low, 0.3))
        assert 0.1 + 0.8 * disagreement <= vc_bound(model.training_error_, n, model, 0.05) < 0.5


@pytest.mark.parametrize(("gap", "dimension", "error"), [(0.1, 3, 0), (0.01, 100, 0.2), (0.9, 1, 0.05)])
def test_rows_needed_is_the_first_count_that_is_enough(gap, dimension, error):
    n = theory.rows_needed(gap, dimension, training_error=error)
    assert vc_bound(error, n, dimension) <= error + gap < vc_bound(error, n - 1, dimension)


def test_structural_risk_minimization_takes_a_larger_class_only_with_the_rows_for_it():
    # A tree of k leaves on a line changes its label at most k − 1 times, so its dimension is k.
    leaves = [2, 3, 50]
    trees = [DecisionTreeClassifier(max_leaf_nodes=k, random_state=0) for k in leaves]
    world = theory.NoisyInterval(0.3, 0.95, 0.2)
    few, many = (
        theory.structural_risk_minimization(trees, *world.sample(n), dimensions=leaves) for n in (200, 20_000)
    )
    assert (few.best_index, many.best_index) == (0, 1) and many.model.get_n_leaves() == 3
    assert many.training_errors[2] < many.training_errors[1]
    assert many.bounds[1] == vc_bound(many.training_errors[1], 20_000, 3, 0.05 / 3)
    assert "vacuous" in str(few)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: vc_bound(1.5, 100, 3), "training_error"),
        (lambda: vc_bound(0.1, 0, 3), "n must"),
        (lambda: vc_bound(0.1, 100, -1), "VC dimension"),
        (lambda: vc_bound(0.1, 100, 3, 0), "delta"),
        (lambda: theory.rows_needed(0.1, theory.Sine()), "margin_bound"),
        (lambda: theory.rows_needed(1e-30, 3), "wider"),
        (lambda: theory.structural_risk_minimization([DecisionTreeClassifier()], [[1]], [1]), "dimensions"),
    ],
)
def test_bad_input_is_refused(call, message):
    with pytest.raises(RiskminError, match=message):
        call()
