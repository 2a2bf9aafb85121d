"""`anova`: does a larger model fit better than one that is nested in it?"""

import math

import numpy as np
import scipy.linalg

from riskmin._names import describe
from riskmin._types import Array
from riskmin.errors import RiskminError, setting
from riskmin.inference.absorbed import Absorbed
from riskmin.inference.estimates import ModelTest
from riskmin.inference.fitted import Fitted
from riskmin.inference.levels import Factor, is_nested
from riskmin.inference.outcomes import EstimatedTheta
from riskmin.inference.projection import Projection
from riskmin.inference.result import Inference

_OUTSIDE = 1e-6  # A column is in a span if no more than this share of its length is left outside.


def anova(small: Inference, large: Inference) -> ModelTest:
    """Test a model against a larger one on the same rows.

    The test is the likelihood ratio, or F where the spread of y is estimated, as in least squares. Both trust
    the likelihood. So where the larger model's errors are robust or clustered, and for quantiles, instruments
    and Firth's fit, it is Wald's test of what the smaller one leaves out, with those errors.

    Parameters
    ----------
    small, large : Inference
        Results of `regress` or `infer`, in either order.

    Returns
    -------
    ModelTest
        With `name`, `statistic`, `df`, `df_residual` and `p_value`.

    Examples
    --------
    >>> import riskmin as rm
    >>> data = {"x": [1, 2, 3, 4, 5], "y": [2, 4, 5, 4, 5]}
    >>> rm.anova(rm.regress("y ~ 1", data), rm.regress("y ~ x", data))
    Analysis of variance F(1, 3) = 4.50, p = 0.124
    """
    if not isinstance(small, Inference) or not isinstance(large, Inference):
        raise RiskminError("anova takes two results of regress or infer: pass the smaller, then the larger.")
    small, large = sorted([small, large], key=lambda each: _columns(each._fit))
    inner = small._fit
    outer = large._fit
    _check_same_rows(inner, outer)
    _check_same_likelihood(inner, outer)
    embedding = _embed(inner, outer)
    # A theta that has gone to infinity is still a parameter.
    lost_theta = isinstance(inner, EstimatedTheta) and not isinstance(outer, EstimatedTheta)
    df: float = _columns(outer) - _columns(inner) + lost_theta
    if df <= 0:
        raise RiskminError("The two models are the same, so there is nothing to test: add a term to one.")
    # A smooth counts for less than its columns. It can come out straight, but its test has had one chance.
    df = max(df - outer.prior.test_shrinkage + inner.prior.test_shrinkage, 1)
    trusted = large._sandwich.from_likelihood and outer.has_likelihood and inner.has_likelihood
    if not trusted or outer.quantile is not None or outer.firth:
        return _wald(inner, large, embedding, df)
    if not outer.family.dispersed:
        ratio = 2 * (_log_likelihood(outer) - _log_likelihood(inner))
        return ModelTest.chi_squared("Likelihood ratio", max(ratio, 0), df)
    gain = 2 * max(inner.total(inner.scores) - outer.total(outer.scores), 0)
    statistic = gain / df / outer.dispersion if outer.dispersion else math.inf
    return ModelTest.f("Analysis of variance", statistic, df, outer.data.count - outer.parameters())


def _columns(fit: Fitted) -> int:
    """Count the parameters, with all those of a smooth."""
    return round(fit.parameters() + fit.prior.shrinkage)


def _log_likelihood(fit: Fitted) -> float:
    return fit.peaks(1.0) - fit.total(fit.scores)


def _check_same_rows(inner: Fitted, outer: Fitted) -> None:
    first = inner.data
    second = outer.data
    if len(first.rows) != len(second.rows):
        raise RiskminError(
            f"The models have other rows, {len(first.rows):,} and {len(second.rows):,}: fit both on the rows "
            "that the larger one keeps, for instance after dropping those with a missing value."
        )
    if not np.array_equal(inner.y, outer.y) or inner.classes != outer.classes:
        raise RiskminError(
            "The models have other rows or another outcome: fit both to one outcome, on the same rows in the "
            "same order."
        )
    if not np.allclose(first.weights, second.weights, atol=0):
        raise RiskminError(
            f"The models weigh their rows differently: give both one {setting('sample_weight')}."
        )


