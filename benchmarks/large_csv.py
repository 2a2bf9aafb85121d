"""Time and peak memory of `riskmin fit` on a large CSV: a linear model, with tuning and the interval.

    python benchmarks/large_csv.py [--rows 1000000] [--task classification] [--digits 6]

The table has 20 columns: 16 of numbers (one with gaps), three of categories, and the target. The goal for
1,000,000 rows is under 60 s and 2 GB. A small fit runs first, so that compiling is not counted.
"""

import argparse
import json
import multiprocessing
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

SECONDS, GIGABYTES = 60, 2


def write_table(path: Path, rows: int, task: str, digits: int) -> None:
    import numpy as np
    import polars as pl

    rng = np.random.default_rng(0)
    numbers = rng.normal(size=(rows, 16)) + 0.5 * rng.normal(size=(rows, 1))
    signal = numbers @ rng.normal(size=16) / 2 + rng.logistic(size=rows)
    columns = {f"x{position}": values for position, values in enumerate(numbers.T)}
    columns["x0"] = np.where(rng.random(rows) < 0.02, np.nan, columns["x0"])
    for name, levels in (("plan", 2), ("region", 4), ("channel", 6)):
        codes = rng.integers(levels, size=rows)
        signal += rng.normal(size=levels)[codes]
        columns[name] = np.array([f"{name} {level}" for level in "abcdef"])[codes]
    columns["target"] = np.where(signal > 0, "yes", "no") if task == "classification" else signal
    pl.DataFrame(columns, nan_to_null=True).write_csv(path, float_precision=digits)


def measure(path: Path, rows: int, task: str, digits: int) -> tuple[float, float, dict]:
    """Return the seconds, the peak gigabytes and the output of the real command."""
    # In a process of its own: a child's peak memory starts from that of its parent.
    writer = multiprocessing.get_context("spawn").Process(target=write_table, args=(path, rows, task, digits))
    writer.start()
    writer.join()
    command = [sys.executable, "-m", "riskmin.cli", "fit", str(path), "--target", "target"]
    start = time.perf_counter()
    with subprocess.Popen([*command, "--hypothesis", "linear", "--json"], stdout=subprocess.PIPE) as process:
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    seconds = time.perf_counter() - start
    if status:
        sys.exit("riskmin fit failed.")
    return seconds, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9, json.loads(output)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--task", choices=["classification", "regression"], default="classification")
    parser.add_argument("--digits", type=int, default=6, help="decimals of each number in the file")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "large.csv")
        measure(path, min(6_000, arguments.rows), arguments.task, arguments.digits)
        seconds, peak, result = measure(path, arguments.rows, arguments.task, arguments.digits)
        size = path.stat().st_size
    error = result["error"]
    print(f"{result['rows']:,} rows, 20 columns, {size / 1e6:.0f} MB, {result['task']}")
    print(f"time         {seconds:6.1f} s    (goal: under {SECONDS})")
    print(f"peak memory  {peak:6.2f} GB   (goal: under {GIGABYTES})")
    print(f"{error['metric']} {error['estimate']:.4f} ({error['low']:.4f} to {error['high']:.4f})", end=", ")
    print(f"certificate {result['certificate']['status']}")
    sys.exit(seconds >= SECONDS or peak >= GIGABYTES)


if __name__ == "__main__":
    main()
