"""How long the command line keeps its user waiting: `--help`, the demo, its first run, and default fits.

    python benchmarks/command_line.py [FILE.csv:TARGET ...] [--repeats 3] [--peers PYTHON]

The first three are wall times of a new process. A table's is the CPU time of a whole process on one thread,
imports and reading included: `riskmin fit` with its interval, beside catboost_bag.py, which fits five models
and predicts their folds. Each is the median of the repeats.
"""

import argparse
import json
import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

RISKMIN = [sys.executable, "-m", "riskmin.cli"]
DEMO = ["fit", "--example", "breast-cancer"]
ONE_THREAD = dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "POLARS_MAX_THREADS"], "1")


def seconds(arguments, **environment):
    start = time.perf_counter()
    subprocess.run([*RISKMIN, *arguments], capture_output=True, check=True, env=os.environ | environment)
    return time.perf_counter() - start


def cpu_seconds(command):
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run(command, capture_output=True, check=True, env=os.environ | ONE_THREAD)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def against_catboost(table, python, repeats):
    """Print both times, taken in turns, and return CatBoost's over ours."""
    path, _, target = table.rpartition(":")
    ours = [*RISKMIN, "fit", path, "--target", target, "--json"]
    # The first run fills the cache, and tells the peer whether the target holds classes.
    task = json.loads(subprocess.run(ours, capture_output=True, check=True).stdout)["task"]
    theirs = [python, str(Path(__file__).with_name("catboost_bag.py")), path, target, task]
    turns = [(cpu_seconds([*ours, "--jobs", "1"]), cpu_seconds(theirs)) for _ in repeats]
    riskmin, catboost = map(statistics.median, zip(*turns, strict=True))
    print(f"| {Path(path).stem} | {catboost:.1f} | {riskmin:.1f} | {catboost / riskmin:.1f}× |", flush=True)
    return catboost / riskmin


def print_waits(repeats):
    print(f"riskmin --help: {statistics.median(seconds(['--help']) for _ in repeats):.2f} s")
    with tempfile.TemporaryDirectory() as cache:
        cold = seconds(DEMO, NUMBA_CACHE_DIR=cache)
        warm = statistics.median(seconds(DEMO, NUMBA_CACHE_DIR=cache) for _ in repeats)
    print(f"The demo: {warm:.1f} s, and {cold:.1f} s on its first run", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("tables", nargs="*", metavar="FILE.csv:TARGET")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--peers", default=".venv-bench/bin/python", help="Python with CatBoost installed")
    options = parser.parse_args()
    repeats = range(options.repeats)
    print_waits(repeats)
    if options.tables:
        print("\n| Table | CatBoost, s | riskmin, s | Ratio |\n|---|--:|--:|--:|")
        ratios = [against_catboost(table, options.peers, repeats) for table in options.tables]
        print(f"\nGeometric mean: {statistics.geometric_mean(ratios):.1f}×")


if __name__ == "__main__":
    main()
