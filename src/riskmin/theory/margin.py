"""A bound that counts a function's norm rather than its class's VC dimension, so it serves kernels too.

The ramp loss min(1, max(0, 1 − y·f)) lies above the 0-1 loss and is 1-Lipschitz. For the functions f + b with
‖f‖ ≤ B and |b| ≤ c, the empirical Rademacher complexity is at most B·√(Σ k(xᵢ, xᵢ))/n + c/√n. So with
probability 1 − δ, each of them has

    risk ≤ mean ramp loss + 2·complexity + 3·√(ln(2/δ)/(2n)).

B and c are known only after the fit, so δ is shared out in advance over B = 2^(j/4) and c = 0, 1, 2, …
The bound then holds for every multiple of the fitted function, all of which classify alike, and the best
multiple is taken.
"""

import math
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils import check_array

from riskmin._names import check_number
from riskmin.data.alignment import check_orders
from riskmin.errors import RiskminError
from riskmin.estimators.base import Estimator
from riskmin.estimators.unwrapping import as_model, reach
from riskmin.kernels.products import as_dense
from riskmin.model import Function
from riskmin.model.expansions import KernelExpansion, LinearFunction
from riskmin.theory.bounds import Bound


def margin_bound(model: Any, X: Any, y: Any, delta: float = 0.05) -> Bound:
    """Return a bound on the error rate of a fitted two-class SVM, from its margins on its training rows.

    It holds if the kernel was fixed before seeing the rows. A gamma that was tuned or taken from the data,
    or a kernel on standardized columns, makes it approximate; to tune among m kernels, divide `delta` by m.

    Parameters
    ----------
    model : classifier or pipeline
        One of riskmin's, linear or with a built-in positive semidefinite kernel. Any loss will do.
    X, y : array-like
        The independent rows that it was fitted on.
    delta : float
        The chance, over training sets, that the bound may fail.

    Examples
    --------
    >>> import riskmin as rm
    >>> X, y = rm.theory.TwoGaussians(distance=5).sample(2000)
    >>> rm.theory.margin_bound(rm.SVC(gamma=0.2).fit(X, y), X, y).vacuous
    False
    """
    delta = check_number("delta", delta, 0, 1)
    check_orders(X=X, y=y)
    learner, rows = reach(model, X)
    if not isinstance(learner, Estimator) or len(getattr(learner, "classes_", ())) != 2:
        raise RiskminError("The margin bound needs one of riskmin's classifiers, fitted to two classes.")
    scores = np.ravel(learner.decision_function(rows))
    labels = np.ravel(y)
    if len(labels) != len(scores) or not np.isin(labels, learner.classes_).all():
        raise RiskminError("y must hold one of the model's two classes for each row of X.")
    margins = np.where(labels == learner.classes_[1], scores, -scores)
    n = len(scores)
    function = as_model(learner).function
    norm, trace = _norm_and_trace(function, check_array(rows, accept_sparse="csr", dtype=float))
    offset = abs(float(np.ravel(learner.intercept_)[0]))
    middle = round(4 * math.log2(norm)) if norm else 0
    bounds = []
    for j in range(middle - 40, middle + 41):
        multiple = 2 ** (j / 4) / (norm or 1.0)
        c = math.ceil(multiple * offset)
        shares = 2 * (abs(j) + 1) * (abs(j) + 2) * (c + 1) * (c + 2)  # Their inverses sum to less than 1.
        complexity = multiple * norm * math.sqrt(trace) / n + c / math.sqrt(n)
        chance = 3 * math.sqrt((math.log(2 * shares) - math.log(delta)) / (2 * n))
        bounds.append(np.clip(1 - multiple * margins, 0, 1).mean() + 2 * complexity + chance)
    return Bound(min(bounds), delta)


def _norm_and_trace(function: Function, X: Any) -> tuple[float, float]:
    """Return ‖f‖ and Σ k(xᵢ, xᵢ). A linear model is measured in the caller's own units."""
    if isinstance(function, LinearFunction):
        values = X.data if sparse.issparse(X) else X
        return float(np.linalg.norm(function.coefficients)), float(np.sum(values * values))
    if not isinstance(function, KernelExpansion) or not function.basis.kernel.semidefinite:
        raise RiskminError(
            "The margin bound needs a linear model, or a kernel known to be positive semidefinite: "
            "use 'rbf', 'laplacian' or 'poly'."
        )
    coefficients = as_dense(function.coefficients)
    basis = function.basis
    squared_norm = float(np.sum(coefficients * basis.multiply(basis.rows, coefficients)))
    points = basis.embed(sparse.csr_array(X) if sparse.issparse(X) else X)
    return math.sqrt(max(squared_norm, 0.0)), float(basis.kernel.diagonal(points).sum())
