"""Standard errors, tests and marginal effects for fits without a penalty.

`columns` (for `infer`), `rows` (for `regress`) and `partial` each make `Observations`. `solving`,
`absorbed` or `instruments` makes a `Fitted` of them, `covariance` builds every kind of standard error as one
sandwich around it, and `analysis` makes the table.
"""

from riskmin.inference.analysis import infer
from riskmin.inference.covariance import COVARIANCES
from riskmin.inference.estimates import Estimates, ModelTest, WaldTest
from riskmin.inference.instrumented import InstrumentedInference
from riskmin.inference.nesting import anova
from riskmin.inference.partial import partial_effect
from riskmin.inference.product_limit import KaplanMeier, kaplan_meier
from riskmin.inference.regression import regress
from riskmin.inference.result import Inference
from riskmin.inference.smoothed import SmoothInference
from riskmin.inference.tabulation import tabulate

__all__ = [
    "COVARIANCES",
    "Estimates",
    "Inference",
    "InstrumentedInference",
    "KaplanMeier",
    "ModelTest",
    "SmoothInference",
    "WaldTest",
    "anova",
    "infer",
    "kaplan_meier",
    "partial_effect",
    "regress",
    "tabulate",
]
