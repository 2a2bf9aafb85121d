"""The table of two-stage least squares, with the strength of its instruments and the tests of its model."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import scipy.linalg

from riskmin._types import Array
from riskmin.inference.analysis import analyse
from riskmin.inference.basis import gram
from riskmin.inference.covariance import sandwich
from riskmin.inference.estimates import Estimates, ModelTest, carry, plain
from riskmin.inference.fitted import Fitted
from riskmin.inference.instruments import TwoStages
from riskmin.inference.result import Inference
from riskmin.tables.words import quoted

_WEAK = 10  # Staiger and Stock's (1997) rule for F: below it, over a tenth of least squares' bias may remain.
_ROUNDING = 1e-12  # A share of an endogenous column's sum of squares that counts as no residual.


@dataclass(frozen=True, eq=False, repr=False)
class InstrumentedInference(Inference):
    """The table of two-stage least squares: the attributes of `Inference`, and these.

    Attributes
    ----------
    instruments : list of str
        The excluded instruments that were used.
    first_stage : dict of float
        For each endogenous column, the F of those instruments, under the table's kind of errors.
    first_stage_estimates : dict of Estimates
        For each endogenous column, the coefficients of its first stage.
    cragg_donald : float
        The classical F of the combination of endogenous columns that the instruments move least.
    sargan : ModelTest or None
        Tests that all instruments give the same answer. None unless they outnumber the endogenous columns.
    wu_hausman : ModelTest or None
        Tests that least squares would do. None if the instruments determine the endogenous columns.
    """

    instruments: list[str] = field(kw_only=True)
    first_stage: dict[str, float] = field(kw_only=True)
    first_stage_estimates: dict[str, Estimates] = field(kw_only=True)
    cragg_donald: float = field(kw_only=True)
    sargan: ModelTest | None = field(kw_only=True)
    wu_hausman: ModelTest | None = field(kw_only=True)

    def to_dict(self) -> dict[str, Any]:
        """Return plain lists and numbers, fit for JSON: what does not exist is None."""
        return super().to_dict() | {
            "instruments": list(self.instruments),
            "first_stage": {name: plain(value) for name, value in self.first_stage.items()},
            "first_stage_estimates": {
                name: table.to_dict() for name, table in self.first_stage_estimates.items()
            },
            "cragg_donald": plain(self.cragg_donald),
            "sargan": self.sargan and self.sargan.to_dict(),
            "wu_hausman": self.wu_hausman and self.wu_hausman.to_dict(),
        }

    def _further_figures(self) -> dict[str, float]:
        figures = {f"first-stage F, {name}": value for name, value in self.first_stage.items()}
        if self.sargan:
            figures["Sargan's p"] = self.sargan.p_value
        return figures

    def _footer(self) -> list[str]:
        strengths = [f"{value:.2f} for {name}" for name, value in self.first_stage.items()]
        if len(strengths) > 1:
            strengths.append(f"Cragg–Donald {self.cragg_donald:.2f}")
        proviso = ", if the rows are independent and of one variance" * (not self._sandwich.from_likelihood)
        return [
            *super()._footer(),
            f"Instruments: {quoted(self.instruments, 12)}",
            f"First-stage F: {', '.join(strengths)}",
            *(f"{test}{proviso}" for test in (self.wu_hausman, self.sargan) if test),
        ]


def analyse_stages(stages: TwoStages, cov: str, lags: int | None, level: float) -> InstrumentedInference:
    """Return the table of the second stage, with the same kind of errors in the first."""
    fit = stages.second
    size = len(stages.excluded)
    covariance = sandwich(fit, cov, lags)
    kind = covariance.kind if covariance.clustered else cov
    strengths = {}
    tables = {}
    for at, stage in zip(stages.endogenous, stages.first, strict=True):
        name = fit.data.names[at]
        strengths[name], tables[name] = _first_stage(stage, size, kind, lags, level)
    residuals = np.array([each.y - each.scores[:, 0] for each in (*stages.first, fit)])
    products = gram(residuals.T, fit.data.weights)
    weakest = _cragg_donald(stages, products[:-1, :-1])
    cautions = list(_about_strength(strengths, weakest))
    table = analyse(fit, covariance, level, cautions)
    return InstrumentedInference(
        **vars(replace(table, _cautions=[*table._cautions, *cautions])),
        instruments=stages.excluded,
        first_stage=strengths,
        first_stage_estimates=tables,
        cragg_donald=weakest,
        sargan=_sargan(stages, residuals[-1], products[-1, -1]),
        wu_hausman=_wu_hausman(stages, products),
    )


def _first_stage(
    stage: Fitted, instruments: int, cov: str, lags: int | None, level: float
) -> tuple[float, Estimates]:
    """Return the F of the instruments, and the table."""
    covariance = sandwich(stage, cov, lags, cautious=True)  # No note could warn of a hollow F.
    contrasts = stage.lift[-instruments:]
    test = covariance.freedom.of(contrasts).wald(
        contrasts @ stage.gamma, carry(covariance.matrix, contrasts, ~covariance.lost[-instruments:])
    )
    identified = stage.basis.identified
    table = Estimates(
        stage.names,
        stage.coefficients[:, 0],
        carry(covariance.matrix, stage.lift, identified & ~covariance.lost),
        level,
        [],
        f"First stage of {stage.data.outcome}; standard errors: {covariance.description}",
        covariance.freedom.of(stage.lift),
        stage.data.polars,
        _lost=set(np.compress(identified & covariance.lost, stage.names)),
        _references=stage.references,
    )
    return test.statistic / instruments, table


def _cragg_donald(stages: TwoStages, unexplained: Array) -> float:
    """The ratio is taken upside down, since the first stages' residuals may be collinear."""
    stage = stages.first[0]
    try:
        ratio = scipy.linalg.eigvalsh(unexplained, stages.explained)[-1]
    except np.linalg.LinAlgError:  # The endogenous columns are collinear.
        return math.nan
    left = stage.data.count - stage.parameters()
    return float(left / len(stages.excluded) / ratio) if ratio > 0 else math.inf


