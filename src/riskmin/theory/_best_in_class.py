"""The approximation error of a learner's class: what it would still lose with endless rows and no penalty.

The best member is stood in for by an unpenalized fit to many rows. That fit looks a little too good on its
own rows and a little too bad on new ones, by the same amount to first order, so the two are averaged.
"""

import math
from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import PolynomialFeatures, StandardScaler

from riskmin.errors import RiskminError
from riskmin.theory.base import HypothesisClass
from riskmin.theory.distributions import Distribution
from riskmin.theory.simulation import Estimate, excess, fresh_fit, mean_of

_UNIVERSAL = ("rbf", "laplacian")
_PASS_ONE = "pass best_in_class, the class's best predictor or an unpenalized learner that finds it."


def approximation_error(
    fitted: Any, best_in_class: Any, distribution: Distribution, rows: int, rng: np.random.Generator
) -> tuple[Estimate, list[str]]:
    """Return the approximation error of the class that `fitted` came from, and notes on how it was found."""
    learners = _without_penalty(fitted, distribution) if best_in_class is None else [best_in_class]
    if not learners:
        return Estimate(0.0), ["This kernel can come as close as wanted to any function."]
    train = distribution.sample(rows, rng)
    test = distribution.sample(rows, rng)
    errors = []
    for learner in learners:
        model = fresh_fit(learner, *train, rng) if hasattr(learner, "fit") else learner
        seen, unseen = (mean_of(excess(model, distribution, *part)) for part in (train, test))
        se = math.hypot(seen.se, unseen.se, unseen - seen) / 2
        errors.append(Estimate(max((seen + unseen) / 2, 0.0), se))
    notes = []
    if hasattr(learners[0], "fit"):
        notes.append(f"The best of the class was found by a fit to {rows:,} rows, without a penalty.")
        if distribution.task == "classification" and not isinstance(learners[0], HypothesisClass):
            notes.append(
                "That fit does not minimize the error rate, so the approximation error may be too high."
            )
    return min(errors), notes


def _without_penalty(fitted: Any, distribution: Distribution) -> list[Any]:
    """Return unpenalized learners whose classes make up that of `fitted`; none if it is all functions."""
    from riskmin.estimators.base import Estimator

    if isinstance(fitted, Pipeline):
        # What earlier steps discard is lost even to a kernel that can learn any function of its input.
        keeps_all = all(
            isinstance(step, StandardScaler | PolynomialFeatures) for _, step in fitted.steps[:-1]
        )
        last = _without_penalty(fitted[-1], distribution)
        if not last and not keeps_all:
            raise RiskminError(f"The class of this pipeline is not known: {_PASS_ONE}")
        return [Pipeline([*fitted.steps[:-1], ("unpenalized", learner)]) for learner in last]
    if isinstance(fitted, Estimator):
        return _ours_without_penalty(fitted, distribution)
    if any(name.split("__")[-1] in ("alpha", "alphas", "C", "Cs") for name in fitted.get_params()):
        raise RiskminError(f"The penalty of {type(fitted).__name__} cannot be taken off here: {_PASS_ONE}")
    return [fitted]


def _ours_without_penalty(fitted: Any, distribution: Distribution) -> list[Any]:
    from riskmin.estimators.erm import ERMClassifier, ERMRegressor
    from riskmin.hypotheses import resolve_hypothesis
    from riskmin.penalties import Roughness

    listed = getattr(fitted, "hypothesis", None)
    offered = listed if isinstance(listed, list | tuple) else [fitted.hypothesis_]
    hypotheses: list[Any] = [resolve_hypothesis(hypothesis) for hypothesis in offered]
    if any(hypothesis.name in _UNIVERSAL for hypothesis in hypotheses):
        return []
    intercept = getattr(fitted, "fit_intercept", True)

    def plain(hypothesis: Any) -> Any:
        if distribution.task == "regression":
            return ERMRegressor(hypothesis=hypothesis, penalty=None, fit_intercept=intercept)
        # A trace of a penalty keeps the fit finite where the classes can be separated.
        return ERMClassifier(loss="logistic", hypothesis=hypothesis, alpha=1e-10, fit_intercept=intercept)

    learners = []
    for hypothesis in hypotheses:
        if hypothesis.name == "spline" and getattr(fitted.penalty_, "order", None) == 1:
            # This penalty brings a basis of its own, so it stays, with a negligible weight.
            learners.append(plain(hypothesis).set_params(penalty=Roughness(order=1), alpha=1e-10))
        elif hypothesis.name in ("linear", "spline"):
            learners.append(plain(hypothesis))
        elif hypothesis.name == "poly":
            # The kernel spans these monomials, and a fit to them needs no Gram matrix of all the rows.
            degrees = (hypothesis.degree if hypothesis.coef0 == 0 else 0, hypothesis.degree)
            centred = bool(getattr(fitted, "standardize", False))
            monomials = PolynomialFeatures(degrees, include_bias=degrees[0] == 0 and not intercept)
            learners.append(make_pipeline(StandardScaler(with_mean=centred), monomials, plain("linear")))
        else:
            raise RiskminError(f"The class of the hypothesis {hypothesis.name!r} is not known: {_PASS_ONE}")
    return learners
