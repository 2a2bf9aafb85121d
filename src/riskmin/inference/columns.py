"""The rows of `infer`, whose columns are X itself or what a `TableEncoder` makes of it."""

from collections import Counter
from collections.abc import Iterator, Mapping
from copy import copy
from dataclasses import dataclass, field
from typing import Any

import narwhals as nw
import numpy as np
import polars as pl
import scipy.sparse
from sklearn import clone

from riskmin._names import check_number, unknown
from riskmin._types import Array
from riskmin.assessment.sample import encode, for_each_row, make_sample, missing, numbers
from riskmin.data.alignment import check_alignment, check_orders
from riskmin.data.follow_up import in_days
from riskmin.data.rows import take
from riskmin.data.targets import declared_levels, read_survival
from riskmin.errors import RiskminError
from riskmin.estimators.survival import Survival
from riskmin.inference.observations import MOST_CELLS, Change, NewRows, Observations, complete_rows, gap_notes
from riskmin.inference.strata import Strata
from riskmin.tables.frames import as_polars
from riskmin.tables.missing import TARGET, Missing, MissingCodes
from riskmin.tables.words import quoted


@dataclass(frozen=True)
class EstimatorColumns:
    """`encoder` is fitted, or None. `names` is empty where X had none."""

    encoder: Any
    names: list[str]
    width: int
    missing: MissingCodes = field(default_factory=MissingCodes)

    def read(self, data: Any) -> NewRows:
        if self.encoder is None:
            matrix = _plain(data, self.names, self.width, spare=True)[0]
            return NewRows(without_codes(matrix, self.names or _made_up(self.width), self.missing))
        return NewRows(self.encoder.transform(data))

    def _sources(self, data: Observations) -> Array:
        known = [] if self.encoder is None else self.encoder.feature_names_in_.tolist()
        return np.array([_source(name, known) for name in data.names])

    def terms(self, data: Observations) -> dict[str, list[int]]:
        sources = self._sources(data)
        return {name: np.flatnonzero(sources == name).tolist() for name in dict.fromkeys(sources.tolist())}

    def term_names(self, data: Observations) -> list[str]:
        return list(self.terms(data))

    def levels_of(self, name: str) -> dict[str, list[Any]]:
        return {}

    def means(self, data: Observations) -> dict[str, float]:
        means = np.average(data.X, axis=0, weights=data.weights)
        amounts = self._sources(data) == data.names
        return {data.names[place]: float(means[place]) for place in np.flatnonzero(amounts)}

    def columns_at(self, data: Observations, at: Mapping[str, Any]) -> Array:
        X = data.X.copy()
        terms = self.terms(data)
        for name, value in at.items():
            if name in data.names:
                number = float(value) if isinstance(value, bool) else value
                X[:, data.names.index(name)] = check_number(f"The value of {name!r}", number)
            elif f"{name}={value}" in data.names:
                X[:, terms[name]] = 0
                X[:, data.names.index(f"{name}={value}")] = 1
            elif name in terms:
                raise RiskminError(
                    f"{name!r} has no column for {value!r}: give the model as a formula, or for the "
                    f"reference level hold each of {quoted(data.names[place] for place in terms[name])} at 0."
                )
            else:
                raise unknown("variable", name, terms)
        return X

    def changes(self, data: Observations, discrete: bool, at: Mapping[str, Any]) -> Iterator[Change]:
        sources = self._sources(data)
        X = self.columns_at(data, at) if at else data.X
        for place, (name, column) in enumerate(zip(data.names, data.X.T, strict=True)):
            if discrete and np.isin(column, (0, 1)).all():
                # A row moves from the reference level to this one, so the other levels are switched off too.
                levels = np.flatnonzero(sources == sources[place])
                yield Change(name, levels, (levels == place) - X[:, levels], -X[:, levels])
            else:
                yield Change(name, np.array([place]), np.ones((len(column), 1)))


