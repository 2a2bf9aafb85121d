"""The files that `riskmin fit` writes."""

from pathlib import PurePath

from riskmin.cli import printing
from riskmin.errors import RiskminError
from riskmin.io.atomic import atomic_write, check_output
from riskmin.io.model_file import save
from riskmin.io.privacy import privacy_notes
from riskmin.workflow.fitting import FitResult
from riskmin.workflow.notes import warnings_as_notes


def check_outputs(data: str | None, out: str | None, report: str | None) -> None:
    """Refuse outputs that could not be written, before the fit is spent on them."""
    taken = [] if data is None else ["/dev/stdin" if data == "-" else data]
    for path in (out, report):
        if path == "-":
            raise RiskminError("A model or a report cannot go to standard output: give it a file name.")
        if path is not None:
            check_output(path, taken)
            taken.append(path)


def write_outputs(result: FitResult, out: str | None, report: str | None, source: str | None) -> None:
    """Save the model, then the report, which names its `source`."""
    if out is not None:
        save(result.estimator, out)
        printing.notes(privacy_notes(result.model, out))
    if report is not None:
        from riskmin.report import render_report

        data = result.data
        if result.assessment is None:
            raise RiskminError("The report is about the error on new data, and there is no estimate of it.")
        with warnings_as_notes([]):  # Its refits repeat the warnings that are among the notes already.
            page = render_report(
                result.estimator,
                data.X,
                data.y,
                target=data.origin.target.name,
                assessment=result.assessment,
                training_error=result.training_error,
                baseline=result.baseline,
                notes=result.notes,
                name="standard input" if source == "-" else PurePath(source or "").name,
                positive=result.focus.label,
                **{name: values for name, values in data.side.items() if name != "time"},
            )
        with atomic_write(report) as file:
            file.write(page.encode())
