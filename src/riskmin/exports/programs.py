"""A model's prediction as a graph: its encoder, its function and its head, each by the rule of its kind."""

from riskmin.errors import RiskminError
from riskmin.estimators.foreign import ModelWithCode
from riskmin.exports.functions import scores_of
from riskmin.exports.heads import outputs_of, raw_of
from riskmin.exports.inputs import features_of, plain_number, table_columns
from riskmin.exports.nodes import Program, across, join
from riskmin.losses.links import LINKS
from riskmin.model import Model
from riskmin.model.encoder import NumberColumns


def program_of(model: Model, for_sql: bool) -> Program:
    """Return a model's prediction as a graph, or refuse the part that has none."""
    _check_is_data(model)
    if not (features := features_of(model.encoder, for_sql)):
        raise RiskminError("Cannot export a model that reads no column: it predicts a constant.")
    raw = raw_of(model.head, scores_of(model.function, features, for_sql), features)
    fills_gaps = not isinstance(model.encoder, NumberColumns) or model.encoder.gaps
    if not fills_gaps and not for_sql:  # A kernel or a bound could turn NaN or infinity into a number.
        raw = raw + across(join(features) * 0)
    if model.needs_offset:
        if "offset" in map(str.lower, model.encoder.column_names()):
            raise RiskminError(
                "Cannot export a column named 'offset' beside the model's own offset: rename it."
            )
        raw = raw + plain_number("offset")
    outputs = outputs_of(model.head, raw)
    may_lack = model.needs_offset or not fills_gaps
    if (
        model.classes is not None and may_lack and not for_sql
    ):  # The largest of NaNs would be the first class.
        outputs["prediction"] += across(raw * 0)
    return Program(outputs, model.classes, len(table_columns(model.encoder)), may_lack)


def _check_is_data(model: Model) -> None:
    if isinstance(model, ModelWithCode):
        raise RiskminError(
            f"Cannot export a {model.code}: without its code, an export does not give the answers of its "
            "predict. Use one of riskmin's estimators, alone or behind one TableEncoder."
        )
    if model.head.loss.link not in LINKS.values():
        raise RiskminError(
            f"Cannot export the loss {model.head.loss.name!r}, whose prediction is code of its own: in place "
            "of that, give its class a link, such as link = 'log'."
        )
