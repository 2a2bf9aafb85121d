"""What the tests of the drop-ins share."""

import numpy as np
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.metrics.pairwise import laplacian_kernel

KERNELS = [
    {},
    {"gamma": "auto", "C": 5},
    {"kernel": "linear"},
    {"kernel": "poly", "degree": 2, "coef0": 1},
    {"kernel": "sigmoid", "gamma": 0.02},
    {"kernel": "precomputed"},
    {"kernel": laplacian_kernel},
]


def assert_alike(ours, theirs, tolerance):
    for name in dir(theirs):
        if name.endswith("_") and not name.startswith(("_", "prob")) and hasattr(theirs, name):
            found, expected = getattr(ours, name), getattr(theirs, name)
            if name == "n_support_" and len(expected) == 1:  # For sparse X, theirs is uninitialized memory.
                expected = [len(theirs.support_)]
            assert (np.shape(found), sparse.issparse(found)) == (
                np.shape(expected),
                sparse.issparse(expected),
            ), name
            if sparse.issparse(expected):
                found, expected = found.toarray(), expected.toarray()
            if name not in ("n_iter_", "dual_gap_"):
                assert_allclose(found, expected, atol=tolerance, err_msg=name)
