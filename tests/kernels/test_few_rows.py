"""A few rows take another way through a learned kernel than many do, and get the same values."""

import numpy as np
import pytest

from riskmin.data.features import Features
from riskmin.kernels.adaptive import Centres
from riskmin.kernels.learning import learn_kernel


@pytest.mark.parametrize("smooth", [False, True])
def test_one_row_is_scored_as_among_many(smooth):
    random = np.random.default_rng(0)
    X = np.column_stack([random.lognormal(size=(100, 3)), random.integers(4, size=100), np.ones(100)])
    X[:9, 0] = np.nan
    levels, y = np.array([0, 0, 0, 4, 0]), X[:, 1:3]
    kernel = learn_kernel(
        Features(X, levels), y, np.ones(100), None, smooth=smooth, oblique=smooth, quick=True
    )
    new = X.copy()
    new[10:16, 1] = [-1e300, 1e300, np.nan, X[:, 1].min(), X[:, 1].max(), 0]
    new[16, 3] = -1
    points, coefficients = kernel.embed(X), random.normal(size=(100, 2))
    expected = kernel.tile(kernel.embed(new), points) @ coefficients

    centres = Centres(kernel, points, coefficients)
    one_by_one = np.vstack([centres.at(kernel.embed(row[None])) for row in new])
    assert one_by_one == pytest.approx(expected, rel=1e-9, abs=1e-9 * np.abs(expected).max())
    assert kernel.times(kernel.embed(new), points, coefficients) == pytest.approx(expected, rel=1e-8)
