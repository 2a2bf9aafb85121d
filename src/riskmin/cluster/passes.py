"""Answer many solvers' questions with one pass over the rows.

A solver is a generator: it yields a question and is sent the answer. `together` runs many side by side, so
all folds, alphas and pairs of classes cost the passes of the slowest one.
"""

import itertools
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal, TypeAlias, TypeVar

import numpy as np

from riskmin._threads import slices
from riskmin._types import Array
from riskmin.cluster.draws import HashedFolds
from riskmin.cluster.questions import Answer, PassQuestion, Slopes, Tile
from riskmin.cluster.summing import add
from riskmin.cluster.table import PartitionedTable, PartitionRows
from riskmin.data.observed import Observed
from riskmin.hypotheses.design import DenseDesign
from riskmin.hypotheses.kernel_basis import KernelBasis
from riskmin.selection.task import Task

Result = TypeVar("Result")
Asking: TypeAlias = Generator[PassQuestion, Answer, Result]

_TILE_VALUES = 2**19
_HESSIAN_VALUES = 2**22  # What the answer of one partition may hold, unless the folds alone need more.


def layout_of(X: Array) -> Literal["C", "F"]:
    """Return the order in which to copy X without transposing it. A frame's values lie by column."""
    return "F" if X.strides[0] < X.strides[1] else "C"


@dataclass(frozen=True)
class WorkerDesign:
    """How a worker makes its design: [1, X − center], or [1, k(X, landmarks)]. It never whitens."""

    intercept: bool
    center: Array
    basis: KernelBasis | None

    def tiles(self, X: Array, outputs: int) -> Iterator[tuple[slice, Array]]:
        """Yield the design a few rows at a time, leaving room for `outputs` scores a row.

        Each tile overwrites the last, because Dask's workers pay a page fault for every new 4 kB.
        """
        basis = self.basis
        landmarks = None if self.basis is None else self.basis.points
        width = 1 + (X.shape[1] if basis is None else len(basis.rows))
        # A tile for few questions should stay in cache. One for many should spread their overhead.
        room = 2 * _TILE_VALUES if outputs > 4 else _TILE_VALUES // 4
        size = min(max(room // max(width, outputs // 4), 512), 8192)
        buffer = np.full((min(size, len(X)), width), float(self.intercept), order=layout_of(X))
        for piece in slices(len(X), size):
            values = buffer[: piece.stop - piece.start]
            if basis is None or landmarks is None:
                np.subtract(X[piece], self.center, out=values[:, 1:])
            else:
                values[:, 1:] = basis.kernel.tile(basis.embed(X[piece]), landmarks)
            yield piece, values


def _by_output(vectors: Array) -> Array:
    """Return vectors of the shape (count, length) or (count, length, outputs) as rows of a matrix."""
    return vectors if vectors.ndim == 2 else vectors.transpose(0, 2, 1).reshape(-1, vectors.shape[1])


def _by_vector(matrix: Array, like: Array) -> Array:
    """Undo `_by_output`."""
    return matrix if like.ndim == 2 else matrix.reshape(-1, like.shape[2], matrix.shape[1]).transpose(0, 2, 1)


def _products(blocks: Sequence[Array], matrix: Array) -> list[Array]:
    """Return each block of vectors times the matrix, by one product for all."""
    rows = [_by_output(block) for block in blocks]
    products = np.concatenate(rows) @ matrix
    ends = itertools.accumulate(map(len, rows))
    return [
        _by_vector(products[end - len(own) : end], block)
        for own, end, block in zip(rows, ends, blocks, strict=True)
    ]


def _answer(
    features: WorkerDesign, task: Task, folds: HashedFolds, questions: list[PassQuestion], rows: PartitionRows
) -> Any:
    fold = folds.of(rows.codes, rows.ranks, rows.units)
    total = None
    vectors = [question.vectors for question in questions]
    for piece, values in features.tiles(rows.X, sum(len(_by_output(each)) for each in vectors)):
        design = DenseDesign(values, features.intercept)
        answers = []
        offset = None if rows.offset is None else rows.offset[piece]
        tiles: dict[tuple[tuple[int, ...], int], Tile] = {}
        for question, scores in zip(questions, _products(vectors, values.T), strict=True):
            if (key := (question.training, question.part)) not in tiles:
                trains = np.bincount(question.training, minlength=folds.count)[fold[piece]]
                own = Observed(rows.y[piece], rows.weights[piece] * trains, offset)
                tiles[key] = Tile(design, task.risk(own, question.part, 1.0, True)[0], rows.positions[piece])
            with np.errstate(all="ignore"):  # A trial step may overflow. It is then rejected.
                answers.append(question.answer(tiles[key], list(scores)))
        with np.errstate(all="ignore"):
            gradients = _products([answer.gradients for answer in answers], values)
            total = add(
                total,
                tuple(each._replace(gradients=own) for each, own in zip(answers, gradients, strict=True)),
            )
    return total


@dataclass(frozen=True)
class Passes:
    """The caller's side of a pass. `mixing` maps the solvers' coefficients to the workers'."""

    table: PartitionedTable
    folds: HashedFolds
    task: Task
    features: WorkerDesign
    mixing: Array | None

    def unmixed(self, vectors: Array) -> Array:
        """Return a block of the solvers' vectors as the workers need them."""
        return vectors if self.mixing is None else _products([vectors], self.mixing.T)[0]

    def ask(self, questions: Sequence[PassQuestion]) -> list[Answer]:
        sent = [replace(question, vectors=self.unmixed(question.vectors)) for question in questions]
        sums = self.table.add_up(partial(_answer, self.features, self.task, self.folds, sent))
        return [self._mixed(question, Answer(*each)) for question, each in zip(questions, sums, strict=True)]

    def _mixed(self, question: PassQuestion, answer: Answer) -> Answer:
        if self.mixing is None:
            return answer
        hessian = answer.hessian
        if hessian is not None and isinstance(question, Slopes):  # A dual's covers only the intercept.
            outputs = len(hessian) // len(self.mixing)
            blocks = hessian.reshape(len(self.mixing), outputs, len(self.mixing), outputs)
            mixed = np.einsum("ia,ikjl,jb->akbl", self.mixing, blocks, self.mixing, optimize=True)
            hessian = mixed.reshape(question.vectors[0].size, -1)
        return answer._replace(gradients=_products([answer.gradients], self.mixing)[0], hessian=hessian)

    def together(
        self, solvers: Iterable[Asking[Result]], size: int, finished: Callable[[], None] = lambda: None
    ) -> list[Result]:
        """Return the results of solvers with `size` coefficients each, in order."""
        room = min(max(_HESSIAN_VALUES // size**2, self.folds.count + 1), 1000)
        waiting = enumerate(solvers)
        results: dict[int, Result] = {}
        asking: dict[int, tuple[Asking[Result], PassQuestion]] = {}

        def resume(index: int, solver: Asking[Result], answer: Any) -> None:
            try:
                asking[index] = solver, solver.send(answer)
            except StopIteration as ending:
                asking.pop(index, None)
                results[index] = ending.value
                finished()

        while True:
            while fresh := list(itertools.islice(waiting, room - len(asking))):
                for index, solver in fresh:
                    resume(index, solver, None)
            if not asking:
                return [results[index] for index in range(len(results))]
            answers = self.ask([question for _, question in asking.values()])
            for (index, (solver, _)), answer in zip(list(asking.items()), answers, strict=True):
                resume(index, solver, answer)
