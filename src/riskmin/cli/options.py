"""The arguments and flags, each declared once for all the commands that take it."""

from collections.abc import Callable
from inspect import Parameter, Signature, signature
from typing import Annotated, Any

import typer


def _flag(name: str, metavar: str, text: str) -> Any:
    return typer.Option(name, metavar=metavar, help=text, show_default=False)


def _switch(name: str, text: str) -> Any:
    return typer.Option(name, help=text)


_DATA = "A CSV, TSV, xlsx, Parquet or LIBSVM file, gzipped or not, or - for standard input."
Data = Annotated[str, typer.Argument(metavar="DATA", help=_DATA, show_default=False)]
OptionalData = Annotated[str | None, typer.Argument(metavar="DATA", help=_DATA, show_default=False)]
Model = Annotated[str, typer.Argument(metavar="MODEL", help="A file from `fit --out`.", show_default=False)]
Example = Annotated[str | None, _flag("--example", "NAME", "Built-in data: diabetes or breast-cancer.")]

Task = Annotated[
    str | None, _flag("--task", "TASK", "classification or regression, for a target like 1, 2, 3.")
]
Keep = Annotated[list[str] | None, _flag("--keep", "COLUMN", "Copy these input columns to the output.")]
Interval = Annotated[
    float | None,
    _flag("--interval", "LEVEL", "Add a range, low to high, such as 0.9 for 90% of the targets."),
]
Explain = Annotated[int | None, _flag("--explain", "N", "Add each row's N strongest reasons, by column.")]
ReasonsOut = Annotated[str | None, _flag("--out", "FILE", "Write each row's reason, as CSV, TSV or Parquet.")]
Strict = Annotated[
    bool, _switch("--strict", "Exit with 3 if a column has drifted or too many rows are unusual.")
]
ExportOut = Annotated[str, _flag("--out", "FILE", "A name that ends in .onnx or .sql.")]

