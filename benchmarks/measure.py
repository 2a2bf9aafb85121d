"""Time one side of one workload in this process, and print the result as JSON. `run.py` calls it."""

import hashlib
import json
import statistics
import sys
import time
import warnings

import numpy as np
from workloads import WORKLOADS


def kernel_operations(number, model):
    """Return the floating-point operations in one dense evaluation of the model's kernel values."""
    coefficients, columns = model.predictor_.coefficients, model.n_features_in_
    pairs = coefficients.shape[1]
    # A pair of classes has, on average, two classes' share of the rows.
    rows = 5000 if number == 7 else model.shape_fit_[0] * (2 / len(model.classes_) if pairs > 1 else 1)
    return float(2 * columns * rows * (coefficients != 0).sum())


def measure(number, side, folder, jobs):
    job, seconds = WORKLOADS[number].prepare(folder, side, jobs), []
    if side == "riskmin":
        job()  # Compiles what is not yet cached.
    while len(seconds) < 3 or (len(seconds) < 9 and sum(seconds) < 4):
        start = time.perf_counter()
        result = job()
        seconds.append(time.perf_counter() - start)
    report = {"seconds": statistics.median(seconds), "error": result.error()}
    if side == "riskmin" and number in (1, 3, 8):
        report["digest"] = hashlib.sha256(
            np.ascontiguousarray(result.model.predictor_.coefficients)
        ).hexdigest()
    if side == "riskmin" and number in (3, 4, 7):
        report["operations"] = kernel_operations(number, result.model)
    return report


def gemm_rate(threads):
    """Return the float64 operations a second of a large matrix product."""
    from threadpoolctl import threadpool_limits

    matrix, seconds = np.random.default_rng(0).random((3000, 3000)), []
    with threadpool_limits(threads):
        for _ in range(3):
            start = time.perf_counter()
            matrix @ matrix
            seconds.append(time.perf_counter() - start)
    return 2 * 3000**3 / statistics.median(seconds)


if __name__ == "__main__":
    warnings.simplefilter("ignore")  # A peer that stops at its own default limit is timed as it is.
    print(json.dumps(measure(int(sys.argv[1]), sys.argv[2], sys.argv[3], int(sys.argv[4]))))
