"""L2 and L1 logistic regression against dask-ml, to the same objective, on the same cluster and data.

    python benchmarks/dask_peer.py [--peer-python .venv-peers/bin/python] [--rows 400000]

The peer's environment needs `pip install dask-ml "dask[distributed]"`. Each side runs in a process of its
own, with two single-threaded workers that hold the rows in memory, after a small fit to warm up. There is no
intercept, since dask-ml would penalize it. Each of its solvers gets doubling numbers of iterations until its
objective is within riskmin's default tolerance of the optimum, and only that last run counts. The goal is 3×.
"""

import argparse
import json
import logging
import subprocess
import sys
import time
import warnings

import numpy as np

COLUMNS, PARTITIONS, ALPHA, TOLERANCE = 50, 8, 1e-3, 1e-4
SOLVERS = {"l2": ["lbfgs", "admm"], "l1": ["proximal_grad", "admm"]}


def partition(index: int, rows: int) -> np.ndarray:
    """Return AR(1) columns with correlation 0.6, of which ten matter, and then the label."""
    rng = np.random.default_rng(index)
    X = rng.standard_normal((rows, COLUMNS))
    for column in range(1, COLUMNS):
        X[:, column] = 0.6 * X[:, column - 1] + 0.8 * X[:, column]
    effects = np.random.default_rng(99).standard_normal(COLUMNS) * (np.arange(COLUMNS) % 5 == 0)
    return np.column_stack([X, X @ effects + rng.logistic(size=rows) > 0])


def table(rows: int):
    import dask
    import dask.array as da
    from distributed import wait

    size = rows // PARTITIONS
    parts = [dask.delayed(partition)(index, size) for index in range(PARTITIONS)]
    both = da.concatenate([da.from_delayed(part, (size, COLUMNS + 1), float) for part in parts])
    X, y = dask.persist(both[:, :-1].map_blocks(np.ascontiguousarray), both[:, -1].map_blocks(np.array))
    wait([X, y])
    return X, y


def run(fit, X, y, penalty: str) -> dict:
    start = time.perf_counter()
    w = np.ravel(fit(X, y).coef_)
    seconds = time.perf_counter() - start
    risk = np.logaddexp(0, (1 - 2 * y) * (X @ w)).mean().compute()
    return {"seconds": seconds, "objective": risk + ALPHA * (w @ w / 2 if penalty == "l2" else abs(w).sum())}


def ours(X, y, small, penalty: str) -> dict:
    import riskmin as rm

    model = rm.ERMClassifier(penalty=penalty, alpha=ALPHA, standardize=False, fit_intercept=False)
    model.fit(*small)
    result = run(model.fit, X, y, penalty)
    assert model.certificate_.status == "optimal"
    return result | {"how": f"{model.n_passes_} passes, gap {model.certificate_.relative_gap:.0e}"}


def theirs(X, y, small, penalty: str, goal: float, patience: float) -> dict:
    """Return the quickest run that reaches the goal, or else the one that comes nearest."""
    from dask_ml.linear_model import LogisticRegression

    def model(solver: str, iterations: int):
        settings = {"solver": solver, "max_iter": iterations, "tol": 1e-12, "fit_intercept": False}
        return LogisticRegression(
            penalty, C=1 / (ALPHA * len(y)), solver_kwargs={"normalize": False}, **settings
        )

    runs = []
    for solver in SOLVERS[penalty]:
        model(solver, 1).fit(*small)
        began = time.perf_counter()
        for iterations in (2, 4, 6, 8, 12, 16, 24, 32, 48, 64, 128, 256)[2 * (solver != "admm") :]:
            runs.append(
                run(model(solver, iterations).fit, X, y, penalty) | {"how": f"{solver}, {iterations} steps"}
            )
            reached = [each["seconds"] for each in runs if each["objective"] <= goal]
            if runs[-1]["seconds"] >= min(reached, default=np.inf) or time.perf_counter() - began > patience:
                break
    return min(runs, key=lambda each: (max(each["objective"], goal), each["seconds"]))


def side(arguments: argparse.Namespace) -> None:
    from distributed import Client, LocalCluster

    warnings.simplefilter("ignore")
    private = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": logging.ERROR}
    scheduler = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, scheduler_kwargs=scheduler, **private) as cluster,
        Client(cluster),
    ):
        data, goals = (*table(arguments.rows), table(4000)), json.loads(arguments.side)
        results = {
            penalty: theirs(*data, penalty, goals[penalty], arguments.patience)
            if goals
            else ours(*data, penalty)
            for penalty in SOLVERS
        }
    print(json.dumps(results))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--peer-python", default=".venv-peers/bin/python")
    parser.add_argument("--rows", type=int, default=400_000)
    parser.add_argument("--patience", type=float, default=20, help="seconds after which a solver is given up")
    parser.add_argument("--side", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.side:
        return side(arguments)

    def launch(python: str, goals: dict) -> dict:
        command = [python, __file__, *sys.argv[1:], "--side", json.dumps(goals)]
        return json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout.splitlines()[-1])

    own = launch(sys.executable, {})
    goals = {penalty: result["objective"] * (1 + TOLERANCE) for penalty, result in own.items()}
    print(
        f"{arguments.rows:,} rows × {COLUMNS} columns in {PARTITIONS} partitions, two workers, alpha {ALPHA}"
    )
    for penalty, peer in launch(arguments.peer_python, goals).items():
        for name, result in (("riskmin", own[penalty]), ("dask-ml", peer)):
            print(
                f"{penalty} {name} {result['seconds']:7.2f} s  "
                f"objective {result['objective']:.8f}  {result['how']}"
            )
        short = "" if peer["objective"] <= goals[penalty] else ", and dask-ml did not reach the objective"
        print(f"{penalty} ratio   {peer['seconds'] / own[penalty]['seconds']:7.1f}×{short}")


if __name__ == "__main__":
    main()
