"""How often the default 95% interval of `regress` holds the true slope. Exits with 1 if any is under 92%."""

import argparse
import sys
from functools import partial

import numpy as np

import riskmin as rm

SLOPE, TARGET = 0.5, 0.92


def weighted(rng, rows, spread):
    x = rng.normal(size=rows)
    table = {"x": x, "y": SLOPE * x + rng.normal(size=rows), "w": 500 * rng.lognormal(0, spread, rows)}
    return rm.regress("y ~ x", table, sample_weight="w")


def counts(rng, rows, theta):
    x = rng.normal(size=rows)
    y = rng.poisson(np.exp(1 + SLOPE * x) * rng.gamma(theta, 1 / theta, rows))
    return rm.regress("y ~ x", {"x": x, "y": y}, "poisson")


def clusters(rng, loss):
    group = np.arange(5).repeat(40)
    x = rng.normal(size=5)[group] + rng.normal(size=200)
    shock = rng.normal(size=5)[group]
    y = SLOPE * x + shock + rng.normal(size=200)
    if loss == "poisson":
        y = rng.poisson(np.exp(1 + SLOPE * x + shock / 4))
    return rm.regress("y ~ x", {"x": x, "y": y, "group": group}, loss, groups="group")


def treated(rng, weights):
    state, year = np.divmod(np.arange(500), 10)
    x = 1.0 * ((state < 3) & (year >= 5))
    y = SLOPE * x + rng.normal(size=(50, 10)).cumsum(axis=1).ravel()
    table = {"x": x, "y": y, "state": state, "year": year, "w": rng.lognormal(size=50)[state]}
    return rm.regress("y ~ x | state + year", table, groups="state", sample_weight=weights)


DESIGNS = {
    "500 rows, lognormal weights with σ = 0.5": partial(weighted, rows=500, spread=0.5),
    "200 rows, lognormal weights with σ = 1": partial(weighted, rows=200, spread=1),
    "500 negative binomial counts with θ = 1, as Poisson": partial(counts, rows=500, theta=1),
    "100 negative binomial counts with θ = 2, as Poisson": partial(counts, rows=100, theta=2),
    "5 clusters of 40 rows": partial(clusters, loss="squared"),
    "5 clusters of 40 counts, as Poisson": partial(clusters, loss="poisson"),
    "3 treated states of 50, 10 years, both absorbed": partial(treated, weights=None),
    "the same, with a lognormal weight for each state": partial(treated, weights="w"),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=2000)
    trials, met = parser.parse_args().trials, True
    print("| Design | Trials with an interval | Coverage |\n|---|--:|--:|")
    for name, design in DESIGNS.items():
        rng = np.random.default_rng(0)
        results = (design(rng) for _ in range(trials))
        low, high = np.array([(each.low[-1], each.high[-1]) for each in results]).T
        given = np.isfinite(low)
        coverage = np.mean(((low < SLOPE) & (high > SLOPE))[given])
        met &= coverage >= TARGET
        print(f"| {name} | {given.sum():,} | {coverage:.1%} |", flush=True)
    return int(not met)


if __name__ == "__main__":
    sys.exit(main())
