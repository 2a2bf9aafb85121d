"""A Nyström SVM at rank 1,000: its time and memory on 1,000,000 rows, and its test error on adult.

    python benchmarks/nystroem.py DATA_FOLDER [--rows 1000000] [--rank 1000] [--cluster]

The folder holds load.py and its arrays. The goals are under 300 s and 3 GB, and an error within 0.3 points of
the exact SVM's. With --cluster the large fit runs on two local workers, and their memory counts too.
"""

import argparse
import resource
import runpy
import sys
import time
from contextlib import nullcontext
from pathlib import Path

import numpy as np

import riskmin as rm
from riskmin.cluster.connection import connect


def rows(count: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Return 20 normal columns, and noisy classes with a curved boundary."""
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((count, 20))
    signal = X[:, 0] * X[:, 1] + np.sin(X[:, 2]) + (X[:, 3] ** 2 - 1) / 2 + X[:, 4:8].sum(axis=1) / 2
    return X, signal + 0.5 * rng.standard_normal(count) > 0


def peak_gigabytes() -> float:
    return (
        resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9
    )


def large(count: int, rank: int, cluster: bool) -> None:
    model = rm.ERMClassifier("hinge", rm.Nystroem(rm.RBF(gamma=1 / 20), rank), standardize=False)
    model.fit(*rows(300, 2))  # Compiles.
    with connect("local", 2) if cluster else nullcontext() as client:
        X, y = rows(count, 0)
        if cluster:
            import dask.array as da

            X = da.from_array(X, chunks=(-(-count // 8), -1)).persist()
        start = time.perf_counter()
        certificate = model.fit(X, y).certificate_
        seconds = time.perf_counter() - start
        memory = peak_gigabytes() + (sum(client.run(peak_gigabytes).values()) if cluster else 0)
    print(
        f"{count:,} rows × 20, rank {rank}: {seconds:.1f} s, {memory:.2f} GB, {certificate.status}, "
        f"gap {certificate.relative_gap:.0e}, test error {1 - model.score(*rows(20_000, 1)):.2%}"
        + (f", {model.n_passes_} passes" if cluster else ""),
        flush=True,
    )


def adult(folder: Path, rank: int) -> None:
    X, y = runpy.run_path(str(folder / "load.py"))["load"]("adult")
    test = np.random.default_rng(0).random(len(y)) < 0.25
    errors = []
    for name, hypothesis in (
        ("exact", rm.RBF(gamma=1 / 20)),
        (f"rank {rank}", rm.Nystroem(rm.RBF(gamma=1 / 20), rank)),
    ):
        start = time.perf_counter()
        model = rm.ERMClassifier("hinge", hypothesis, standardize=False).fit(X[~test], y[~test])
        seconds = time.perf_counter() - start
        errors.append(1 - model.score(X[test], y[test]))
        print(f"adult, {name}: {seconds:.1f} s, {model.certificate_.status}, test error {errors[-1]:.2%}")
    print(f"adult: a difference of {100 * (errors[1] - errors[0]):+.2f} points on {test.sum():,} test rows")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--rows", type=int, default=1_000_000, help="0 skips the large fit")
    parser.add_argument("--rank", type=int, default=1000)
    parser.add_argument("--cluster", action="store_true")
    parser.add_argument("--no-adult", action="store_true")
    arguments = parser.parse_args()
    if arguments.rows:
        large(arguments.rows, arguments.rank, arguments.cluster)
    if not arguments.no_adult:
        adult(arguments.folder, arguments.rank)


if __name__ == "__main__":
    main()
