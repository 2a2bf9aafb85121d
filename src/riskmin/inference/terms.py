"""A formula's regressors as columns: for the fitted rows, for new ones, and as one variable changes."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from riskmin._names import unknown
from riskmin._types import Array
from riskmin.errors import RiskminError
from riskmin.inference.dependence import depends_on_other_rows
from riskmin.inference.encoding import make_columns
from riskmin.inference.evaluation import Learned, Values
from riskmin.inference.formula import MARK, Formula, labels
from riskmin.inference.frames import as_numbers, conform, named_columns, select, spread, typed, without_codes
from riskmin.inference.observations import Change, NewRows, Observations
from riskmin.tables.missing import MissingCodes
from riskmin.tables.words import quoted

_STEP = 1e-5  # As a share of a variable's size. It balances the two errors of a central difference.


@dataclass(frozen=True)
class FormulaTerms:
    """`frame` has the variables of all the caller's rows, and `learned` each factor that new rows need."""

    formula: Formula
    frame: pd.DataFrame
    learned: dict[str, Learned]
    spec: Any  # formulaic's record of the levels and the names.
    named_offset: str | None
    codes: MissingCodes
    _dependent: dict[str, bool] = field(default_factory=dict)  # Tried when first needed.

    @property
    def names(self) -> list[str]:
        return [name.replace(MARK, "") for name in self.spec.column_names[self.formula.intercept :]]

    def notes(self) -> list[str]:
        """Name the reference levels, and text that was probably meant as numbers."""
        notes = []
        references = []
        for name, levels in self._categories().items():
            if self.formula.expressions[name].is_column:
                references += [f"{name} = {levels[0]}"] * (f"{name}[T.{levels[-1]}]" in self.names)
                notes += [f"Constant, and so left out: {name!r}."] * (len(levels) == 1)
                words = pd.Series(levels)[pd.to_numeric(pd.Series(levels), errors="coerce").isna()]
                if len(levels) > 10 * max(len(words), 1) and isinstance(levels[0], str):
                    cause = f", for its {quoted(words)}" * bool(len(words))
                    notes.append(
                        f"{name!r} is text{cause}, and gave {len(levels):,} categories: convert it if it "
                        "is a number."
                    )
        for term in self.formula.absorbed:
            if term in self.formula.terms and len(self.formula.outcome) == 1:  # As AER lists its instruments.
                notes.append(
                    f"{':'.join(term)!r} is on both sides of the |, after which come absorbed effects. "
                    'Instruments are written as in "y ~ x | educ ~ nearc4".'
                )
                break
        return notes + [f"Categories are measured against {quoted(references, 20)}."] * bool(references)

    def variables_of(self, column: int) -> list[str]:
        return [name for name in self._variables() if column in self._moved_by(name)]

    def _new_values(self, data: Any) -> tuple[pd.DataFrame, dict[str, Values]]:
        frame = without_codes(select(named_columns(data), list(self.frame)), self.codes)
        for name, trained in self.frame.items():
            frame[name] = conform(name, frame[name], trained)
        rows = np.flatnonzero(frame[self.formula.complete_columns(self.learned)].notna().all(axis=1))
        return frame, {label: self._for_new_rows(label, frame, rows) for label in self.learned}

    def read_strata(self, data: Any) -> list[Any]:
        """Return new rows' levels of the terms after the bar."""
        _, values = self._new_values(data)
        return [combined([values[label].data for label in term]) for term in self.formula.absorbed]

    def read(self, data: Any) -> NewRows:
        frame, values = self._new_values(data)
        for label, levels in self._categories().items():
            seen = values[label].data.dropna()
            if len(new := seen[~seen.isin(levels)]):
                raise RiskminError(
                    f"{label} has the new level {new.tolist()[0]!r} in row {new.index[0]}: drop that row."
                )
        regressors = {label: values[label] for label in self.formula.factors}
        matrix = make_columns(self.formula, self.spec, regressors, len(frame))
        offset = None
        if self.named_offset is not None:
            offset = as_numbers(values[self.named_offset].data).to_numpy()
        effects = [term for term in self.formula.absorbed if len(self.formula.outcome) == 1]
        absorbed = [combined([values[label].data for label in term]) for term in effects]
        return NewRows(np.where(np.isfinite(matrix), matrix, np.nan), offset, absorbed)

    def _for_new_rows(self, label: str, frame: pd.DataFrame, rows: Array) -> Values:
        """Return a factor's values for all rows of a frame, with gaps but for the complete `rows`."""
        learned = self.learned[label]
        columns = learned.expression.columns
        if learned.expression.is_column:
            rows = np.arange(len(frame)) if label not in self.formula.factors else rows
        elif self._depends_on_other_rows(label):
            if not frame[columns].equals(self.frame[columns]):
                raise _dependence_error(label, "it has no meaning for new ones")
            rows = learned.rows
        elif len(rows):
            rows = rows[~learned.window_gaps(frame, rows)]
        if len(rows):
            values = learned.evaluate(frame, rows)
        else:  # Code may fail on no rows, and yet its columns must be known.
            values = learned.evaluate(self.frame, learned.rows).take(rows)
        return Values(spread(values.data, rows, len(frame)), values.metadata)

    def _depends_on_other_rows(self, label: str) -> bool:
        if label not in self._dependent:
            self._dependent[label] = depends_on_other_rows(self.learned[label], self.frame)
        return self._dependent[label]

    def terms(self, data: Observations) -> dict[str, list[int]]:
        """A variable that is no term itself stands for those made of it alone, as x does for poly(x, 3)."""
        terms: dict[str, list[int]] = {}
        variables: dict[str, list[int]] = {}
        for term, places in self.spec.term_indices.items():
            if term.degree:
                factors = labels(term)
                columns = [place - self.formula.intercept for place in places]
                terms[":".join(factors)] = terms[":".join(reversed(factors))] = columns
                if len(used := self.formula.columns(factors)) == 1:
                    variables.setdefault(used[0], []).extend(columns)
        return variables | terms

    def columns_of(self, factors: list[str]) -> list[int]:
        """Return the columns of one of the formula's terms."""
        places = next(at for term, at in self.spec.term_indices.items() if labels(term) == factors)
        return [place - self.formula.intercept for place in places]

    def term_names(self, data: Observations) -> list[str]:
        return [":".join(term) for term in self.formula.terms]

    def levels_of(self, name: str) -> dict[str, list[Any]]:
        """Return the levels of each category that is made of one variable, or that has this label."""
        categories = self._categories().items()
        return {
            label: each for label, each in categories if [name] in ([label], self.formula.columns([label]))
        }

    def means(self, data: Observations) -> dict[str, float]:
        amounts = {
            name for label in self.formula.factors for name in self.formula.expressions[label].amounts()
        }
        means = {}
        for name in self._variables():
            if name in amounts and self.frame[name].dtype.kind in "iuf" and not self.levels_of(name):
                values = np.ma.masked_invalid(as_numbers(self.frame[name]).to_numpy()[data.rows])
                means[name] = float(np.ma.average(values, weights=data.weights))
        return means

    def columns_at(self, data: Observations, at: Mapping[str, Any]) -> Array:
        if not at:
            return data.X
        held = self._held(at)
        name = next(iter(held))
        X = self._with(name, [held[name]], data.rows, held)[0]
        if not np.isfinite(X).all():
            column = self.names[np.isfinite(X).all(axis=0).argmin()]
            raise RiskminError(f"{column} has no value at {dict(at)}: choose values like those of the data.")
        return X

    def _held(self, at: Mapping[str, Any]) -> dict[str, pd.Series]:
        """Return a column of one value for each variable, of the type that it had in the fit."""
        held = {}
        for name, value in at.items():
            if name not in self._variables():
                raise unknown("variable", name, self._variables())
            if pd.isna(value):
                raise RiskminError(f"{name!r} cannot be held at {value}: give a value.")
            if self.frame[name].dtype == "category":  # At the prompt, the level "1" reads as a number.
                value = {str(level): level for level in self.frame[name].cat.categories}.get(
                    str(value), value
                )
            cell = conform(name, typed(pd.Series([value])), self.frame[name])
            held[name] = cell.repeat(len(self.frame)).reset_index(drop=True)
        for name in held:
            for label, levels in self.levels_of(name).items():
                frame = self.frame.assign(**held)
                level = self.learned[label].evaluate(frame, self.learned[label].rows).data.iloc[0]
                if pd.isna(level) or level not in levels:
                    raise RiskminError(
                        f"{name!r} cannot be held at {at[name]!r}, since {label} has no such level: choose "
                        f"from {quoted(levels, 12)}."
                    )
        return held

    def changes(self, data: Observations, discrete: bool, at: Mapping[str, Any]) -> Iterator[Change]:
        held = self._held(at)
        X = self.columns_at(data, at)
        for name in self._variables():
            values = self.frame[name]
            moved = self._moved_by(name)
            # A date that serves only for its month or its weekday has no slope.
            if (values.dtype.kind == "M" and name not in self.formula.factors) or not len(moved):
                continue
            seen = values.iloc[data.rows].dropna()
            if not (levels := self._levels(name, seen, discrete)):
                yield self._derivative(name, moved, data.rows, held)
            for level in levels[1:]:
                end, start = self._with(
                    name, [values.where(values.isna(), each) for each in (level, levels[0])], data.rows, held
                )
                label = name if levels == [0, 1] else f"{name}[T.{level}]"
                yield Change(label, moved, (end - X)[:, moved], (start - X)[:, moved])

    def _variables(self) -> list[str]:
        return self.formula.columns(self.formula.factors)

    def _moved_by(self, name: str) -> Array:
        terms = [term for term in self.spec.terms if name in self.formula.columns(labels(term))]
        places = [at for term in terms for at in self.spec.term_indices[term]]
        return np.array([at - self.formula.intercept for at in places], dtype=int)

    def _categories(self) -> dict[str, list[Any]]:
        states = {label: self.spec.encoder_state[MARK + label][1] for label in self.formula.factors}
        return {label: state["categories"] for label, state in states.items() if "categories" in state}

    def _levels(self, name: str, seen: pd.Series, discrete: bool) -> list[Any]:
        """Return a variable's values, the reference first, or none if it has a derivative."""
        levels = seen.drop_duplicates().sort_values().tolist()
        for label, categories in self._categories().items():
            if self.formula.columns([label]) == [name] and set(categories) == set(levels):
                contrasts = self.spec.encoder_state[MARK + label][1]["contrasts"].contrasts
                base = getattr(contrasts, "base", None)
                return sorted(categories, key=lambda level: level != base)
        if seen.dtype in (bool, "boolean", "category") or (discrete and levels == [0, 1]):
            return list(levels)
        return []

    def _derivative(self, name: str, moved: Array, rows: Array, held: Mapping[str, pd.Series]) -> Change:
        column = held.get(name, self.frame[name])
        values = as_numbers(column)
        seen = as_numbers(self.frame[name]).iloc[rows]
        # A step is small beside the spread, and beside the value too, in case its log is taken.
        deviation = seen.std() or 1.0
        step = _STEP * values.abs().clip(0 if values.iloc[rows].min() > 0 else min(deviation, 1), deviation)
        # A spline ends where the rows do.
        bounds: Any = values.clip(upper=seen.min()), values.clip(lower=seen.max())
        if name in held and not seen.min() <= values.iloc[0] <= seen.max():
            bounds = -np.inf, np.inf
        users = [self.formula.expressions[label] for label in self._factors_of(name)]
        if any(any(each.windows()) for each in users):  # A row then feels the steps of others.
            step = step.iloc[rows].min()
            bounds = -np.inf, np.inf
        ends = [(values + times * step).clip(*bounds) for times in (1, -1, 4, -4)]
        versions = ends
        if self.frame[name].dtype.kind in "Mm":
            versions = [column + pd.to_timedelta(end - values, "D") for end in ends]
            ends = [as_numbers(each) for each in versions]
        high, low, higher, lower = (each[:, moved] for each in self._with(name, versions, rows, held))
        # Across a jump, as in I(x > 2), a longer step gives no larger a difference.
        smooth = np.abs(higher - lower) > 2 * np.abs(high - low)
        widths = np.fmax((ends[0] - ends[1]).to_numpy()[rows, None], np.finfo(float).tiny)
        rates = np.where(smooth, high - low, 0) / widths
        note = None
        if held:  # A product with a variable that is held at 0 is flat too, and has no steps.
            note = self._derivative(name, moved, rows, {}).note
        elif flat := [self.names[at] for at in moved[~rates.any(axis=0)]]:
            note = f"The effect of {name!r} is its slope, and leaves out the steps of {quoted(flat)}."
        return Change(name, moved, rates, note=note)

    def _factors_of(self, name: str) -> list[str]:
        return [label for label in self.formula.factors if name in self.formula.columns([label])]

    def _with(
        self, name: str, versions: list[pd.Series], rows: Array, held: Mapping[str, pd.Series]
    ) -> list[Array]:
        """Return the columns of some fitted rows, for each version of one variable. Others may be `held`."""
        moved = list(dict.fromkeys(label for each in (name, *held) for label in self._factors_of(each)))
        for label in filter(self._depends_on_other_rows, moved):
            raise _dependence_error(label, f"{name!r} has no effect on one row alone")
        fixed = {}
        for label in set(self.formula.factors) - set(moved):
            learned = self.learned[label]
            fixed[label] = learned.evaluate(self.frame, learned.rows).take(
                np.searchsorted(learned.rows, rows)
            )
        matrices = []
        for version in versions:
            frame = self.frame.copy(deep=False)
            for each, column in {**held, name: version}.items():
                frame[each] = column
            values = fixed | {label: self.learned[label].evaluate(frame, rows) for label in moved}
            matrices.append(make_columns(self.formula, self.spec, values, len(rows)))
        return matrices


def combined(parts: list[pd.Series]) -> Any:
    """Return each row's level of a term, given those of its factors."""
    return parts[0] if len(parts) == 1 else pd.MultiIndex.from_arrays(parts)


def _dependence_error(label: str, consequence: str) -> RiskminError:
    return RiskminError(
        f"The value of {label} for a row depends on the other rows, so {consequence}: make it a column of "
        "the table first, or write it with center(), scale() or a summary such as x.mean(), which are kept "
        "from the fit."
    )
