"""The automatic models of numbers and of classes: a raw table in, calibrated predictions out."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin

from riskmin._types import Array
from riskmin.auto.base import Automatic
from riskmin.auto.heads import class_head, mean_head
from riskmin.auto.job import FOLDS, Job
from riskmin.data.given import GivenRows
from riskmin.data.observed import Data, Observed
from riskmin.errors import RiskminError, setting
from riskmin.estimators.mixins import Classifying, Regressing
from riskmin.estimators.partitioned import lazy_on_partitions
from riskmin.estimators.validation import find_classes, with_order
from riskmin.hypotheses import Linear
from riskmin.losses import Squared, peek_at_loss
from riskmin.model import Function, Head
from riskmin.model.costs import read_costs
from riskmin.selection.notes import rare_class_notes
from riskmin.selection.task import Task, choose_task
from riskmin.tables.coding import Coding
from riskmin.tables.missing import TARGET
from riskmin.tables.strays import fences
from riskmin.tables.trends import time_features
from riskmin.tables.words import count


def _stray_target_notes(y: Array) -> list[str]:
    least, most = fences(y)
    if not len(strays := y[(y < least) | (y > most)]):
        return []
    return [
        f"The target has {count(len(strays), 'value')} far from all others, such as {strays[0]:g}, and a "
        f"mean follows every value. Correct any that is an error, or predict the median with "
        f"{setting('loss', 'absolute')}."
    ]


@dataclass(eq=False, repr=False, kw_only=True)
class _WithLoss(Automatic):
    loss: Any = "auto"

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None, *, offset: Any = None
    ) -> Self:
        """Read the table, test the members on held-out rows, and fit their blend to all rows.

        Parameters
        ----------
        X : pandas, Polars or Dask frame, array, dict of columns or list of dicts
            Numbers, categories, dates and sentences, with or without gaps. Those of Dask stay on its workers.
        y : array
        sample_weight : array, optional
            A weight of k means k copies of the row.
        groups : array, optional
            The model is tuned for rows of new groups.
        offset : array, optional
            Added to each row's score, such as the log of its exposure. The model then needs one to predict.
        """
        return self._fit(GivenRows(X, y, sample_weight, groups, offset))

    def _observed(self, given: GivenRows, rows: int, may_be_zero: bool = False) -> Observed:
        labels = isinstance(self, ClassifierMixin)
        return given.checked(rows, labels=labels, may_be_zero=may_be_zero)


class AutoRegressor(Regressing, _WithLoss):
    """The default model for a target of numbers: what `riskmin fit` does without flags for the model.

    It blends a linear model, an additive one, learned kernels and boosted trees under the loss, and keeps one
    of the first two alone where that does as well. Its predictions stay near the range of the targets.

    Parameters
    ----------
    loss : str or Loss
        Any that `ERMRegressor` takes. "auto" is the squared loss.
    members : list of str, optional
        Those of "linear", "additive", "kernels" and "trees" that it may use. By default all.
    monotone : dict, optional
        1 for each column in which the prediction may never fall, and -1 for never rise. The kernels are then
        left out.
    columns : list of str, optional
        The columns to use. By default all but identifiers and constants.
    categorical : list of str, optional
        Columns of numbers that are to be read as categories.
    time : str, optional
        The column that orders the rows. The members are then tested on later rows than they learned from.
    missing : code, list of codes, or dict of those by column, optional
        What stands for a missing value, such as -999. Rows with such a target, called "y", are left out. A
        target with a number that looks like a code is refused until it is named here, or until "none" says
        that it is real.
    n_jobs : int, optional
        Threads, by default one a core. The result does not depend on it.
    random_state : int
        Seeds the folds and the samples.
    progress : bool
        Show a bar if standard error is a terminal.
    worker_rows : int, optional
        For a Dask X, the rows that one task holds. By default as many as suit a worker of 2 GB.

    Attributes
    ----------
    members_ : dict
        By name, each member that was tried, with its `weight`, `held_out_loss` and `certificate`.
    assessment_ : Assessment
        The error on new data, from the folds that the model was built on.
    certificate_ : Certificate
        The least convincing one of the convex fits in the blend. Its `assumes` says what it does not cover.
    notes_ : list of str
        What you should know about the table and the fit.
    hypothesis_, loss_, penalty_, alpha_
        Those of one member. If `hypothesis_.name` is "linear", see `coef_table` and `intercept_`.
    worker_rows_, n_shards_ : int
        After a fit on a Dask X, the rows that one task could hold, and the number of such shards.
    model_ : Model
        The fit as plain data.
    encoder_
        Reads new rows as it read the training table.

    Examples
    --------
    >>> rows = [{"size": size, "town": town} for size in range(30) for town in ("Bern", "Chur")]
    >>> prices = [3 * row["size"] + 10 * (row["town"] == "Bern") for row in rows]
    >>> AutoRegressor().fit(rows, prices).predict({"size": 32, "town": "Bern"}).round()
    array([106.])
    """

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.positive_only = getattr(peek_at_loss(self.loss), "_positive_only", False)
        return tags

    def _check_partition(self, block: GivenRows) -> None:
        codes, observed = self._checked(block)
        rows = np.flatnonzero((observed.weights > 0) & ~codes.gaps(TARGET, observed.y))
        choose_task(self.loss, Linear(), None, None).loss._check_targets(observed.y[rows], rows)

    def _task(self, data: Data, y: Any, notes: list[str]) -> tuple[Data, Task]:
        task = choose_task(self.loss, Linear(), None, None)
        task.loss._check_targets(data.y, data.positions)
        if data.offset is None and not np.ptp(data.y):
            raise RiskminError(
                f"The target is constant, {data.y[0]:g} in all rows (n_samples={len(data.y)}), "
                "so there is nothing to learn: give rows whose targets differ."
            )
        if data.offset is not None and task.loss._of_residuals and not np.ptp(data.y - data.offset):
            raise RiskminError(
                f"The target is the offset plus {data.y[0] - data.offset[0]:g} in all rows, so there is "
                f"nothing to learn: check {setting('offset')}."
            )
        if isinstance(task.loss, Squared):
            notes += _stray_target_notes(data.y)
        return data, task

    def _head(self, job: Job, coding: Coding, function: Function, scores: Array, y: Any) -> Head:
        return mean_head(job, function, scores, time_features(coding, self.time))

    @lazy_on_partitions
    def predict(self, X: Any, *, offset: Any = None) -> Array:
        """Return the prediction for each row of a frame, a dict or a list of dicts: by default its mean."""
        return self._answers(X, offset).label()

    @lazy_on_partitions
    def predict_interval(self, X: Any, level: float = 0.9, *, offset: Any = None) -> Array:
        """Return a (low, high) row for each row of X, which holds its target with the probability `level`.

        The ranges are conformal, from the errors on held-out rows, and wider where those are larger.
        """
        return self._interval(X, level, offset)


@dataclass(eq=False, repr=False, kw_only=True)
class AutoClassifier(Classifying, _WithLoss):
    """The default model for classes, with calibrated probabilities. Its attributes are `AutoRegressor`'s.

    Parameters
    ----------
    loss : str or Loss
        Any that `ERMClassifier` takes, "ordinal" included. "auto" is the logistic loss.
    costs : dict, optional
        The cost of missing a row of each class, which is 1 where none is given.
    members : list of str, optional
        Those of "linear", "additive", "kernels" and "trees" that it may use. By default all.
    monotone : dict, optional
        1 for each column in which the chance of the second class, or of a higher one, may never fall, and -1
        for never rise. The kernels are then left out.
    columns : list of str, optional
        The columns to use. By default all but identifiers and constants.
    categorical : list of str, optional
        Columns of numbers that are to be read as categories.
    time : str, optional
        The column that orders the rows. The members are then tested on later rows than they learned from.
    missing : code, list of codes, or dict of those by column, optional
        What stands for a missing value, such as -999. The target is called "y".
    n_jobs : int, optional
        Threads, by default one a core. The result does not depend on it.
    random_state : int
        Seeds the folds and the samples.
    progress : bool
        Show a bar if standard error is a terminal.
    worker_rows : int, optional
        For a Dask X, the rows that one task holds. By default as many as suit a worker of 2 GB.

    Examples
    --------
    >>> from sklearn.datasets import make_circles
    >>> model = AutoClassifier().fit(*make_circles(noise=0.05, random_state=0))
    >>> model.predict([[0, 0.75], [0, 1.05]]).tolist()
    [1, 0]
    """

    _scores_once = True  # `assess` may take labels, scores and probabilities from one call of `_answers`.

    costs: Any = None

    def _check_partition(self, block: GivenRows) -> Array:
        return self._checked(block)[1].y

    def _task(self, data: Data, y: Any, notes: list[str]) -> tuple[Data, Task]:
        classes, positions = find_classes(data.y)
        data = with_order(replace(data, y=positions, classes=classes), y, self.loss)
        task = choose_task(self.loss, Linear(), None, classes).for_rows(data)
        if self.costs is not None:
            read_costs(self.costs, classes)  # A mistake in them should not cost a fit.
        notes += rare_class_notes(classes[np.bincount(positions) < FOLDS])
        return data, task

    def _head(self, job: Job, coding: Coding, function: Function, scores: Array, y: Any) -> Head:
        assert job.data.classes is not None
        costs = None if self.costs is None else read_costs(self.costs, job.data.classes)
        return class_head(job, function, scores, costs)

    @lazy_on_partitions
    def predict(self, X: Any, *, offset: Any = None) -> Array:
        """Return each row's likeliest class or, given `costs`, the one of least expected cost."""
        return self._answers(X, offset).prediction()

    @lazy_on_partitions
    def predict_proba(self, X: Any, *, offset: Any = None) -> Array:
        """Return each class's probability."""
        return self._answers(X, offset).proba()

    @lazy_on_partitions
    def decision_function(self, X: Any, *, offset: Any = None) -> Array:
        """Return the log-odds of `classes_[1]`, or beyond two classes the scores whose softmax is taken."""
        return self._answers(X, offset).score()
