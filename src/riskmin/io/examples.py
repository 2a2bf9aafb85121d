"""The training rows for a command: from a file, or from one of the built-in examples."""

from dataclasses import replace

import numpy as np
import polars as pl

from riskmin._names import unknown
from riskmin.assessment.sample import Subgroups
from riskmin.errors import RiskminError, setting
from riskmin.io.files import read_file
from riskmin.io.source import ReadOptions
from riskmin.io.subgroups import read_subgroups
from riskmin.tables.roles import Roles
from riskmin.tables.sparse import SparseTable
from riskmin.tables.table import Table
from riskmin.tables.training import TrainingData, training_data

_EXAMPLE_TARGETS = {"diabetes": "progression", "breast-cancer": "diagnosis"}


def load_training_data(
    path: str | None,
    example: str | None,
    roles: Roles,
    task: str | None,
    options: ReadOptions,
    automatic: bool,
    by: str | None = None,
) -> tuple[TrainingData, Subgroups | None]:
    """Return the rows of the file or of the example, whichever was named, and their subgroups."""
    if path is not None and example is None:
        source = read_file(path, options, roles.hints())
    else:
        _check_example(path, example)
        assert example is not None
        roles = replace(roles, target=roles.target or _EXAMPLE_TARGETS[example])
        source = _example(example)
    data = training_data(source, roles, task, options, automatic=automatic, sentences=True)
    if by is None:
        return data, None
    table = source.table if isinstance(source, SparseTable) else source
    used = np.full(table.frame.height, False)
    used[data.positions] = True
    return data, read_subgroups(table.filter(used), by, options)


def _check_example(path: str | None, example: str | None) -> None:
    if path is not None or example is None:
        raise RiskminError(
            f"Give either a data file and its {setting('target')}, or {setting('example', 'diabetes')} or "
            "breast-cancer."
        )
    if example not in _EXAMPLE_TARGETS:
        raise unknown("example", example, _EXAMPLE_TARGETS)


def _example(name: str) -> Table:
    from sklearn import datasets

    data = datasets.load_diabetes(scaled=False) if name == "diabetes" else datasets.load_breast_cancer()
    target = data.target if name == "diabetes" else data.target_names[data.target]
    frame = pl.DataFrame(data.data, schema=[str(column) for column in data.feature_names], orient="row")
    return Table(frame.with_columns(pl.Series(_EXAMPLE_TARGETS[name], target)))
