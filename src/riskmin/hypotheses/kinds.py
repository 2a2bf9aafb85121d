"""The hypothesis classes by name, and which penalties have a meaning with each."""

from dataclasses import dataclass
from typing import ClassVar, TypeAlias, cast

from riskmin._names import resolve
from riskmin.errors import RiskminError, setting
from riskmin.hypotheses.nystroem import Nystroem
from riskmin.hypotheses.spline import Spline, check_monotone
from riskmin.hypotheses.trees import Trees
from riskmin.kernels import RBF, Adaptive, BaseKernel, Laplacian, Polynomial, Precomputed
from riskmin.penalties import ElasticNet, Penalty, Ridge, Roughness


@dataclass(frozen=True)
class Linear:
    """Linear functions of the columns."""

    name: ClassVar[str] = "linear"


Hypothesis: TypeAlias = Linear | Spline | Nystroem | Trees | BaseKernel

HYPOTHESES: dict[str, type[Hypothesis]] = {
    kind.name: kind
    for kind in (Linear, RBF, Polynomial, Laplacian, Adaptive, Precomputed, Spline, Nystroem, Trees)
}
_RIDGES = Ridge(), ElasticNet(l1_ratio=0)


def resolve_hypothesis(hypothesis: object) -> Hypothesis:
    """Return the hypothesis class that a name stands for."""
    if callable(hypothesis) and not isinstance(hypothesis, type):
        raise RiskminError("To use a function as a kernel, pass hypothesis=riskmin.Kernel(function).")
    if isinstance(hypothesis, list | tuple):
        raise RiskminError("To choose among several hypotheses, use ERMClassifierCV or ERMRegressorCV.")
    return cast(Hypothesis, resolve("hypothesis", hypothesis, HYPOTHESES, Hypothesis))


def uses_kernel(hypothesis: Hypothesis) -> bool:
    return isinstance(hypothesis, BaseKernel | Nystroem)


def is_adaptive(hypothesis: Hypothesis) -> bool:
    return isinstance(
        hypothesis.resolved_kernel if isinstance(hypothesis, Nystroem) else hypothesis, Adaptive
    )


def check_combination(hypothesis: Hypothesis, penalty: Penalty | None) -> None:
    """Refuse a hypothesis and penalty that have no meaning together, naming the nearest pair that has."""
    if uses_kernel(hypothesis) and penalty not in _RIDGES:
        if penalty is None:
            raise RiskminError(
                f"Without a penalty the {hypothesis.name!r} kernel fits any data in endless ways: "
                f"use {setting('penalty', 'l2')} with a small alpha, or {setting('hypothesis', 'linear')}."
            )
        other = "spline" if isinstance(penalty, Roughness) else "linear"
        raise RiskminError(
            f"The penalty {penalty.name!r} has no meaning with the {hypothesis.name!r} kernel: "
            f"use {setting('penalty', 'l2')} with the kernel, or {setting('hypothesis', other)} with it."
        )
    if isinstance(hypothesis, Trees) and penalty not in _RIDGES:
        raise RiskminError(
            f"Trees need a ridge on their leaves, and take no other penalty: use {setting('penalty', 'l2')} "
            f"with an alpha above 0, or {setting('hypothesis', 'linear')}."
        )
    if isinstance(hypothesis, Spline):
        check_monotone(hypothesis, penalty)
    if isinstance(hypothesis, Spline) and penalty is not None and penalty._has_bounds():
        raise RiskminError(
            "A bound holds a coefficient, and a spline's coefficients are its heights and not its slopes, so "
            f"the effect could still rise and fall: use {setting('hypothesis', 'linear')}, or "
            f"{setting('monotone', python='Spline(monotone=)')} in place of lower and upper."
        )
    if isinstance(hypothesis, Linear) and isinstance(penalty, Roughness) and penalty.order == 2:
        raise RiskminError(
            f"A line has no second derivative to penalize: use {setting('hypothesis', 'spline')} with this "
            f"penalty, or {setting('penalty', 'l2')} with the line."
        )
