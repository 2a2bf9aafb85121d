"""Run an exported model in onnxruntime, SQLite and DuckDB."""

import sqlite3

import duckdb
import numpy as np
import onnx
import onnxruntime
import polars as pl

import riskmin as rm


def by_onnxruntime(path, rows):
    onnx.checker.check_model(path, full_check=True)
    session = onnxruntime.InferenceSession(path)
    if isinstance(rows, np.ndarray):
        return session.run(None, {"X": rows})
    rows = rows.with_columns(pl.col(pl.Datetime).dt.epoch("ms") / 86_400_000)
    kinds = {"tensor(string)": object, "tensor(double)": float}
    feed = {
        each.name: np.array(rows.select(each.name).rows(), kinds[each.type]) for each in session.get_inputs()
    }
    return session.run(None, feed)


def by_databases(path, rows):
    rows = (
        pl.DataFrame(rows, [f"x{j}" for j in range(rows.shape[1])]) if isinstance(rows, np.ndarray) else rows
    )
    lite, duck = sqlite3.connect(":memory:"), duckdb.connect()
    names = ", ".join('"' + name.replace('"', '""') + '"' for name in rows.columns)
    lite.execute(f"CREATE TABLE data ({names})")
    cells = rows.with_columns(pl.col(pl.Datetime).cast(pl.String)).rows()
    lite.executemany(f"INSERT INTO data VALUES ({', '.join('?' * rows.width)})", cells)
    rows.write_parquet(path.with_suffix(".parquet"))
    duck.read_parquet(str(path.with_suffix(".parquet"))).create("data")
    for database in (lite, duck):
        cursor = database.execute(path.read_text(encoding="utf-8"))
        assert cursor.description[0][0].startswith("prediction")
        first, *others = map(np.array, zip(*cursor.fetchall(), strict=True))
        yield (
            [np.column_stack([first, *others])]
            if "_" in cursor.description[0][0]
            else [first, *[np.transpose(others)] * bool(others)]
        )


def check(model, rows, folder, sql=True):
    expected = [model.predict(rows)]
    if hasattr(model, "predict_proba"):
        expected.append(model.predict_proba(rows))
    elif len(getattr(model, "classes_", ())) == 2 or isinstance(model, rm.OneClassSVM):
        expected.append(model.decision_function(rows))
    rm.export(model, folder / "model.onnx")
    results = [by_onnxruntime(folder / "model.onnx", rows)]
    if sql:
        rm.export(model, folder / "model.sql")
        results += by_databases(folder / "model.sql", rows)
    for result in results:
        for found, wanted in zip(result, expected, strict=True):
            if wanted.dtype.kind == "f":
                np.testing.assert_allclose(found.reshape(wanted.shape), wanted, rtol=1e-10, atol=1e-9)
            else:
                assert found.tolist() == wanted.tolist()
