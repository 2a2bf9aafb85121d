"""Functions made of others: a weighted sum, and one that reads another's scores."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from riskmin._types import Array, Matrix
from riskmin.model.function import AdditiveTerms, Function


@dataclass(frozen=True)
class Sum(Function):
    """The scores `intercepts` + Σ `weights`·`parts`. All parts read the same features."""

    parts: tuple[Function, ...]
    weights: Array
    intercepts: Array

    @classmethod
    def affine(cls, function: Function, slope: float, intercepts: Array) -> "Sum":
        """Return slope·function + intercepts."""
        return cls((function,), np.array([slope]), intercepts)

    def scores(self, X: Matrix) -> Array:
        total = self.intercepts
        for part, weight in zip(self.parts, self.weights, strict=True):
            total = total + weight * part.scores(X)
        return total

    def terms(self) -> AdditiveTerms | None:
        parts = [terms for part in self.parts if (terms := part.terms()) is not None]
        if len(parts) < len(self.parts):
            return None
        weighted = list(zip(self.weights, parts, strict=True))
        means = [terms.means for terms in parts if terms.means is not None]
        return AdditiveTerms(
            expand=lambda X: _side_by_side([terms.expand(X) for terms in parts]),
            coefficients=np.vstack([weight * terms.coefficients for weight, terms in weighted]),
            intercepts=self.intercepts + sum(weight * terms.intercepts for weight, terms in weighted),
            sources=np.concatenate([terms.sources for terms in parts]),
            means=np.concatenate(means) if len(means) == len(parts) else None,
        )

    def work(self, width: int) -> float:
        return sum(part.work(width) for part in self.parts)

    def is_quick(self, X: Matrix) -> bool:
        return all(part.is_quick(X) for part in self.parts)

    @property
    def holds_rows(self) -> bool:
        return any(part.holds_rows for part in self.parts)


def _side_by_side(blocks: list[Matrix]) -> Matrix:
    if len(blocks) == 1:
        return blocks[0]
    if any(map(sparse.issparse, blocks)):
        return sparse.hstack([sparse.csr_array(block) for block in blocks], format="csr")
    return np.hstack(blocks)


@dataclass(frozen=True)
class Composition(Function):
    """The `outer` function reads the first `width` features, and then the scores of the `inner` one."""

    inner: Function
    outer: Function
    width: int

    def scores(self, X: Array) -> Array:
        return self.outer.scores(np.hstack([X[:, : self.width], self.inner.scores(X)]))

    def work(self, width: int) -> float:
        return self.inner.work(width) + self.outer.work(width)

    def is_quick(self, X: Matrix) -> bool:
        return self.inner.is_quick(X) and self.outer.is_quick(X)

    @property
    def holds_rows(self) -> bool:
        return self.inner.holds_rows or self.outer.holds_rows
