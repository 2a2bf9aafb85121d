"""Codes for "missing" are a matter of the whole table, so they are settled before it is split."""

from dataclasses import replace
from typing import Any

from sklearn import clone
from sklearn.pipeline import Pipeline

from riskmin.assessment.sample import Sample
from riskmin.estimators.holding import ModelHolder
from riskmin.estimators.reading import takes_matrix
from riskmin.tables.encoder import TableEncoder
from riskmin.tables.missing import REAL, TARGET, MissingCodes
from riskmin.tables.records import as_frame


def _codes(reader: Any, X: Any) -> MissingCodes | None:
    """Return what `missing` says to an encoder or an automatic model, and None for any other."""
    is_ours = issubclass(type(reader), TableEncoder | ModelHolder)
    if not is_ours or takes_matrix(reader, X) or "missing" not in (settings := reader.get_params()):
        return None
    if settings["missing"] is None:
        return MissingCodes()
    return MissingCodes.of(settings["missing"], [*as_frame(X).columns, TARGET])


def without_coded_targets(sample: Sample, model: Any) -> Sample:
    """An automatic model leaves out the rows whose target is a code, so they are not scored either."""
    if (codes := _codes(model, sample.X)) is None or not (gaps := codes.gaps(TARGET, sample.y)).any():
        return sample
    return sample.with_weights(sample.weights * ~gaps)


def screened(estimator: Any, sample: Sample) -> Any:
    """Refuse a code as a fit to all rows would, and return an estimator that looks for none in a split.

    Among fewer rows, a real value may lie apart from the others by chance.
    """
    codes = _codes(_reader(estimator), sample.X)
    if codes is None or REAL in codes.general:
        return estimator
    if isinstance(estimator, Pipeline):
        clone(estimator[0]).fit(sample.X, sample.y, sample.given_weights)
    else:
        codes.target_gaps(sample.y[sample.weights > 0])
    settled = clone(estimator)
    _reader(settled).set_params(missing=replace(codes, general=(*codes.general, REAL)))
    return settled


def _reader(estimator: Any) -> Any:
    return estimator[0] if isinstance(estimator, Pipeline) and len(estimator) > 1 else estimator
