"""The part of a formula that names instruments: which columns are endogenous, and what moves them."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np

from riskmin.inference.encoding import learn_columns
from riskmin.inference.evaluation import Values
from riskmin.inference.formula import MARK, Formula
from riskmin.inference.observations import Instruments, Observations


def read_instruments(formula: Formula, values: Mapping[str, Values], data: Observations) -> Instruments:
    """Return the columns that the first stage has beside the exogenous ones.

    It is encoded whole, since which levels of a category get a column depends on the other terms.
    """
    spec, columns = learn_columns(replace(formula, regressors=formula.first_stage), values, len(data.rows))
    names = [name.replace(MARK, "") for name in spec.column_names[formula.intercept :]]
    terms = data.source.terms(data)
    endogenous = sorted(at for term in formula.endogenous for at in terms[":".join(term)])
    exogenous = set(np.delete(data.names, endogenous))
    excluded = [at for at, name in enumerate(names) if name not in exogenous]
    return Instruments(
        columns.T[excluded].T, [names[at] for at in excluded], endogenous, list(_doubts(formula))
    )


def _doubts(formula: Formula) -> Iterator[str]:
    """Name a regressor that is taken for exogenous though it is made of an endogenous one."""
    for term in formula.terms:
        if term in formula.endogenous or any(any(formula.expressions[label].windows()) for label in term):
            continue
        for other in formula.endogenous:
            if set(formula.columns(other)) <= set(formula.columns(term)):
                yield (
                    f"{':'.join(term)!r} is taken for exogenous, though it is made of {':'.join(other)!r}: "
                    "move it to the endogenous terms, and give it an instrument."
                )
                break
