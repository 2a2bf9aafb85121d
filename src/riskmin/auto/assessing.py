"""An automatic model's error on new data, from the folds that it was built on.

Each choice was made again without the fold that it is scored on, so no further fit is needed. Only a
dependence between rows that the folds ignored takes one.
"""

from dataclasses import replace
from typing import Any

import numpy as np
from sklearn import clone

from riskmin._types import Array
from riskmin.assessment import cautions
from riskmin.assessment.codes import screened
from riskmin.assessment.copies import copied_records
from riskmin.assessment.dependence import OF_SPLITS, Dependence, dependences, with_alternatives
from riskmin.assessment.findings import findings
from riskmin.assessment.focus import focus_of, metrics_beside
from riskmin.assessment.question import Question
from riskmin.assessment.result import Assessment
from riskmin.assessment.sample import Sample
from riskmin.assessment.scores import EstimatorAnswers, Scores, score
from riskmin.assessment.splits import Split, SplitPlan, make_plan
from riskmin.assessment.study import Study, make_study, settle_metric
from riskmin.assessment.tasks import SplitOutcome, run_splits
from riskmin.auto.fitting import CodedTable, CrossFitted
from riskmin.auto.job import Job, distinguishing_columns
from riskmin.data.observations import kinds_of
from riskmin.data.splits import dealt
from riskmin.estimators.holding import RawScores
from riskmin.losses.links import LOGIT
from riskmin.model import Head, Model
from riskmin.model.class_heads import ClassHead
from riskmin.selection.metrics import Metric, kind_of

_LEVEL = 0.95
_SEEN_ROWS = 1000  # Enough to see how stable the fit is.
_CLINGING = 2.0  # Kernels bend to the targets that they have seen, and change more there than at new rows.
_HALF_ROW = 0.5  # A class that lies in one fold keeps a finite score.
_HALVES = 2  # Two fits to half of the rows cost about as much as one to all, and test every group.


def _stand_ins(table: CodedTable, job: Job) -> Array:
    """Return the row of the job that stands for each row of the table. Copies may share one."""
    count = len(table.data.y)
    sources = np.searchsorted(table.data.positions, job.data.positions)
    if len(sources) == count and np.bincount(sources).max() == 1:
        return np.argsort(sources)
    kinds = kinds_of(distinguishing_columns(table.data, table.words))
    shuffled = np.random.default_rng(job.seed).permutation(len(sources))
    by_kind = shuffled[np.argsort(kinds[sources[shuffled]], kind="stable")]
    sizes = np.bincount(kinds[sources])
    # Each row of a kind takes the next of that kind's rows in the job.
    turns = np.argsort(np.argsort(kinds, kind="stable"))
    return np.asarray(by_kind[(np.cumsum(sizes) - sizes)[kinds] + turns % sizes[kinds]])


def _spread_out(values: Array, positions: Array, count: int) -> Array:
    """Return a value for each of the caller's rows, with 0 for those that took no part."""
    everyone = np.zeros(count, values.dtype)
    everyone[positions] = values
    return everyone


def _with_rows_of(sample: Sample, table: CodedTable, stand_ins: Array) -> Sample:
    """Return the sample as the fit took it: without the rows that it left out, and with its time."""
    data = table.data
    count = len(sample.y)
    if len(data.y) < count:
        sample = sample.with_weights(_spread_out(sample.weights[data.positions], data.positions, count))
    if data.time is not None:
        sample = replace(sample, time=_spread_out(data.time, data.positions, count))
    if np.bincount(stand_ins).max() > 1:
        sample = replace(sample, records=_spread_out(stand_ins, data.positions, count))
    return sample


def _study_of(estimator: Any, sample: Sample, question: Question) -> Study:
    model: Model = estimator.model_
    focus = focus_of(model, sample.y, sample.given_weights, question.positive)
    study = make_study([estimator], sample, list(question.metrics) or None, model.classes, focus.label)
    first = str(settle_metric(study.metric, [estimator])[0])
    metrics = metrics_beside(model, [first, *question.metrics], focus)
    return replace(study, metric=first, others=tuple(metrics[1:]))


def _unstratified(job: Job, head: Head, raw: Array) -> Array:
    """Return log-odds as they would be if the folds had been drawn without regard to the class.

    A stratified fold has the class shares of its training rows, so whichever class is commoner by luck
    is rightly guessed: coin flips would seem to have an error of 0.47 on 200 rows. By Bayes' rule, leaving
    out a random fold instead moves each class's score by the log of the share of its rows that remain.
    """
    data = job.data
    is_stratified = data.groups is None and data.time is None
    if not is_stratified or type(head) is not ClassHead or head.loss.link is not LOGIT or len(head.pairs) > 1:
        return raw
    folds = dealt(job.all_rows, len(job.folds), np.random.default_rng([job.seed, 1]))
    sizes = np.zeros((len(job.folds), len(head.classes)))
    np.add.at(sizes, (folds, data.y), data.weights)
    shifts = np.log(1 - sizes / (sizes.sum(axis=0) + _HALF_ROW))
    if raw.shape[1] == 1:
        shifts = np.diff(shifts)
    return np.asarray(raw + shifts[folds[job.tested]])


