"""All that is known of formats 1 and 2, in which a file held every attribute of its estimator.

Types that no longer exist are read as plain records, and a `Model` is put together from those.
"""

import math
from dataclasses import replace
from types import SimpleNamespace
from typing import Any

import numpy as np

from riskmin._types import Array
from riskmin.data.features import Indicators
from riskmin.data.notes import Note, Topic
from riskmin.hypotheses.kernel_basis import KernelBasis
from riskmin.io.registry import ENCODER, type_named
from riskmin.io.state import Reader, construct
from riskmin.model import Function, Head, Model
from riskmin.model.cells import Cells, CellTree
from riskmin.model.class_heads import ClassHead, OrderedHead, OutlierHead
from riskmin.model.combinations import Composition, Sum
from riskmin.model.encoder import NumberColumns
from riskmin.model.expansions import KernelExpansion, LinearFunction, SplineFunction
from riskmin.model.heads import HazardHead, MeanHead, head_for
from riskmin.model.indicators import IndicatorFunction, without_words
from riskmin.model.maps import FromLogScales, FromProbabilities, LogScales
from riskmin.model.records import MemberRecord, Objective, Tuning
from riskmin.tables.coding import Coding
from riskmin.tables.columns import Reading
from riskmin.tables.encoding import Encoding

_RECORDS = ("predictor", "blend", "linear_model", "kernel_model", "column_coder")
_RENAMED = {"linear_features": Indicators, "scales": LogScales, "cells": CellTree}
# Attributes that an estimator derives from its model.
_DERIVED = ("theta_", "thresholds_")
# Parameters that a model records.
_RECORDED = ("loss", "standardize", "fit_intercept", "class_weight", "rule", "prefer_first", "n_jobs")


class OldReader(Reader):
    """Gives the attributes that format 3 would have."""

    def attributes(self, step: dict[str, Any]) -> dict[str, Any]:
        old = super().attributes(step)
        old["notes_"] = list(map(_note, old["notes_"]))
        if step["type"] == ENCODER:
            del old["n_features_in_"]
            sparse_output = bool(step["arguments"].get("sparse_output"))
            encoding = Encoding(old.pop("_features"), old.pop("feature_names_in_"), {}, sparse_output)
            return old | {"encoding_": encoding}
        parameters = self._each({name: node for name, node in step["arguments"].items() if name in _RECORDED})
        model = _model(old, parameters, step["type"])
        public = {name: value for name, value in old.items() if name[0] != "_" and name not in _DERIVED}
        return public | {"model_": model}

    def steps(self, nodes: list[dict[str, Any]]) -> list[Any]:
        *before, estimator = steps = super().steps(nodes)
        if before and estimator.model_.origin is not None:  # The command line did not name the features.
            columns = replace(estimator.model_.encoder, names=before[0].get_feature_names_out())
            estimator._hold(replace(estimator.model_, encoder=columns))
        return steps

    def _object(self, node: dict[str, Any]) -> Any:
        name = node["type"]
        if name in _RECORDS:
            return SimpleNamespace(**self._each(node["arguments"] | node.get("fitted", {})))
        if name in _RENAMED:
            return construct(_RENAMED[name], self._each(node["arguments"]))
        if name == "assessment":
            fields = {field.lstrip("_"): value for field, value in self._each(node["arguments"]).items()}
            return construct(type_named(name), fields)
        return super()._object(node)


def _note(text: str) -> Note:
    return Note(text, Topic.WARNING if text.startswith("Warning") else Topic.REMARK)


def _model(old: dict[str, Any], parameters: dict[str, Any], kind: str) -> Model:
    """Take what belongs to the model out of the `old` attributes."""
    predictor = old.pop("predictor_")
    head = _head(old, predictor, kind)
    objective = Objective(
        parameters.get("loss", head.loss),
        old.pop("hypothesis_"),
        old.pop("penalty_"),
        old.pop("alpha_"),
        parameters.get("standardize", False),
        parameters.get("fit_intercept", True),
        parameters.get("class_weight"),
    )
    known = {
        "background": old.get("_typical_rows"),
        "certificate": old.pop("certificate_"),
        "objective": objective,
        "tuning": _tuning(old, parameters),
        "notes": tuple(old.pop("notes_")),
        "assessment": old.pop("assessment_", None),
        "origin": _origin(old),
        "n_jobs": parameters.get("n_jobs"),
    }
    if "encoder_" in old:
        coding, function = _blend(predictor, old.pop("encoder_"), old.get("_term_means"))
        return Model(coding, function, head, members=_members(predictor), **known)
    function = _function(predictor)
    if isinstance(head, OrderedHead):
        function = replace(function, intercepts=np.zeros(1))
    return Model(
        _columns(old),
        function,
        head,
        needs_offset=vars(predictor).get("needs_offset", False),
        support_size=len(old["support_"]) if "support_" in old else None,
        **known,
    )


