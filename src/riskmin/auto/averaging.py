"""The mean of one member's fits to several shards.

Under a convex loss the mean of some functions does at least as well as they do on average, and it has the
variance of a fit to all of their rows (Zhang, Duchi and Wainwright 2013).
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from riskmin._types import Array
from riskmin.auto.members import MemberFit
from riskmin.data.features import Indicators
from riskmin.model.combinations import Sum
from riskmin.model.expansions import LinearFunction
from riskmin.model.function import Function
from riskmin.model.indicators import IndicatorFunction
from riskmin.problem.certificate import worst


def _restated(line: LinearFunction, own: Indicators, common: Indicators) -> LinearFunction:
    """Return a line in its `own` indicators as one in the `common` ones."""
    numbers = len(own.means)
    standardized, of_gaps, of_levels = np.split(line.coefficients, [numbers, numbers + len(own.gapped)])
    slopes = standardized / own.spreads[:, None]
    shifts = slopes * (common.means - own.means)[:, None]
    gaps = np.zeros((len(own.levels), len(line.intercepts)))
    gaps[own.gapped] = of_gaps
    gaps[own.numbers] -= shifts  # A gap stood at its own mean.
    spreads = np.nan_to_num(common.spreads, posinf=0)
    coefficients = np.vstack([slopes * spreads[:, None], gaps[common.gapped], of_levels])
    return LinearFunction(coefficients, line.intercepts + shifts.sum(axis=0))


def _mean_line(views: list[Indicators], lines: list[LinearFunction], shares: Array) -> Function:
    common = Indicators(
        views[0].levels,
        shares @ [view.means for view in views],
        np.min([view.spreads for view in views], axis=0),  # That of a constant is infinite.
        np.unique(np.concatenate([view.gapped for view in views])),
    )
    restated = [_restated(line, view, common) for line, view in zip(lines, views, strict=True)]
    coefficients = np.tensordot(shares, [line.coefficients for line in restated], 1)
    intercepts = shares @ [line.intercepts for line in restated]
    return IndicatorFunction(common, LinearFunction(coefficients, intercepts))


def mean_function(functions: Sequence[Function], shares: Array) -> Function:
    """The `shares` add up to 1. Lines stay one line, whose coefficients can be read."""
    behind = [each for each in functions if isinstance(each, IndicatorFunction)]
    lines = [each.function for each in behind if isinstance(each.function, LinearFunction)]
    if len(lines) == len(functions):
        return _mean_line([each.indicators for each in behind], lines, shares)
    return Sum(tuple(functions), shares, np.zeros(1))


def mean_fit(fits: Sequence[MemberFit], shares: Array) -> MemberFit:
    """The certificate is the least convincing one, and is about that shard's own problem."""
    if len(fits) == 1:
        return fits[0]
    certificates = [fit.certificate for fit in fits if fit.certificate is not None]
    function = mean_function([fit.function for fit in fits], shares)
    if not certificates:
        return fits[0]._replace(function=function)
    certificate = worst(certificates)
    if certificate.status != "unproven":
        assumed = [certificate.assumes, "the mean over the shards, whose fits are each bounded alone"]
        certificate = replace(certificate, assumes="; ".join(filter(None, assumed)))
    return MemberFit(function, certificate, fits[0].objective)
