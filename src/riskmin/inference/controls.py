"""The learners of `partial_effect`, which predict several targets from the controls."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse
from scipy.special import ndtri
from sklearn import clone
from sklearn.base import is_classifier
from sklearn.utils.validation import has_fit_parameter

from riskmin._names import unknown
from riskmin._types import Array
from riskmin.assessment.models import fresh_clone
from riskmin.assessment.sample import numbers
from riskmin.auto.estimators import AutoRegressor
from riskmin.data.given import check_values
from riskmin.errors import RiskminError
from riskmin.estimators.erm import ERMRegressor
from riskmin.inference.basis import make_basis
from riskmin.tables.encoder import TableEncoder
from riskmin.tables.missing import MissingCodes

# A control that is chosen by chance adds variance, and one that is missed adds bias. In simulation, this
# many chance controls for each root of the number of rows keep both small.
_CHANCE_CONTROLS = 0.6
_ROWS_FOR_EACH = 20  # With so many rows for each control, it costs little to keep them all.


@dataclass(frozen=True)
class ControlLearner:
    """Any regressor, fitted to one target at a time."""

    name: str
    estimator: Any

    def prepare(self, controls: Any, missing: MissingCodes) -> tuple[Any, list[str]]:
        """Return the controls as `predict` wants them, and notes. It sees no target."""
        return controls, []

    def predict(self, X: Any, targets: Array, groups: Array | None, new: Any) -> Array:
        """Learn the targets from X, and return their predictions for the new rows."""
        return np.column_stack([self._fit(X, each, groups).predict(new) for each in targets.T])

    def _fit(self, X: Any, target: Array, groups: Array | None) -> Any:
        grouped = groups is not None and has_fit_parameter(self.estimator, "groups")
        return fresh_clone(self.estimator).fit(X, target, **{"groups": groups} if grouped else {})


class DoubleSelection(ControlLearner):
    """Lassos choose controls, and least squares predicts all targets from their union.

    A lasso's own predictions are shrunk, so both residuals would keep a part of the confounding. The union
    and the refit are from Belloni, Chernozhukov and Hansen (2014), Inference on treatment effects after
    selection among high-dimensional controls.
    """

    def prepare(self, controls: Any, missing: MissingCodes) -> tuple[Any, list[str]]:
        if scipy.sparse.issparse(controls):
            return controls, []
        if isinstance(controls, np.ndarray):
            check_values(
                "X",
                values := numbers("Outside a frame, X", controls),
                None,
                "pass a frame, whose gaps are filled",
            )
            return values, []
        encoder = TableEncoder(min_count=1, max_categories=len(controls), missing=missing)
        encoder.set_output(transform="default")
        encoder._keeps_counters = True
        return encoder.fit_transform(controls), encoder.notes_

    def predict(self, X: Any, targets: Array, groups: Array | None, new: Any) -> Array:
        chosen = np.full(X.shape[1], X.shape[1] * _ROWS_FOR_EACH <= len(targets))
        if not chosen.all():
            y = targets[:, 0]
            columns = targets[:, 1:]
            chosen = np.any([self._choose(X, each) for each in columns.T], axis=0)
            # Choosing on y itself would favour controls whose chance fit to y and to the columns has the sign
            # of the effect, and so inflate it. A first estimate takes the effect out.
            left = targets - _least_squares(X, targets, chosen | self._choose(X, y), X)
            chosen |= self._choose(X, y - columns @ np.linalg.lstsq(left[:, 1:], left[:, 0])[0])
        return _least_squares(X, targets, chosen, new)

    def _choose(self, X: Any, target: Array) -> Array:
        """Mark the columns of a lasso whose alpha follows the noise that it leaves (Sun and Zhang 2012)."""
        (rows, width) = X.shape
        noise = float(target.std())
        if not noise:
            return np.zeros(width, bool)
        rate = -ndtri(min(_CHANCE_CONTROLS * np.sqrt(rows) / width, 0.5) / 2) / np.sqrt(rows)
        while True:
            lasso = clone(self.estimator).set_params(alpha=rate * noise).fit(X, target)
            noise, before = float(np.std(target - lasso.predict(X))), noise
            chosen: Array = lasso.coef_ != 0
            if not 1e-6 * target.std() < noise < 0.9 * before or 3 * chosen.sum() > rows:
                return chosen


def _least_squares(X: Any, targets: Array, chosen: Array, new: Any) -> Array:
    old, new = (
        each[:, chosen].toarray() if scipy.sparse.issparse(X) else each[:, chosen] for each in (X, new)
    )
    basis = make_basis(old, np.ones(len(old)), True)
    coefficients = basis.lift @ (basis.columns.T @ targets)
    return np.asarray(coefficients[0] + new @ coefficients[1:])


def resolve_learner(learner: Any, random_state: Any, n_jobs: int | None) -> ControlLearner:
    if not isinstance(learner, str):
        if isinstance(learner, type) or not hasattr(learner, "__sklearn_tags__") or is_classifier(learner):
            raise RiskminError(f"learner must be 'lasso', 'auto' or a regressor, not {learner!r}.")
        return ControlLearner(type(learner).__name__, learner)
    if learner == "lasso":
        return DoubleSelection(
            "the lasso", ERMRegressor(penalty="l1", standardize=True, tol=1e-3, n_jobs=n_jobs)
        )
    if learner == "auto":
        return ControlLearner("the automatic model", AutoRegressor(n_jobs=n_jobs, random_state=random_state))
    raise unknown("learner", learner, ("lasso", "auto"))
