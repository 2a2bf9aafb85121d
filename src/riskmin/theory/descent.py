"""Double descent: the risk of least squares peaks where the columns just suffice to fit every row.

With p = n the one exact fit must use the design's weakest direction, and noise is blown up along it. With
more columns there are many exact fits, and the one of least norm grows calm again. A tuned ridge penalty
never takes the weak direction, so it has no peak.

The data: y depends on a few hidden factors, and each column is a noisy mixture of them. So every added column
brings a little information, and the risk of any coefficients is known exactly.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from riskmin._names import check_count, check_number
from riskmin.errors import RiskminError
from riskmin.theory.simulation import Estimate, generator, mean_of

_FACTORS = 5
_COLUMN_NOISE = 0.5
_SHARES_OF_N = (0.05, 0.1, 0.2, 0.3, 0.45, 0.6, 0.75, 0.9, 1, 1.1, 1.25, 1.5, 2, 3, 5, 10)


@dataclass(frozen=True)
class DoubleDescent:
    """The result of `double_descent`, with one entry for each number of `columns`.

    Attributes
    ----------
    n : int
    columns : list of int
    risk, training_error : list of Estimate
        Of least squares with minimum norm. Its true mean risk is infinite within one column of `n`, so the
        estimate there is large and unsteady.
    ridge_risk : list of Estimate
        Of ridge regression, tuned by leave-one-out.
    """

    n: int
    columns: list[int]
    risk: list[Estimate]
    training_error: list[Estimate]
    ridge_risk: list[Estimate]

    @property
    def peak(self) -> int:
        """The number of columns at which least squares did worst."""
        return self.columns[int(np.argmax(self.risk))]

    def __str__(self) -> str:
        lines = [f"columns  training error  {'least-squares risk':<22}  tuned-ridge risk"]
        for p, seen, risk, ridge in zip(
            self.columns, self.training_error, self.risk, self.ridge_risk, strict=True
        ):
            lines.append(f"{p:7}  {seen:14.4f}  {risk!r:<22}  {ridge}" + "  <- p = n" * (p == self.n))
        return "\n".join(lines)


def double_descent(
    n: int = 40,
    *,
    columns: Sequence[int] | None = None,
    noise: float = 0.5,
    repeats: int = 20,
    random_state: int = 0,
) -> DoubleDescent:
    """Measure the risk of minimum-norm least squares and of tuned ridge as columns are added.

    Parameters
    ----------
    n : int
        The rows in each training set. No intercept is fitted, so the peak is at `n` columns.
    columns : sequence of int, optional
        The numbers of columns to try; by default from a few to 10·n.
    noise : float
        The deviation of the noise in y. The signal has deviation 1.
    repeats : int
    random_state : int

    Examples
    --------
    >>> from riskmin.theory import double_descent
    >>> double_descent(20, columns=[5, 20, 80], repeats=5).peak
    20
    """
    from riskmin.estimators.erm import ERMRegressor
    from riskmin.estimators.tuned import ERMRegressorCV

    n = check_count("n", n, 4)
    repeats = check_count("repeats", repeats, 2)
    noise = check_number("noise", noise, 0, closed=True)
    rng = generator(random_state)
    if columns is None:
        # One column off n the mean risk is infinite too, and would compete for the peak.
        columns = [p for p in (max(1, round(n * share)) for share in _SHARES_OF_N) if abs(p - n) != 1]
    widths = sorted({check_count("Each number of columns", p) for p in columns})
    if not widths:
        raise RiskminError("columns is empty: give at least one number of columns.")
    exact = ERMRegressor(penalty=None, fit_intercept=False, standardize=False)
    ridge = ERMRegressorCV(alphas=np.logspace(-2, 2, 13), cv="loo", fit_intercept=False, standardize=False)
    effects = np.full(_FACTORS, _FACTORS**-0.5)
    draws = np.empty((3, len(widths), repeats))
    for repeat in range(repeats):
        mixing = rng.normal(size=(_FACTORS, widths[-1])) / np.sqrt(_FACTORS)
        factors = rng.normal(size=(n, _FACTORS))
        X = factors @ mixing + rng.normal(0, _COLUMN_NOISE, (n, widths[-1]))
        y = factors @ effects + rng.normal(0, noise, n)
        for index, p in enumerate(widths):
            w = np.array([model.fit(X[:, :p], y).coef_ for model in (exact, ridge)])
            missed = w @ mixing[:, :p].T - effects
            risks = (missed**2).sum(axis=1) + _COLUMN_NOISE**2 * (w**2).sum(axis=1) + noise**2
            draws[:, index, repeat] = risks[0], np.mean((X[:, :p] @ w[0] - y) ** 2), risks[1]
    return DoubleDescent(n, widths, *([mean_of(row) for row in table] for table in draws))
