"""What the weights of a regression stand for. The kind changes the errors, and not the coefficients.

- A *frequency* of k stands for k observations that are exactly alike.
- A *sampling* weight is the inverse of a row's chance to be drawn. Only a sandwich gives its errors.
- A *precision* is the inverse of a row's variance: its population, its exposure, or a share's trials.
"""

from dataclasses import replace
from enum import StrEnum
from typing import Any

import numpy as np

from riskmin._names import unknown
from riskmin._types import Array
from riskmin.errors import RiskminError, setting
from riskmin.inference.families import FAMILIES
from riskmin.losses import HeadKind, Logistic, Poisson, Probit

# Mean weights. The cells of published tables of counts hold tens or hundreds. From the lesser on, whole
# weights are doubted if they are too many in all, or if so many measurements would have to agree exactly.
_POPULATION = 1000
_DOUBTED = 100

_CENSUS = 1e6


class WeightKind(StrEnum):
    FREQUENCY = "frequency"
    SAMPLING = "sampling"
    PRECISION = "precision"


def is_whole(values: Array) -> bool:
    """Allow for the rounding of a product such as a rate times its exposure."""
    return bool((np.abs(values - np.rint(values)) <= 1e-9 * np.abs(values)).all())


def are_shares(loss: Any, y: Array) -> bool:
    """Say whether a loss for two classes has been given proportions in place of classes."""
    if not isinstance(loss, Logistic | Probit) or y.dtype.kind != "f":
        return False
    return bool(((y > 0) & (y < 1)).any() and not ((y < 0) | (y > 1)).any())


def check_weight_kind(named: object, weighted: bool) -> None:
    if named is None:
        return
    if not isinstance(named, str) or named not in list(WeightKind):
        raise unknown("weight_kind", named, [kind.value for kind in WeightKind])
    if not weighted:
        raise RiskminError(
            f"{setting('weight_kind', named)} describes weights: give them as {setting('sample_weight')}."
        )


def choose_kind(named: str | None, weights: Array, y: Array, loss: Any) -> WeightKind:
    """Return the kind that was named, or the one that the weights can only be. y may have gaps."""
    shares = are_shares(loss, y)
    if named is not None:
        # A row's trials were observed together, so they are one observation however they are called.
        return WeightKind.PRECISION if shares and named == WeightKind.FREQUENCY else WeightKind(named)
    if not shares and (weights == 1).all():
        return WeightKind.FREQUENCY
    if not is_whole(weights):
        return WeightKind.SAMPLING
    if shares:
        return WeightKind.PRECISION
    counted = weights > 0
    measured = y.dtype.kind == "f" and not is_whole(np.nan_to_num(y[counted]))
    mean = weights[counted].mean()
    if measured and isinstance(loss, Poisson) and mean < _POPULATION:
        return WeightKind.PRECISION  # Rates, with their exposures.
    if mean >= _POPULATION or (mean >= _DOUBTED and (measured or weights.sum() >= _CENSUS)):
        raise RiskminError(
            f"The weights are whole numbers of {mean:,.0f} on average, which may be populations and not "
            f"counts of identical rows. The standard errors depend on that, so say what they are: "
            f"{setting('weight_kind', 'sampling')} for a survey's weights, "
            f"{setting('weight_kind', 'precision')} for populations or exposures, or "
            f"{setting('weight_kind', 'frequency')} for counts."
        )
    return WeightKind.FREQUENCY


def weigh(data: Any, kind: WeightKind, named: str | None, loss: Any) -> Any:
    """Return the observations with their kind of weights. Those whose scale means nothing get a mean of 1."""
    weights = data.weights
    scaled = FAMILIES[type(loss)].dispersed or loss.head is HeadKind.HAZARD
    if kind is WeightKind.SAMPLING or (kind is WeightKind.PRECISION and scaled):
        weights = weights / weights.mean()
    notes = _notes(data, kind, loss) if named is None else []
    return replace(data, weights=weights, weight_kind=kind, notes=[*data.notes, *notes])


def _notes(data: Any, kind: WeightKind, loss: Any) -> list[str]:
    """Say how weights were read whose kind was not named."""
    if (data.weights == 1).all():
        return []
    if kind is WeightKind.FREQUENCY:
        return [f"Weights are frequencies: these rows stand for {data.weights.sum():,.10g} observations."]
    as_offset = f"the counts as y, with the log of the exposure as {setting('offset')}"
    if kind is WeightKind.PRECISION:
        return [f"Weights are exposures: this is the fit of {as_offset}."] * isinstance(loss, Poisson)
    note = (
        f"Weights are sampling weights, since they are not whole; {setting('weight_kind')} has other kinds."
    )
    if isinstance(loss, Poisson) and data.y.dtype.kind == "f" and is_whole(data.y * data.weights):
        note += f" As exposures, they give the coefficients of {as_offset}."
    return [note]
