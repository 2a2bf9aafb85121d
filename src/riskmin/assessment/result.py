"""What `assess`, `evaluate` and `compare` return, and how it prints."""

import html
import textwrap
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

from riskmin._names import unknown
from riskmin._terminal import printable
from riskmin._types import Array
from riskmin.assessment import layout
from riskmin.errors import RiskminError, setting
from riskmin.selection.metrics import kind_of

if TYPE_CHECKING:
    import polars as pl

    from riskmin.assessment.scores import Scores


class HeldOut(NamedTuple):
    """What the models said of their test rows. A row stands once for each split that tested it.

    `labels` are positions among the `classes`, or predicted numbers.
    """

    rows: Array
    splits: Array
    scores: Array
    labels: Array
    probabilities: Array | None
    classes: Array | None


class Tested(NamedTuple):
    """The scores of each test set in one metric, and the independent draw that each row belongs to."""

    parts: list["Scores"]
    units: Array
    in_time: bool


@dataclass(frozen=True, eq=False, repr=False)
class Assessment:
    """An estimate of the error on new data, with its interval.

    Attributes
    ----------
    estimate, low, high : float
        The estimate, and the ends of its interval.
    level : float
        The interval's confidence level.
    method, metric : str
        Their names. The method is never "auto".
    target : str
        What is estimated, in words.
    notes : list of str
        Reasons to read the result with care.
    predictions : ndarray
        Each row's held-out score, averaged over the splits that tested it, and NaN if none did. It is the
        prediction of a regressor, and the decision value of a classifier, or its probability if it has no
        decision value. Beyond two classes there is a column for each.
    metrics : dict of Assessment
        The result for each metric that was asked for, by name. `result["auc"]` is short for it.
    alternatives : dict of Assessment
        If the rows depend on each other in a way that the call did not declare, the result that allows for
        it, under "groups", "time" or "copies".
    scope : str
        What sets a result apart from its alternatives, such as "for a known 'patient'". Otherwise empty.
    rows : int
        The rows that were tested.
    by : dict of Assessment
        The result of each subgroup, by its value in the column `by_column`. Gaps are under None. A figure
        that a subgroup has too few rows for is NaN.
    checks : dict of Assessment
        For a subgroup, and for a result that has some, those that apply of "actual", "predicted",
        "calibration" (their difference) and "flagged". The last two are attributes too.
    last_period : Assessment or None
        For forward splits, the score of repeating the last known period.
    """

    estimate: float
    low: float
    high: float
    level: float
    method: str
    metric: str
    target: str
    notes: list[str]
    predictions: Array
    alternatives: dict[str, "Assessment"] = field(default_factory=dict, kw_only=True)
    scope: str = field(default="", kw_only=True)
    others: tuple["Assessment", ...] = field(default=(), kw_only=True)
    rows: int = field(default=0, kw_only=True)
    by: dict[Any, "Assessment"] = field(default_factory=dict, kw_only=True)
    by_column: str = field(default="", kw_only=True)
    checks: dict[str, "Assessment"] = field(default_factory=dict, kw_only=True)
    last_period: "Assessment | None" = field(default=None, kw_only=True)
    held_out: HeldOut | None = field(default=None, kw_only=True)
    tested: Tested | None = field(default=None, kw_only=True)

    @property
    def metrics(self) -> dict[str, "Assessment"]:
        return {each.metric: each for each in (self, *self.others)}

    @property
    def calibration(self) -> "Assessment | None":
        return self.checks.get("calibration")

    @property
    def flagged(self) -> "Assessment | None":
        return self.checks.get("flagged")

    def __getitem__(self, metric: str) -> "Assessment":
        if metric not in self.metrics:
            raise unknown("metric of this assessment", metric, self.metrics)
        return self.metrics[metric]

    def scopes(self) -> list["Assessment"]:
        return [self, *self.alternatives.values()]

    def _headlines(self) -> list[str]:
        results = [each for metric in (self, *self.others) for each in metric.scopes()]
        lines = []
        for each in results:
            lines.append(f"{each._headline()} {each.scope}".rstrip())
            if each.last_period is not None:
                lines.append(f"  against {each.last_period._figures()} for repeating the last period")
        return lines

    def subgroup_table(self, metric: str | None = None) -> list[list[str]]:
        """Return a header and a line of text for each subgroup, by default in the first metric."""
        if not self.by:
            raise RiskminError(f"This assessment has no subgroups: make it with {setting('by')}.")
        return layout.subgroup_cells(self if metric is None else self[metric])

    def to_frame(self) -> "pl.DataFrame":
        """Return a Polars frame with a row for each metric, check, scope and subgroup.

        Its columns are `metric`, `scope`, `estimate`, `low`, `high` and `rows`. With subgroups, `subgroup`
        comes first, and is null for all rows together.
        """
        import polars as pl

        lines = []
        named: list[tuple[str | None, Assessment]] = [(None, self)]
        named += [(layout.subgroup_name(value), part) for value, part in self.by.items()]
        for name, part in named:
            results = [each for metric in part.metrics.values() for each in metric.scopes()]
            scoped = [(each.scope, each) for each in (*results, *part.checks.values())]
            scoped += [
                ("last period", each.last_period) for each in part.metrics.values() if each.last_period
            ]
            lines += [
                (name, each.metric, scope, each.estimate, each.low, each.high, each.rows)
                for scope, each in scoped
            ]
        schema: dict[str, Any] = dict.fromkeys(["subgroup", "metric", "scope"], pl.String)
        schema |= dict.fromkeys(["estimate", "low", "high"], pl.Float64) | {"rows": pl.Int64}
        frame = pl.DataFrame(lines, schema, orient="row").fill_nan(None)
        return frame if self.by else frame.drop("subgroup")

    def without_rows(self) -> "Assessment":
        """Return what a model file keeps: the figures, but none of a subgroup, which may be one person."""
        about = (self.level, self.method, self.metric, self.target, self.notes)
        return Assessment(
            *(self.estimate, self.low, self.high, *about, self.predictions[:0].copy()),
            alternatives={kind: each.without_rows() for kind, each in self.alternatives.items()},
            scope=self.scope,
            rows=self.rows,
            last_period=self.last_period,
            others=tuple(each.without_rows() for each in self.others),
        )

    def _headline(self) -> str:
        return f"{self.metric} {self._figures()}"

    def _figures(self) -> str:
        interval = f"{100 * self.level:g}% interval {self.low:.4g} to {self.high:.4g}"
        return f"{self.estimate:.4g} ({interval}, {self.method})"

    def targets(self, opening: str) -> list[str]:
        """Say what each figure estimates. `opening` stands for one that is alone."""
        if not self.scope or all(each.target == self.target for each in self.scopes()):
            return [f"{opening} estimates {self.target}."]
        return [f"The figure {each.scope} estimates {each.target}." for each in self.scopes()]

    def _remarks(self) -> list[str]:
        notes = dict.fromkeys(note for each in (self, *self.others) for note in each.notes)
        return [*self.targets("This"), *layout.subgroup_remarks(self), *(f"Note: {note}" for note in notes)]

    def __repr__(self) -> str:
        remarks = (textwrap.fill(remark, 100, subsequent_indent="  ") for remark in self._remarks())
        table = layout.as_lines(self.subgroup_table()) if self.by else []
        return printable("\n".join([*self._headlines(), *table, *remarks]))

    def _repr_html_(self) -> str:
        tables = [layout.metric_cells(self)]
        if self.by:
            tables.append(self.subgroup_table())
        remarks = "<br>".join(map(html.escape, self._remarks()))
        headline = html.escape(f"{self._headline()} {self.scope}".rstrip())
        return f"<p><strong>{headline}</strong></p>{''.join(map(layout.as_html, tables))}<p>{remarks}</p>"


@dataclass(frozen=True, eq=False, repr=False)
class Comparison(Assessment):
    """The first model's score less the second's, with the attributes of an `Assessment`.

    Attributes
    ----------
    p_value : float
        Two-sided, against no difference. It is below 1 − level when the interval excludes zero.
    predictions : ndarray
        The held-out scores of the two models, stacked along a new first axis.
    """

    p_value: float

    def _headline(self) -> str:
        return f"{self.metric} of a minus b {self._figures()}, p = {self.p_value:.2g}"

    def _remarks(self) -> list[str]:
        return [*map(_verdict, self.scopes()), *super()._remarks()]


def _verdict(difference: Assessment) -> str:
    verdict = "The data do not show which model is better"
    if difference.low > 0 or difference.high < 0:
        first_wins = (difference.estimate > 0) == kind_of(difference.metric).higher_is_better
        verdict = f"Model {'a' if first_wins else 'b'} is better"
    return f"{verdict} {difference.scope}".rstrip() + "."
