"""The verdict in plain words. Each answer gives the figures that it rests on."""

import math
from dataclasses import dataclass

from riskmin.assessment.result import Assessment
from riskmin.report.probes import ENOUGH_ROWS, Probes
from riskmin.selection.metrics import kind_of

# A difference must be this share of the error before it is worth a reader's while.
_WORTHWHILE = 0.05


@dataclass(frozen=True)
class Finding:
    """A question, its short answer, the reason, and a tone: "good", "bad" or "plain"."""

    question: str
    answer: str
    reason: str
    tone: str


def figure(value: float, metric: str) -> str:
    """Return a score as the page writes it."""
    if not math.isfinite(value):
        return "unknown"
    if metric in ("error", "balanced_error", "precision", "recall"):
        return f"{100 * value:.{1 if value == 0 or value >= 0.01 else 2}f}%"
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e12 else f"{value:#.3g}".rstrip(".")


@dataclass(frozen=True)
class Verdict:
    """All that the verdict may use."""

    assessment: Assessment
    training: float
    baseline: float
    rows: int

    @property
    def noun(self) -> str:
        return kind_of(self.assessment.metric).words

    def on_the_fit(self, probes: Probes | None, automatic: bool) -> list[Finding]:
        if probes is None:
            return [self._overfit(automatic)]
        return [self._overfit(automatic), self._underfit(probes), self._more_rows(probes)]

    def _risk(self, score: float) -> float:
        """Return a score so that lower is better and 0 is perfect. Rounding error counts as 0."""
        if kind_of(self.assessment.metric).higher_is_better:
            return 1 - score
        return 0.0 if score < 1e-10 * self.baseline else score

    def _say(self, score: float) -> str:
        return figure(score, self.assessment.metric)

    def _risks(self) -> tuple[float, float, float]:
        """Return the low end, the estimate and the high end on that scale."""
        low, high = sorted(map(self._risk, (self.assessment.low, self.assessment.high)))
        return low, self._risk(self.assessment.estimate), high

    def _has_gap(self) -> bool:
        """Say whether the training score lies outside the interval, by enough to matter."""
        low, estimate, _ = self._risks()
        return self._risk(self.training) < min(low, (1 - 2 * _WORTHWHILE) * estimate)

    def _hides_gap(self) -> bool:
        """Say whether the interval is so wide that even a large gap lies inside it."""
        estimate = self._risks()[1]
        return not self._has_gap() and self._risk(self.training) < (1 - 4 * _WORTHWHILE) * estimate

    def constant(self, saving: tuple[float, float] | None) -> float:
        """Return the best constant's score, on the tested rows alone if the saving on them is known."""
        if saving is None or not math.isfinite(saving[0]):
            return self.baseline
        return self.assessment.estimate + sum(saving) / 2

    def useful(self, saving: tuple[float, float] | None) -> Finding:
        """`saving` is an interval for the gain over the constant on the same rows: the sharper test."""
        question = "Is it better than a constant guess?"
        (low, _, high) = self._risks()
        where = f"On new data {self.assessment.scope}".rstrip()
        both = (
            f"{where} its {self.noun} is {self._say(self.assessment.estimate)}, "
            f"against {self._say(self.constant(saving))} for the best constant"
        )
        worse = "No, it is worse"
        if saving is not None:
            least, most = map(self._say, sorted(map(abs, saving)))
            if saving[0] > 0:
                return Finding(question, "Yes", f"{both}. Row for row it saves {least} to {most}.", "good")
            if saving[1] < 0:
                reason = f"{both}. Row for row it loses {least} to {most}. Do not rely on it."
                return Finding(question, worse, reason, "bad")
            return Finding(question, "Not clearly", f"{both}. Row for row, chance can explain that.", "bad")
        if high < self._risk(self.baseline):
            return Finding(question, "Yes", f"{both}, and its whole interval is better than that.", "good")
        if low > self._risk(self.baseline):
            return Finding(question, worse, f"{both}. Do not rely on it.", "bad")
        return Finding(question, "Not clearly", f"{both}, which lies within its interval.", "bad")

    def on_other_rows(self) -> list[Finding]:
        """Compare the first figure with those for new groups and for later rows."""
        findings = []
        _, own, high = self._risks()
        for other in self.assessment.alternatives.values():
            question = f"Is it as good {other.scope}?"
            both = (
                f"Its {self.noun} is {self._say(other.estimate)} {other.scope}, "
                f"and {self._say(self.assessment.estimate)} {self.assessment.scope}"
            )
            if self._risk(other.estimate) > max(high, (1 + 2 * _WORTHWHILE) * own):
                reason = f"{both}. The rest of this page is about the second, which is the easier task."
                findings.append(Finding(question, "No", reason, "bad"))
            else:
                findings.append(Finding(question, "About as good", f"{both}.", "plain"))
        return findings

    def _overfit(self, automatic: bool) -> Finding:
        question = "Does it overfit?"
        estimate = self._risks()[1]
        both = (
            f"Its {self.noun} is {self._say(self.training)} on the rows that it learned from, "
            f"and {self._say(self.assessment.estimate)} on new ones"
        )
        if self._hides_gap():
            return Finding(question, "Cannot tell", f"{both}, but the interval covers both.", "plain")
        if not self._has_gap():
            return Finding(question, "No sign of it", f"{both}: too close to call a gap.", "good")
        seen = self._risk(self.training)
        if estimate - seen < 0.25 * (self._risk(self.baseline) - seen):
            return Finding(question, "A little", f"{both}. Most of what it learned carries over.", "plain")
        if automatic:
            advice = "A flexible model does that even when it is well tuned, so judge it by the new ones."
            return Finding(question, "It knows its own rows better", f"{both}. {advice}", "plain")
        advice = "Much of what it learned does not carry over: try a simpler model or fewer columns."
        return Finding(question, "Yes", f"{both}. {advice}", "bad")

    def _underfit(self, probes: Probes) -> Finding:
        question = "Does it underfit?"
        rivals = probes.rivals
        if not rivals:
            return Finding(question, "Not tested", "No more flexible model could be tried.", "plain")
        better = [
            rival
            for rival in rivals
            if self._risk(rival.own_score) - self._risk(rival.score)
            > max(2.5 * rival.se, _WORTHWHILE * self._risk(rival.own_score))
        ]
        if better:
            best = min(better, key=lambda rival: self._risk(rival.score) / self._risk(rival.own_score))
            reason = (
                f"With {best.words}, learning from {best.rows:,} rows, the held-out {self.noun} was "
                f"{self._say(best.score)} instead of {self._say(best.own_score)}."
            )
            return Finding(question, "Yes", reason, "bad")
        if starved := [rival for rival in rivals if rival.rows < ENOUGH_ROWS * self.rows]:
            reason = (
                f"It did not do clearly better with {starved[-1].words}, but that could learn from only "
                f"{starved[-1].rows:,} of the {self.rows:,} rows here. To know, fit one to all of them."
            )
            return Finding(question, "Cannot tell", reason, "plain")
        tried = " or with ".join(rival.words for rival in rivals)
        reason = f"It did not do clearly better with {tried}. Other columns might still help."
        return Finding(question, "No sign of it", reason, "good")

    def _more_rows(self, probes: Probes) -> Finding:
        question = "Would more rows help?"
        curve = probes.curve
        falling = False
        trend = ""
        # A curve that stops far short of the table says little about going beyond it.
        if curve is not None and len(curve.sizes) > 1 and 2 * curve.sizes[-1] >= self.rows:
            before, after = curve.held_out[-2:]
            gain = self._risk(before) - self._risk(after)
            falling = gain > max(math.hypot(before.se, after.se), _WORTHWHILE * self._risk(before))
            start = self._say(before)
            end = self._say(after)
            moved = f"stayed at {end}" if start == end else f"went from {start} to {end}"
            moved += ", which chance can explain" * (
                start != end and abs(gain) <= math.hypot(before.se, after.se)
            )
            trend = f"From {curve.sizes[-2]:,} to {curve.sizes[-1]:,} rows the held-out {self.noun} {moved}. "
        if falling:
            return Finding(question, "Probably", f"{trend}It is still improving.", "plain")
        floor = (
            f"More rows would bring the {self.noun} towards the {self._say(self.training)} seen in training"
        )
        if self._has_gap():
            return Finding(question, "Perhaps", f"{trend}{floor}, but seldom all the way.", "plain")
        if self._hides_gap():
            return Finding(question, "Perhaps", f"{trend}{floor}, and would narrow the interval.", "plain")
        return Finding(
            question, "Not much, for this model", f"{trend}{floor}, which is close already.", "plain"
        )
