"""The rows of `regress`: which of them count, and their outcome, columns, weights, groups and levels."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd
import polars as pl

from riskmin._types import Array
from riskmin.assessment.sample import for_each_row
from riskmin.data.alignment import check_alignment
from riskmin.data.given import read_weights
from riskmin.data.notes import Note, Topic
from riskmin.data.targets import declared_levels, tied_intervals
from riskmin.errors import RiskminError
from riskmin.inference import leaks
from riskmin.inference.absorbed import uninformative_rows
from riskmin.inference.columns import read_ways
from riskmin.inference.encoding import learn_columns
from riskmin.inference.endogenous import read_instruments
from riskmin.inference.evaluation import Learned, Values, learn
from riskmin.inference.formula import parse, ways_of
from riskmin.inference.frames import as_numbers, named_columns, select, spread, take, typed, without_codes
from riskmin.inference.levels import Factor
from riskmin.inference.observations import Instruments, Observations, complete_rows, gap_notes, renumber
from riskmin.inference.operands import read_truths
from riskmin.inference.strata import Strata
from riskmin.inference.terms import FormulaTerms, combined
from riskmin.tables.missing import Missing, MissingCodes
from riskmin.tables.words import count


class FormulaRows:
    """All of the caller's rows. `place` names one in a message.

    Rows go in this order: for a gap in a column, for no weight, for a window that finds nothing, and for a
    missing category. `observe` then drops those that the absorbed effects fit exactly.
    """

    def __init__(
        self,
        text: str,
        data: Any,
        groups: Any,
        sample_weight: Any,
        offset: Any,
        caller: Mapping[str, Any],
        place: Callable[[int], str] | None = None,
        missing: Missing = None,
    ) -> None:
        self.data = data
        self.columns = named_columns(data)
        self.size = len(next(iter(self.columns.values())))
        self.place = place or self._place
        named = self._named_ways(groups)
        sides = [each for each in (*chain(*named), sample_weight, offset) if isinstance(each, str)]
        self.formula = formula = parse(text, self.columns, sides, caller)
        self.outcome = formula.outcome[-2:][0]  # Of (start, stop] rows, the stop.
        self.survival = len(formula.outcome) > 1
        self.named_offset = offset if isinstance(offset, str) else None
        if self.survival:
            times = [formula.expressions[label] for label in formula.outcome[:-1]]
            leaks.check_time_is_no_regressor(
                times, (formula.expressions[each] for each in self._right_side())
            )
        self.codes = MissingCodes.of(missing, self.columns)
        self.frame = without_codes(select(self.columns, formula.columns(formula.expressions)), self.codes)
        needed = formula.complete_columns(formula.expressions)
        self.gaps = {name: self.frame[name].isna().to_numpy() for name in needed}
        self._evaluated: dict[str, tuple[Learned, Values]] = {}
        self.offset = np.zeros(self.size)
        if offset is not None and self.named_offset is None:
            self.offset = self._given("offset", offset)
        self.ways = []
        if not named:
            self.ways = [
                self._factor("groups", pd.Series(each)) for each in read_ways(data, groups, self.size)
            ]
        self.weights = np.ones(self.size)
        if sample_weight is not None:
            self.weights = self._weights(sample_weight)
        self._drop_what_code_leaves_out([*named, *formula.absorbed])
        # Errors are often clustered by an absorbed factor, which is then made once.
        terms = dict.fromkeys(map(tuple, [*named, *formula.absorbed]))
        made = {term: self._term_as_factor(term) for term in terms}
        self.ways += [made[tuple(term)] for term in named]
        self.factors = [made[tuple(term)] for term in formula.absorbed]
        rows = self._complete()
        self._check_codes(rows)
        self._read_outcome(rows)

    def _named_ways(self, groups: Any) -> list[list[str]]:
        """Return the factors of each way of clustering, or none if `groups` holds labels."""
        names = [groups] if isinstance(groups, str) else groups
        if (
            not isinstance(names, list | tuple)
            or len(names) == self.size > 2
            or not all(isinstance(each, str) for each in names)
        ):
            return []
        ways = [way for name in names for way in ways_of(name, self.columns)]
        if len(ways) > 2:
            raise RiskminError(
                f"Errors can be clustered in one or two ways, not {len(ways)}: pass fewer groups."
            )
        return ways

    def _right_side(self) -> list[str]:
        offset = [] if self.named_offset is None else [self.named_offset]
        return [*self.formula.factors, *offset, *chain(*self.formula.absorbed)]

    def is_binary(self) -> bool:
        return set(np.unique(self.y[~np.isnan(self.y)])) == {0, 1}

    def observe(self, counts: bool, copies: bool = True) -> tuple[Observations, list[Factor]]:
        """Return the rows that count, and their absorbed factors.

        `counts` says that y is Poisson's, and `copies` that the weights are frequencies.
        """
        rows = self._complete()
        if counts and (wrong := self.y[rows] < 0).any():
            place = self.place(int(rows[wrong.argmax()]))
            raise RiskminError(f"{self.outcome} is negative in {place}: Poisson needs counts.")
        dropped = int(np.count_nonzero(self.weights)) - len(rows)
        notes = gap_notes(dropped, self.weights, self._gap_counts())
        if self.factors and not self.survival:
            rows = self._informative(rows, counts, copies, notes)
        if not all(self.formula.expressions[label].is_column for label in self.formula.outcome):
            self._read_outcome(rows)
        if self.named_offset is not None:
            self.offset = self._numbers(self.named_offset, rows)
        terms, X = self._terms(rows)
        some = slice(None) if len(rows) == self.size else rows
        taken = {factor: factor.take(some) for factor in {*self.ways, *self.factors}}
        data = Observations(
            X=X,
            y=self.y[some],
            weights=self.weights[some],
            offset=self.offset[some],
            clusters=tuple(taken[way].codes for way in self.ways),
            rows=rows,
            names=terms.names,
            source=terms,
            dropped=dropped,
            notes=notes + terms.notes(),
            outcome=self.outcome,
            levels=self.levels,
            order=self._order(),
            in_days=self.survival and self._column(self.outcome, rows).dtype.kind == "m",
            polars=isinstance(self.data, pl.DataFrame | pl.LazyFrame),
            index=self.data.index if isinstance(self.data, pd.DataFrame) else None,
        )
        return data, [taken[factor] for factor in self.factors]

    def instruments(self, data: Observations) -> Instruments:
        """Return the instruments of the rows that `observe` gave."""
        values = {label: self._values(label, data.rows) for label in self.formula.first_stage_factors}
        found = read_instruments(self.formula, values, data)
        if not np.isfinite(found.columns.sum()):
            for row, at in np.argwhere(~np.isfinite(found.columns))[:1]:
                self._refuse(found.names[at], found.columns[row, at], data.rows[row], [])
        return found

    def _terms(self, rows: Array) -> tuple[FormulaTerms, Array]:
        formula = self.formula
        values = {label: self._values(label, rows) for label in formula.factors}
        spec, X = learn_columns(formula, values, len(rows))
        needed = self._right_side()
        if self.survival:  # Strata do not change a hazard ratio.
            needed = [label for label in needed if label in (*formula.factors, self.named_offset)]
        terms = self._reader(needed, rows, spec)
        if not np.isfinite(X.sum()):
            for row, at in np.argwhere(~np.isfinite(X))[:1]:
                self._refuse(terms.names[at], X[row, at], rows[row], terms.variables_of(at))
        return terms, X

    def _reader(self, needed: list[str], rows: Array, spec: Any) -> FormulaTerms:
        """Return what evaluates some factors for new rows."""
        formula = self.formula
        learned = {label: Learned(formula.expressions[label], rows) for label in needed}
        learned |= {label: self._evaluated[label][0] for label in needed if label in self._evaluated}
        return FormulaTerms(
            formula, self.frame[formula.columns(needed)], learned, spec, self.named_offset, self.codes
        )

    def strata(self, data: Observations, factors: list[Factor]) -> Strata:
        """Return the factors that `observe` gave as the strata of Cox's model."""
        reader = self._reader(list(chain(*self.formula.absorbed)), data.rows, None)
        return Strata([each.labels for each in factors], [each.codes for each in factors], reader.read_strata)

    def _values(self, label: str, rows: Array) -> Values:
        """Return a factor's values. It is evaluated again only if rows have gone that it has learned from."""
        expression = self.formula.expressions[label]
        if expression.is_column:
            return Values(take(self.frame[expression.columns[0]], rows))
        if label in self._evaluated:
            learned, values = self._evaluated[label]
            if len(rows) == len(learned.rows):
                return values
            if values.is_category:  # New edges could leave out yet more rows.
                return values.take(np.searchsorted(learned.rows, rows))
        self._evaluated[label] = learn(expression, self.frame, rows)
        return self._evaluated[label][1]

    def _gap_counts(self) -> Counter[str]:
        weighted = self.weights > 0
        return Counter({name: int(np.count_nonzero(marks & weighted)) for name, marks in self.gaps.items()})

    def _complete(self) -> Array:
        complete = self.weights > 0
        for marks in self.gaps.values():
            complete &= ~marks
        return complete_rows(complete, Counter() if complete.any() else self._gap_counts())

    def _add_gaps(self, label: str, rows: Array) -> None:
        gaps = self.gaps.get(label, np.zeros(self.size, bool)).copy()
        gaps[rows] = True
        self.gaps[label] = gaps

    def _add_window_gaps(self, label: str, rows: Array) -> None:
        learned = Learned(self.formula.expressions[label], rows)
        self._add_gaps(label, rows[learned.window_gaps(self.frame, rows, learning=True)])

    def _drop_what_code_leaves_out(self, units: list[list[str]]) -> None:
        """Mark the gaps of windows and of categories. `units` are the terms that may tell series apart."""
        code = [each for each in self.formula.expressions.values() if not each.is_column]
        if not code:
            return
        rows = self._complete()
        for expression in code:
            self._add_window_gaps(expression.label, rows)
        rows = self._complete()
        for expression in code:
            if (values := self._values(expression.label, rows)).is_category:
                self._add_gaps(expression.label, rows[values.data.isna()])
        for expression in (each for each in code if each.crosses_units()):
            names = [*chain(*units), *(way.name for way in self.ways), *self._categories_in_runs(rows)]
            leaks.check_window_stays_in_unit(expression, names, self.columns)

    def _categories_in_runs(self, rows: Array) -> list[str]:
        values = {label: self._values(label, rows) for label in self.formula.factors}
        found = [
            label for label, each in values.items() if each.is_category and leaks.lies_in_runs(each.data)
        ]
        return self.formula.columns(found)

    def _check_codes(self, rows: Array) -> None:
        """Refuse a number that looks like a code for a missing value, where its size would count."""
        offset = [] if self.named_offset is None else [self.named_offset]
        labels = [*self.formula.outcome, *self.formula.factors, *self.formula.first_stage_factors, *offset]
        names = {name for label in labels for name in self.formula.expressions[label].amounts()}
        for name, column in self.frame.items():
            if name in names and column.dtype.kind in "iuf":
                self.codes.check({name: as_numbers(take(column, rows)).to_numpy()})

    def _informative(self, rows: Array, counts: bool, copies: bool, notes: list[str]) -> Array:
        complete = np.zeros(self.size, bool)
        complete[rows] = True
        weights = self.weights if copies else np.minimum(self.weights, 1)
        single, empty = uninformative_rows(self.factors, complete, weights, self.y if counts else None)
        if empty.any():
            sentence = f"Dropped {count(int(empty.sum()), 'row')} of levels whose counts are all zero."
            notes.append(Note(sentence, Topic.OMITTED_ROWS))
        if single.any():
            sentence = f"Dropped {count(int(single.sum()), 'singleton')}: rows that are alone in their level."
            notes.append(Note(sentence, Topic.OMITTED_ROWS))
        if not (left := complete & ~single & ~empty).any():
            raise RiskminError(
                "Every row is alone in a level, or in one without counts: absorb coarser factors."
            )
        return np.flatnonzero(left)

    def _read_outcome(self, rows: Array) -> None:
        """Set `y`, which is NaN but for the rows, and its `levels` if it is a category."""
        column = self._column(self.outcome, rows)
        self.levels = None
        if self.survival:
            self.y = np.column_stack([self._numbers(label, rows) for label in self.formula.outcome])
            if self.y.shape[1] == 3:
                tied_intervals(self.y[rows, :2], lambda at: self.place(int(rows[at])))
        elif column.dtype == "category":
            self.levels = column.cat.categories.tolist()
            self.y = spread(column, rows, self.size).cat.codes.to_numpy()
        else:
            self.y = self._numbers(self.outcome, rows)

    def _order(self) -> list[Any] | None:
        if self.outcome in self._evaluated:
            return declared_levels(self._evaluated[self.outcome][1].data)
        return declared_levels(self.columns[self.formula.columns([self.outcome])[0]])

    def _column(self, label: str, rows: Array) -> pd.Series:
        column = self._values(label, rows).data
        if column.ndim > 1:
            raise RiskminError(f"{label} gives {column.shape[1]} columns where one is needed: choose one.")
        return column

    def _numbers(self, label: str, rows: Array) -> Array:
        """Return the finite values of a factor for the rows, and NaN for the others."""
        numbers = _as_numbers(label, self._column(label, rows))
        for at in np.flatnonzero(~np.isfinite(numbers))[:1]:
            self._refuse(label, numbers.iloc[at], rows[at], self.formula.columns([label]))
        return np.asarray(spread(numbers, rows, self.size).to_numpy())

    def _given(self, role: str, given: Any) -> Array:
        """Return an array of numbers, and record its gaps."""
        check_alignment(self.data, given, role)
        numbers = _as_numbers(role, typed(pd.Series(for_each_row(role, given, self.size)))).to_numpy()
        self.gaps[role] = self.gaps.get(role, False) | np.isnan(numbers)
        for row in np.flatnonzero(np.isinf(numbers) & ~np.any(list(self.gaps.values()), axis=0))[:1]:
            self._refuse(role, numbers[row], row, [])
        return np.asarray(numbers)

    def _weights(self, given: Any) -> Array:
        """A row without a weight gets 1, so that it is counted among those that are dropped."""
        if not isinstance(given, str):
            weights = self._given("sample_weight", given)
        elif given in self.frame:
            weights = self._given(given, self.frame[given].to_numpy())
        else:
            self._add_window_gaps(given, self._complete())
            weights = self._numbers(given, self._complete())
        return read_weights(np.where(np.isnan(weights), 1, weights), self.size)

    def _refuse(self, name: str, value: float, row: int, variables: Iterable[str]) -> None:
        cells = {each: self.frame[each].iloc[row] for each in variables if each != name}
        where = "".join(
            f", where {each} is {f'{cell:g}' if isinstance(cell, float) else cell}"
            for each, cell in cells.items()
        )
        raise RiskminError(
            f"{name} is {value} in {self.place(int(row))}{where}: drop such rows, or change the term."
        )

    def _term_as_factor(self, term: Sequence[str]) -> Factor:
        parts = []
        for label in term:
            # The rows are those of the first evaluation, so that no level changes as rows go.
            rows = self._evaluated[label][0].rows if label in self._evaluated else np.arange(self.size)
            parts.append(spread(self._column(label, rows), rows, self.size))
        return self._factor(":".join(term), combined(parts))

    def _factor(self, name: str, levels: Any) -> Factor:
        if levels.dtype == np.int64 and int(levels.max()) - int(least := levels.min()) < 4 * len(levels):
            codes, used = renumber(levels.to_numpy() - least)  # Several times faster than hashing.
            return Factor(name, codes, pd.Index(used + least))
        codes, labels = levels.factorize()
        absent = codes < 0
        if isinstance(levels, pd.MultiIndex):
            absent |= np.any([each < 0 for each in levels.codes], axis=0)
        for marks in self.gaps.values():  # Those are counted already.
            absent &= ~marks
        self._add_gaps(name, np.flatnonzero(absent))
        return Factor(name, np.maximum(codes, 0), labels)

    def _place(self, row: int) -> str:
        label = self.data.index[[row]].tolist()[0] if isinstance(self.data, pd.DataFrame) else row
        return f"row {row}" + (f" (index {label!r})" if label != row else "")


def _as_numbers(role: str, column: pd.Series) -> pd.Series:
    column = read_truths(column)
    if column.dtype.kind not in "biufm":
        raise RiskminError(f"{role} must hold numbers, not such values as {str(column.dropna().iloc[0])!r}.")
    return as_numbers(column)
