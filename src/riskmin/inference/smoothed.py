"""The table of a model with smooths, which have curves, bands and tests in place of coefficients."""

import math
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import stdtrit

from riskmin._names import unknown
from riskmin._types import Array
from riskmin.assessment.sample import numbers
from riskmin.errors import RiskminError
from riskmin.inference.analysis import analyse
from riskmin.inference.bands import as_frame
from riskmin.inference.covariance import sandwich
from riskmin.inference.estimates import Estimates, WaldTest, carry, plain, wald_line
from riskmin.inference.freedom import Wald
from riskmin.inference.intervals import score_gradients
from riskmin.inference.result import Inference
from riskmin.inference.smoothing import SmoothFit, curves_of

_POINTS = 200
_ROUNDED_UP = 0.05  # As in Wood (2013), a test's rank is rounded up unless it exceeds a whole number by less.


@dataclass(frozen=True, eq=False, repr=False)
class _Components(Estimates):
    """Coefficients, and after them the components of each smooth, which are named as terms."""

    _named: dict[str, list[str]] = field(kw_only=True)

    def _terms(self) -> dict[str, list[str]]:
        return self._named


@dataclass(frozen=True, eq=False, repr=False)
class SmoothInference(Inference):
    """The table of a formula with `s()` terms: the attributes of `Inference` for the other terms, and these.

    `df`, `aic` and `bic` count effective degrees of freedom. There is no test of all slopes together.

    Attributes
    ----------
    edf : dict of float
        Each smooth's effective degrees of freedom, under a name such as "s(age)". A straight line has 1.
    edf_total : float
        Those of the whole model.
    smoothness : dict of float
        Each smooth's λ in deviance + λ∫f″², in the units of its variable.
    """

    edf: dict[str, float] = field(kw_only=True)
    edf_total: float = field(kw_only=True)
    smoothness: dict[str, float] = field(kw_only=True)
    _smooths: SmoothFit = field(kw_only=True)

    def smooth(self, term: str, at: Any = None) -> Any:
        """Return a smooth's curve on the scale of the link, with a pointwise band.

        The curve averages 0 over the fitted rows, so the band leaves out the error of the intercept.

        Parameters
        ----------
        term : str
            A key of `edf`, or its variable.
        at : array, optional
            Values of the variable. By default 200 that span the fitted ones.

        Returns
        -------
        frame
            `x`, `effect`, `se`, `low` and `high`. In a multinomial model each `class` but the first has a
            curve, of its log odds against that.
        """
        return as_frame(self._curve(self._place(term), at), self._polars)

    def test(self, hypothesis: str) -> WaldTest:
        """Test linear restrictions or whole terms together. A smooth is tested against no effect at all.

        Its test is Wood's (2013), on as many of the curve's principal components as it has freedom for.
        """
        return self._components.test(hypothesis)

    def to_dict(self) -> dict[str, Any]:
        """Return plain lists and numbers, fit for JSON: what does not exist is None."""
        smooths = {
            name: {
                "edf": self.edf[name],
                "smoothness": plain(self.smoothness[name]),
                "statistic": plain(test.statistic),
                "df": len(contrasts),
                "p_value": plain(test.p_value),
                "curve": {key: values.tolist() for key, values in self._curve(at).items()},
            }
            for at, (name, test, contrasts) in enumerate(
                zip(self.edf, self._tests, self._contrasts, strict=True)
            )
        }
        return super().to_dict() | {"edf_total": self.edf_total, "smooths": smooths}

    def _places(self, name: object) -> list[int]:
        terms = self._smooths.terms
        exact = [at for at, term in enumerate(terms) if term.name == name]
        if not (places := exact or [at for at, term in enumerate(terms) if name in term.aliases]):
            raise unknown("smooth", name, self.edf)
        return places

    def _place(self, name: object) -> int:
        first, *others = self._places(name)
        if others:
            raise RiskminError(f"{name!r} has several curves: name one, such as {list(self.edf)[first]!r}.")
        return first

    def _gradients(self, place: int) -> Array:
        """Return the derivatives in `gamma` of a smooth's coefficients, as curves × functions × gamma."""
        fit = self._fit
        columns = self._smooths.terms[place].columns - len(fit.data.names)
        return np.asarray(score_gradients(fit)[: curves_of(fit), columns])

    def _curve(self, place: int, at: Any = None) -> dict[str, Array]:
        fit = self._fit
        term = self._smooths.terms[place]
        x = np.linspace(term.basis.knots[0], term.basis.knots[-1], _POINTS)
        if at is not None:
            x = numbers("at", np.ravel(at))
        functions = term.basis.columns(x)
        curves = curves_of(fit)
        effects = (functions @ fit.coefficients[term.columns - len(fit.data.names), :curves]).T.ravel()
        gradients = np.concatenate(functions @ self._gradients(place))
        errors = np.sqrt(np.maximum(np.sum(gradients @ self._sandwich.matrix * gradients, axis=1), 0))
        freedom = self._sandwich.freedom.of(self._contrasts[place][:1]).each(np.ones(1, bool))
        half = stdtrit(freedom, (1 + self.level) / 2) * errors
        columns = {"x": np.tile(x, curves), "effect": effects, "se": errors}
        columns |= {"low": effects - half, "high": effects + half}
        if curves > 1:
            columns = {"class": np.repeat((fit.classes or [])[1:], len(x))} | columns
        return columns

    @cached_property
    def _contrasts(self) -> list[Array]:
        """For each smooth, the principal components of its values at the rows that vary most, in `gamma`."""
        data = self._fit.data
        found = []
        for place, term in enumerate(self._smooths.terms):
            root = np.linalg.qr(
                data.X[:, term.columns] * np.sqrt(data.weights / data.weights.sum())[:, None], "r"
            )
            values = np.concatenate(root @ self._gradients(place))
            directions = np.linalg.eigh(values @ self._sandwich.matrix @ values.T)[1]
            rank = max(math.ceil(self._smooths.ranks[place] - _ROUNDED_UP), 1)
            found.append(directions[:, ::-1][:, :rank].T @ values)
        return found

    @cached_property
    def _tests(self) -> list[Wald]:
        covariance = self._sandwich
        return [
            covariance.freedom.of(each).wald(each @ self._fit.gamma, each @ covariance.matrix @ each.T)
            for each in self._contrasts
        ]

    @cached_property
    def _components(self) -> _Components:
        fit = self._fit
        names = list(self.names)
        named = self._terms()
        for term, contrasts in zip(self._smooths.terms, self._contrasts, strict=True):
            own = [f"{term.name}, component {number + 1}" for number in range(len(contrasts))]
            names += own
            for name in {term.name, *term.aliases}:
                named[name] = [*named.get(name, ()), *own]
        contrasts = np.vstack(self._contrasts)
        gradients = np.vstack([fit.lift[np.isin(fit.names, self.names)], contrasts])
        known = np.append(~np.isnan(self.se), np.ones(len(contrasts), bool))
        return _Components(
            names,
            np.append(self.coef, contrasts @ fit.gamma),
            carry(self._sandwich.matrix, gradients, known),
            self.level,
            [],
            self._title,
            self._sandwich.freedom.of(gradients),
            self._polars,
            _named=named,
        )

    def _terms(self) -> dict[str, list[str]]:
        shown = {
            term: [name for name in names if name in self.names] for term, names in super()._terms().items()
        }
        return {term: names for term, names in shown.items() if names}

    def _further_figures(self) -> dict[str, float]:
        return {f"edf of {name}": value for name, value in self.edf.items()}

    def _footer(self) -> list[str]:
        lines = []
        for (name, edf), test, contrasts in zip(self.edf.items(), self._tests, self._contrasts, strict=True):
            verdict = f", {wald_line(test, len(contrasts))}" * math.isfinite(test.statistic)
            lines.append(f"{name}: {edf:.2f} effective degrees of freedom{verdict}")
        return [*lines, *super()._footer()]


