"""All that the held-out predictions show: the score in each metric, by subgroup, and beside a baseline."""

from collections.abc import Sequence
from dataclasses import replace

from riskmin.assessment.repeating import last_period
from riskmin.assessment.result import Assessment
from riskmin.assessment.splits import SplitPlan
from riskmin.assessment.study import Study
from riskmin.assessment.subgroups import with_subgroups
from riskmin.assessment.summary import summarize
from riskmin.assessment.tasks import SplitOutcome


def findings(
    study: Study, plan: SplitPlan, outcomes: Sequence[SplitOutcome], level: float, notes: Sequence[str]
) -> Assessment:
    result = with_subgroups(summarize(study, plan, outcomes, level, notes), study, plan, outcomes)
    repeated = last_period(study, plan, outcomes, level)
    others = tuple(replace(each, last_period=repeated.get(each.metric)) for each in result.others)
    return replace(result, last_period=repeated.get(result.metric), others=others)