def observe(
    encoder: Any,
    estimator: Any,
    X: Any,
    y: Any,
    groups: Any,
    sample_weight: Any,
    offset: Any,
    strata: Any,
    declared: Missing,
) -> Observations:
    """Return what the estimator is to be fitted on. `encoder` is None where there is no pipeline."""
    check_orders(X=X, y=y, groups=groups, sample_weight=sample_weight, offset=offset, strata=strata)
    are_durations = False
    if isinstance(estimator, Survival):
        y, are_durations = in_days(y)
    sample = make_sample(X, y, sample_weight, None)
    target = sample.y
    survival = isinstance(estimator, Survival)
    if survival and target.shape[1:] not in ((2,), (3,)):
        target = read_survival(target, len(target))  # Records, or else it says what is wrong.
    if strata is not None and not survival:
        raise RiskminError("Only Cox's model has strata: for other models, absorb them with `regress`.")
    if target.ndim != 1 and not survival:
        raise RiskminError("infer takes one target at a time: pass a single column as y.")
    weights = sample.weights
    offset = (
        0 * weights if offset is None else numbers("offset", for_each_row("offset", offset, len(weights)))
    )
    ways = read_ways(X, groups, len(weights))
    layers = [] if strata is None else [for_each_row("strata", strata, len(weights))]
    needed = (*target.reshape(len(weights), -1).T, offset, *ways, *layers)
    complete = (weights > 0) & ~np.any([missing(each) for each in needed], axis=0)
    gaps: Counter[str] = Counter()
    outcome = target[:, -2] if survival else target
    if encoder is None:
        known = list(getattr(estimator, "feature_names_in_", ()))
        matrix, known = _plain(sample.X, known, getattr(estimator, "n_features_in_", None))
        names = known or _made_up(matrix.shape[1])
        codes = MissingCodes.of(declared, [*names, TARGET])
        complete &= ~codes.target_gaps(outcome)
        matrix = without_codes(matrix, names, codes)
        gaps.update(dict(zip(names, np.isnan(matrix[complete]).sum(axis=0).tolist(), strict=False)))
        rows = complete_rows(complete & ~np.isnan(matrix).any(axis=1), gaps)
        matrix = matrix[rows]
        notes = []
        codes.check(dict(zip(names, matrix.T, strict=True)))
    else:
        codes = MissingCodes.of(
            encoder.missing if declared is None else declared, [*as_polars(sample.X).columns, TARGET]
        )
        complete &= ~codes.target_gaps(outcome)
        encoder = copy(encoder).set_params(missing=codes)
        matrix, rows, encoder = encode_complete(encoder, sample.X, complete, weights, gaps)
        known = names = encoder.get_feature_names_out().tolist()
        notes = [*encoder.notes_, *encoder.encoding_.reference_notes()]
    if np.isinf(matrix).any():
        name = names[np.isinf(matrix).any(axis=0).argmax()]
        raise RiskminError(f"The column {name!r} has an infinite value: mend or drop those rows.")
    dropped = int(np.count_nonzero(weights)) - len(rows)
    layer_codes = None
    layer_levels = None
    if layers:
        labels, layer_codes = encode("strata", layers[0][rows])
        layer_levels = Strata([labels], [layer_codes])
    return Observations(
        X=matrix,
        y=target[rows],
        weights=weights[rows],
        offset=offset[rows],
        clusters=tuple(encode("groups", each[rows])[1] for each in ways),
        rows=rows,
        names=names,
        source=EstimatorColumns(encoder, known, len(names), codes),
        dropped=dropped,
        notes=gap_notes(dropped, weights, gaps) + notes,
        named=bool(known),
        order=declared_levels(y),
        strata=layer_codes,
        strata_levels=layer_levels,
        in_days=are_durations,
        polars=isinstance(X, pl.DataFrame),
        index=X.index if nw.dependencies.is_pandas_dataframe(X) else None,
    )


def _made_up(width: int) -> list[str]:
    return [f"x{at}" for at in range(width)]


def without_codes(matrix: Array, names: list[str], codes: MissingCodes) -> Array:
    """Return the matrix with NaN for each of its columns' codes."""
    if not any(map(codes.codes, names)):
        return matrix
    gaps = [codes.gaps(name, column) for name, column in zip(names, matrix.T, strict=True)]
    return np.where(np.column_stack(gaps), np.nan, matrix)


