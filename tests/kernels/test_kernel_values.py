"""The compiled Gaussian kernel against SciPy's distances, at every edge of a panel and of six rows."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.spatial.distance import cdist

import riskmin as rm
from riskmin.kernels.tiles import fill_rows, kernel_matrix, kernel_product

LAYOUTS = {"dense": (1, np.array), "mostly zero": (0.05, np.array), "sparse": (0.3, sparse.csr_array)}
TOLERANCES = {np.float64: 1e-13, np.float32: 3e-6}


def points_and_matrix(rows, width, layout, dtype):
    rng, (density, store) = np.random.default_rng(rows), LAYOUTS[layout]
    X = rng.normal(size=(rows, width)) * (rng.random((rows, width)) < density)
    kernel = rm.RBF(1 / width)
    points = kernel.embed(store(X))
    expected = np.exp(-cdist(X, X, "sqeuclidean") / width)
    return kernel, points.single if dtype is np.float32 else points, expected


@pytest.mark.parametrize("dtype", TOLERANCES)
@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(("rows", "width"), [(7, 1), (64, 3), (65, 50), (301, 130), (700, 20)])
def test_rows_land_in_their_slots_and_nowhere_else(rows, width, layout, dtype):
    kernel, points, expected = points_and_matrix(rows, width, layout, dtype)
    for count in (1, 5, 6, 7):
        out, slots = np.full((2 * count + 1, rows), -1, dtype), np.arange(count)[::-1] * 2 + 1
        fill_rows(kernel, points.take(slice(count)), points, out, slots)
        assert_allclose(out[slots], expected[:count], atol=TOLERANCES[dtype], rtol=0)
        assert (out[::2] == -1).all()
    assert_allclose(kernel_matrix(kernel, points, dtype), expected, atol=TOLERANCES[dtype], rtol=0)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("outputs", [(), (1,), (3,)])
@pytest.mark.parametrize(("rows", "width"), [(515, 2), (1031, 45)])
def test_products_need_no_matrix(rows, width, outputs, layout):
    kernel, points, expected = points_and_matrix(rows, width, layout, np.float64)
    factors = np.random.default_rng(0).normal(size=(rows - 1, *outputs))
    found = kernel_product(kernel, points, points.take(slice(1, None)), factors)
    assert_allclose(found, expected[:, 1:] @ factors, atol=1e-11, rtol=0, strict=True)
