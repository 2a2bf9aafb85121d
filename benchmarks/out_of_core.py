"""Fit and tune on Parquet files three times the size of the workers' combined memory limit.

    python benchmarks/out_of_core.py [--worker-megabytes 800] [--times 3] [--folder PARENT]

Two workers with one thread each read the files anew on every pass. The values are random doubles, so the
files are as large as the rows are in memory. Peak memory is each process's own high-water mark (Linux).
"""

import argparse
import math
import multiprocessing
import os
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest import mock

import numpy as np

COLUMNS, FILE_ROWS = 200, 10_000


def write_file(path: Path, seed: int) -> int:
    import pyarrow as pa
    import pyarrow.parquet as pq

    rng = np.random.default_rng(seed)
    X = rng.standard_normal((COLUMNS, FILE_ROWS)) + 0.5 * rng.standard_normal(FILE_ROWS)
    y = np.random.default_rng(0).standard_normal(COLUMNS) @ X / 10 + rng.logistic(size=FILE_ROWS) > 0
    columns = {f"x{index}": values for index, values in enumerate(X)} | {"y": y}
    pq.write_table(pa.table(columns), path, compression="none", use_dictionary=False)
    return path.stat().st_size


def peak_megabytes() -> tuple[int, float]:
    line = next(
        line for line in Path("/proc/self/status").read_text().splitlines() if line.startswith("VmHWM")
    )
    return os.getpid(), int(line.split()[1]) * 1024 / 1e6


def memory_line(client, before: dict) -> str:
    """`before` is what `peak_megabytes` said of the workers at the start."""
    after = client.run(peak_megabytes)
    restarted = {pid for pid, _ in before.values()} != {pid for pid, _ in after.values()}
    return (
        f"peak memory: workers {' and '.join(f'{peak:.0f}' for _, peak in after.values())} MB, "
        f"client with scheduler {peak_megabytes()[1]:.0f} MB; "
        f"workers {'WERE' if restarted else 'not'} restarted"
    )


def bare_pass(paths: list[Path], models: int) -> float:
    """Return the seconds in which Polars reads the files and NumPy makes the models' scores and gradients."""
    import polars as pl
    from threadpoolctl import threadpool_limits

    def work(path: Path) -> None:
        X = pl.read_parquet(path).drop("y").to_numpy()
        X.T @ (X @ np.ones((COLUMNS, models)))

    with threadpool_limits(1), ThreadPoolExecutor(2) as threads:
        start = time.perf_counter()
        list(threads.map(work, paths))
        return time.perf_counter() - start


def timed_passes(passes: list[tuple[int, float]]):
    """Record the models and the seconds of each pass that fits."""
    from riskmin.cluster.passes import Passes

    def ask(self, questions, ask=Passes.ask):
        start, answers = time.perf_counter(), ask(self, questions)
        passes.append((len(questions), time.perf_counter() - start))
        return answers

    return mock.patch.object(Passes, "ask", ask)


def main() -> None:
    import dask
    import dask.dataframe as dd
    from distributed import Client

    import riskmin as rm
    from riskmin.cluster.connection import local_cluster

    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--worker-megabytes", type=int, default=800)
    parser.add_argument("--times", type=float, default=3, help="the data's size over the combined limit")
    parser.add_argument("--folder", help="where to put the files for the time being")
    arguments = parser.parse_args()
    limit = arguments.worker_megabytes * 10**6
    files = math.ceil(arguments.times * 2 * limit / (8 * COLUMNS * FILE_ROWS))
    # Libraries take about half of so small a limit. Dask still kills a worker at 95% of it.
    dask.config.set({f"distributed.worker.memory.{step}": False for step in ("target", "spill", "pause")})
    # A worker reads one file at a time, and keeps it to itself.
    dask.config.set({"distributed.scheduler.worker-saturation": 1.0})
    dask.config.set({"distributed.scheduler.work-stealing": False})
    with (
        tempfile.TemporaryDirectory(dir=arguments.folder) as folder,
        local_cluster(2, memory_limit=limit) as cluster,
        Client(cluster) as client,
    ):
        before = client.run(peak_megabytes)
        paths = [Path(folder, f"{index:05}.parquet") for index in range(files)]
        with multiprocessing.get_context("spawn").Pool(2) as writers:
            size = sum(writers.starmap(write_file, zip(paths, range(1, files + 1), strict=True)))
        print(
            f"{files * FILE_ROWS:,} rows × {COLUMNS} columns, {size / 1e9:.2f} GB of Parquet: "
            f"{size / (2 * limit):.1f} times the limit of 2 × {limit / 1e6:.0f} MB"
        )
        frame = dd.read_parquet(folder)
        X, y = frame.drop(columns="y"), frame["y"]
        start, model = time.perf_counter(), rm.ERMClassifierCV(alphas=10)
        with timed_passes(passes := []):
            certificate = model.fit(X, y).certificate_
        print(
            f"tuning 10 alphas on 5 folds, and the final fit: {time.perf_counter() - start:.1f} s, "
            f"{model.n_passes_} passes, {certificate.status}, gap {certificate.relative_gap:.0e}"
        )
        print(memory_line(client, before))
        bare = {models: bare_pass(paths, models) for models in dict(passes)}
        for models, seconds in passes:
            print(
                f"a pass for {models} models: {seconds:.1f} s, {seconds / bare[models]:.1f}× Polars and NumPy"
            )


if __name__ == "__main__":
    main()
