"""`save` and `load`, and `read_model` for whatever needs no estimator."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from riskmin._types import Array
from riskmin.errors import RiskminError
from riskmin.io.archive import VERSION, Refusal, read_archive, write_archive
from riskmin.io.atomic import PathLike
from riskmin.io.registry import ENCODER, ESTIMATORS, name_of
from riskmin.io.state import Reader, Writer
from riskmin.model import Encoder, Model
from riskmin.model.encoder import NumberColumns
from riskmin.tables import limits


def save(model: Any, path: PathLike) -> None:
    """Write a fitted model to a file that holds only data. An earlier file is replaced whole or not at all.

    The file of a kernel model, an `SVC` or an `SVR` holds training rows, which its reader can see.

    Parameters
    ----------
    model : estimator or Pipeline
        One of riskmin's estimators, or a `Pipeline` of a `TableEncoder` and one. A loss, kernel or metric
        of your own is code, and is refused.
    path : str or path
        By custom it ends in `.rmin`.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> import riskmin as rm
    >>> model = rm.ERMClassifier().fit([[0], [1], [4], [5]], ["low", "low", "high", "high"])
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     rm.save(model, pathlib.Path(folder, "model.rmin"))
    ...     rm.load(pathlib.Path(folder, "model.rmin")).predict([[6]]).tolist()
    ['high']
    """
    _check_path(path)
    steps = _checked_steps(model)
    writer = Writer()
    description = {"steps": [[name, writer.describe(step, type(step).__name__)] for name, step in steps]}
    write_archive(path, description, writer.arrays)


def load(path: PathLike) -> Any:
    """Read a model that `save` or `riskmin fit` wrote. No code from the file is run.

    Parameters
    ----------
    path : str or path

    Returns
    -------
    estimator or Pipeline
        As it was saved, with all its fitted attributes.

    Raises
    ------
    RiskminError
        If the file is absent, cut short, altered, too large, or from a newer riskmin.

    Examples
    --------
    >>> import riskmin as rm
    >>> rm.load("absent.rmin")
    Traceback (most recent call last):
    riskmin.errors.RiskminError: There is no model file 'absent.rmin': check its name and folder.
    """
    from sklearn.pipeline import Pipeline

    with _opened(path) as (reader, labels, nodes):
        steps = reader.steps(nodes)
        _check_shapes(steps[-1].model_, [step.encoding_ for step in steps[:-1]])
    return steps[0] if len(steps) == 1 else Pipeline(list(zip(labels, steps, strict=True)))


def read_model(path: PathLike) -> Model:
    """Return a file's model, without importing scikit-learn or a solver."""
    with _opened(path) as (reader, _, nodes):
        *before, last = map(reader.attributes, nodes)
        model: Model = last["model_"]
        _check_shapes(model, [step["encoding_"] for step in before])
        if not before:
            return model
        if not isinstance(model.encoder, NumberColumns):
            raise Refusal("has a TableEncoder before a model that reads tables itself: use it from Python")
        return model.behind(before[0]["encoding_"], before[0]["notes_"])


@contextmanager
def _opened(path: PathLike) -> Iterator[tuple[Reader, list[str], list[Any]]]:
    """Give a reader, and each step's name and description. What fails in the block is the file's fault."""
    name = _check_path(path)
    if not os.path.isfile(name):
        raise RiskminError(f"There is no model file {name!r}: check its name and folder.")
    if not os.access(name, os.R_OK):
        raise RiskminError(f"The model file {name!r} may not be read: check its permissions.")
    try:
        description, arrays, version = read_archive(name)
        labels, nodes = map(list, zip(*description["steps"], strict=True))
        *before, last = (node["type"] for node in nodes)
        if before not in ([], [ENCODER]) or last not in ESTIMATORS:
            raise ValueError("not a model")
        yield _reader(arrays, version), labels, nodes
    except Refusal as error:
        raise RiskminError(f"{name!r} {error}.") from None
    except MemoryError:
        raise
    except Exception as error:  # Damage can surface as almost anything, in any of three parsers.
        raise RiskminError(
            f"{name!r} is not a riskmin model, or it is damaged or cut short: "
            "use a whole file from `riskmin fit` or `save`."
        ) from error


def _reader(arrays: list[Array], version: int) -> Reader:
    if version == VERSION:
        return Reader(arrays)
    from riskmin.io.migration import OldReader

    return OldReader(arrays)


def _check_path(path: PathLike) -> str:
    if not isinstance(path, str | os.PathLike):
        raise RiskminError(f"The path must be text or a Path, not a {type(path).__name__}.")
    return os.fspath(path)


def _checked_steps(model: Any) -> list[tuple[str, Any]]:
    from sklearn.exceptions import NotFittedError
    from sklearn.pipeline import Pipeline
    from sklearn.utils.validation import check_is_fitted

    steps = list(model.steps) if type(model) is Pipeline else [("model", model)]
    *before, last = (name_of(type(step)) for _, step in steps)
    if before != [ENCODER] * (type(model) is Pipeline) or last not in ESTIMATORS:
        parts = " and ".join(type(step).__name__ for _, step in steps)
        raise RiskminError(
            f"Cannot save {'a Pipeline of ' if type(model) is Pipeline else ''}{parts}: a model file holds "
            "one riskmin estimator, alone or in a Pipeline after a TableEncoder."
        )
    for _, step in steps:
        try:
            check_is_fitted(step)
        except NotFittedError:
            raise RiskminError(f"The {type(step).__name__} is not fitted: call fit before save.") from None
    return steps


def _check_shapes(model: Model, before: list[Encoder]) -> None:
    """Score one row, so that parts which do not fit together fail here and not in a later prediction."""
    width = model.encoder.feature_count()
    takes_features = isinstance(model.encoder, NumberColumns)
    if width > limits.CELLS or (takes_features and any(each.feature_count() != width for each in before)):
        raise ValueError("the steps differ in width")
    row = np.zeros((1, width))
    model.head.raw(model.function.scores(row), row)