def _scores(
    study: Study, model: Model, metric: str | Metric, rows: Array, raw: Array, ranking: Array
) -> list[Scores]:
    """Score some rows in every metric. The `ranking` scores are for those that compare rows."""
    scorer = RawScores(model)
    plain, ranked = (EstimatorAnswers(scorer, each, study.classes) for each in (raw, ranking))
    if study.sample.by is not None and plain.offers_proba:
        for answers in (plain, ranked):  # The scores then keep them, for the calibration of each subgroup.
            answers.proba()
    y = study.truth[rows]
    weights = study.weights[rows]
    return [
        score([ranked if kind_of(each).form == "ranks" else plain], each, rows, y, weights, study.interest)
        for each in (metric, *study.others)
    ]


def _of_folds(
    study: Study, model: Model, folds: CrossFitted, positions: Array, stand_ins: Array
) -> tuple[SplitPlan, list[SplitOutcome]]:
    """`positions` are those of the table's rows among the caller's."""
    job = folds.job
    time = study.sample.time
    unstratified = _unstratified(job, model.head, folds.raw)
    metric, loss = settle_metric(study.metric, study.estimators)
    if time is not None:
        method = "forward"
    elif len(job.splits) > 1:
        method = "corrected-t"
    else:
        method = "holdout"
    places = np.full(len(job.data.y), -1)
    places[job.tested] = np.arange(len(job.tested))
    split_of = np.append(job.split_of, -1)[places[stand_ins]]
    splits = []
    outcomes = []
    seen_rows = 0
    for number, (train, _) in enumerate(job.splits):
        own = np.flatnonzero(split_of == number)
        if not len(own):
            continue
        rows = positions[own]
        tested = places[stand_ins[own]]
        scores, *others = _scores(study, model, metric, rows, unstratified[tested], folds.raw[tested])
        trained = round(len(positions) * len(train) / len(job.data.y)) + folds.elsewhere
        outcome = SplitOutcome([scores], metric, loss, trained, others=tuple([each] for each in others))
        if method == "corrected-t" and seen_rows < _SEEN_ROWS:
            features = job.data.X[stand_ins[own]]
            raw = model.answers(features, study.sample.offset_of(rows)).raw
            seen = _scores(study, model, metric, rows, raw, raw)
            outcome = replace(outcome, seen=tuple(seen))
            seen_rows += len(rows)
        outcomes.append(outcome)
        past = None if time is None else positions[time[positions] <= time[job.data.positions[train]].max()]
        splits.append(Split((rows,), past))
    # The model of all rows differs from that of a split by the one fold.
    change = 1 / len(job.folds)
    if model.holds_rows and model.classes is None:
        change *= _CLINGING
    return SplitPlan(method, splits, change=change), outcomes


def _allowing_for(dependence: Dependence, study: Study, seed: int) -> Assessment:
    """Fit the blend's members again, still on shuffled folds, and test them on new groups or later rows."""
    (estimator,) = study.estimators
    kept = estimator.model_.blended if estimator.members is None else []
    again = clone(estimator).set_params(members=kept or estimator.members, progress=False)
    study = replace(study, estimators=(screened(again, study.sample),))
    declared = replace(study, sample=dependence.declared(study.sample))
    plan = make_plan(declared, "holdout" if dependence.kind == "time" else "auto", None, seed)
    if plan.method != "holdout":
        plan = make_plan(declared, "corrected-t", _HALVES, seed)
    return findings(
        declared, plan, run_splits(study, plan.splits, estimator.n_jobs, estimator.progress), _LEVEL, []
    )


def own_assessment(
    estimator: Any, sample: Sample, table: CodedTable, folds: CrossFitted, question: Question
) -> Assessment:
    """Assess an automatic estimator that was just fitted to the `sample`, which it read as the `table`."""
    stand_ins = _stand_ins(table, folds.job)
    study = _study_of(estimator, _with_rows_of(replace(sample, by=question.by), table, stand_ins), question)
    plan, outcomes = _of_folds(study, estimator.model_, folds, table.data.positions, stand_ins)
    records = copied_records(study) if study.sample.records is None else None
    result = findings(study, plan, outcomes, _LEVEL, list(cautions.about_splits(study, plan, None, records)))
    found = dependences(question.table, study, estimator.columns)
    if records is not None and not found:
        found = [Dependence("copies", "", records)]
    return with_alternatives(
        result, found, OF_SPLITS, lambda each: _allowing_for(each, study, folds.job.seed)
    )
