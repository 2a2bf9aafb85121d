"""Reasons to read a regression table with care."""

from collections.abc import Iterator, Sequence

import numpy as np

from riskmin._types import Array
from riskmin.errors import setting
from riskmin.inference.absorbed import Absorbed
from riskmin.inference.covariance import FEW_UNITS, Covariance
from riskmin.inference.dispersion import OVERDISPERSED, has_fixed_variance, is_overdispersed
from riskmin.inference.fitted import Fitted
from riskmin.inference.weights import WeightKind
from riskmin.tables.words import quoted


def _listed(names: Sequence[str], marks: Array) -> str:
    return quoted([name for name, marked in zip(names, marks, strict=True) if marked], 12)


def about_columns(fit: Fitted) -> Iterator[str]:
    basis = fit.basis
    if fit.references:
        yield f"Reference levels, since the effects absorb the sum of their term: {quoted(fit.references)}."
    if names := _listed(fit.column_names, basis.constant & ~np.isin(fit.column_names, fit.references)):
        reason = "Absorbed by the effects" if isinstance(fit, Absorbed) else "Constant"
        yield f"{reason}, and so left out: {names}."
    if names := _listed(fit.column_names, ~basis.identified & ~basis.constant):
        yield (
            f"Collinear{', given the effects' * isinstance(fit, Absorbed)}, so that their coefficients are "
            f"not identified and have no standard error: {names}. Drop "
            f"{np.count_nonzero(~basis.constant) - basis.rank} of them; the other rows of the table stand "
            "as they are."
        )


def about_errors(fit: Fitted, covariance: Covariance) -> Iterator[str]:
    clustered = covariance.clustered
    identified = fit.basis.identified[fit.owners]
    unit = "cluster" if clustered else "row"
    if names := _listed(fit.names, identified & covariance.lost):
        yield (
            f"No standard error for {names}: the residuals cannot show their variance, as when an estimate "
            f"rests on single {unit}s. "
            + (
                "Absorb the clusters' own effects, or cluster more finely."
                if clustered
                else "Merge rare levels, or use classical errors."
            )
        )
    if names := _listed(fit.names, identified & covariance.doubtful):
        yield (
            f"The standard errors of {names} are too small: they rest on one or a few {unit}s, which the "
            "fit follows."
            + " Some show almost none of the variance: do not test with them."
            * covariance.hollow
        )
    fewest = min((codes.max() + 1 for codes in fit.data.clusters), default=0)
    if covariance.kind == "cluster" and fewest < FEW_UNITS:
        cure = f": {setting('cov', 'CR2')} corrects that" * (len(fit.data.clusters) == 1)
        yield f"With few groups ({fewest}), clustered errors tend to be too small{cure}."
    plain = fit.classes is None and fit.y.ndim == 1
    if plain and np.abs(fit.y - fit.mean(fit.scores)[:, 0]).max() <= 1e-10 * np.abs(fit.y).max():
        yield "The fit is perfect, so the standard errors and tests reflect only rounding."
    if _shows_dispersion(fit, covariance):
        outcome = "the errors are robust"
        if covariance.from_likelihood:
            outcome = f"these errors are too small: leave out {setting('cov')}"
        yield (
            f"The counts are overdispersed (their variance is {fit.dispersion:.3g} times the likelihood's), "
            f"so {outcome}."
        )


def _shows_dispersion(fit: Fitted, covariance: Covariance) -> bool:
    """It needs no word where the errors would be robust anyway."""
    by_default = covariance.kind == "HC1" and covariance.distrusts_likelihood
    if not (covariance.from_likelihood or by_default) or fit.data.weight_kind is WeightKind.SAMPLING:
        return False
    return has_fixed_variance(fit) and fit.dispersion > OVERDISPERSED and is_overdispersed(fit)
