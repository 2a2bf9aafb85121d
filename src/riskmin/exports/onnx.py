"""A program as an ONNX graph of standard operators, in double precision."""

import functools
import itertools
import json
import re
from collections.abc import Mapping
from typing import Any

import numpy as np
from onnx import TensorProto, helper, numpy_helper
from onnx.reference import ReferenceEvaluator
from onnx.reference.op_run import OpRun

from riskmin import __version__
from riskmin._threads import slices
from riskmin._types import Array
from riskmin.errors import RiskminError
from riskmin.exports.nodes import Node, Pieces, Program, TreeTables
from riskmin.exports.sources import Categories

_OPERATOR_SET = helper.make_opsetid("", 20)  # The first with regular expressions.
_SPACE = "[ \t-\r\x85\xa0\u1680\u2000-\u200a\u2028\u2029\u202f\u205f\u3000]"
_INNER_SPACE = "[ \t\n\r\xa0]+"  # A short list, since each space of each category has a copy.
_TEXTS_A_PATTERN = 250  # With many more, RE2 runs out of memory for its quick way of matching.
_LARGEST_WHOLE = 2**53  # That a double holds exactly.
_TREES_A_STEP = 256  # A runtime holds a few numbers for each of them and each row.
_DOUBLE = TensorProto.DOUBLE
_INTEGER = TensorProto.INT64


def graph(program: Program) -> bytes:
    """Return the file's bytes."""
    writer = _Writer()
    outputs = []
    values = {name: writer.value(node) for name, node in program.outputs.items()}
    taken = {each.name for each in writer.inputs}
    for name, node in program.outputs.items():
        value = values[name]
        kind = _DOUBLE
        if name == "prediction" and program.classes is not None:
            labels = _labels(program.classes, program.may_lack)
            if program.may_lack:
                value = writer.add("Where", writer.is_finite(value), value, len(labels) - 1.0)
            value = writer.add("Gather", labels, writer.add("Cast", value, to=_INTEGER))
            kind = helper.np_dtype_to_tensor_dtype(labels.dtype)
        if node.width == 1:
            value = writer.add("Squeeze", value, np.array([1]))
        while name in taken:  # Inputs and outputs share their names.
            name += "_"
        writer.nodes.append(helper.make_node("Identity", [value], [name], next(writer.names)))
        shape: list[str | int] = ["rows", node.width] if node.width > 1 else ["rows"]
        outputs.append(helper.make_tensor_value_info(name, kind, shape))
    model = helper.make_model_gen_version(
        helper.make_graph(writer.nodes, "riskmin", writer.inputs, outputs, writer.constants),
        opset_imports=[_OPERATOR_SET],
        producer_name="riskmin",
        producer_version=__version__,
    )
    if program.classes is not None:
        helper.set_model_props(model, {"classes": json.dumps(program.classes.tolist(), default=str)})
    return bytes(model.SerializeToString())


class RegexFullMatch(OpRun):
    """The evaluator's own needs another package, in some versions of onnx."""

    op_domain = ""

    def _run(self, cells: Array, pattern: str = "") -> tuple[Array]:
        return (np.vectorize(re.compile(pattern).fullmatch, otypes=[bool])(cells),)


def run(content: bytes, inputs: Mapping[str, Array]) -> list[Array]:
    """Return each column of the outputs of a file's graph."""
    feed = {name: values.reshape(len(values), -1) for name, values in inputs.items()}
    with np.errstate(all="ignore"):
        outputs: Any = ReferenceEvaluator(content, new_ops=[RegexFullMatch]).run(None, feed)
    return [column for output in outputs for column in output.reshape(len(output), -1).T]


def _labels(classes: Array, may_lack: bool) -> Array:
    """Return the classes in a type of ONNX and, if an answer may lack, a missing value after them."""
    labels = np.array(classes.tolist())
    is_number = labels.dtype.kind in "biuf"
    if is_number and not may_lack:
        return labels
    if is_number and np.abs(labels.astype(float)).max() < _LARGEST_WHOLE:
        return np.append(labels, np.nan)
    return np.array([*map(str, classes), *[""] * may_lack], object)