# Lists, so that a second --loss or --penalty is refused instead of replacing the first.
Loss = Annotated[
    list[str] | None,
    _flag(
        "--loss",
        "NAME",
        "squared, absolute, huber, pinball, epsilon_insensitive, poisson, gamma, tweedie, "
        "negative_binomial, logistic, probit, ordinal, hinge or squared_hinge; with --event, cox. "
        "Parameters go as pinball:quantile=0.9.",
    ),
]
Hypothesis = Annotated[
    list[str] | None,
    _flag(
        "--hypothesis",
        "NAME",
        "linear, rbf, poly, laplacian, adaptive, spline, trees, nystroem or precomputed, as in "
        "rbf:gamma=0.1. Repeat to compare.",
    ),
]
Members = Annotated[
    list[str] | None,
    _flag("--members", "NAMES", "What the automatic model may blend: linear, additive, kernels, trees."),
]
Monotone = Annotated[
    list[str] | None,
    _flag(
        "--monotone",
        "COLUMN=SIGN",
        "1 if the prediction may never fall in it, -1 if never rise. Repeat for more.",
    ),
]
By = Annotated[str | None, _flag("--by", "COLUMN", "Add the error and the calibration for each value here.")]
Horizon = Annotated[
    str | None,
    _flag("--horizon", "SPAN", "With --time: how far ahead to predict, in its units or as 12h, 7d or 4w."),
]
Penalty = Annotated[
    list[str] | None,
    _flag(
        "--penalty",
        "NAME",
        "l2 (default), l1, elasticnet, group, roughness, firth or none. Bounds go as elasticnet:lower=0.",
    ),
]
Likelihood = Annotated[
    list[str] | None,
    _flag(
        "--loss",
        "NAME",
        "squared, logistic, probit, ordinal, poisson, negative_binomial, gamma, tweedie or "
        "pinball:quantile=Q.",
    ),
]
Firth = Annotated[
    list[str] | None, _flag("--penalty", "NAME", "none (default), or firth against separation.")
]
Alpha = Annotated[
    list[float] | None,
    _flag("--alpha", "NUMBER", "The penalty's weight. Once: no tuning. Repeated: the grid."),
]
NoStandardize = Annotated[bool, _switch("--no-standardize", "Penalize columns in their own units.")]
Folds = Annotated[str | None, _flag("--cv", "FOLDS", "Folds for tuning: a count (usually 5), or loo.")]
Metric = Annotated[
    list[str] | None,
    _flag(
        "--metric",
        "NAME",
        "mse, rmse, mae or r2; error, balanced_error, cost, log_loss, brier, auc, average_precision, "
        "precision, recall or f1; concordance; or loss. Repeat, or use commas: the first leads.",
    ),
]
Cost = Annotated[
    list[str] | None,
    _flag(
        "--cost", "LABEL=COST", "What missing a row of this class costs; any other costs 1. Repeat for more."
    ),
]
Positive = Annotated[str | None, _flag("--positive", "LABEL", "The class that recall and precision are for.")]
Probability = Annotated[bool, _switch("--probability", "Calibrate probabilities, under any loss.")]
Rule = Annotated[str | None, _flag("--rule", "RULE", "min (default), or 1se for a simpler model.")]
Assess = Annotated[
    str,
    _flag(
        "--assess",
        "METHOD",
        "auto (default) or none. holdout, corrected-t, kfold, bates and forward repeat the whole fit.",
    ),
]
MaxTime = Annotated[float | None, _flag("--max-time", "SECONDS", "Stop each fit after this long.")]
Seed = Annotated[int, _flag("--seed", "N", "Seeds every split. Default: 0.")]
Jobs = Annotated[int | None, _flag("--jobs", "N", "Threads. Default: all cores.")]
Scheduler = Annotated[
    str | None,
    _flag(
        "--scheduler", "ADDRESS", "Work on a Dask cluster, or on local. DATA may then be a Parquet folder."
    ),
]
WorkerRows = Annotated[
    int | None,
    _flag("--worker-rows", "N", "The rows of a folder that one task holds. Default: as many as suit 2 GB."),
]
Covariance = Annotated[
    str | None, _flag("--cov", "KIND", "auto, observed, expected, HC0 to HC3, HAC, cluster or CR2.")
]
WeightKind = Annotated[str | None, _flag("--weight-kind", "KIND", "frequency, sampling or precision.")]
Formula = Annotated[
    str | None,
    _flag(
        "--formula", "TEXT", "Such as 'log(y) ~ a * b | firm + year', or with instruments 'y ~ a | x ~ z'."
    ),
]
Clusters = Annotated[
    list[str] | None, _flag("--groups", "COLUMN", "Cluster the errors by this. Repeat for two ways.")
]
Lags = Annotated[int | None, _flag("--lags", "N", "For --cov HAC.")]
Of = Annotated[
    list[str] | None,
    _flag("--of", "COLUMN", "Give the partial effect of these, with all others as controls."),
]
Learner = Annotated[str | None, _flag("--learner", "NAME", "For --of: lasso (default) or auto.")]
Test = Annotated[str | None, _flag("--test", "TEXT", "Test a term, or restrictions such as 'a = b, c = 0'.")]
Format = Annotated[
    str | None, _flag("--format", "NAME", "A table to publish: text, markdown, html or latex.")
]
At = Annotated[
    list[str] | None,
    _flag(
        "--at", "NAME=VALUES", "Add the mean prediction at age=30,50 or at mean; with --margins, the effects."
    ),
]
Against = Annotated[str | None, _flag("--against", "FORMULA", "Test against this smaller model.")]
Predict = Annotated[str | None, _flag("--predict", "FILE", "Write these rows' means and intervals to --out.")]
Diagnostics = Annotated[
    str | None, _flag("--diagnostics", "FILE", "Write each row's residuals and leverage.")
]
Plot = Annotated[str | None, _flag("--plot", "FILE", "Draw the coefficients, as .png, .pdf or .svg.")]
Along = Annotated[str | None, _flag("--along", "COLUMN", "Draw them along its levels, as an event study.")]
Exponentiate = Annotated[bool, _switch("--exponentiate", "Show odds, rate or hazard ratios.")]
Labels = Annotated[list[str] | None, _flag("--label", "NAME=TEXT", "A readable name. Repeat for more.")]
Margins = Annotated[bool, _switch("--margins", "Add average marginal effects.")]
TestHazards = Annotated[bool, _switch("--test-hazards", "For Cox's model: test proportional hazards.")]
Transform = Annotated[
    str | None,
    _flag("--transform", "SCALE", "That test's scale of time: km (default), rank, identity or log."),
]
Curves = Annotated[
    str | None, _flag("--survival", "FILE", "For Cox's model: add these rows' survival curves.")
]
Times = Annotated[list[str] | None, _flag("--times", "T,T", "Give survival curves at these times.")]
Band = Annotated[str, _flag("--band", "SCALE", "The scale of a curve's band: log (default) or log-log.")]
Arms = Annotated[str | None, _flag("--groups", "COLUMN", "A curve for each value, and the log-rank test.")]
CurvePlot = Annotated[str | None, _flag("--plot", "FILE", "Draw the curves in a .png, .svg or .pdf file.")]

