"""The sub-commands: each gathers its arguments, calls one job, and prints the result."""

import os
from contextlib import ExitStack
from typing import TYPE_CHECKING, Annotated

import typer

from riskmin import __version__
from riskmin.cli import options as o
from riskmin.cli import theory
from riskmin.errors import RiskminError

if TYPE_CHECKING:
    from riskmin.io.source import ReadOptions
    from riskmin.tables.roles import Roles

# Plain help and plain tracebacks: loading Rich for them would double the start-up time.
app = typer.Typer(
    help="Fit a tuned model to a table, and say honestly how well it predicts.\n\n"
    "Try: riskmin fit --example diabetes",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
app.add_typer(theory.app, name="theory")


def _show_version(asked: bool) -> None:
    if asked:
        print(f"riskmin {__version__}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    pass


@app.command()
@o.reads_table(*o.LEARNING, "time", *o.SURVIVAL)
def fit(
    data: o.OptionalData = None,
    example: o.Example = None,
    task: o.Task = None,
    loss: o.Loss = None,
    members: o.Members = None,
    monotone: o.Monotone = None,
    hypothesis: o.Hypothesis = None,
    penalty: o.Penalty = None,
    alpha: o.Alpha = None,
    no_standardize: o.NoStandardize = False,
    cv: o.Folds = None,
    metric: o.Metric = None,
    rule: o.Rule = None,
    assess: o.Assess = "auto",
    by: o.By = None,
    horizon: o.Horizon = None,
    seed: o.Seed = 0,
    jobs: o.Jobs = None,
    max_time: o.MaxTime = None,
    scheduler: o.Scheduler = None,
    worker_rows: o.WorkerRows = None,
    out: o.ModelOut = None,
    report: o.Report = None,
    json: o.Json = False,
    cost: o.Cost = None,
    positive: o.Positive = None,
    probability: o.Probability = False,
    *,
    roles: "Roles",
    reading: "ReadOptions",
) -> None:
    """Tune a model, fit it, and estimate its error on new data.

    DATA and --target are enough: the automatic model then blends linear, additive, kernel and tree members.
    Any of --hypothesis, --penalty, --alpha, --no-standardize, --cv, --rule and --max-time gives one model
    in its place.
    """
    from riskmin.cli import folders, outputs, parts, printing
    from riskmin.cluster.connection import connect
    from riskmin.cluster.shards import WORKER_BYTES
    from riskmin.io import examples, partitions
    from riskmin.workflow import fitting
    from riskmin.workflow.recipe import Recipe

    metrics = parts.parse_names(metric)
    shaping = (hypothesis, penalty, alpha, no_standardize, cv, rule, max_time is not None)
    recipe = Recipe(
        loss=parts.parse_loss(loss or [], roles),
        hypotheses=[parts.parse_hypothesis(text) for text in dict.fromkeys(hypothesis or [])],
        penalty=parts.parse_penalty(penalty or [], "l2"),
        alphas=alpha or [],
        standardize=not no_standardize,
        cv=int(cv) if cv is not None and cv.isdecimal() else cv,
        metric=next(iter(metrics), None),
        rule=rule,
        assess=assess,
        seed=seed,
        jobs=jobs,
        max_time=max_time,
        others=metrics[1:],
        costs=parts.parse_costs(cost),
        positive=positive,
        probability=probability,
        automatic=not any(shaping),
        members=parts.parse_names(members),
        monotone=parts.parse_monotone(monotone),
        horizon=horizon,
        worker_rows=worker_rows,
    )
    outputs.check_outputs(data, out, report)
    if report is not None and assess == "none":
        raise RiskminError("The report is about the error on new data: leave out --assess none.")
    if (by or horizon) and assess == "none":
        raise RiskminError("--by and --horizon are about the error on new data: leave out --assess none.")
    if horizon is not None and "time" not in roles.side:
        raise RiskminError("--horizon needs --time: name the column that orders the rows.")
    folder = data if data is not None and example is None and os.path.isdir(data) else None
    if folder and scheduler is None:
        raise RiskminError(
            f"{folder!r} is a folder: name a file, or add --scheduler local for Parquet files."
        )
    if worker_rows is not None and not (folder and recipe.automatic):
        raise RiskminError("--worker-rows is for the automatic model on a Parquet folder: leave it out.")
    if folder:
        folders.check_flags(recipe, roles, by, report)
    with ExitStack() as stack:
        if scheduler is not None:
            import joblib

            stack.enter_context(connect(scheduler, jobs, WORKER_BYTES if folder and recipe.automatic else 1))
            stack.enter_context(joblib.parallel_config(backend="dask"))
        if folder:
            opened = partitions.open_folder(
                folder, roles, recipe.task(task), reading, recipe.automatic, not recipe.has_alpha
            )
            result = fitting.fit_partitions(*opened, recipe, printing.notes)
        else:
            training, subgroups = examples.load_training_data(
                data, example, roles, recipe.task(task), reading, recipe.takes_any_column, by
            )
            printing.notes(training.notes)  # Before the wait, since one may be a reason to start again.
            result = fitting.fit(training, recipe, printing.notes, subgroups)
    try:
        outputs.write_outputs(result, out, report, example or data)
    finally:  # A full disk should not cost the figures too.
        printing.fit_result(result, json)


@app.command()
@o.reads_table(*o.OFFSETS)
def predict(
    model: o.Model,
    data: o.Data,
    out: o.TableOut = None,
    keep: o.Keep = None,
    interval: o.Interval = None,
    explain: o.Explain = None,
    *,
    roles: "Roles",
    reading: "ReadOptions",
) -> None:
    """Write a saved model's prediction for each row, as CSV."""
    from riskmin.cli import printing
    from riskmin.io import predictions

    printing.notes(predictions.predict(model, data, reading, roles, keep or (), out, interval, explain))


@app.command()
@o.reads_table(*o.OFFSETS)
def check(
    model: o.Model,
    data: o.Data,
    out: o.ReasonsOut = None,
    keep: o.Keep = None,
    strict: o.Strict = False,
    json: o.Json = False,
    *,
    roles: "Roles",
    reading: "ReadOptions",
) -> None:
    """Name the unusual rows and drifted columns of new data."""
    from riskmin.cli import checking

    found = checking.check(model, data, reading, roles, keep or (), out, json)
    if strict and (found.drifted or found.too_many):
        raise typer.Exit(checking.ALARM)


@app.command()
def export(model: o.Model, out: o.ExportOut) -> None:
    """Write a saved model as an ONNX graph or an SQL query."""
    from riskmin import exports
    from riskmin.cli import printing
    from riskmin.io.atomic import check_output
    from riskmin.io.model_file import read_model
    from riskmin.io.privacy import privacy_notes

    check_output(out, [model])
    exports.export(loaded := read_model(model), out)
    printing.notes(privacy_notes(loaded, out))


@app.command()
@o.reads_table(*o.SCORING, "time", *o.SURVIVAL)
def evaluate(
    model: o.Model,
    data: o.Data,
    metric: o.Metric = None,
    json: o.Json = False,
    positive: o.Positive = None,
    by: o.By = None,
    *,
    roles: "Roles",
    reading: "ReadOptions",
) -> None:
    """Measure a saved model's error on rows that it has not seen."""
    from riskmin.cli import parts, printing
    from riskmin.io import scoring

    result = scoring.evaluate(model, data, reading, roles, parts.parse_names(metric), positive, by)
    printing.evaluation(result, json)


@app.command()
@o.reads_table(*(role for role in o.LEARNING if role != "groups"), *o.SURVIVAL)
def infer(
    data: o.Data,
    formula: o.Formula = None,
    loss: o.Likelihood = None,
    penalty: o.Firth = None,
    cov: o.Covariance = None,
    groups: o.Clusters = None,
    lags: o.Lags = None,
    weight_kind: o.WeightKind = None,
    of: o.Of = None,
    learner: o.Learner = None,
    seed: o.Seed = 0,
    margins: o.Margins = False,
    test: o.Test = None,
    at: o.At = None,
    against: o.Against = None,
    predict: o.Predict = None,
    out: o.TableOut = None,
    diagnostics: o.Diagnostics = None,
    plot: o.Plot = None,
    along: o.Along = None,
    exponentiate: o.Exponentiate = False,
    label: o.Labels = None,
    test_hazards: o.TestHazards = False,
    transform: o.Transform = None,
    survival: o.Curves = None,
    times: o.Times = None,
    band: o.Band = "log",
    format: o.Format = None,
    json: o.Json = False,
    *,
    roles: "Roles",
    reading: "ReadOptions",
) -> None:
    """Print coefficients with standard errors and tests."""
    from riskmin.cli import inferring, printing
    from riskmin.cli.after_inference import AfterFlags
    from riskmin.cli.survival import SurvivalFlags, parse_times

    question = inferring.InferFlags(
        formula,
        loss or [],
        penalty or [],
        cov,
        groups or [],
        lags,
        of or [],
        learner,
        seed,
        margins,
        test,
        format,
        weight_kind,
        after=AfterFlags(
            at or [], against, predict, out, diagnostics, plot, along, exponentiate, label or []
        ),
        survival=SurvivalFlags(test_hazards, transform, survival, parse_times(times), band),
    )
    printing.inference(inferring.infer(data, reading, roles, question), format, json)


@app.command("kaplan-meier")
@o.reads_table("target", "weights", *o.SURVIVAL)
def kaplan_meier(
    data: o.Data,
    groups: o.Arms = None,
    times: o.Times = None,
    band: o.Band = "log",
    plot: o.CurvePlot = None,
    json: o.Json = False,
    *,
    roles: "Roles",
    reading: "ReadOptions",
) -> None:
    """Estimate survival curves, and test whether groups differ."""
    from riskmin.cli import printing, survival
    from riskmin.cli.after_inference import AfterFlags

    AfterFlags(plot=plot).check(data, has_formula=False)
    curves = survival.estimate(data, reading, roles, groups, band)
    printing.kaplan_meier(curves, survival.parse_times(times), json)
    if plot is not None:
        survival.write_picture(curves, plot)
