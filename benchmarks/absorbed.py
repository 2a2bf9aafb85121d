"""Least squares with two absorbed factors and clustered errors, beside pyfixest in a process of its own.

Exits with 1 if a design is under 3 times as fast, or the two disagree.
"""

import argparse
import json
import statistics
import subprocess
import sys
import time
import tracemalloc
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd

FORMULA, TARGET = "y ~ x0 + x1 + x2 + x3 + x4 | worker + firm", 3
DESIGNS = {
    "mixed": "workers meet firms at random",
    "few": "0.5% of rows link a worker to a second firm",
    "chain": "1% of rows do, and only to the next firm",
}


def table(design, rows):
    """Return a panel with a worker for every 20 rows and a firm for every 1,000."""
    rng, workers, firms = np.random.default_rng(0), rows // 20, rows // 1000
    worker, anywhere, luck = (
        rng.integers(workers, size=rows),
        rng.integers(firms, size=rows),
        rng.random(rows),
    )
    home = rng.integers(firms, size=workers)[worker]
    firm = {
        "mixed": anywhere,
        "few": np.where(luck < 0.005, anywhere, home),
        "chain": (home + (luck < 0.01)) % firms,
    }[design]
    effects = rng.normal(size=workers)[worker] + rng.normal(size=firms)[firm]
    X = rng.normal(size=(5, rows)) + effects / 2
    y = np.arange(1, 6) @ X / 5 + effects + rng.normal(size=rows)
    return pd.DataFrame({"y": y, "worker": worker, "firm": firm} | {f"x{at}": x for at, x in enumerate(X)})


def ours(data):
    import riskmin as rm

    result = rm.regress(FORMULA, data, groups="worker")
    return [*result.coef, *result.se]


def theirs(data):
    import pyfixest

    try:
        result = pyfixest.feols(FORMULA, data, vcov={"CRV1": "worker"})
    except ValueError as error:
        if "Demeaning failed" not in str(error):
            raise
        return None  # It gave up at its iteration limit, so its time is a lower bound.
    return [*result.coef(), *result.se()]


def measure(job, design, rows, repeats):
    """Yield None once warm, and then each run."""
    data = table(design, rows)
    warnings.simplefilter("ignore")
    job(table("mixed", 20_000))
    yield None
    for _ in range(repeats):
        start, figures = time.perf_counter(), job(data)
        yield {"seconds": time.perf_counter() - start, "figures": figures}


def in_own_process(command, patience):
    """Return the peer's result, or the time after which it was given up."""
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        runs = []
        if not process.stdout.readline():  # It has its data and is warm.
            sys.exit("The peer failed: is pyfixest installed for --peers?")
        with ThreadPoolExecutor(1) as reader:
            try:
                while line := reader.submit(process.stdout.readline).result(patience):
                    runs.append(json.loads(line))
            except TimeoutError:
                process.kill()
    if process.returncode > 0:
        sys.exit("The peer failed.")
    return runs or [{"seconds": patience, "figures": None}]


def bytes_a_row(rows):
    data = table("chain", rows)
    tracemalloc.start()
    ours(data)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / rows


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("designs", nargs="*", default=list(DESIGNS), help=", ".join(DESIGNS))
    parser.add_argument("--peers", default=".venv-bench/bin/python", help="Python with pyfixest installed")
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--patience", type=float, default=300, help="seconds to wait for one run of the peer")
    parser.add_argument(
        "--as-peer", action="store_true", help="time pyfixest in this process, and print JSON"
    )
    options, met = parser.parse_args(), True
    sizes = options.rows, options.repeats
    if options.as_peer:
        for run in measure(theirs, options.designs[0], *sizes):
            print(json.dumps(run), flush=True)
        return 0
    print("| Links | pyfixest, s | riskmin, s | Ratio | Largest relative difference |\n|---|--:|--:|--:|--:|")
    for design in options.designs:
        command = [
            options.peers,
            __file__,
            design,
            "--as-peer",
            f"--rows={sizes[0]}",
            f"--repeats={sizes[1]}",
        ]
        peer, own = in_own_process(command, options.patience), list(measure(ours, design, *sizes))[1:]
        slow, fast = (statistics.median(run["seconds"] for run in runs) for runs in (peer, own))
        figures = peer[0]["figures"]
        apart = np.abs(np.divide(own[0]["figures"], figures) - 1).max() if figures else 0
        met &= slow >= TARGET * fast and apart < 1e-5
        over, difference = ("", f"{apart:.0e}") if figures else ("over ", "")
        print(
            f"| {DESIGNS[design]} | {over}{slow:.2f} | {fast:.2f} | {over}{slow / fast:.1f}× | "
            f"{difference} |",
            flush=True,
        )
    for rows in (options.rows // 10, options.rows):
        print(f"Peak memory at {rows:,} rows: {bytes_a_row(rows):.0f} bytes a row")
    return int(not met)


if __name__ == "__main__":
    sys.exit(main())
