"""The default `riskmin fit` on the dearest tables under 100,000 rows and 100 columns. The goal is 5 minutes.

    python benchmarks/hard_tables.py [--only 1 5] [-- FLAGS OF FIT]

The targets bend, so that a kernel tends to win, and are noisy, so that most rows are support vectors. The
sizes sit at the top of each range in which the default changes its plan.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl

GOAL = 300
# Rows, columns, categories in each column (0 for numbers), and classes (0 for a target of numbers).
SHAPES = [
    (5_000, 99, 0, 0),
    (5_000, 99, 0, 30),
    (5_000, 99, 100, 200),
    (10_000, 99, 0, 0),
    (20_000, 99, 0, 2),
    (20_000, 99, 30, 3),
    (20_000, 20, 0, 50),
    (35_000, 99, 0, 4),
    (55_000, 10, 0, 30),
    (99_999, 99, 0, 0),
    (99_999, 99, 0, 3),
    (99_999, 99, 0, 10),
    (99_999, 99, 0, 200),
    (99_999, 99, 40, 0),
    (99_999, 99, 40, 2),
    (99_999, 99, 40, 20),
]


def table(rows: int, columns: int, categories: int, classes: int) -> pl.DataFrame:
    rng = np.random.default_rng(0)
    hidden = rng.standard_normal((rows, 6))
    X = hidden @ rng.standard_normal((6, columns)) + 0.5 * rng.standard_normal((rows, columns))
    bent = np.column_stack([hidden, hidden * np.roll(hidden, 1, axis=1)])
    scores = bent @ rng.standard_normal((12, max(classes, 1))) + 2 * rng.gumbel(size=(rows, max(classes, 1)))
    frame = pl.DataFrame(X.round(4))
    if categories:
        frame = frame.select(
            ("c" + (pl.all().rank("ordinal") * categories // (rows + 1)).cast(pl.String)).name.keep()
        )
    return frame.with_columns(
        y=np.char.add("k", scores.argmax(axis=1).astype(str)) if classes else scores[:, 0]
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--only", nargs="+", type=int, default=range(1, len(SHAPES) + 1))
    parser.add_argument("flags", nargs="*")
    arguments, met = parser.parse_args(), True
    print("| # | Rows | Columns | Target | Seconds | Chosen | Status | Splits |")
    print("|--:|--:|---|---|--:|---|---|---|")
    for number in arguments.only:
        rows, columns, categories, classes = SHAPES[number - 1]
        with tempfile.TemporaryDirectory() as folder:
            table(*SHAPES[number - 1]).write_csv(path := Path(folder, "table.csv"))
            command = [sys.executable, "-m", "riskmin.cli", "fit", path, "--target", "y", "--json"]
            start = time.perf_counter()
            finished = subprocess.run([*command, *arguments.flags], capture_output=True)
            seconds = time.perf_counter() - start
        if finished.returncode:
            sys.exit(finished.stderr.decode())
        result, met = json.loads(finished.stdout), met and seconds < GOAL
        cells = [
            f"{columns} of {f'{categories} categories' if categories else 'numbers'}",
            f"{classes} classes" if classes else "a number",
            f"{seconds:.0f}",
            result["hypothesis"].partition(":")[0],
            result["certificate"]["status"],
            (result["error"] or {}).get("method", "none"),
        ]
        print(f"| {number} | {rows:,} | {' | '.join(cells)} |", flush=True)
    sys.exit(not met)


if __name__ == "__main__":
    main()
