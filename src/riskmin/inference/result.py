"""What `infer`, `regress` and `partial_effect` return."""

import math
import warnings
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Any

import numpy as np
import polars as pl

from riskmin._types import Array
from riskmin.assessment.sample import for_each_row, numbers
from riskmin.errors import RiskminError, TableWarning
from riskmin.inference import margins
from riskmin.inference.absorbed import Absorbed
from riskmin.inference.bands import as_frame
from riskmin.inference.covariance import Covariance
from riskmin.inference.cox_curves import survival_curves
from riskmin.inference.diagnostics import diagnose_rows
from riskmin.inference.estimable import left_open
from riskmin.inference.estimates import Estimates, carry, plain, probability, wald_line
from riskmin.inference.fitted import Fitted
from riskmin.inference.freedom import Wald
from riskmin.inference.goodness import Goodness
from riskmin.inference.intervals import bands, check_effects_are_known
from riskmin.inference.outcomes import Hazards
from riskmin.inference.proportional import hazard_tests
from riskmin.losses import Squared
from riskmin.tables.words import count


@dataclass(frozen=True, eq=False, repr=False)
class Inference(Goodness, Estimates):
    """A regression table: the attributes of `Estimates`, intercept first, and those of the whole fit.

    Attributes
    ----------
    cov : str
        The kind of standard errors.
    rows, dropped : int
        The rows that were used, and those that were left out for a missing value.
    events : float or None
        For Cox's model, whose BIC counts them in place of the rows.
    weight_kind : str
        What the weights were taken for. Rows without weights have frequencies of 1.
    log_likelihood, aic, bic : float
        NaN for a quantile and for sampling weights, which have no likelihood.
    penalized_log_likelihood : float
        What Firth's fit maximizes; NaN for other fits.
    r_squared : float
        The share of the loss that is explained for least squares, gamma and quantiles; otherwise McFadden's.
    within_r_squared : float
        The same against a model of the absorbed effects alone; NaN where there are none.
    df : int
        The number of independent slopes, all of which the two tests set to zero.
    lr_statistic, lr_p_value : float
        The likelihood-ratio test. NaN where the rows are clustered or in a series, have sampling weights,
        or are overdispersed.
    wald_statistic, wald_p_value : float
        The Wald test, from `covariance`, on the χ² scale. Where the table has t, its p-value is that of F.
    """

    cov: str
    rows: int
    dropped: int
    _fit: Fitted = field(kw_only=True)
    _sandwich: Covariance = field(kw_only=True)
    _known: Array = field(kw_only=True)  # Marks the columns whose coefficients have standard errors.
    _wald: Wald = field(kw_only=True)
    _cautions: list[str] = field(kw_only=True)  # The notes on the errors, which marginal effects share.

    @property
    def positions(self) -> Array:
        """The positions of the rows that were used."""
        return self._fit.data.rows

    @property
    def events(self) -> float | None:
        return self._fit.events

    @property
    def weight_kind(self) -> str:
        return self._fit.data.weight_kind.value

    def marginal_effects(
        self, *, discrete: bool = False, at: Mapping[str, Any] | str | None = None
    ) -> Estimates:
        """Return each variable's average effect on the prediction, with errors by the delta method.

        After `regress`, a variable acts through all its terms, and a category is set against its reference.

        Parameters
        ----------
        discrete : bool
            Give a column of zeros and ones the change from 0 to 1 in place of the derivative.
        at : dict or "mean", optional
            Hold some variables at a value in every row, or at each of a list, as in `{"age": [30, 50]}`. The
            others stay as they are. "mean" holds a variable, or all that are amounts, at the mean.
        """
        return self._table_of(margins.marginal_effects(self._fit, self._known, discrete, at))

    def average_predictions(self, at: Mapping[str, Any] | str | None = None) -> Estimates:
        """Return the mean prediction over the fitted rows, with some variables held `at` chosen values.

        These are predictive margins: `at={"sex": ["f", "m"]}` compares the sexes, all else as it is.

        Parameters
        ----------
        at : dict or "mean", optional
            As for `marginal_effects`.
        """
        lost = np.isin(self._fit.names, list(self._lost))
        return self._table_of(margins.average_predictions(self._fit, lost, at))

    def _table_of(self, averages: margins.Averages) -> Estimates:
        return Estimates(
            averages.names,
            averages.values,
            carry(self._sandwich.matrix, averages.gradients, averages.identified),
            self.level,
            averages.notes + self._cautions,
            averages.title,
            self._sandwich.freedom.of(averages.gradients),
            self._polars,
        )

    def diagnostics(self) -> Any:
        """Return a frame of `response`, `pearson`, `deviance`, `leverage` and `cooks_distance`.

        It has a row for each one that was fitted, under the data's own index. A Polars frame has their
        positions in `row`. The first three are residuals: y less its fitted mean, that over the standard
        deviation that the likelihood gives it, and the signed root of the row's share of the deviance.
        """
        data = self._fit.data
        columns = diagnose_rows(self._fit)
        if self._polars:
            return pl.DataFrame({"row": data.rows} | columns, nan_to_null=True)
        import pandas as pd

        return pd.DataFrame(columns, data.rows if data.index is None else data.index[data.rows])

    def predict(self, data: Any, offset: Any = None, *, interval: bool | str = False) -> Any:
        """Return the mean of y for new rows, on the scale of a formula's left side.

        For two classes that is the probability of the second, for more a column for each class, and for Cox's
        model the log hazard ratio. A row with a gap in a formula's variables, or with a new level of an
        absorbed factor, gets NaN. So does one that the data leave open, as the empty cell of an interaction.

        Parameters
        ----------
        data : frame or array
        offset : array, optional
            Needed if the fit had an offset, unless `regress` was given it by name.
        interval : bool or "prediction"
            True gives a frame of `mean`, its `se`, and `low` and `high`, which are made on the link's scale.
            With more than two classes it has a row for each `class` of each row. For least squares,
            "prediction" adds the spread of a new outcome, which it takes to be normal.
        """
        fit = self._fit
        if interval not in (False, True, "confidence", "prediction"):
            raise RiskminError(
                f'interval is True for the mean, or "prediction" for a new outcome, not {interval!r}. Its '
                "level is that of the fit."
            )
        if interval:
            check_effects_are_known(fit)
        X, named, levels = fit.data.source.read(data)
        if offset is None and named is None and fit.data.offset.any():
            raise RiskminError("The model was fitted with an offset: pass `offset` for the new rows too.")
        if offset is not None:
            named = numbers("offset", for_each_row("offset", offset, len(X)))
        offset = np.zeros(len(X)) if named is None else named
        if isinstance(fit, Absorbed):
            effects = fit.effects_of(levels)
            _warn_of_gaps(np.isnan(effects), "with a level that has no absorbed effect")
            offset = offset + effects
        undetermined = left_open(fit, X, levels)
        _warn_of_gaps(undetermined, "with a combination of values that the fitted rows leave open")
        scores = fit.scores_of(X, offset)
        scores[undetermined] = np.nan
        if not interval:
            means = fit.mean(scores)
            return means[:, 0] if means.shape[1] == 1 else means
        design = np.where(np.isnan(scores[:, :1]), np.nan, fit.design(X))
        columns = bands(fit, self._sandwich, design, scores, self.level, interval == "prediction")
        if (lacking := np.isnan(columns["se"][:, 0]) & ~np.isnan(scores[:, 0])).any():
            _warn_of_gaps(lacking, "as the error of a prediction that rests on a coefficient that has none")
        return self._frame_of_bands(columns, data)

    def _frame_of_bands(self, bands: dict[str, Array], data: Any) -> Any:
        import pandas as pd

        size, classes = bands["mean"].shape
        rows = np.arange(size).repeat(classes)
        columns: dict[str, Any] = {name: values.ravel() for name, values in bands.items()}
        if classes > 1:
            columns = {"class": list(self._fit.classes or ()) * size} | columns
        if isinstance(data, pl.DataFrame | pl.LazyFrame):
            return pl.DataFrame(({"row": rows} if classes > 1 else {}) | columns, nan_to_null=True)
        return pd.DataFrame(columns, data.index[rows] if isinstance(data, pd.DataFrame) else rows)

    def survival(
        self, data: Any, times: Any = None, *, band: str = "log", strata: Any = None, offset: Any = None
    ) -> Any:
        """Return the survival curves that Cox's model gives new rows, with pointwise bands.

        Parameters
        ----------
        data : frame or array
            Each row keeps its values from the first time to the last.
        times : number or array, optional
            By default those of the fitted events.
        band : {"log", "log-log"}
            The scale on which the band is symmetric: R's default, or Stata's.
        strata : array, optional
            Needed after `infer` with strata. A formula's are read from `data`.
        offset : array, optional
            As for `predict`.

        Returns
        -------
        frame
            `row`, `time`, `survival`, `se`, `low` and `high`, for each row and then each time.
        """
        fit = self._hazards("survival curves")
        # The coefficients that are not identified cancel in every row that has a prediction.
        covariance = fit.lift @ self._sandwich.matrix @ fit.lift.T * (np.nan if self._lost else 1)
        curves = survival_curves(fit, covariance, data, self.predict(data, offset=offset), strata, times)
        return as_frame(curves.columns(self.level, band), self._polars)

    def test_hazards(self, transform: str = "km", *, terms: bool = True) -> Any:
        """Test whether each hazard ratio of Cox's model stays the same over time, as R's `cox.zph` does.

        Parameters
        ----------
        transform : {"km", "rank", "identity", "log"}
            The function of time along which a ratio might drift. "km" is Kaplan and Meier's scale.
        terms : bool
            Test each term, such as a category with all its levels. Otherwise test each coefficient.

        Returns
        -------
        frame
            `statistic`, `df` and `p_value` by term, and then "overall". A small p speaks against the model.
        """
        return as_frame(
            hazard_tests(self._hazards("proportional hazards"), transform, terms), self._polars, "term"
        )

    def _hazards(self, wanted: str) -> Hazards:
        if not isinstance(self._fit, Hazards):
            raise RiskminError(f"Only Cox's model has {wanted}: give the outcome as Surv(time, event).")
        return self._fit

    def to_dict(self) -> dict[str, Any]:
        """Return plain lists and numbers, fit for JSON: what does not exist is None."""
        whole = {
            name: plain(getattr(self, name))
            for name in ("rows", "dropped", *(each.name for each in fields(Goodness)))
        }
        return {
            "loss": self._fit.loss.name,
            "cov": self.cov,
            "weight_kind": self.weight_kind,
            **whole,
            **({} if self.events is None else {"events": self.events}),
            **self._fit.shape_parameters(),
            **super().to_dict(),
        }

    def _absorbed(self) -> dict[str, int]:
        return (
            {each.name: len(each.labels) for each in self._fit.factors}
            if isinstance(self._fit, Absorbed)
            else {}
        )

    def _explained(self) -> dict[str, float]:
        name = "R²" if isinstance(self._fit.loss, Squared) else "pseudo R²"
        return {name: self.r_squared, f"within {name}": self.within_r_squared}

    def _further_figures(self) -> dict[str, float]:
        """Return what a table to publish shows beside R²."""
        return {}

    def _terms(self) -> dict[str, list[str]]:
        fit = self._fit
        first = len(fit.coefficients) - len(fit.data.names)
        fitted = ~fit.basis.constant[fit.owners]  # A reference level, or an empty cell, has no coefficient.
        terms = {}
        for term, columns in fit.data.source.terms(fit.data).items():
            places = np.flatnonzero(np.isin(fit.owners - first, columns) & fitted)
            if len(places):
                terms[term] = [fit.names[place] for place in places]
        return terms

    def _footer(self) -> list[str]:
        figures = {
            "log-likelihood": self.log_likelihood,
            "penalized": self.penalized_log_likelihood,
            "AIC": self.aic,
            "BIC": self.bic,
        } | self._explained()
        figures |= self._fit.shape_parameters()
        levels = ", ".join(f"{name} ({size:,} levels)" for name, size in self._absorbed().items())
        lines = [
            levels and f"Absorbed: {levels}",
            "   ".join(f"{name} {value:.6g}" for name, value in figures.items() if math.isfinite(value)),
        ]
        # Beside robust errors, it would be the one figure that trusts the likelihood.
        if math.isfinite(self.lr_statistic) and self._sandwich.from_likelihood:
            name = f"{'Penalized likelihood' if self._fit.firth else 'Likelihood'} ratio χ²({self.df})"
            lines.append(f"{name} = {self.lr_statistic:.2f}, p = {probability(self.lr_p_value)}")
        if math.isfinite(self.wald_statistic):
            lines.append(wald_line(self._wald, self.df))
        return [line for line in lines if line]


def _warn_of_gaps(rows: Array, reason: str) -> None:
    if rows.any():
        warnings.warn(f"Gave NaN for {count(int(rows.sum()), 'row')} {reason}.", TableWarning, stacklevel=3)
