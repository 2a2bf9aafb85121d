"""The bound on float32 sums of Gaussian rows, against differences in extended precision."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from oracles import long_gaussians
from scipy import sparse

import riskmin as rm
from riskmin._loops.gaussian import gaussian_of_products
from riskmin.kernels.rows import BoundedProduct, HeldRows, KernelRows

ROWS = 300


def with_outliers(rng):
    X = rng.normal(size=(ROWS, 5)) / 3
    X[:40] = np.repeat([3.0, 7.0, 150.0, 1e45], 10)[:, None] + X[:40] / 10
    return X


def like_text(rng):
    return sparse.random_array((ROWS, 2500), density=0.01, format="csr", rng=rng) / 3


TABLES = {
    "plain": lambda rng: rng.normal(size=(ROWS, 12)) / 4,
    "indicators": lambda rng: (rng.random((ROWS, 60)) < 0.1) / 3,
    "sparse": lambda rng: sparse.csr_array((rng.random((ROWS, 200)) < 0.1) / 5),
    "text": like_text,
    "wide": lambda rng: rng.random((ROWS, 200)) / 10,
    "tiny gamma": lambda rng: rng.normal(size=(ROWS, 3)) * 1e-25,
    "large gamma": lambda rng: rng.normal(size=(ROWS, 2)) * 3,
    # Equal terms round alike, so that their errors add up and do not cancel.
    "near copies far out": lambda rng: 0.44 + 1e-9 * rng.normal(size=(ROWS, 100)),
    "outliers": with_outliers,
}


def rows_and_matrix(name):
    rng, kernel = np.random.default_rng(0), rm.RBF(1.0)
    points = kernel.embed(TABLES[name](rng))
    source = KernelRows(kernel, points, np.float32)
    assert source.rounded.any()
    values = points.values
    if sparse.issparse(values):
        values = values[:, np.unique(values.indices)]
        return source, np.exp(-(points.tags[:, None] + points.tags - (values @ values.T).toarray())), rng
    return source, long_gaussians(values, 0.5), rng


def test_the_exponential_is_within_the_roundings_that_the_bound_allows():
    exponents = -np.geomspace(1e-9, 60, 400_000).astype(np.float32).reshape(1, -1)
    found = exponents.copy()
    gaussian_of_products(found, np.zeros(1, np.float32), np.zeros(found.size, np.float32))
    errors = np.abs(found / np.exp(exponents.astype(float)) - 1) / 2.0**-24
    assert (errors <= 4 + 2 * np.abs(exponents)).all()


@pytest.mark.parametrize("name", TABLES)
def test_a_sum_is_within_its_bound_however_it_is_come_by(name):
    source, matrix, rng = rows_and_matrix(name)
    everyone, values, slots = np.arange(ROWS), np.empty((100, ROWS), np.float32), np.full(ROWS, -1)
    slots[::3] = np.arange(100)
    source.write(everyone[::3], values, slots[::3])
    for scale in (1e-60, 1.0, 1e60):
        for beta in (scale * rng.normal(size=ROWS), np.full(ROWS, scale / 3), scale * np.eye(ROWS)[45]):
            earlier = beta * np.where(rng.random(ROWS) < 0.3, 0.5, 1 + 1e-13)
            for tally in (np.zeros((3, ROWS)), (earlier, *source.sums(everyone, earlier))):
                found, errors = source.bounded_product(
                    beta, everyone, HeldRows(values, slots, BoundedProduct(*tally))
                )
                assert (np.abs(found - matrix @ beta) <= errors).all()
                assert errors.max() < 1e-3 * np.abs(beta).sum()


@pytest.mark.parametrize("name", TABLES)
def test_outlying_points_cost_the_others_no_digits(name):
    source, matrix, _ = rows_and_matrix(name)
    allowed = 1e-4 if name == "near copies far out" else 1e-5
    assert_allclose(source.among(slice(None)), matrix.astype(float), atol=allowed, rtol=0)