def _columns(old: dict[str, Any]) -> NumberColumns:
    count = old["n_features_in_"]
    if (origin := old.get("_origin")) and origin.first_index is not None:
        return NumberColumns(count, np.array(origin.feature_numbers(count)))
    names = old.get("feature_names_in_")
    return NumberColumns(count, names, named=names is not None)


def _origin(old: dict[str, Any]) -> Any:
    origin = old.get("_origin")
    if groups := old.get("_grouped_by"):  # Format 1 knew no other side column.
        return replace(old["_origin"], side={"groups": Reading(groups, "category")})
    return origin


def _tuning(old: dict[str, Any], parameters: dict[str, Any]) -> Tuning | None:
    if "cv_results_" not in old:
        return None
    found = old.pop("cv_results_"), old.pop("best_index_"), old.pop("alphas_"), old.pop("coef_path_", None)
    return Tuning(*found, parameters["rule"], parameters["prefer_first"])


def _head(old: dict[str, Any], predictor: Any, kind: str) -> Head:
    loss = old.pop("loss_")
    if kind == "one_class_svm":
        return OutlierHead(loss, np.array([-1, 1]))
    head = head_for(loss, old.pop("classes_", None))
    if isinstance(head, OrderedHead):
        head = replace(head, thresholds=-predictor.intercepts)
    if isinstance(head, ClassHead):
        return replace(
            head, calibration=old.get("_calibration") or old.get("_yielding"), costs=old.get("_costs")
        )
    if isinstance(head, HazardHead):
        return replace(head, baseline=old["_baseline"])
    return MeanHead(loss, ranges=old.get("_ranges"))


def _function(predictor: Any) -> LinearFunction | SplineFunction | KernelExpansion:
    coefficients = predictor.coefficients
    means = vars(predictor).get("means")
    if predictor.basis is None:
        return LinearFunction(coefficients, predictor.intercepts, predictor.spreads, means)
    if isinstance(predictor.basis, KernelBasis):
        return KernelExpansion(coefficients, predictor.intercepts, predictor.basis)
    return SplineFunction(coefficients, predictor.intercepts, predictor.basis, means)


def _blend(blend: Any, coder: Any, term_means: Array | None) -> tuple[Coding, Function]:
    """An automatic model had one weight for its line, and then those of each kernel's predictions."""
    coding = Coding(coder._features, coder.feature_names_in_, named=coder._has_names)
    linear, word_scores = _line(blend.linear, len(coding.texts), term_means)
    coding = replace(coding, word_scores=word_scores)
    if not blend.kernels:
        return coding, linear
    parts = zip(blend.kernels, np.split(blend.weights[1:], len(blend.kernels)), blend.scales, strict=True)
    kernels: Function = Sum(tuple(_kernel(*each) for each in parts), np.ones(len(blend.kernels)), np.zeros(1))
    if blend.stacked:
        kernels = Composition(linear, kernels, coding.value_count)
    return coding, Sum((linear, kernels), np.array([blend.weights[0], 1]), blend.intercepts)


def _line(old: Any, texts: int, means: Array | None) -> tuple[IndicatorFunction, Array | None]:
    if means is not None:  # Those of the texts' scores came last.
        numbers, others, scores = np.split(means, [len(old.features.means), len(old.features.sources)])
        means = np.concatenate([numbers, scores, others])
    return without_words(old.features, LinearFunction(old.coefficients, old.intercepts, means=means), texts)


def _kernel(old: Any, weights: Array, scales: LogScales | None) -> Function:
    if old.cells is None:
        rows = old.rows[old.listed]
        cells = None
    else:
        rows = old.rows
        cells = Cells(old.cells, old.starts, old.listed)
    basis = KernelBasis.unscaled(old.kernel, rows, np.arange(len(rows)))
    expansion = KernelExpansion(old.coefficients, old.intercepts, basis, cells)
    if scales is None:
        return FromProbabilities(expansion, weights)
    return FromLogScales(expansion, weights, scales)


def _members(blend: Any) -> tuple[MemberRecord, ...]:
    """Their held-out losses and their own certificates were not kept."""
    return (
        MemberRecord("linear", float(blend.weights[0]), math.nan, None),
        MemberRecord("kernels", float(blend.weights[1:].sum()), math.nan, None),
    )
