"""A duty that the drop-ins owe to scikit-learn, whose users may edit a fitted linear model."""

from dataclasses import replace

import numpy as np

from riskmin.errors import RiskminError
from riskmin.estimators.base import Estimator
from riskmin.kernels.products import as_dense
from riskmin.model import Model
from riskmin.model.expansions import LinearFunction


class FollowsCoefficients(Estimator):
    """Predictions follow `coef_` and `intercept_`, whatever has been written to them."""

    def _sign(self) -> int:
        """Return −1 if those are the negatives of the function's."""
        return 1

    def _model(self) -> Model:
        model = super()._model()
        line = model.function
        if not isinstance(line, LinearFunction):
            return model
        sign = self._sign()
        coefficients = sign * np.atleast_2d(as_dense(self.coef_)).T
        intercepts = sign * np.ravel(self.intercept_)
        if coefficients.shape != line.coefficients.shape or len(intercepts) not in (1, len(line.intercepts)):
            raise RiskminError(
                "coef_ or intercept_ has another shape than the fit gave it: change only values."
            )
        return replace(model, function=LinearFunction(coefficients, intercepts, line.spreads, line.means))
