"""A wide design's products are cut into blocks, which must add up to the plain product."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from riskmin.hypotheses.storage import design_of


@pytest.mark.parametrize("count", [1, 16, 400])
def test_a_wide_design_times_several_vectors(count):
    rng = np.random.default_rng(0)
    design, _ = design_of(rng.normal(size=(200, 1000)), intercept=True)
    vectors = rng.normal(size=(count, 200)).T
    expected = design.dense().T @ vectors
    assert_allclose(design.transposed(vectors), expected, atol=1e-10)
    design.keep_single()
    assert_allclose(design.transposed_roughly(vectors), expected, atol=1e-3)
