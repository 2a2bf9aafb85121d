"""The flags of `riskmin infer` that ask for more than its table, or for that in other words."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import PurePath
from typing import Any

import polars as pl

from riskmin._names import number_or_text
from riskmin.errors import RiskminError
from riskmin.inference import Inference
from riskmin.io.atomic import atomic_write, check_output
from riskmin.io.predictions import check_format, write_table

_PICTURES = ("png", "pdf", "svg")


@dataclass(frozen=True)
class AfterFlags:
    at: Sequence[str] = ()
    against: str | None = None
    predict: str | None = None
    out: str | None = None
    diagnostics: str | None = None
    plot: str | None = None
    along: str | None = None
    exponentiate: bool = False
    labels: Sequence[str] = ()

    def check(self, path: str, has_formula: bool) -> None:
        """Refuse what could not be done, before the fit is spent on it."""
        if not has_formula and (self.against or self.predict or self.diagnostics or self.along):
            raise RiskminError(
                "--against, --predict, --diagnostics and --along need the model as a --formula."
            )
        if (self.predict is None) != (self.out is None):
            raise RiskminError(
                "--predict names new rows, and --out the file for their predictions: give both."
            )
        if self.along and not self.plot:
            raise RiskminError("--along is the axis of a picture: name its file with --plot.")
        if self.plot is not None and _ending(self.plot) not in _PICTURES:
            raise RiskminError(f"Cannot draw into {self.plot!r}: end it in .png, .pdf or .svg.")
        taken = ["/dev/stdin" if each == "-" else each for each in (path, self.predict) if each]
        for output in (self.out, self.diagnostics, self.plot):
            if output == "-":
                raise RiskminError("The table goes to standard output: give the other results file names.")
            if output is not None:
                check_format(output)
                check_output(output, taken)
                taken.append(output)

    def values(self) -> dict[str, list[Any]] | str | None:
        """Return `at`, from such as age=30,50."""
        if list(self.at) == ["mean"]:
            return "mean"
        pairs = _pairs("--at", self.at, "age=30,50")
        return {
            name: [number_or_text(each.strip()) for each in text.split(",")] for name, text in pairs.items()
        } or None

    def readable_names(self) -> dict[str, str]:
        return _pairs("--label", self.labels, "educ=Schooling")

    def draw(self, result: Inference) -> None:
        if self.plot is None:
            return
        from matplotlib.figure import Figure

        from riskmin.plots import coefficients
        from riskmin.plots.estimates import size_for

        figure = Figure(size_for(len(result.names)) if self.along is None else None, layout="constrained")
        coefficients(
            result,
            along=self.along,
            exponentiate=self.exponentiate,
            labels=self.readable_names(),
            ax=figure.add_subplot(),
        )
        write_figure(figure, self.plot)


def write_figure(figure: Any, path: str) -> None:
    with atomic_write(path) as file:
        figure.savefig(file, format=_ending(path), dpi=200)


def write_rows(frame: pl.DataFrame, path: str) -> None:
    with atomic_write(path) as file:
        write_table(frame, file, path)


def _ending(path: str) -> str:
    return PurePath(path).suffix.lower().removeprefix(".")


def _pairs(flag: str, texts: Sequence[str], example: str) -> dict[str, str]:
    """A coefficient's name may hold an =, as town=Bern does, so the last one counts."""
    pairs = {}
    for text in texts:
        name, _, value = (part.strip() for part in text.rpartition("="))
        if not name or not value or name in pairs:
            raise RiskminError(f"Cannot read {flag} {text!r}: give each name once, as in {flag} {example}.")
        pairs[name] = value
    return pairs
