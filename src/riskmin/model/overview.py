"""A fitted model in a short table, for a notebook and for the report."""

import html
from collections.abc import Iterable, Sequence

import polars as pl

from riskmin._names import describe
from riskmin.model.class_heads import ClassHead
from riskmin.model.coefficients import coefficients_of
from riskmin.model.model import Model
from riskmin.model.records import MemberRecord, Tuning

_COEFFICIENTS_SHOWN = 8
MEMBER_HEADER = ("Member", "Weight", "Held-out loss", "Certificate")


def settings(model: Model) -> dict[str, str]:
    """Say what was minimized. A blend has a hypothesis and a penalty for each member, so it names none."""
    found = {"Loss": describe(model.head.loss)}
    objective = model.objective
    if objective is not None and len(model.blended) < 2:
        found["Hypothesis"] = describe(objective.hypothesis)
        found["Penalty"] = describe(objective.penalty)
        if objective.penalty is not None and objective.alpha:
            found["Alpha"] = f"{objective.alpha:.3g}"
    if model.tuning is not None and len(model.tuning.results["alpha"]) > 1:
        found["Chosen from"] = _choice(model.tuning)
    if isinstance(model.head, ClassHead) and model.head.deciding:
        found["Probabilities"] = "Calibrated on held-out scores. Coefficients are those of the raw score."
    if model.support_size is not None:
        found["Support vectors"] = f"{model.support_size:,}"
    return found


def _choice(tuning: Tuning) -> str:
    kinds = tuning.hypothesis_names()
    choice = f"{len(tuning.results['alpha']):,} settings of {' and '.join(kinds)}, by cross-validation."
    if len(kinds) > 1 and tuning.prefer_first:
        choice += f" Another had to beat {kinds[0]} by more than one standard error."
    if tuning.rule == "1se":
        choice += " Alpha is the largest within one standard error of the best."
    return choice


def _status(member: MemberRecord) -> str:
    if not member.weight:
        return "left out"
    return "unproven" if member.certificate is None else member.certificate.status


def member_rows(model: Model) -> list[tuple[str, ...]]:
    """Return the cells under `MEMBER_HEADER`."""
    return [
        (each.name, f"{each.weight:.2f}", f"{each.held_out_loss:.5g}", _status(each))
        for each in model.members
    ]


def _facts(model: Model) -> dict[str, str]:
    facts = {"Columns": f"{len(model.encoder.column_names()):,}", **settings(model)}
    if model.certificate is not None:
        facts["Certificate"] = model.certificate.status
    if (error := model.assessment) is not None:
        interval = f"{100 * error.level:g}% interval {error.low:.4g} to {error.high:.4g}"
        facts["On new data"] = f"{error.metric} {error.estimate:.4g} ({interval}) {error.scope}".rstrip()
    return facts


def model_frame(model: Model) -> pl.DataFrame:
    if model.is_automatic:
        rows = [(each.name, each.weight, each.held_out_loss, _status(each)) for each in model.members]
        return pl.DataFrame(rows, ["member", "weight", "held_out_loss", "certificate"], orient="row")
    if (coefficients := coefficients_of(model)) is not None:
        return pl.DataFrame({name: column.tolist() for name, column in coefficients.table().items()})
    return pl.DataFrame(list(_facts(model).items()), ["setting", "value"], orient="row")


def html_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    def line(tag: str, cells: Sequence[str]) -> str:
        return "<tr>" + "".join(f"<{tag}>{html.escape(cell)}</{tag}>" for cell in cells) + "</tr>"

    body = "".join(line("td", row) for row in rows)
    return f"<table><thead>{line('th', header)}</thead><tbody>{body}</tbody></table>"


def model_html(title: str, model: Model) -> str:
    tables = [html_table((title, ""), _facts(model).items())]
    if model.is_automatic:
        tables.append(html_table(MEMBER_HEADER, member_rows(model)))
    if (found := coefficients_of(model)) is not None:
        rows = [
            (f"{found.names[row]} {found.outputs[column]}".rstrip(), f"{found.values[row, column]:.4g}")
            for row, column in found.largest(_COEFFICIENTS_SHOWN)
        ]
        tables.append(html_table(("Strongest features", "Coefficient"), rows))
    # Jupyter would take the text between two dollar signs for a formula.
    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(tables)}</div>'
