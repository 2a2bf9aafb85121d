"""Hypothesis classes, and the bases, designs and Gram matrices that they make of rows."""

from riskmin.hypotheses.kinds import HYPOTHESES, Hypothesis, Linear, resolve_hypothesis
from riskmin.hypotheses.nystroem import Nystroem
from riskmin.hypotheses.spline import Spline
from riskmin.hypotheses.trees import Trees
