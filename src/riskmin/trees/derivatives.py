"""What boosting needs of any risk: its value, each row's slope, and a curvature that is safe to divide by."""

from collections.abc import Sequence

import numpy as np

from riskmin._loops.tree_rows import weigh
from riskmin._types import Array
from riskmin.errors import RiskminError, setting
from riskmin.losses.majorizing import safe_curvatures
from riskmin.losses.risk import Risk


class Derivatives:
    """Those of several risks side by side, such as the pairs of classes, by output and row.

    They are scaled so that at the `start` an average training row has a slope and a curvature of 1, which
    float32 can hold. `unit` is the change in a score that a step of 1 then stands for.
    """

    def __init__(self, risks: Sequence[Risk]) -> None:
        self.risks = risks
        self.training = np.any([risk.weights > 0 for risk in risks], axis=0)
        self.start = np.hstack([risk.best_constant if risk.weights.any() else 0.0 for risk in risks])
        self.slopes = np.empty((len(self.start), len(self.training)), np.float32)
        self.curvatures = np.empty_like(self.slopes)
        _, columns = self._evaluate(np.tile(self.start, (len(self.training), 1)))
        count = len(self.start) * self.training.sum()
        slope = sum(weights @ np.abs(slopes) for weights, slopes, _ in columns) / count
        curvature = sum(weights @ curvatures for weights, _, curvatures in columns) / count
        if not np.isfinite(slope + curvature) or curvature <= 0 < slope:
            raise RiskminError(
                f"The {risks[0].loss.name!r} loss cannot be boosted: at the best constant it has no finite, "
                f"positive curvature. Check its `derivatives`, or use {setting('hypothesis', 'linear')}."
            )
        self._scales = 1 / (slope or 1), 1 / (curvature or 1)
        self.unit = self._scales[1] / self._scales[0]

    def _evaluate(self, scores: Array) -> tuple[float, list[tuple[Array, Array, Array]]]:
        """Return the value, and for each output the rows' weights, slopes and curvatures."""
        value = 0.0
        columns: list[tuple[Array, Array, Array]] = []
        for risk in self.risks:
            own = scores if risk.outputs > 1 else np.ascontiguousarray(scores[:, len(columns)])
            at = risk.evaluate(own)
            value += at.value
            curvatures = safe_curvatures(risk, own, at)
            by_output = (
                np.ascontiguousarray(each.T).reshape(risk.outputs, -1) for each in (at.slopes, curvatures)
            )
            columns += [(risk.weights, g, h) for g, h in zip(*by_output, strict=True)]
        return value, columns

    def update(self, scores: Array) -> float:
        """Move to these scores, which are by row and output, and return the sum of the risks."""
        value, columns = self._evaluate(scores)
        for output, (weights, slopes, curvatures) in enumerate(columns):
            weigh(slopes, weights, self._scales[0], self.slopes[output])
            weigh(curvatures, weights, self._scales[1], self.curvatures[output])
        return value