def analyse_smooths(smooths: SmoothFit, cov: str, lags: int | None, level: float) -> SmoothInference:
    """Return the table without the coefficients of the smooths, which mean nothing one by one."""
    fit = smooths.fit
    first = len(fit.coefficients) - len(fit.data.names)
    covariance = sandwich(fit, cov, lags)
    # What the residuals cannot show of a bend's variance, its prior does.
    straight = ~np.isin(fit.owners - first, np.concatenate([term.columns[1:] for term in smooths.terms]))
    covariance = replace(covariance, lost=covariance.lost & straight, doubtful=covariance.doubtful & straight)
    table = analyse(fit, covariance, level)
    columns = np.concatenate([term.columns for term in smooths.terms])
    shown = ~np.isin(fit.owners - first, columns)
    names = [term.name for term in smooths.terms]
    table = replace(
        table,
        names=[name for name, marked in zip(table.names, shown, strict=True) if marked],
        coef=table.coef[shown],
        covariance=table.covariance[np.ix_(shown, shown)],
        _freedom=table._sandwich.freedom.of(fit.lift[shown]),
        df=table.df - fit.prior.shrinkage,
        lr_statistic=math.nan,
        lr_p_value=math.nan,
        wald_statistic=math.nan,
        wald_p_value=math.nan,
    )
    return SmoothInference(
        **{each.name: vars(table)[each.name] for each in fields(table)},
        edf=dict(zip(names, smooths.edf.tolist(), strict=True)),
        edf_total=fit.parameters(),
        smoothness=dict(zip(names, smooths.smoothness.tolist(), strict=True)),
        _smooths=smooths,
    )
