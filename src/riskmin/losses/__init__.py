"""The losses, and the table of their names."""

from riskmin._names import parse_part, resolve
from riskmin.errors import RiskminError
from riskmin.losses.base import Loss
from riskmin.losses.dispersed import NegativeBinomial, Tweedie
from riskmin.losses.likelihoods import Gamma, Logistic, Multinomial, Poisson, Probit
from riskmin.losses.links import HeadKind, Link
from riskmin.losses.ordinal import Ordinal
from riskmin.losses.piecewise import (
    Absolute,
    EpsilonInsensitive,
    Hinge,
    Huber,
    PiecewiseLoss,
    Pinball,
    Squared,
    SquaredHinge,
)

LOSSES: dict[str, type[Loss]] = {
    loss.name: loss
    for loss in (
        Squared,
        Absolute,
        Huber,
        Pinball,
        EpsilonInsensitive,
        Poisson,
        Gamma,
        Tweedie,
        NegativeBinomial,
        Logistic,
        Probit,
        Ordinal,
        Hinge,
        SquaredHinge,
    )
}


def resolve_loss(loss: object) -> Loss:
    """Return the loss that text stands for, spelled as on the command line: "pinball:quantile=0.9"."""
    if isinstance(loss, str):
        loss = parse_part("loss", loss, LOSSES)
    return resolve("loss", loss, LOSSES, Loss)


def peek_at_loss(loss: object) -> object:
    """Return the loss that text stands for, and anything else as it is. It is for `fit` to refuse that."""
    if loss is None or (isinstance(loss, str) and loss == "auto"):
        return loss  # Wording the refusal would cost a small fit a tenth of its time.
    try:
        return resolve_loss(loss)
    except RiskminError:
        return loss
