"""The job behind `riskmin infer`."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import polars as pl
from sklearn.pipeline import Pipeline

from riskmin import inference
from riskmin._names import unknown
from riskmin.cli.after_inference import AfterFlags, write_rows
from riskmin.cli.parts import parse_loss, parse_penalty
from riskmin.cli.survival import SurvivalFlags, table_text
from riskmin.errors import RiskminError, SeparationError
from riskmin.estimators.erm import ERMClassifier, ERMRegressor
from riskmin.estimators.survival import ERMSurvival
from riskmin.inference.formats import FORMATS
from riskmin.inference.regression import regress_rows
from riskmin.inference.weights import are_shares, check_weight_kind
from riskmin.io.files import read_file
from riskmin.io.source import ReadOptions
from riskmin.tables import limits
from riskmin.tables.missing import REAL
from riskmin.tables.roles import Roles
from riskmin.tables.sparse import SparseTable
from riskmin.tables.table import Table
from riskmin.tables.training import TrainingData, training_data
from riskmin.workflow.notes import separation_message, warnings_as_notes

_AGAINST_SEPARATION = "use --penalty firth with the logistic loss, leave out a column, or use `riskmin fit`"


@dataclass(frozen=True)
class InferFlags:
    """The flags that say what to estimate, and how to show it."""

    formula: str | None
    losses: Sequence[str]
    penalties: Sequence[str]
    cov: str | None
    groups: Sequence[str]
    lags: int | None
    of: Sequence[str]
    learner: str | None
    seed: int
    margins: bool
    test: str | None
    format: str | None
    weight_kind: str | None = None
    after: AfterFlags = field(default_factory=AfterFlags, kw_only=True)
    survival: SurvivalFlags = field(default_factory=SurvivalFlags, kw_only=True)

    @property
    def kind(self) -> str:
        typed = self.cov or "auto"
        return next((name for name in inference.COVARIANCES if name.lower() == typed.lower()), typed)


@dataclass(frozen=True)
class Tables:
    """The regression table, the marginal effects and the test if asked for, and the notes of all."""

    coefficients: inference.Inference
    margins: inference.Estimates | None
    test: inference.WaldTest | None
    notes: list[str]
    comparison: inference.ModelTest | None = field(default=None, kw_only=True)
    hazards: pl.DataFrame | None = field(default=None, kw_only=True)
    curves: pl.DataFrame | None = field(default=None, kw_only=True)
    exponentiate: bool = field(default=False, kw_only=True)
    labels: dict[str, str] = field(default_factory=dict, kw_only=True)

    def to_dict(self) -> dict[str, Any]:
        content = self.coefficients.to_dict() | ({"margins": self.margins.to_dict()} if self.margins else {})
        if self.test:
            content["test"] = {name: getattr(self.test, name) for name in ("statistic", "df", "p_value")}
        if self.comparison:
            content["anova"] = self.comparison.to_dict()
        for key, frame in (("test_hazards", self.hazards), ("survival", self.curves)):
            if frame is not None:
                content[key] = frame.to_dict(as_series=False)
        return content | {"notes": self.notes}

    def text(self, format: str | None) -> str:
        if self.exponentiate or self.labels:
            format = format or "text"
        shown: list[Any] = [self.coefficients, self.margins]
        if format:
            shown = [
                inference.tabulate(
                    self.coefficients, format, exponentiate=self.exponentiate, labels=self.labels
                ),
                self.margins and inference.tabulate(self.margins, format, labels=self.labels),
            ]
        shown += [self.test, self.comparison]
        for title, frame in (("Test of proportional hazards", self.hazards), ("Survival", self.curves)):
            if frame is not None:
                shown.append(table_text(title, frame, format))
        return "\n\n".join(map(str, filter(None, shown)))


def infer(path: str, options: ReadOptions, roles: Roles, question: InferFlags) -> Tables:
    """Fit a linear model without a penalty to the complete rows of a file, or estimate partial effects."""
    _check(roles, question)
    after = question.after
    after.check(path, question.formula is not None)
    question.survival.check(question.formula is not None)
    at = after.values()
    labels = after.readable_names()
    loss = parse_loss(question.losses, roles, question.formula)
    penalty = parse_penalty(question.penalties, "none")
    notes: list[str] = []
    with warnings_as_notes(notes):
        if question.formula is not None:
            result, comparison, curves = _by_formula(path, options, roles, question, loss, penalty, notes)
        else:
            result = _by_target(path, options, roles, question, loss, penalty, notes)
            comparison = curves = None
        effects = hazards = None
        if question.survival.test_hazards:
            hazards = result.test_hazards(question.survival.transform or "km")
        if question.margins:
            effects = result.marginal_effects(at=at)
        elif at:
            effects = result.average_predictions(at)
        after.draw(result)
    notes += [*result.notes, *(effects.notes if effects else ())]
    test = None if question.test is None else result.test(question.test)
    if question.format is None:  # They go to standard error. A table to publish keeps them as footnotes too.
        result = replace(result, notes=[])
        effects = effects and replace(effects, notes=[])
    return Tables(
        result,
        effects,
        test,
        list(dict.fromkeys(notes)),
        comparison=comparison,
        hazards=hazards,
        curves=curves,
        exponentiate=after.exponentiate,
        labels=labels,
    )


def _check(roles: Roles, question: InferFlags) -> None:
    check_weight_kind(question.weight_kind, "weights" in roles.side)
    if question.format is not None and question.format.lower() not in FORMATS:
        raise unknown("--format", question.format, FORMATS)
    if question.formula is not None and (roles.target or roles.columns or roles.drop or question.of):
        raise RiskminError("A formula names its own columns: leave out --target, --columns, --drop and --of.")
    if question.formula is not None and roles.side.keys() & {"event", "start", "strata"}:
        raise RiskminError(
            "In a formula, Cox's model is 'Surv(time, event) ~ a + b | strata', or has Surv(start, stop, "
            "event): leave out --event, --start and --strata."
        )
    if question.formula is None and not question.of and question.learner:
        raise RiskminError("A --learner is for partial effects: name their columns with --of.")
    if question.of and (question.losses or question.penalties or question.cov or question.lags or roles.side):
        raise RiskminError(
            "Partial effects are linear, with robust or clustered errors: leave out --loss, --penalty, "
            "--cov, --lags, --weights, --offset, --exposure and --event."
        )


def _by_formula(
    path: str,
    options: ReadOptions,
    roles: Roles,
    question: InferFlags,
    loss: Any,
    penalty: Any,
    notes: list[str],
) -> tuple[inference.Inference, inference.ModelTest | None, pl.DataFrame | None]:
    """Return the table, the test against any smaller model and any curves, and write the files of rows."""
    from riskmin.cli.formula_file import FormulaFile  # formulaic and pandas are slow to load.

    text = question.formula or ""
    after = question.after
    file = FormulaFile(path, options, roles, text, question.groups, loss, notes)

    def fit(rows: Any) -> inference.Inference:
        try:
            return regress_rows(rows, loss, penalty, question.kind, question.lags, 0.95, question.weight_kind)
        except SeparationError as error:
            raise separation_message(error, file.rows.written, (), _AGAINST_SEPARATION) from None

    result = fit(file.formula_rows(text))
    comparison = None
    if after.against is not None:
        try:
            smaller = file.formula_rows(after.against, only=result.positions)
        except RiskminError as error:
            raise RiskminError(f"--against takes a formula of the columns of --formula. {error}") from None
        comparison = inference.anova(fit(smaller), result)
    if after.predict is not None and after.out is not None:
        write_rows(file.predict(result, after.predict), after.out)
    if after.diagnostics is not None:
        write_rows(file.diagnostics(result), after.diagnostics)
    asked = question.survival
    curves = None
    if asked.curves is not None:
        curves = file.survival(result, asked.curves, asked.times, asked.band)
    return result, comparison, curves


def _by_target(
    path: str,
    options: ReadOptions,
    roles: Roles,
    question: InferFlags,
    loss: Any,
    penalty: Any,
    notes: list[str],
) -> inference.Inference:
    source = read_file(path, options, [*roles.hints(), *question.of, *question.groups])
    table: Table = source.table if isinstance(source, SparseTable) else source
    groups = table.columns(question.groups, "groups")
    if len(groups) > 1:
        raise RiskminError("To cluster in two ways, give the model as a --formula.")
    if not roles.target and not isinstance(source, SparseTable):
        raise RiskminError('Name the outcome with --target, or give a --formula such as "y ~ a + b".')
    roles = replace(roles, side={**roles.side, **dict(zip(["groups"], groups, strict=False))})
    of = table.columns(question.of, "of") if not isinstance(source, SparseTable) else list(question.of)
    roles = replace(roles, columns=[*of, *roles.columns] if roles.columns else ())
    data = _read(source, options, roles, parse_loss(["squared"], roles) if of else loss)
    notes += data.notes  # Reading has dealt with the codes for "missing", so the numbers left are real.
    X = data.X if isinstance(data.X, pl.DataFrame) else _named_features(data, bool(of))
    if of:
        result = inference.partial_effect(
            X, data.y, of, question.learner or "lasso", random_state=question.seed, missing=REAL, **data.side
        )
        return replace(result, dropped=result.dropped + data.skipped)
    classifies = data.task == "classification" or are_shares(loss, data.y)
    model: Any = (ERMClassifier if classifies else ERMRegressor)(loss=loss, penalty=penalty)
    if data.task == "survival":
        model = ERMSurvival(penalty=penalty, ties=loss.ties)
    if X is data.X:
        model = Pipeline([("encoder", data.encoder()), ("model", model)])
    try:
        result = inference.infer(
            model,
            X,
            data.y,
            cov=question.kind,
            lags=question.lags,
            weight_kind=question.weight_kind,
            missing=REAL,
            **data.side,
        )
    except SeparationError as error:
        raise separation_message(error, data.places, (), _AGAINST_SEPARATION) from None
    return replace(result, dropped=result.dropped + data.skipped)


def _read(source: Table | SparseTable, options: ReadOptions, roles: Roles, loss: Any) -> TrainingData:
    def two_classes(column: pl.Series, notes: list[str]) -> str:
        numbers = column.dtype == pl.Float64
        if numbers and are_shares(loss, column.to_numpy()):
            return "regression"
        if getattr(loss, "task", None) == "regression":
            return "regression" if numbers or column.n_unique() != 2 else "classification"
        return "regression" if loss == "auto" and numbers and column.n_unique() != 2 else "classification"

    data = training_data(
        source, roles, "survival" if "event" in roles.side else two_classes, options, splits=False
    )
    if data.task == "classification" and getattr(loss, "task", None) == "regression":
        # The linear probability model of a target such as No and Yes.
        no, yes = data.origin.labels
        note = f"Coded the target as 1 for {yes!r} and 0 for {no!r}."
        return replace(data, y=(data.y == yes).astype(float), task="regression", notes=[*data.notes, note])
    return data


def _named_features(data: TrainingData, selecting: bool) -> pl.DataFrame:
    """Return LIBSVM's features under their own indices."""
    rows, width = data.X.shape
    if (width >= rows and not selecting) or rows * width > limits.CELLS:
        raise RiskminError(
            f"{width:,} features are too many for inference on {rows:,} rows: use `riskmin fit`."
        )
    return pl.DataFrame(data.X.toarray(), list(map(str, data.origin.feature_numbers(width))), orient="row")
