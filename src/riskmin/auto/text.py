"""Sentences become columns of numbers: what their words add to a linear model's scores.

A training row gets the scores of a model that has not seen it, as a new row will.
"""

from dataclasses import replace

import numpy as np
from scipy import sparse

from riskmin._threads import parallel_map
from riskmin._types import Array, Matrix
from riskmin.auto.job import Job
from riskmin.auto.members.linear import Line
from riskmin.data.splits import Fold
from riskmin.losses import Squared
from riskmin.model.class_heads import ClassHead, OrderedHead
from riskmin.penalties import Ridge
from riskmin.selection.text_scores import TEXT_STRENGTHS
from riskmin.tables.coding import Coding


def with_text_scores(job: Job, coding: Coding, words: Matrix, folds: list[Fold]) -> tuple[Job, Coding]:
    """Return the job with the scores as further columns, and the coding that gives them to new rows.

    The `folds` test every row once.
    """
    X = job.data.X
    matrix = sparse.hstack([sparse.csr_array(job.features.one_hot().matrix(X)), words], format="csr")
    head = job.task.head
    line = Line(job, matrix, squares=isinstance(head, ClassHead) and not isinstance(head, OrderedHead))
    strengths = TEXT_STRENGTHS if isinstance(line.loss, Squared) else None
    settings, losses = line.tune(job.splits, [Ridge()], len(X), strengths)
    setting = settings[job.choices(losses)[0]]

    def coding_of(train: Array) -> Coding:
        return replace(coding, word_scores=line.fit(setting, train).coefficients[-words.shape[1] :])

    # With a time, a tested row's score then gives way to one that was learned from its past alone.
    splits = folds if job.data.time is None else folds + job.splits
    *of_splits, final = parallel_map(coding_of, [*(train for train, _ in splits), job.all_rows])
    features = final.with_text_scores(X, words)
    for own, (_, test) in zip(of_splits, splits, strict=True):
        features[test] = own.with_text_scores(X[test], words[test])
    added = 0, features.shape[1] - X.shape[1]
    data = replace(job.data, X=features)
    return replace(job, data=data, levels=np.pad(job.levels, added), signs=np.pad(job.signs, added)), final
