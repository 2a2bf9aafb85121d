"""The types that a model file may hold, under the names that files know them by.

A name here is forever. Its class may move or be renamed: only its entry changes. A new type needs one line,
and a new field or argument only a default, which older files then get. Any other change needs a new format,
and a step in `migration.py`.
"""

import pkgutil
from typing import Any

from riskmin.io.archive import Refusal
from riskmin.losses import LOSSES
from riskmin.penalties import PENALTIES

ESTIMATORS = {
    "erm_classifier": "riskmin.estimators.erm.ERMClassifier",
    "erm_regressor": "riskmin.estimators.erm.ERMRegressor",
    "erm_classifier_cv": "riskmin.estimators.tuned.ERMClassifierCV",
    "erm_regressor_cv": "riskmin.estimators.tuned.ERMRegressorCV",
    "erm_survival": "riskmin.estimators.survival.ERMSurvival",
    "erm_survival_cv": "riskmin.estimators.survival.ERMSurvivalCV",
    "svc": "riskmin.estimators.svm.SVC",
    "svr": "riskmin.estimators.svm.SVR",
    "nu_svc": "riskmin.estimators.nu.NuSVC",
    "nu_svr": "riskmin.estimators.nu.NuSVR",
    "one_class_svm": "riskmin.estimators.nu.OneClassSVM",
    "lasso_cv": "riskmin.estimators.lasso.LassoCV",
    "auto_classifier": "riskmin.auto.estimators.AutoClassifier",
    "auto_regressor": "riskmin.auto.estimators.AutoRegressor",
    "auto_survival": "riskmin.auto.survival.AutoSurvival",
}
ENCODER = "table_encoder"
_SPLITTERS = (
    *("KFold", "StratifiedKFold", "GroupKFold", "StratifiedGroupKFold", "RepeatedKFold"),
    *("RepeatedStratifiedKFold", "ShuffleSplit", "StratifiedShuffleSplit", "GroupShuffleSplit"),
    *("LeaveOneOut", "LeavePOut", "LeaveOneGroupOut", "LeavePGroupsOut"),
    *("TimeSeriesSplit", "PredefinedSplit"),
)
TYPES = {
    **ESTIMATORS,
    ENCODER: "riskmin.tables.encoder.TableEncoder",
    "model": "riskmin.model.model.Model",
    "encoder.numbers": "riskmin.model.encoder.NumberColumns",
    "encoder.indicators": "riskmin.tables.encoding.Encoding",
    "encoder.codes": "riskmin.tables.coding.Coding",
    "seen": "riskmin.profiles.seen.Seen",
    "profile": "riskmin.profiles.profile.Profile",
    "relations": "riskmin.profiles.combinations.Relations",
    "empty_cells": "riskmin.profiles.combinations.EmptyCells",
    "function.linear": "riskmin.model.expansions.LinearFunction",
    "function.additive": "riskmin.additive.function.Additive",
    "cubic_effect": "riskmin.additive.function.CubicEffect",
    "level_effects": "riskmin.additive.function.LevelEffects",
    "function.forest": "riskmin.trees.forest.Forest",
    "ratio": "riskmin.trees.forest.Ratio",
    "lookup": "riskmin.trees.forest.Lookup",
    "function.spline": "riskmin.model.expansions.SplineFunction",
    "function.kernel": "riskmin.model.expansions.KernelExpansion",
    "function.indicators": "riskmin.model.indicators.IndicatorFunction",
    "function.recall": "riskmin.model.recall.Recall",
    "function.recall.fingerprints": "riskmin.model.recall.Fingerprints",
    "function.sum": "riskmin.model.combinations.Sum",
    "function.composition": "riskmin.model.combinations.Composition",
    "function.from_log_scales": "riskmin.model.maps.FromLogScales",
    "function.from_probabilities": "riskmin.model.maps.FromProbabilities",
    "head.mean": "riskmin.model.heads.MeanHead",
    "head.hazard": "riskmin.model.heads.HazardHead",
    "head.classes": "riskmin.model.class_heads.ClassHead",
    "head.ordered": "riskmin.model.class_heads.OrderedHead",
    "head.outliers": "riskmin.model.class_heads.OutlierHead",
    "objective": "riskmin.model.records.Objective",
    "tuning": "riskmin.model.records.Tuning",
    "member": "riskmin.model.records.MemberRecord",
    "missing_codes": "riskmin.tables.missing.MissingCodes",
    "reading": "riskmin.tables.columns.Reading",
    "number_features": "riskmin.tables.features.NumberFeatures",
    "category_features": "riskmin.tables.features.CategoryFeatures",
    "number_values": "riskmin.tables.codes.NumberValues",
    "category_codes": "riskmin.tables.codes.CategoryCodes",
    "date_parts": "riskmin.tables.codes.DateParts",
    "date_features": "riskmin.tables.cycles.DateFeatures",
    "cycle": "riskmin.tables.cycles.Cycle",
    "text_features": "riskmin.tables.text.TextFeatures",
    "assessment": "riskmin.assessment.result.Assessment",
    "origin": "riskmin.tables.targets.Origin",
    **{
        f"{kind}.{name}": f"{part.__module__}.{part.__name__}"
        for kind, parts in (("loss", LOSSES), ("penalty", PENALTIES))
        for name, part in parts.items()
    },
    "loss.cox": "riskmin.losses.cox.Cox",
    "baseline_hazard": "riskmin.losses.baseline.Baseline",
    "loss.multinomial": "riskmin.losses.Multinomial",
    "penalty.positive_l1": "riskmin.penalties.separable.PositiveLasso",
    "hypothesis.linear": "riskmin.hypotheses.Linear",
    "hypothesis.spline": "riskmin.hypotheses.Spline",
    "hypothesis.nystroem": "riskmin.hypotheses.Nystroem",
    "hypothesis.trees": "riskmin.hypotheses.trees.Trees",
    "kernel.rbf": "riskmin.kernels.RBF",
    "kernel.poly": "riskmin.kernels.Polynomial",
    "kernel.laplacian": "riskmin.kernels.Laplacian",
    "kernel.sigmoid": "riskmin.kernels.Sigmoid",
    "kernel.precomputed": "riskmin.kernels.Precomputed",
    "kernel.adaptive": "riskmin.kernels.Adaptive",
    "kernel.learned": "riskmin.kernels.adaptive.LearnedKernel",
    "axis": "riskmin.kernels.adaptive.Axis",
    "indicators": "riskmin.data.features.Indicators",
    "log_scales": "riskmin.model.maps.LogScales",
    "cell_tree": "riskmin.model.cells.CellTree",
    "cell_lists": "riskmin.model.cells.Cells",
    "kernel_basis": "riskmin.hypotheses.kernel_basis.KernelBasis",
    "spline_basis": "riskmin.hypotheses.spline.SplineBasis",
    "column_basis": "riskmin.hypotheses.spline.ColumnBasis",
    "scaling": "riskmin.hypotheses.scaling.Scaling",
    "calibration": "riskmin.model.calibration.Calibration",
    "bounds": "riskmin.model.bounds.Bounds",
    "ranges": "riskmin.model.ranges.Ranges",
    "noise": "riskmin.model.noise.Noise",
    "certificate": "riskmin.problem.certificate.Certificate",
    "splitter.unsaved": "riskmin.io.state.UnsavedSplits",
    **{f"splitter.{name}": f"sklearn.model_selection.{name}" for name in _SPLITTERS},
}


def type_named(name: str) -> Any:
    """Return the class that a file means by `name`."""
    if name not in TYPES:
        raise Refusal(f"holds a {name[:60]!r}, which this riskmin does not know: upgrade riskmin")
    return pkgutil.resolve_name(":".join(TYPES[name].rsplit(".", 1)))


def name_of(cls: type) -> str | None:
    """Return the name of exactly this class. A subclass has none, since its code would be lost."""
    namesakes = (name for name, path in TYPES.items() if path.endswith(f".{cls.__name__}"))
    return next((name for name in namesakes if type_named(name) is cls), None)  # No other is imported.