ModelOut = Annotated[str | None, _flag("--out", "MODEL", "Save the model here.")]
TableOut = Annotated[str | None, _flag("--out", "FILE", "A .csv, .tsv, .gz or .parquet file to write.")]
Report = Annotated[str | None, _flag("--report", "FILE.html", "Write a page that explains the model.")]
Json = Annotated[bool, _switch("--json", "Print one JSON object.")]

_LISTS = {
    "columns": "Use only these. Repeat, or use commas.",
    "drop": "Leave these out. Repeat, or use commas.",
    "categorical": "Read these as categories, exactly as spelled.",
}
# A new role for a column is a line here, a line in tables.roles.SIDES, and its name where a command takes it.
_SINGLES = {
    "target": "The column to predict.",
    "groups": "Rows with the same value here belong together.",
    "weights": "How many copies each row counts for.",
    "offset": "A known part of each row's score, with a coefficient of 1.",
    "exposure": "Each row's time or size, for a rate: its log is the offset.",
    "time": "Dates or numbers that order the rows. A fit is tuned and assessed on later ones.",
    "event": "1 for an event and 0 if censored. The target is then the time, and the model is Cox's.",
    "start": "With --event: a row is at risk only after this time, and up to the target.",
    "strata": "With --event: each value here has a baseline hazard of its own.",
}
SURVIVAL = ("event", "start", "strata")
OFFSETS = ("offset", "exposure")
SCORING = ("target", "groups", "weights", *OFFSETS)
LEARNING = (*SCORING, *_LISTS)

_HEADER = "The line with the column names; 0 if there is none."
_READING = {
    "sheet": Annotated[str | None, _flag("--sheet", "NAME", "The sheet of a workbook, by name or number.")],
    "header": Annotated[int | None, typer.Option("--header", metavar="LINE", min=0, help=_HEADER)],
    "separator": Annotated[
        str | None, _flag("--separator", "CHARACTER", "Between fields, such as ';' or tab.")
    ],
    "decimal": Annotated[str | None, _flag("--decimal", "MARK", "The decimal mark: . or ,")],
    "date_order": Annotated[
        str | None, _flag("--date-order", "ORDER", "dmy or mdy, for dates like 01/02/2024.")
    ],
    "missing": Annotated[
        list[str] | None,
        _flag(
            "--missing",
            "CODE",
            "A code for a missing value, such as -999, or COLUMN=CODE. Repeat for more. COLUMN=none says "
            "that a column's other numbers are real, and none says so of all.",
        ),
    ],
    "encoding": Annotated[str | None, _flag("--encoding", "NAME", "If not UTF-8, UTF-16 or Windows-1252.")],
}


def reads_table(*roles: str) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Give a command the flags for these roles and for reading a file, as its `roles` and `reading`."""
    flags = {
        role: Annotated[list[str] | None, _flag(f"--{role}", "COLUMN", _LISTS[role])]
        if role in _LISTS
        else Annotated[str | None, _flag(f"--{role}", "COLUMN", _SINGLES[role])]
        for role in roles
    } | _READING

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        def run(**arguments: Any) -> None:
            from riskmin.io.source import ReadOptions
            from riskmin.tables.roles import SIDES, Roles

            reading = ReadOptions(**{name: arguments.pop(name) for name in _READING})
            named = {role: name for role in roles if (name := arguments.pop(role))}
            side = {role: named.pop(role) for role in SIDES if role in named}
            command(**arguments, roles=Roles(**named, side=side), reading=reading)

        own = [each for each in signature(command).parameters.values() if each.kind != each.KEYWORD_ONLY]
        added = [
            Parameter(name, Parameter.KEYWORD_ONLY, default=None, annotation=flags[name]) for name in flags
        ]
        run.__name__ = command.__name__
        run.__doc__ = command.__doc__
        by_name = [each.replace(kind=Parameter.KEYWORD_ONLY) for each in own + added]
        by_name.sort(key=lambda each: each.name != "target")  # The help leads with the flag that all need.
        run.__signature__ = Signature(by_name)  # type: ignore[attr-defined]
        run.__annotations__ = {each.name: each.annotation for each in own + added}
        return run

    return decorate