def read_ways(X: Any, groups: Any, rows: int) -> list[Array]:
    """Return the labels for each way of clustering, from one column, two columns or a pair of arrays."""
    if groups is None:
        return []
    if isinstance(groups, list | tuple) and len(groups) == 2 != rows:
        return [labels for each in groups for labels in read_ways(X, each, rows)]
    check_alignment(X, groups, "groups")
    labels = for_each_row("groups", groups, rows, outputs=True)
    if labels.shape[1:] > (2,):
        raise RiskminError(
            f"Errors can be clustered in one or two ways, not {labels.shape[1]}: pass fewer groups."
        )
    return list(labels.reshape(rows, -1).T)


def _plain(X: Any, names: list[str], width: int | None, spare: bool = False) -> tuple[Array, list[str]]:
    """Read numbers, with the columns of a frame in the order of `names`. It may have `spare` ones."""
    if scipy.sparse.issparse(X):
        if X.shape[0] * X.shape[1] > MOST_CELLS:
            raise RiskminError(
                f"infer needs X as a dense matrix, and {X.shape} is too large: use fewer columns."
            )
        X = X.toarray()
    frame = nw.from_native(X, eager_only=True, pass_through=True)
    if isinstance(frame, nw.DataFrame):
        columns = {str(column.name): column for column in frame.iter_columns()}
        if names and (odd := set(names) - set(columns) if spare else set(names) ^ set(columns)):
            raise RiskminError(
                f"X and the fitted model differ in the column {min(odd)!r}: pass the model's columns."
            )
        names = names or list(columns)
        read = [
            numbers(f"Without a TableEncoder, the column {name!r}", columns[name].to_numpy())
            for name in names
        ]
        matrix = np.column_stack(read) if read else np.zeros(frame.shape)
    else:
        matrix = numbers("X", np.asarray(X))
    if matrix.ndim != 2 or not matrix.size:
        raise RiskminError(f"X must have rows and columns, but it has shape {matrix.shape}.")
    if width not in (None, matrix.shape[1]):
        raise RiskminError(f"X has {matrix.shape[1]} columns but the model has {width}: pass the model's.")
    return matrix, names


def encode_complete(
    encoder: Any, X: Any, complete: Array, weights: Array, gaps: Counter[str]
) -> tuple[Array, Array, Any]:
    """Encode with a reference level for each category, dropping rows until no gap indicator is left.

    `gaps` gets the count for each column.
    """
    if hasattr(encoder, "feature_names_in_") and encoder.columns is None:
        # A column that the model never saw, such as the target, must not slip in.
        frame = nw.from_native(X, eager_only=True, pass_through=True)
        if isinstance(frame, nw.DataFrame):
            encoder.transform(take(X, np.flatnonzero(complete)[:1]))  # Refuses a table that lacks a column.
            present = {str(name): k for k, name in enumerate(frame.columns)}
            X = frame[:, [present[name] for name in encoder.feature_names_in_ if name in present]].to_native()
    while True:
        # Pooling would change what a fixed effect means, and a trend is a regressor like any other.
        fresh = clone(encoder).set_params(drop_first=True, min_count=1, max_categories=len(weights))
        fresh.set_output(transform="default")
        fresh._keeps_counters = True
        rows = complete_rows(complete, gaps)
        matrix = np.asarray(fresh.fit_transform(take(X, rows), sample_weight=weights[rows]))
        columns = fresh.feature_names_in_.tolist()
        owners = {f"{name} (missing)": name for name in columns if f"{name} (missing)" not in columns}
        features = fresh.get_feature_names_out().tolist()
        marks = {owners[name]: matrix[:, at] != 0 for at, name in enumerate(features) if name in owners}
        gaps.update({name: int(marked.sum()) for name, marked in marks.items()})
        if not any(marked.any() for marked in marks.values()):
            return matrix, rows, fresh
        complete[rows[np.any(list(marks.values()), axis=0)]] = False


def _source(name: str, columns: list[str]) -> str:
    if name in columns:
        return name
    owners = [column for column in columns if name.startswith((f"{column}=", f"{column} ("))]
    return max(owners, key=len, default=name)
