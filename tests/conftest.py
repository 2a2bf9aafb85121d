import warnings

import pytest
from sklearn.exceptions import ConvergenceWarning

# The packages that do the arithmetic of one fit.
STRICT = {
    "data",
    "losses",
    "penalties",
    "kernels",
    "hypotheses",
    "problem",
    "solvers",
    "selection",
    "estimators",
}


@pytest.fixture(autouse=True)
def strict_by_package(request):
    if request.path.parent.name in STRICT:
        request.getfixturevalue("no_numerical_warnings")


@pytest.fixture
def no_numerical_warnings():
    """A fit that stops early, overflows or divides by zero fails its test."""
    with warnings.catch_warnings():
        warnings.simplefilter("error", ConvergenceWarning)
        warnings.simplefilter("error", RuntimeWarning)
        yield


@pytest.fixture
def may_stop(no_numerical_warnings):
    warnings.simplefilter("ignore", ConvergenceWarning)


@pytest.fixture
def singly(monkeypatch):
    """Small problems go to the solvers that large ones get."""
    monkeypatch.setattr("riskmin.solvers.routes.STACK_ROWS", 0)
