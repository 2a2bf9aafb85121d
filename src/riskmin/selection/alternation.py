"""Estimate a parameter of the loss in which the objective is not convex, such as a negative binomial's theta.

Fits with the parameter held fixed take turns with its maximum likelihood at their scores, as in the
`glm.nb` of Venables and Ripley (2002). Each fit is convex, so the last one has a certificate. Trees follow
their own rows too closely for that, so their parameter is estimated once, from held-out scores.
"""

import math
from dataclasses import replace
from functools import partial
from typing import NamedTuple, Protocol

import numpy as np

from riskmin.data.observed import Data
from riskmin.hypotheses.kinds import Hypothesis
from riskmin.hypotheses.trees import Trees
from riskmin.losses import Loss
from riskmin.losses.base import RowFunction
from riskmin.selection.learner import Learner, Trained
from riskmin.selection.search import Outcome, Plan, search
from riskmin.selection.settings import Settings
from riskmin.selection.tree_trial import fit_trees

# A relative change in the parameter that ends the turns: of fits, and of searches.
_SETTLED = 1e-8
_ROUGHLY = 0.2

_NOISE = 1e-3  # A change below this that has stopped shrinking is the fits' own error.
_MOST_FITS = 50
_MOST_SEARCHES = 4


class Training(Protocol):
    """Training rows, wherever they lie."""

    def fit(self, hypothesis: Hypothesis, alpha: float, settings: Settings) -> Trained: ...

    def search(self, settings: Settings, plan: Plan) -> Outcome: ...

    def mean(self, trained: Trained, function: RowFunction) -> float:
        """Return the weighted mean of a function of the targets and a model's scores."""


class InMemory(NamedTuple):
    data: Data

    def fit(self, hypothesis: Hypothesis, alpha: float, settings: Settings) -> Trained:
        if isinstance(hypothesis, Trees):
            return fit_trees(self.data, hypothesis, alpha, settings)
        return Learner(self.data, hypothesis, settings).fit(alpha)

    def search(self, settings: Settings, plan: Plan) -> Outcome:
        return search(self.data, settings, plan)

    def mean(self, trained: Trained, function: RowFunction) -> float:
        if (out_of_fold := trained.out_of_fold) is not None:
            values = function(out_of_fold.y, out_of_fold.scores[:, 0])
            return float(np.average(values, weights=out_of_fold.weights))
        risk = trained.solved[0][0].risk
        scores = trained.solved[0][1].scores
        return float(risk.weights @ function(risk.observed.y, risk.with_offset(scores)))


def _change(name: str, old: Loss, new: Loss) -> float:
    return abs(math.log(getattr(new, name) / getattr(old, name))) if getattr(old, name) else math.inf


def _settle_trees(
    rows: Training, name: str, trained: Trained, settings: Settings
) -> tuple[Trained, list[str]]:
    loss, notes = trained.task.loss._estimated(partial(rows.mean, trained))
    if _change(name, trained.task.loss, loss) < _ROUGHLY or settings.stop.expired():
        return trained._replace(task=replace(trained.task, loss=loss)), notes
    return rows.fit(trained.hypothesis, trained.alpha, replace(settings, loss=loss)), notes


def _settle(rows: Training, name: str, trained: Trained, settings: Settings) -> tuple[Trained, list[str]]:
    if isinstance(trained.hypothesis, Trees):
        return _settle_trees(rows, name, trained, settings)
    last = math.inf
    for _ in range(_MOST_FITS):
        loss, notes = trained.task.loss._estimated(partial(rows.mean, trained))
        change = _change(name, trained.task.loss, loss)
        if change < _SETTLED or last <= change < _NOISE or (settings.stop.expired() and change < math.inf):
            break
        trained = rows.fit(trained.hypothesis, trained.alpha, replace(settings, loss=loss))
        last = change
    if change > _NOISE:
        notes.append(f"The estimate of {name} was still moving at the last fit: allow more time, or give it.")
    held = f"{name} = {getattr(trained.task.loss, name):.6g}, as estimated"
    assumes = ", and ".join(filter(None, [trained.certificate.assumes, held]))
    return trained._replace(certificate=replace(trained.certificate, assumes=assumes)), notes


def fit_estimating(
    rows: Training, hypothesis: Hypothesis, alpha: float, settings: Settings
) -> tuple[Trained, list[str]]:
    """Return the fit and its notes, with any parameter that the loss leaves open estimated."""
    trained = rows.fit(hypothesis, alpha, settings)
    name = trained.task.loss._unknown
    return (trained, []) if name is None else _settle(rows, name, trained, settings)


def search_estimating(rows: Training, settings: Settings, plan: Plan) -> Outcome:
    """The parameter scales the loss, and with it the best alpha, so the search is repeated while it moves."""
    outcome = rows.search(settings, plan)
    if (name := outcome.trained.task.loss._unknown) is None:
        return outcome
    for _ in range(_MOST_SEARCHES - 1):
        loss, _notes = outcome.trained.task.loss._estimated(partial(rows.mean, outcome.trained))
        if _change(name, outcome.trained.task.loss, loss) < _ROUGHLY or settings.stop.expired():
            break
        outcome = rows.search(replace(settings, loss=loss), plan)
    trained, notes = _settle(rows, name, outcome.trained, settings)
    return outcome._replace(trained=trained, notes=outcome.notes + notes)
