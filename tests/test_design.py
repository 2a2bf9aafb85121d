"""Guards on the design, for which docs/architecture.md has the reasons."""

import ast
import functools
from collections import defaultdict
from pathlib import Path

import pytest

import riskmin
from riskmin.losses import Loss
from riskmin.penalties import Penalty
from riskmin.penalties.regularizer import Regularizer

SOURCE = Path(riskmin.__file__).parent


def nodes_of(*packages, within=lambda statement: True):
    for package in packages:
        for path in sorted((SOURCE / package).glob("*.py")):
            for statement in filter(within, ast.parse(path.read_text(encoding="utf-8")).body):
                yield from ((f"{package}/{path.name}", node) for node in ast.walk(statement))


def family(base):
    return {base.__name__}.union(*map(family, base.__subclasses__()))


def test_no_solver_reads_the_targets():
    assert not {file for file, node in nodes_of("solvers") if getattr(node, "attr", "") == "y"}


def test_only_the_routes_look_inside_a_loss_or_a_penalty():
    kinds, found = family(Loss) | family(Penalty) | family(Regularizer), set()
    for file, node in nodes_of("solvers", "selection", "cluster"):
        asks = isinstance(node, ast.Compare) or getattr(getattr(node, "func", None), "id", "") == "isinstance"
        names = {getattr(each, "id", "") for each in ast.walk(node)} if asks else set()
        if names & kinds or getattr(node, "attr", "") in ("l1", "l2"):
            found.add(file)
    assert found <= {"solvers/routes.py"}


def test_the_solvers_name_their_constants():
    bare = [
        (file, node.value)
        for file, node in nodes_of("solvers", within=lambda each: not isinstance(each, ast.Assign))
        if isinstance(node, ast.Constant) and type(node.value) in (int, float) and node.value not in (0, 1, 2)
    ]
    assert len(bare) < 40, bare


CONSUMERS = ("exports", "explanation", "report", "cli")
# Public for all their underscore: they belong to named tuples and to notebooks.
CONVENTIONS = {"_replace", "_asdict", "_repr_html_"}


def test_those_who_use_a_model_seldom_probe_for_what_they_need():
    probes = [
        f"{file}:{node.lineno}"
        for file, node in nodes_of(*CONSUMERS)
        if isinstance(node, ast.Name) and node.id in ("hasattr", "getattr")
    ]
    assert len(probes) <= 10, probes


def is_private(name):
    return name.startswith("_") and not name.endswith("__") and name not in CONVENTIONS


def defined_in(package):
    """Return the names of a package's functions, fields and attributes."""
    names = set()
    for _, node in nodes_of(package):
        if isinstance(node, ast.FunctionDef):
            names.add(node.name)
        elif isinstance(node, ast.AnnAssign) and isinstance(node.target, ast.Name):
            names.add(node.target.id)
        elif isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store):
            names.add(node.attr)
    return names


@pytest.mark.parametrize("package", CONSUMERS)
def test_they_read_no_private_attribute_of_another_package(package):
    own, read = defined_in(package), []
    for file, node in nodes_of(package):
        if isinstance(node, ast.Attribute):
            read.append((file, node.attr))
        elif isinstance(node, ast.Call) and getattr(node.func, "id", "") in ("hasattr", "getattr"):
            read.append((file, str(getattr(node.args[1], "value", ""))))
    assert [(file, name) for file, name in read if is_private(name) and name not in own] == []


@functools.cache
def every_node():
    trees = {
        path.relative_to(SOURCE).as_posix(): ast.parse(path.read_text(encoding="utf-8"))
        for path in sorted(SOURCE.rglob("*.py"))
    }
    kinds = ast.ClassDef | ast.Name | ast.Attribute
    return [
        (file, node) for file, tree in trees.items() for node in ast.walk(tree) if isinstance(node, kinds)
    ]


def test_no_two_classes_share_a_name():
    homes = defaultdict(list)
    for file, node in every_node():
        if isinstance(node, ast.ClassDef):
            homes[node.name].append(file)
    assert {name: files for name, files in homes.items() if len(files) > 1} == {}


def test_only_the_splits_choose_among_the_splitters_of_scikit_learn():
    # `LassoCV` owes scikit-learn its unshuffled `KFold`.
    users = {
        file
        for file, node in every_node()
        if getattr(node, "id", getattr(node, "attr", "")).endswith("KFold")
    }
    assert users == {"data/splits.py", "estimators/lasso.py"}


def test_each_folder_of_tests_is_named_after_a_package():
    folders = {path.parent.name for path in Path(__file__).parent.glob("*/test_*.py")}
    assert folders <= {path.parent.name for path in SOURCE.glob("*/__init__.py")}


def test_no_code_reads_the_opening_words_of_a_note():
    readers = {
        file
        for file, node in every_node()
        if isinstance(node, ast.Attribute)
        and node.attr in ("startswith", "endswith")
        and getattr(node.value, "id", "") in ("note", "sentence", "alarm", "remark")
    }
    assert readers == set()
