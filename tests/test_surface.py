"""Every public name, argument, default, fitted attribute and flag is pinned in surface.txt.

Names and arguments may be added, never removed. `python tests/test_surface.py` prints the current surface.
"""

import inspect
import re
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import typer.main

import riskmin
from riskmin.cli.commands import app

MODULES = (riskmin, riskmin.theory, riskmin.plots)
# These are public as values to pass; their methods serve the solvers.
PARTS = (
    "riskmin.kernels",
    "riskmin.hypotheses",
    "riskmin.penalties",
    "riskmin.losses.piecewise",
    "riskmin.losses.dispersed",
    "riskmin.losses.ordinal",
)


def arguments(function):
    signature = inspect.signature(function)
    bare = [
        each.replace(annotation=each.empty) for each in signature.parameters.values() if each.name != "self"
    ]
    return re.sub(r" at 0x\w+", "", str(inspect.Signature(bare)))


def public_objects():
    for module in MODULES:
        for name in module.__all__:
            if not inspect.ismodule(getattr(module, name)):
                yield f"{module.__name__}.{name}", getattr(module, name)


def library():
    for name, thing in public_objects():
        is_plain_error = inspect.isclass(thing) and not inspect.isfunction(thing.__init__)
        yield name + ("" if is_plain_error else arguments(thing))
        if inspect.isclass(thing) and not thing.__module__.startswith(PARTS):
            for method, function in inspect.getmembers(thing, inspect.isfunction):
                if not method.startswith("_") and function.__module__.startswith("riskmin"):
                    yield f"{name}.{method}{arguments(function)}"


def flags(command, path="riskmin"):
    for parameter in command.params:
        yield f"{path} {' '.join(parameter.opts + parameter.secondary_opts)}"
    for name, inner in sorted(getattr(command, "commands", {}).items()):
        yield from flags(inner, f"{path} {name}")


def fitted_attributes():
    X = np.random.default_rng(0).normal(size=(40, 2))
    numbers, classes = X.sum(axis=1), X[:, 0] > X[:, 1]
    models = [
        *(kind().fit(X, numbers) for kind in (riskmin.ERMRegressor, riskmin.ERMRegressorCV, riskmin.LassoCV)),
        *(kind("hinge").fit(X, classes) for kind in (riskmin.ERMClassifier, riskmin.ERMClassifierCV)),
        riskmin.ERMRegressor("negative_binomial").fit(X, abs(numbers)),
        riskmin.ERMClassifier("ordinal").fit(X, classes),
        riskmin.ERMSurvival().fit(X, np.c_[abs(numbers), classes]),
        riskmin.SVC(kernel="linear").fit(X, classes),
        riskmin.SVR(kernel="linear").fit(X, numbers),
        riskmin.TableEncoder().fit(pl.DataFrame(X)),
    ]
    return dict.fromkeys(
        f"riskmin.{type(model).__name__}.{name}"
        for model in models
        for name in sorted(dir(model))
        if name.endswith("_") and not name.startswith("_") and hasattr(model, name)
    )


def surface():
    return [*library(), *fitted_attributes(), *flags(typer.main.get_command(app))]


def test_the_surface_is_the_pinned_one():
    assert surface() == Path(__file__).with_name("surface.txt").read_text(encoding="utf-8").splitlines()


def test_every_public_name_is_documented():
    manual = Path(__file__).parents[1].joinpath("docs", "api.md").read_text(encoding="utf-8")
    assert [name for name in riskmin.__all__ if f"::: riskmin.{name}\n" not in manual] == []
    assert [name for name, thing in public_objects() if not thing.__doc__] == []
    assert Path(riskmin.__file__).with_name("py.typed").exists()


def documented_parameters(cls):
    """Return the names that have a description in the class's own section of parameters."""
    text = inspect.cleandoc(vars(cls)["__doc__"])
    section = re.search(r"^Parameters\n-+\n(.*?)(?=^\w+\n-+$|\Z)", text, re.DOTALL | re.MULTILINE)
    entries = re.findall(r"^(\w[\w, ]*?)(?: : .*)?\n +\S", section[1] if section else "", re.MULTILINE)
    return [name for entry in entries for name in entry.split(", ")]


CLASSES = {
    name: thing
    for name, thing in public_objects()
    if inspect.isclass(thing) and inspect.isfunction(thing.__init__)
}


@pytest.mark.parametrize("name", CLASSES)
def test_a_class_documents_each_of_its_parameters_once(name):
    assert sorted(documented_parameters(CLASSES[name])) == sorted(inspect.signature(CLASSES[name]).parameters)


if __name__ == "__main__":
    print("\n".join(surface()))