def _check_same_likelihood(inner: Fitted, outer: Fitted) -> None:
    same = describe(inner.loss) == describe(outer.loss)
    if isinstance(inner, EstimatedTheta) or isinstance(outer, EstimatedTheta):
        same = type(inner.loss) is type(outer.loss)
    if not same or inner.firth != outer.firth:
        raise RiskminError(
            f"The models are not nested, since one is {inner.method} ({describe(inner.loss)}) and the other "
            f"{outer.method} ({describe(outer.loss)}): give both one {setting('loss')}, or compare their AIC."
        )
    if not np.allclose(inner.data.offset, outer.data.offset):
        raise RiskminError(
            f"The models are not nested, since their offsets differ: give both one {setting('offset')}. To "
            'test an offset, make it a term and test "term = 1".'
        )
    first, second = (
        np.zeros(len(fit.y), int) if fit.data.strata is None else fit.data.strata for fit in (inner, outer)
    )
    if not (is_nested(first, second) and is_nested(second, first)):
        raise RiskminError("The models are not nested, since their strata differ: give both the same.")


def _factors(fit: Fitted) -> list[Factor]:
    return list(fit.factors) if isinstance(fit, Absorbed) else []


def _embed(inner: Fitted, outer: Fitted) -> Array:
    """Return the larger model's `gamma` for each direction of the smaller's, or refuse if there is none."""
    weights = outer.data.weights
    generator = np.random.default_rng(0)
    own = inner.design(inner.data.X) @ inner.basis.lift
    # Random effects of a factor lie in a span only if all its effects do.
    effects = [generator.normal(size=len(each.labels))[each.codes] for each in _factors(inner)]
    wanted = np.array(np.column_stack([own, *effects]).T, order="C")
    offered = np.array((outer.design(outer.data.X) @ outer.basis.lift).T, order="C")
    lengths = np.square(wanted) @ weights
    if factors := _factors(outer):
        projection = Projection([each.codes for each in factors])
        projection.remove(wanted, weights)
        projection.remove(offered, weights)
    roots = np.sqrt(weights)
    embedding = np.linalg.lstsq((offered * roots).T, (wanted * roots).T)[0]
    if (np.square(wanted - embedding.T @ offered) @ weights > _OUTSIDE**2 * lengths).any():
        strangers = [name for name in inner.column_names if name not in outer.column_names]
        strangers += [each.name for each in _factors(inner) if each.name not in [one.name for one in factors]]
        raise RiskminError(
            f"The models are not nested, since the larger cannot express all of the smaller"
            f"{''.join(f', such as {name!r}' for name in strangers[:1])}: give it every term of the smaller "
            "on the same rows, or compare their AIC."
        )
    return np.asarray(embedding[:, : own.shape[1]])


def _wald(inner: Fitted, large: Inference, embedding: Array, df: float) -> ModelTest:
    outer = large._fit
    covariance = large._sandwich
    effects = [fit.effects if isinstance(fit, Absorbed) else 0 for fit in (inner, outer)]
    if effects[0] != effects[1]:
        raise RiskminError(
            "Absorbed effects have no robust errors to be tested with: absorb the same in both models, and "
            "write those to test as C(factor)."
        )
    untie = outer.untie(outer.basis.rank)
    kept = untie @ np.kron(np.eye(outer.scores.shape[1]), embedding) @ inner.tie(inner.basis.rank)
    contrasts = scipy.linalg.null_space(kept.T).T @ untie
    if outer.prior.shrinkage:  # Only the directions that smoothing leaves free can show anything.
        directions = np.linalg.eigh(contrasts @ covariance.matrix @ contrasts.T)[1]
        contrasts = directions[:, -round(df) :].T @ contrasts
    test = covariance.freedom.of(contrasts).wald(
        contrasts @ outer.gamma, contrasts @ covariance.matrix @ contrasts.T
    )
    if math.isnan(test.statistic) or set(large._lost) - set(inner.names):
        raise RiskminError(
            "The larger model's errors cannot test all that it adds: add fewer columns than there are "
            "clusters, and none that has no standard error."
        )
    if math.isinf(test.freedom):
        return ModelTest.chi_squared("Wald", test.statistic, len(contrasts))
    return ModelTest.f("Wald", test.statistic / len(contrasts), len(contrasts), test.freedom)
