"""A model as JSON and arrays, and back again.

One rule serves every part of a model: a dataclass is its fields, and an estimator is its parameters and the
fitted attributes that it declares. JSON's own values stand for themselves, and anything else is an object
with a "kind". Only the types in the registry are ever built, so a file cannot name code to run.
"""

import dataclasses
import inspect
import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import scipy.sparse

from riskmin._fitted import FittedAsData
from riskmin._types import Array
from riskmin.data.notes import Note, Topic
from riskmin.errors import RiskminError
from riskmin.io.archive import Refusal
from riskmin.io.registry import name_of, type_named
from riskmin.tables.words import quoted

_SPARSE = {"csr": scipy.sparse.csr_array, "csr_matrix": scipy.sparse.csr_matrix}
_GENERATORS = ("MT19937", "PCG64", "PCG64DXSM", "Philox", "SFC64")


@dataclasses.dataclass(frozen=True)
class UnsavedSplits:
    """Stands in for a `cv` that a file cannot hold. Predictions do not need it, but a new fit does."""

    name: str

    def split(self, X: Any = None, y: Any = None, groups: Any = None) -> Iterator[Any]:
        raise RiskminError(f"The model file lacks its cv, a {self.name}: set cv before fitting again.")

    get_n_splits = split


class Writer:
    """Describes values, and gathers their arrays."""

    def __init__(self) -> None:
        self.arrays: list[Array] = []
        self._numbers: dict[int, int] = {}

    def describe(self, value: Any, where: str) -> Any:
        """Return `value` as JSON. `where` names it if it must be refused."""
        if isinstance(value, np.generic):
            value = value.item() if value.dtype.kind in "biufU" else np.asarray(value)
        if isinstance(value, Note):
            return {"kind": "note", "text": str(value), "topic": value.topic.value, "column": value.column}
        if value is None or isinstance(value, bool | int | str):
            return value
        if isinstance(value, float):
            return value if math.isfinite(value) else {"kind": "float", "text": repr(value)}
        if name := name_of(type(value)):
            return {"kind": "object", "type": name, **self._parts(value, where)}
        if type(value) in (list, range):
            return [self.describe(item, where) for item in value]
        if type(value) is tuple:
            return {"kind": "tuple", "items": self.describe(list(value), where)}
        if isinstance(value, dict):
            return {"kind": "dict", "items": self.describe([list(pair) for pair in value.items()], where)}
        if scipy.sparse.issparse(value):
            form = "csr_matrix" if scipy.sparse.isspmatrix(value) else "csr"
            rows = value.tocsr()
            parts = [rows.data, rows.indices, rows.indptr]
            return {"kind": form, "shape": list(map(int, rows.shape)), "items": self.describe(parts, where)}
        if isinstance(value, np.random.RandomState):
            return {"kind": "random_state", "state": self.describe(value.get_state(), where)}
        if isinstance(value, np.random.Generator):
            return {"kind": "generator", "state": self.describe(value.bit_generator.state, where)}
        if hasattr(value, "__array__") and not callable(value):
            return self._array(np.asarray(value), where)
        what = f"the function {value.__name__}" if inspect.isroutine(value) else f"a {type(value).__name__}"
        raise RiskminError(
            f"Cannot save {what} (in {where}), because a model file holds no code: "
            "use only built-in parts, or pickle the model."
        )

    def _array(self, array: Array, where: str) -> dict[str, Any]:
        if array.dtype.hasobject:
            items = self.describe(array.ravel().tolist(), where)
            return {"kind": "objects", "shape": list(array.shape), "items": items}
        if id(array) not in self._numbers:  # Support vectors, for one, are held in several places.
            self._numbers[id(array)] = len(self.arrays)
            self.arrays.append(array)
        return {"kind": "array", "number": self._numbers[id(array)]}

    def _parts(self, value: Any, where: str) -> dict[str, Any]:
        names = inspect.signature(type(value)).parameters
        # scikit-learn's repeated splitters keep the count of folds apart.
        given = getattr(value, "cvargs", {})
        arguments = {name: given[name] if name in given else getattr(value, name) for name in names}
        parts = {"arguments": {name: self._argument(name, item, where) for name, item in arguments.items()}}
        if isinstance(value, FittedAsData):
            fitted = value._state()
            parts["fitted"] = {name: self.describe(item, f"{where}.{name}") for name, item in fitted.items()}
        return parts

    def _argument(self, name: str, value: Any, where: str) -> Any:
        try:
            return self.describe(value, f"{where}.{name}")
        except RiskminError:
            if name != "cv":
                raise
            return self.describe(UnsavedSplits(type(value).__name__), where)


@dataclasses.dataclass(frozen=True)
class Reader:
    """Builds the values of a file, given its arrays."""

    arrays: Sequence[Array]

    def build(self, node: Any) -> Any:
        """Return the value that a description stands for. A malformed one raises an ordinary exception."""
        if isinstance(node, list):
            return [self.build(item) for item in node]
        if not isinstance(node, dict):
            return node
        kind = node["kind"]
        items = self.build(node.get("items", []))
        if kind == "object":
            return self._object(node)
        if kind == "note":
            return Note(node["text"], Topic(node["topic"]), node["column"])
        if kind in ("array", "float"):
            return self.arrays[node["number"]] if kind == "array" else float(node["text"])
        if kind in ("tuple", "dict"):
            return tuple(items) if kind == "tuple" else dict(items)
        if kind == "objects":
            return np.fromiter(items, dtype=object, count=len(items)).reshape(node["shape"])
        if kind in ("random_state", "generator"):
            return _build_generator(kind, self.build(node["state"]))
        matrix = _SPARSE[kind](tuple(items), shape=tuple(node["shape"]))
        matrix.check_format(full_check=True)  # Compiled code trusts the indices.
        return matrix

    def steps(self, nodes: list[dict[str, Any]]) -> list[Any]:
        """Return any encoder and the estimator, fitted."""
        steps = list(map(self._object, nodes))
        for step, node in zip(steps, nodes, strict=True):
            step._restore(self.attributes(node))
        return steps

    def attributes(self, step: dict[str, Any]) -> dict[str, Any]:
        """Return what a step has learned, which unlike the step itself needs no scikit-learn."""
        return self._each(step["fitted"])

    def _each(self, nodes: dict[str, Any]) -> dict[str, Any]:
        return {name: self.build(node) for name, node in nodes.items()}

    def _object(self, node: dict[str, Any]) -> Any:
        return construct(type_named(node["type"]), self._each(node["arguments"]))


def construct(cls: type, arguments: dict[str, Any]) -> Any:
    if later := arguments.keys() - inspect.signature(cls).parameters.keys():
        raise Refusal(f"sets {quoted(sorted(later))}, which this riskmin does not know: upgrade riskmin")
    return cls(**arguments)


def _build_generator(kind: str, state: Any) -> Any:
    if kind == "random_state":
        legacy = np.random.RandomState(0)
        legacy.set_state(state)
        return legacy
    bits = getattr(np.random, _GENERATORS[_GENERATORS.index(state["bit_generator"])])(0)
    bits.state = state
    return np.random.Generator(bits)
