"""Regularized empirical risk minimization: fit with a proof, tune, and assess honestly."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from riskmin import plots, theory
    from riskmin.assessment import assess, compare
    from riskmin.auto.estimators import AutoClassifier, AutoRegressor
    from riskmin.auto.survival import AutoSurvival
    from riskmin.errors import NotSeparableError, RiskminError, SeparationError
    from riskmin.estimators.erm import ERMClassifier, ERMRegressor
    from riskmin.estimators.lasso import LassoCV
    from riskmin.estimators.nu import NuSVC, NuSVR, OneClassSVM
    from riskmin.estimators.survival import ERMSurvival, ERMSurvivalCV
    from riskmin.estimators.svm import SVC, SVR
    from riskmin.estimators.tuned import ERMClassifierCV, ERMRegressorCV
    from riskmin.explanation import explain
    from riskmin.exports import export
    from riskmin.hypotheses import Nystroem, Spline, Trees
    from riskmin.inference import anova, infer, kaplan_meier, partial_effect, regress, tabulate
    from riskmin.io.model_file import load, save
    from riskmin.kernels import RBF, Adaptive, Kernel, Laplacian, Polynomial
    from riskmin.losses import EpsilonInsensitive, Huber, Loss, NegativeBinomial, Ordinal, Pinball, Tweedie
    from riskmin.monitoring.diagnosis import diagnose
    from riskmin.penalties import ElasticNet, Firth, GroupLasso, Roughness
    from riskmin.report import write_report
    from riskmin.selection.metrics import Metric
    from riskmin.tables.encoder import TableEncoder

__version__ = "0.2.0"

# Names load on first use, so that the command line starts without NumPy or Numba.
_EXPORTS = {
    "assessment": ("assess", "compare"),
    "auto.estimators": ("AutoClassifier", "AutoRegressor"),
    "auto.survival": ("AutoSurvival",),
    "errors": ("NotSeparableError", "RiskminError", "SeparationError"),
    "estimators.erm": ("ERMClassifier", "ERMRegressor"),
    "estimators.lasso": ("LassoCV",),
    "estimators.nu": ("NuSVC", "NuSVR", "OneClassSVM"),
    "estimators.survival": ("ERMSurvival", "ERMSurvivalCV"),
    "estimators.svm": ("SVC", "SVR"),
    "estimators.tuned": ("ERMClassifierCV", "ERMRegressorCV"),
    "explanation": ("explain",),
    "exports": ("export",),
    "hypotheses": ("Nystroem", "Spline", "Trees"),
    "inference": ("anova", "infer", "kaplan_meier", "partial_effect", "regress", "tabulate"),
    "io.model_file": ("load", "save"),
    "kernels": ("RBF", "Adaptive", "Kernel", "Laplacian", "Polynomial"),
    "losses": ("EpsilonInsensitive", "Huber", "Loss", "NegativeBinomial", "Ordinal", "Pinball", "Tweedie"),
    "monitoring.diagnosis": ("diagnose",),
    "penalties": ("ElasticNet", "Firth", "GroupLasso", "Roughness"),
    "report": ("write_report",),
    "selection.metrics": ("Metric",),
    "tables.encoder": ("TableEncoder",),
}

__all__ = [
    "RBF",
    "SVC",
    "SVR",
    "Adaptive",
    "AutoClassifier",
    "AutoRegressor",
    "AutoSurvival",
    "ERMClassifier",
    "ERMClassifierCV",
    "ERMRegressor",
    "ERMRegressorCV",
    "ERMSurvival",
    "ERMSurvivalCV",
    "ElasticNet",
    "EpsilonInsensitive",
    "Firth",
    "GroupLasso",
    "Huber",
    "Kernel",
    "Laplacian",
    "LassoCV",
    "Loss",
    "Metric",
    "NegativeBinomial",
    "NotSeparableError",
    "NuSVC",
    "NuSVR",
    "Nystroem",
    "OneClassSVM",
    "Ordinal",
    "Pinball",
    "Polynomial",
    "RiskminError",
    "Roughness",
    "SeparationError",
    "Spline",
    "TableEncoder",
    "Trees",
    "Tweedie",
    "anova",
    "assess",
    "compare",
    "diagnose",
    "explain",
    "export",
    "infer",
    "kaplan_meier",
    "load",
    "partial_effect",
    "plots",
    "regress",
    "save",
    "tabulate",
    "theory",
    "write_report",
]


def __getattr__(name: str) -> Any:
    if name in ("plots", "theory"):
        return importlib.import_module(f"riskmin.{name}")
    for module, names in _EXPORTS.items():
        if name in names:
            globals()[name] = getattr(importlib.import_module(f"riskmin.{module}"), name)
            return globals()[name]
    raise AttributeError(f"module 'riskmin' has no attribute {name!r}")


def __dir__() -> list[str]:
    return list(__all__)
