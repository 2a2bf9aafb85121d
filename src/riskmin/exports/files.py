"""`export`: choose the format, and write the file."""

import os
from importlib.util import find_spec
from pathlib import PurePath
from typing import Any

from riskmin.errors import RiskminError
from riskmin.estimators.unwrapping import as_model
from riskmin.exports.checks import check
from riskmin.exports.formats import ONNX, SQL
from riskmin.exports.programs import program_of
from riskmin.io.atomic import PathLike, atomic_write, check_output


def export(model: Any, path: PathLike) -> None:
    """Write a fitted model as ONNX or as SQL, with its encoding, gaps, calibration and costs.

    The export is first run on made-up rows, spelled as the training cells were, and refused unless it gives
    what `predict` gives. A kernel model's file holds training rows, which its reader can see.

    Parameters
    ----------
    model : estimator or Pipeline
        One of riskmin's estimators, alone or behind a `TableEncoder`.
    path : str or Path
        A name that ends in `.onnx` gives a graph. One in `.sql` gives a query for any model without a
        kernel, which selects `prediction` from a table named `data`.

    Examples
    --------
    >>> import pathlib, sqlite3, tempfile
    >>> import riskmin as rm
    >>> model = rm.ERMRegressor(penalty=None).fit([[0], [1], [2]], [1, 3, 5])
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     rm.export(model, path := pathlib.Path(folder, "line.sql"))
    ...     query = path.read_text()
    >>> database = sqlite3.connect(":memory:").execute("CREATE TABLE data AS SELECT 10 AS x0")
    >>> round(database.execute(query).fetchone()[0], 6)
    21.0
    """
    if not isinstance(path, str | os.PathLike) or PurePath(path).suffix.lower() not in (".onnx", ".sql"):
        raise RiskminError(f"Cannot export to {str(path)!r}: end the name in .onnx or .sql.")
    check_output(path)
    form = SQL if PurePath(path).suffix.lower() == ".sql" else ONNX
    if form is ONNX and find_spec("onnx") is None:
        raise RiskminError("Writing ONNX needs the onnx package: pip install 'riskmin[onnx]'.")
    fitted = as_model(model)
    program = program_of(fitted, for_sql=form is SQL)
    content = form.write(program)
    check(fitted, program, form, content)
    with atomic_write(path) as file:
        file.write(content)
