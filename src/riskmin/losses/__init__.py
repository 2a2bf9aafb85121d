"""The losses, and the table of their names."""

from riskmin._names import resolve
from riskmin.losses.base import Local, Loss
from riskmin.losses.likelihoods import Logistic, Multinomial, Poisson, Probit
from riskmin.losses.piecewise import (
    Absolute,
    Box,
    EpsilonInsensitive,
    Hinge,
    Huber,
    PiecewiseLoss,
    Pinball,
    Squared,
    SquaredHinge,
    box_of,
)

__all__ = [
    "LOSSES",
    "Absolute",
    "Box",
    "EpsilonInsensitive",
    "Hinge",
    "Huber",
    "Local",
    "Logistic",
    "Loss",
    "Multinomial",
    "PiecewiseLoss",
    "Pinball",
    "Poisson",
    "Probit",
    "Squared",
    "SquaredHinge",
    "box_of",
    "resolve_loss",
]

LOSSES: dict[str, type[Loss]] = {
    loss.name: loss
    for loss in (
        Squared,
        Absolute,
        Huber,
        Pinball,
        EpsilonInsensitive,
        Poisson,
        Logistic,
        Probit,
        Hinge,
        SquaredHinge,
    )
}


def resolve_loss(loss: object) -> Loss:
    """Return the loss that a name stands for."""
    return resolve("loss", loss, LOSSES, Loss)
