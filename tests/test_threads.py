"""Work is cut by the data alone, so threads change neither its order within a chain nor any result."""

import time

import numpy as np
import pytest
from oracles import sample
from scipy import sparse

import riskmin as rm
from riskmin._threads import run_chains, thread_budget

pytestmark = pytest.mark.usefixtures("no_numerical_warnings")


@pytest.mark.parametrize("threads", [1, 2, 3, 8])
def test_every_chain_runs_to_its_end_in_order(threads):
    lengths = [3, 0, 7, 1, 5, 4]
    steps = [[] for _ in lengths]

    def chain(index):
        for step in range(lengths[index]):
            time.sleep(1e-3 * (index % 3))
            yield steps[index].append(step)

    with thread_budget(threads):
        run_chains([chain(index) for index in range(len(lengths))])
    assert steps == [list(range(length)) for length in lengths]


def test_a_failing_chain_raises_in_the_caller():
    with thread_budget(2), pytest.raises(ZeroDivisionError):
        run_chains([(None for _ in range(50)), (1 / step and None for step in (1, 0))])


@pytest.mark.parametrize(("loss", "container"), [("squared", np.array), ("logistic", sparse.csr_array)])
def test_a_long_wide_path_does_not_depend_on_the_threads(loss, container):
    X, y, _ = sample(loss, 150, 2100, density=0.5)
    kind = rm.ERMRegressorCV if loss == "squared" else rm.ERMClassifierCV
    one, three = (kind(penalty="l1", alphas=50, cv=3, n_jobs=jobs).fit(container(X), y) for jobs in (1, 3))
    np.testing.assert_array_equal(one.cv_results_["score"], three.cv_results_["score"])
    np.testing.assert_array_equal(one.coef_path_, three.coef_path_)
    tight = kind(penalty="l1", alphas=one.alphas_, cv=3, tol=1e-10).fit(container(X), y)
    np.testing.assert_allclose(one.cv_results_["score"], tight.cv_results_["score"], rtol=0.01)
