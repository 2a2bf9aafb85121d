"""How the caller's columns are held: dense, sparse or in codes."""

import numpy as np
from scipy import sparse

from riskmin._threads import parallel_map
from riskmin._types import Array, Matrix
from riskmin.hypotheses.coded import sparse_design
from riskmin.hypotheses.design import DenseDesign, Design
from riskmin.hypotheses.scaling import column_pieces, row_pieces, shifted, typical_row
from riskmin.kernels.products import MOSTLY_ZERO

_EPSILON = float(np.finfo(float).eps)


def design_of(X: Matrix, intercept: bool) -> tuple[Design, Array]:
    """Return the design of X and the row that was subtracted from it. X is left as it is."""
    center = typical_row(X) if intercept else np.zeros(X.shape[1])
    design = _shifted_design(X, intercept, center)
    design.rounding = np.concatenate(([0.0], _EPSILON * np.abs(center)))
    return design, center


def _shifted_design(X: Matrix, intercept: bool, center: Array) -> Design:
    rows, columns = X.shape
    if sparse.issparse(X):
        first = sparse.csr_array(np.full((rows, 1), float(intercept)))
        values = sparse.hstack([first, shifted(X, center)], format="csr")
        values.sort_indices()
        return sparse_design(values, intercept)
    if 3e5 < X.size < 2**30 and np.mean(X[:: rows // 64 + 1] != center) < MOSTLY_ZERO:
        from riskmin._loops.sparse import compress

        parts = compress(np.require(X, requirements=["C", "W"]), center, np.array([float(intercept)]))
        return sparse_design(sparse.csr_array(parts, (rows, columns + 1)), intercept)
    # Wide problems work on a few columns at a time, and tall ones on a few rows.
    dense = np.empty((rows, columns + 1), order="F" if columns > rows else "C")
    dense[:, 0] = intercept
    if columns > rows:
        parallel_map(lambda at: np.subtract(X[:, at], center[at], out=dense[:, 1:][:, at]), column_pieces(X))
    else:
        parallel_map(lambda at: np.subtract(X[at], center, out=dense[at, 1:]), row_pieces(X))
    return DenseDesign(dense, intercept)