def _about_strength(strengths: dict[str, float], weakest: float) -> Iterator[str]:
    weak = [f"{value:.2f} for {name!r}" for name, value in strengths.items() if value < _WEAK]
    if weak:
        evidence = f"the first stage's F is {' and '.join(weak)}"
    elif weakest < _WEAK and len(strengths) > 1:
        evidence = f"they move the endogenous columns much alike, and Cragg and Donald's F is {weakest:.2f}"
    elif weakest < _WEAK:
        evidence = f"the first stage's classical F is {weakest:.2f}"
    else:
        return
    yield (
        f"The instruments are weak: {evidence}, under {_WEAK}. The estimates may lean toward those of least "
        "squares, and their intervals may be too narrow."
    )


def _sargan(stages: TwoStages, residuals: Array, squares: float) -> ModelTest | None:
    """The rows times the R² of the residuals on all instruments."""
    basis = stages.first[0].basis
    data = stages.second.data
    surplus = basis.rank - stages.second.basis.rank
    if not surplus or not squares:
        return None
    fitted = (data.weights * residuals) @ basis.columns
    return ModelTest.chi_squared("Sargan", data.count * (fitted @ fitted) / squares, surplus)


def _wu_hausman(stages: TwoStages, products: Array) -> ModelTest | None:
    """The F for adding the first stages' residuals V to least squares, from their products with the second's.

    V is orthogonal to the projections, so the two together give orthonormal coordinates. In them the columns
    are (I, V·lift), and the second stage's residuals, which differ from y by a sum of columns, are (0, u).
    """
    fit = stages.second
    unexplained = products[:-1, :-1]
    scales = np.sqrt(np.diag(unexplained + stages.explained))
    values, vectors = np.linalg.eigh(unexplained / np.outer(scales, scales))
    real = values > _ROUNDING
    size = int(real.sum())
    left = fit.data.count - fit.parameters() - size
    whitening = (vectors[:, real] / np.sqrt(values[real])).T / scales
    along = whitening @ products[:-1, -1]
    remainder = products[-1, -1] - along @ along
    if not size or left <= 0 or remainder <= 0:
        return None
    tilt = whitening @ unexplained @ fit.lift[-len(fit.data.names) :][stages.endogenous]
    gain = along @ np.linalg.solve(np.eye(size) + tilt @ tilt.T, along)
    return ModelTest.f("Wu–Hausman", gain / size / (remainder / left), size, left)
