"""Time one side of one workload in this process, and print the result as JSON. `run.py` calls it."""

import json
import statistics
import sys
import time
import warnings

import numpy as np
from data import MissingData
from workloads import LABELLED, WORKLOADS

SETTLING = 0.2  # Seconds.


def coefficients_of(model):
    """Return those of a kernel model. The release that it is timed against keeps them elsewhere."""
    return (model.model_.function if hasattr(model, "model_") else model.predictor_).coefficients


def kernel_operations(number, model):
    """Return the floating-point operations in one dense evaluation of the model's kernel values."""
    coefficients, columns = coefficients_of(model), model.n_features_in_
    pairs = coefficients.shape[1]
    # A pair of classes has, on average, two classes' share of the rows.
    rows = 5000 if number == 7 else model.shape_fit_[0] * (2 / len(model.classes_) if pairs > 1 else 1)
    return float(2 * columns * rows * (coefficients != 0).sum())


def measure(label, side, folder, jobs):
    try:
        job, seconds = LABELLED[label].prepare(folder, side, jobs), []
    except MissingData as error:
        return {"missing": str(error)}
    if side == "riskmin":
        job()  # Compiles what is not yet cached.
    while (len(seconds) < 3 and sum(seconds) < 60) or (len(seconds) < 9 and sum(seconds) < 4):
        start = time.perf_counter()
        result = job()
        seconds.append(time.perf_counter() - start)
    report = {"seconds": statistics.median(seconds), "error": result.error()}
    if side == "riskmin" and label in ("3", "4", "5", "6", "7"):
        report["operations"] = kernel_operations(int(label), result.model)
    return report


def in_turns(jobs, repeats):
    """Return each job's median time and last result. They take turns, since a machine's speed drifts."""
    seconds, results = [[] for _ in jobs], [job() for job in jobs]
    for _ in range(repeats):
        for times, job in zip(seconds, jobs, strict=True):
            start = time.perf_counter()
            job()
            times.append(time.perf_counter() - start)
            # BLAS threads spin for a while after a large product, on a core that the next job needs.
            if times[-1] > SETTLING / 4:
                time.sleep(SETTLING)
    return [statistics.median(times) for times in seconds], results


def thread_gain(number, folder):
    """Return the speed-up from a second thread, and whether the fit is the same to the last bit."""
    jobs = [WORKLOADS[number].prepare(folder, "riskmin", threads) for threads in (1, 2)]
    (one, two), results = in_turns(jobs, 15 if number == 8 else 5)  # The short job is the noisy one.
    fits = (coefficients_of(result.model) for result in results)
    return one / two, np.array_equal(*fits) and results[0].error() == results[1].error()


def gemm_rates():
    """Return the float64 operations a second of a large matrix product, on one thread and on two."""
    from threadpoolctl import threadpool_limits

    matrix = np.random.default_rng(0).random((3000, 3000))

    def product(threads):
        with threadpool_limits(threads):
            matrix @ matrix

    return [2 * 3000**3 / seconds for seconds in in_turns([lambda: product(1), lambda: product(2)], 3)[0]]


if __name__ == "__main__":
    warnings.simplefilter("ignore")  # A peer that stops at its own default limit is timed as it is.
    print(json.dumps(measure(sys.argv[1], sys.argv[2], sys.argv[3], int(sys.argv[4]))))
