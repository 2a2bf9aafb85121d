"""scikit-learn's mixins, with a `score` that takes an offset and refuses rows in two orders."""

from typing import Any

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin

from riskmin._types import Array
from riskmin.data.alignment import check_orders


def _predicted(estimator: Any, X: Any, offset: Any) -> Array:
    """A caller's subclass may have a `predict` that takes no offset."""
    return np.asarray(estimator.predict(X) if offset is None else estimator.predict(X, offset=offset))


class Classifying(ClassifierMixin):
    def score(self, X: Any, y: Any, sample_weight: Any = None, *, offset: Any = None) -> float:
        """Return the share of rows whose class is predicted."""
        from sklearn.metrics import accuracy_score

        check_orders(X=X, y=y, sample_weight=sample_weight, offset=offset)
        return float(accuracy_score(y, _predicted(self, X, offset), sample_weight=sample_weight))


class Regressing(RegressorMixin):
    def score(self, X: Any, y: Any, sample_weight: Any = None, *, offset: Any = None) -> float:
        """Return R²."""
        from sklearn.metrics import r2_score

        check_orders(X=X, y=y, sample_weight=sample_weight, offset=offset)
        return float(r2_score(y, _predicted(self, X, offset), sample_weight=sample_weight))
