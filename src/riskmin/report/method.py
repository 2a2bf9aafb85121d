"""The closing section: how the model was chosen and fitted, in the solver's terms."""

from typing import Any

import numpy as np

from riskmin.model import Model
from riskmin.model.class_heads import ClassHead
from riskmin.model.coefficients import coefficients_of
from riskmin.model.overview import MEMBER_HEADER, member_rows
from riskmin.report.figures import Grid

_COEFFICIENTS_SHOWN = 15
STATUS_WORDS = {
    "optimal": "A separate check proved that the fit is as close to the best possible as the gap says.",
    "stationary": "The gradient vanishes, but for this problem no bound proves that the fit is the best.",
    "unproven": "Nothing proves that the fit is the best: its method has no bound and no test for that.",
    "stopped": "A limit ended the fit before it was proved to be the best. Treat the model with care.",
}


def members_table(model: Model) -> Grid | None:
    if not model.is_automatic:
        return None
    caption = (
        "The score is the weighted sum of the members' scores. The weights were learned on rows that the "
        "members had not seen, and need not add up to 1. A lower loss is better."
    )
    return Grid("Members", MEMBER_HEADER, member_rows(model), caption)


def coverage(model: Model) -> tuple[str, str]:
    """Say what the certificate covers, and what it does not."""
    assert model.certificate is not None
    always = "and how well the model predicts new data."
    if model.certificate.status == "unproven":
        return "Nothing.", f"The fit itself, {always}"
    if not model.is_automatic:
        return "The training objective, at these settings.", f"The choice of the settings, {always}"
    kept = [member for member in model.members if member.weight]
    proved = [each.name for each in kept if each.certificate and each.certificate.status != "unproven"]
    unproved = "".join(f"the member “{each.name}”, " for each in kept if each.name not in proved)
    return (
        f"The training objective of each of these members, at its settings: {', '.join(proved)}.",
        f"The choice of the settings, {unproved}the members' weights, {always}",
    )


def coefficients(model: Model) -> dict[str, Any] | None:
    """Return a linear model's largest standardized coefficients."""
    if (found := coefficients_of(model)) is None:
        return None
    rows = [
        {
            "name": found.names[row],
            "output": found.outputs[column] or None,
            "coefficient": found.values[row, column],
            "standardized": found.standardized[row, column],
        }
        for row, column in found.largest(_COEFFICIENTS_SHOWN)
    ]
    favoured = None
    if isinstance(model.head, ClassHead) and len(model.head.classes) == 2:
        favoured = model.head.in_order(model.head.classes.tolist())[1]
    total = found.values.size
    return {"rows": rows, "nonzero": np.count_nonzero(found.values), "total": total, "favoured": favoured}
