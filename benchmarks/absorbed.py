"""Least squares with two absorbed factors and clustered errors, beside pyfixest in a process of its own.

With --instruments it is two-stage least squares. Exits with 1 if a design is under 3 times as fast, or with
instruments under 2 times, or if the two disagree.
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

FORMULA = "y ~ x0 + x1 + x2 + x3 + x4 | worker + firm"
INSTRUMENTED = "y ~ x1 + x2 + x3 + x4 | worker + firm | x0 ~ z0 + z1"
TARGETS = {FORMULA: 3, INSTRUMENTED: 2}
COLUMNS = [f"x{at}" for at in range(5)]
DESIGNS = {
    "mixed": "workers meet firms at random",
    "many": "the same, with 1.6 times the workers and 3 times the firms",
    "few": "0.5% of rows link a worker to a second firm",
    "chain": "1% of rows do, and only to the next firm",
}


def table(design, rows, formula):
    """Return a panel with a worker for every 20 rows and a firm for every 1,000, or with many more."""
    rng, workers, firms = np.random.default_rng(0), rows // 20, rows // 1000
    if design == "many":
        workers = rows * 8 // 100
        firms *= 3
    worker, anywhere, luck = (
        rng.integers(workers, size=rows),
        rng.integers(firms, size=rows),
        rng.random(rows),
    )
    home = rng.integers(firms, size=workers)[worker]
    firm = {
        "mixed": anywhere,
        "many": anywhere,
        "few": np.where(luck < 0.005, anywhere, home),
        "chain": (home + (luck < 0.01)) % firms,
    }[design]
    effects = rng.normal(size=workers)[worker] + rng.normal(size=firms)[firm]
    X = rng.normal(size=(5, rows)) + effects / 2
    noise, columns = rng.normal(size=rows), {"worker": worker, "firm": firm}
    if formula == INSTRUMENTED:
        Z = rng.normal(size=(2, rows)) + effects / 2
        X[0] += (Z.sum(axis=0) + noise) / 2
        columns |= {"z0": Z[0], "z1": Z[1]}
    y = np.arange(1, 6) @ X / 5 + effects + noise
    return pd.DataFrame({"y": y} | columns | dict(zip(COLUMNS, X, strict=True)))


def ours(formula, data):
    import riskmin as rm

    result = rm.regress(formula, data, groups="worker")
    return [*result.coef, *result.se]


def theirs(formula, data):
    import pyfixest

    try:
        result = pyfixest.feols(formula, data, vcov={"CRV1": "worker"})
    except ValueError as error:
        if "Demeaning failed" not in str(error):
            raise
        return None  # It gave up at its iteration limit, so its time is a lower bound.
    return [*result.coef()[COLUMNS], *result.se()[COLUMNS]]


def measure(job, design, rows, repeats, formula, clock):
    """Yield None once warm, and then each run."""
    data = table(design, rows, formula)
    warnings.simplefilter("ignore")
    job(formula, table("mixed", 20_000, formula))
    yield None
    for _ in range(repeats):
        start, figures = clock(), job(formula, data)
        yield {"seconds": clock() - start, "figures": figures}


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


def bytes_a_row(rows, formula):
    data = table("chain", rows, formula)
    tracemalloc.start()
    ours(formula, data)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / rows


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("designs", nargs="*", default=list(DESIGNS), help=", ".join(DESIGNS))
    parser.add_argument("--peers", default=".venv-bench/bin/python", help="Python with pyfixest installed")
    parser.add_argument("--instruments", action="store_true", help="two instruments for one regressor")
    parser.add_argument("--cpu", action="store_true", help="count CPU time, for a machine that is not idle")
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--patience", type=float, default=300, help="seconds to wait for one run of the peer")
    parser.add_argument(
        "--as-peer", action="store_true", help="time pyfixest in this process, and print JSON"
    )
    options, met = parser.parse_args(), True
    formula = INSTRUMENTED if options.instruments else FORMULA
    clock = time.process_time if options.cpu else time.perf_counter
    sizes = options.rows, options.repeats, formula, clock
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
            *["--instruments"] * options.instruments,
            *["--cpu"] * options.cpu,
        ]
        peer, own = in_own_process(command, options.patience), list(measure(ours, design, *sizes))[1:]
        slow, fast = (statistics.median(run["seconds"] for run in runs) for runs in (peer, own))
        figures = peer[0]["figures"]
        apart = np.abs(np.divide(own[0]["figures"], figures) - 1).max() if figures else 0
        met &= slow >= TARGETS[formula] * fast and apart < 1e-5
        over, difference = ("", f"{apart:.0e}") if figures else ("over ", "")
        print(
            f"| {DESIGNS[design]} | {over}{slow:.2f} | {fast:.2f} | {over}{slow / fast:.1f}× | "
            f"{difference} |",
            flush=True,
        )
    for rows in (options.rows // 10, options.rows):
        print(f"Peak memory at {rows:,} rows: {bytes_a_row(rows, formula):.0f} bytes a row")
    return int(not met)


if __name__ == "__main__":
    sys.exit(main())
