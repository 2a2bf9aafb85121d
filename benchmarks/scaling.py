"""Show how time and memory grow with ten times the rows, and the memory of an RBF SVM on 100,000 rows.

Each case runs in a process of its own. Memory is the peak resident size (Linux); for the linear solvers,
less what the process held before it made the data.
"""

import json
import resource
import statistics
import subprocess
import sys
import time

import numpy as np

import riskmin as rm

LINEAR = {
    "Newton: L2 logistic": lambda: rm.ERMClassifier("logistic", alpha=1e-4),
    "Newton: L1 logistic": lambda: rm.ERMClassifier("logistic", penalty="l1", alpha=1e-3),
    "least squares: lasso search": lambda: rm.ERMRegressorCV(penalty="l1"),
    "multipliers: hinge": lambda: rm.ERMClassifier("hinge", alpha=1e-4),
    "multipliers: 0.9-quantile": lambda: rm.ERMRegressor(rm.Pinball(0.9), penalty=None),
}
KERNEL = "RBF SVM"


def table(model, rows):
    random = np.random.default_rng(0)
    X = random.standard_normal((rows, 30))
    y = X @ np.geomspace(1, 0.01, 30) + X[:, 0] * X[:, 1] + random.standard_normal(rows)
    return X, y > 0 if hasattr(model, "decision_function") else y


def peak():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def measure(name, rows):
    model = rm.SVC() if name == KERNEL else LINEAR[name]()
    model.fit(*table(model, 3000))  # Loads the compiled loops.
    before, (X, y), seconds = 0 if name == KERNEL else peak(), table(model, rows), []
    for _ in range(1 if name == KERNEL else 3):
        start = time.perf_counter()
        model.fit(X, y)
        seconds.append(time.perf_counter() - start)
    assert model.certificate_.status == "optimal"
    return statistics.median(seconds), peak() - before


def in_new_process(name, rows):
    command = [sys.executable, __file__, name, str(rows)]
    return json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)


def main():
    print("| Solver | 200,000 rows | 2,000,000 rows | Time | Memory |\n|---|--:|--:|--:|--:|")
    for name in LINEAR:
        small, large = in_new_process(name, 200_000), in_new_process(name, 2_000_000)
        cells = [f"{seconds:.2f} s, {megabytes:.0f} MB" for seconds, megabytes in (small, large)]
        print(
            f"| {name} | {' | '.join(cells)} | {large[0] / small[0]:.1f}× | {large[1] / small[1]:.1f}× |",
            flush=True,
        )
    seconds, megabytes = in_new_process(KERNEL, 100_000)
    print(f"\n{KERNEL} on 100,000 rows: {seconds:.1f} s, {megabytes:.0f} MB.")


if __name__ == "__main__":
    print(json.dumps(measure(sys.argv[1], int(sys.argv[2])))) if len(sys.argv) > 1 else main()
