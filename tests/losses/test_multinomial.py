"""The compiled softmax against SciPy's."""

import numpy as np
import pytest
from scipy import special

from riskmin.losses.likelihoods import Multinomial


@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize(("classes", "scale"), [(3, 1), (4, 30), (50, 1000)])
def test_values_slopes_and_probabilities_for_any_scores(classes, scale, order):
    random = np.random.default_rng(classes)
    f = np.array(scale * random.normal(size=(200, classes)), order=order)
    y = np.eye(classes)[random.integers(classes, size=200)]
    probabilities = special.softmax(f, axis=1)
    slopes, curvature = Multinomial().derivatives(y, f)
    expected = -(y * special.log_softmax(f, axis=1)).sum(axis=1)
    np.testing.assert_allclose(Multinomial().value(y, f), expected, rtol=1e-14, atol=1e-15)
    np.testing.assert_allclose(slopes, probabilities - y, atol=1e-15)
    np.testing.assert_allclose(curvature, probabilities, rtol=1e-13, atol=1e-300)