class _Writer:
    def __init__(self) -> None:
        self.nodes: list[Any] = []
        self.inputs: list[Any] = []
        self.constants: list[Any] = []
        self.values: dict[Node, str] = {}
        self.names = (f"riskmin/{number}" for number in itertools.count())

    def add(self, operator: str, *inputs: Any, **attributes: Any) -> str:
        """Add an operator on names and constants, and return the name of its result."""
        names = [one if isinstance(one, str) else next(self.names) for one in inputs]
        for name, one in zip(names, inputs, strict=True):
            if not isinstance(one, str):
                self.constants.append(numpy_helper.from_array(np.asarray(one), name))
        result = next(self.names)  # It names the node too: some runtimes take two without names for one.
        self.nodes.append(helper.make_node(operator, names, [result], result, **attributes))
        return result

    def value(self, node: Node) -> str:
        """Write a node after all that it reads. A long chain of sums is too deep for recursion."""
        waiting = [node]
        while waiting:
            top = waiting[-1]
            if unwritten := [one for one in top.inputs if isinstance(one, Node) and one not in self.values]:
                waiting += reversed(unwritten)
            elif waiting.pop() not in self.values:
                inputs = [self.values[one] if isinstance(one, Node) else one for one in top.inputs]
                self.values[top] = self._write(top, inputs)
        return self.values[node]

    def _write(self, node: Node, inputs: list[Any]) -> str:
        add = self.add
        first = inputs[0]
        last = inputs[-1]
        match node.operation:
            case "number" | "matrix":
                return self._input(first, _DOUBLE, node.width)
            case "category":
                return self._code(self._input(first, TensorProto.STRING, 1), last)
            case "take":
                return add("GatherND", last, add("Cast", first, to=_INTEGER))
            case "curve":
                return self._curve(first, last)
            case "find":
                return self._find(first, last)
            case "trees":
                return self._trees(first, last)
            case "at_most":
                return add("Where", add("Greater", first, last), last, first)
            case "at_least":
                return add("Where", add("Less", first, last), last, first)
            case "above":
                return self._ones(add("Greater", first, last))
            case "gap":
                return self._ones(add("Not", self.is_finite(first)))
            case "fill":
                return add("Where", self.is_finite(first), first, last)
            case "blank":
                return add("Where", add("Equal", first, last), np.nan, first)
            case "within":
                outside = add("Or", add("Less", first, inputs[1]), add("Greater", first, last))
                return add("Where", outside, np.nan, first)
            case "join":
                return add("Concat", *inputs, axis=1)
            case "pick":
                return add("Gather", first, last, axis=1)
            case "times":
                return add("MatMul", first, last)
            case "total":
                return add("Sum", *inputs)
            case "largest":
                return add("ReduceMax", first, np.array([1]))
            case "argmax":
                return add("Cast", add("ArgMax", first, axis=1), to=_DOUBLE)
        return add(node.operation.capitalize(), *inputs)

    def _input(self, name: str, kind: int, width: int) -> str:
        if not name or name.startswith("riskmin/"):
            raise RiskminError(f"Cannot export a column named {name!r}: rename it.")
        self.inputs.append(helper.make_tensor_value_info(name, kind, ["rows", width]))
        return name

    def _ones(self, truths: str) -> str:
        return self.add("Cast", truths, to=_DOUBLE)

    def is_finite(self, value: str) -> str:
        return self.add("Less", self.add("Abs", value), np.inf)

    def _curve(self, x: str, pieces: Pieces) -> str:
        add = self.add
        below = add("ReduceSum", self._ones(add("Greater", x, pieces.knots)), np.array([1]))
        piece = add("Cast", below, to=_INTEGER)
        step = add("Sub", x, add("GatherND", pieces.starts[:, None], piece))
        *lower, result = (add("GatherND", table, piece) for table in pieces.powers.transpose(1, 0, 2))
        for coefficient in reversed(lower):
            result = add("Add", add("Mul", result, step), coefficient)
        return result

    def _find(self, key: str, keys: Array) -> str:
        """Count the keys up to this one by bisection."""
        add = self.add
        digits = len(keys).bit_length()
        table = add(
            "Identity", np.pad(keys.astype(float), (1, 2**digits - len(keys) - 1), constant_values=np.inf)
        )
        place: Any = np.zeros((1, 1), np.int64)
        for digit in reversed(range(digits)):
            further = add("Add", place, np.int64(1 << digit))
            place = add("Where", add("LessOrEqual", add("Gather", table, further), key), further, place)
        return add(
            "Where", add("Equal", add("Gather", table, place), key), add("Cast", place, to=_DOUBLE), 0.0
        )

    def _trees(self, inputs: str, trees: TreeTables) -> str:
        """ONNX's own operator for trees gives single precision, and has no use for their symmetry."""
        add = self.add
        # With the rows along the last axis, a runtime gathers whole lines.
        finite = add("Where", self.is_finite(inputs), inputs, np.nan)
        cells = add("Gather", add("Transpose", finite), trees.columns)
        outside = add(
            "Or", add("Less", cells, trees.lows[:, None]), add("Greater", cells, trees.highs[:, None])
        )
        holds = add("Or", outside, add("And", add("IsNaN", cells), trees.gaps_outside[:, None]))
        bits = add("Cast", holds, to=TensorProto.INT32)
        total: Any = 0.0
        for some in slices(len(trees.tests), _TREES_A_STEP):
            leaves = trees.leaves[some]
            place: Any = np.arange(len(leaves), dtype=np.int32)[:, None]
            for tests in trees.tests[some].T[::-1]:
                place = add("Add", add("Add", place, place), add("Gather", bits, tests))
            reached = add("Gather", leaves.reshape(-1, leaves.shape[2]), place)
            total = add("Add", total, add("ReduceSum", reached, np.array([0]), keepdims=0))
        return str(total)

    def _code(self, cell: str, categories: Categories) -> str:
        """Each binary digit of a code is one expression: the spellings of all codes that have that digit."""
        # A runtime's Python binding writes None as "None".
        exact = ({} if "none" in categories.loose else {"None": 1}) | categories.exact
        code: Any = 0.0
        for codes, pattern in (
            (categories.whole, r"{space}*\+?0*(?:{choices})(?:\.00?)?{space}*"),
            (categories.loose, "(?i){space}*(?:{choices}){space}*"),
            (exact, "{space}*(?:{choices}){space}*"),
        ):
            digits = []
            for digit in (1 << place for place in range(max(codes.values(), default=0).bit_length())):
                if texts := [text for text in codes if codes[text] & digit]:
                    matches = self._ones(self._is_among(cell, texts, pattern))
                    digits.append(self.add("Mul", matches, float(digit)))
            if digits:
                known = self._is_among(cell, list(codes), pattern)
                code = self.add("Where", known, self.add("Sum", *digits), code)
        return str(code)

    def _is_among(self, cell: str, texts: list[str], pattern: str) -> str:
        matches = []
        for some in slices(len(texts), _TEXTS_A_PATTERN):
            choices = "|".join(_INNER_SPACE.join(map(re.escape, text.split(" "))) for text in texts[some])
            matches.append(
                self.add("RegexFullMatch", cell, pattern=pattern.format(space=_SPACE, choices=choices))
            )
        return functools.reduce(functools.partial(self.add, "Or"), matches)
