"""Losses, hypotheses and penalties from text such as `pinball:quantile=0.9`."""

import re
from collections.abc import Sequence
from typing import Any

from riskmin._names import check_number, parse_part
from riskmin.errors import RiskminError
from riskmin.hypotheses import HYPOTHESES
from riskmin.losses import LOSSES
from riskmin.losses.cox import Cox
from riskmin.penalties import PENALTIES
from riskmin.tables.roles import Roles

_SIGNED = r"(?>(.+?)=\s*([+-]?1|0)\s*(?:,|$))"


def parse_loss(texts: Sequence[str], roles: Roles, formula: str | None = None) -> Any:
    """Return the one loss that was given, or "auto". An exposure needs a log link."""
    timed = "event" in roles.side
    text = _single("--loss", texts, "cox" if timed else "poisson" if "exposure" in roles.side else "auto")
    cox = text.partition(":")[0].strip().lower() == Cox.name
    if timed and not cox:
        raise RiskminError(f"With --event the model is Cox's: leave out --loss {text}.")
    if timed or (cox and formula is not None):
        return parse_part("loss", text, {Cox.name: Cox})
    if cox or "strata" in roles.side:
        raise RiskminError("Cox's model and its --strata need --event: name the column of events.")
    return text if text == "auto" else parse_part("loss", text, LOSSES)


def parse_penalty(texts: Sequence[str], default: str) -> Any:
    """Return the one penalty that was given, which may be None."""
    text = _single("--penalty", texts, default)
    return None if text.lower() == "none" else parse_part("penalty", text, PENALTIES, also=["none"])


def parse_hypothesis(text: str) -> Any:
    """Return a hypothesis. A bare name stays a name, so that it brings its own grid."""
    hypothesis = parse_part("hypothesis", text, HYPOTHESES)
    return hypothesis if "=" in text else hypothesis.name


def _single(flag: str, texts: Sequence[str], default: str) -> str:
    if len(texts) > 1:
        raise RiskminError(
            f"{flag} was given {len(texts)} times: give it once, and run again for each other."
        )
    return texts[0] if texts else default


def parse_names(texts: list[str] | None) -> list[str]:
    return list(dict.fromkeys(name.strip() for text in texts or () for name in text.split(",")))


def parse_monotone(texts: list[str] | None) -> dict[str, int]:
    """Return the sign of each column. A column's name may hold commas and equals signs."""
    signs: dict[str, int] = {}
    for text in texts or ():
        if not re.fullmatch(f"(?:{_SIGNED})+", text):
            raise RiskminError(
                "--monotone takes columns with 1 for an effect that never falls and -1 for one that never "
                f"rises, as in --monotone debt=1,income=-1, not {text!r}."
            )
        for name, sign in re.findall(_SIGNED, text):
            if signs.setdefault(name.strip(), int(sign)) != int(sign):
                raise RiskminError(f"--monotone gives the column {name.strip()!r} both signs: keep one.")
    return signs


def parse_costs(texts: list[str] | None) -> dict[str, float]:
    """Return the cost of missing each label, as it was spelled."""
    costs = {}
    for text in texts or ():
        label, _, number = text.rpartition("=")
        try:
            costs[label] = check_number("A cost", float(number), 0)
        except ValueError:
            label = ""
        if not label:
            raise RiskminError(
                f"--cost takes a label and a number above 0, as in --cost yes=10, not {text!r}."
            )
    if len(costs) < len(texts or ()):
        raise RiskminError("--cost names one class twice: give each class one cost.")
    return costs
