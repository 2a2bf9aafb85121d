from types import SimpleNamespace

import dask
import dask.array as da
import numpy as np
import pytest

from riskmin.cluster import survey

LENGTHS = (150, 0, 7, 843, 500)  # Uneven, one empty, and the first will hold one class only.


@pytest.fixture(autouse=True)
def small_sample(monkeypatch):
    """Otherwise the sample would be the whole table, and the passes would have nothing left to do."""
    monkeypatch.setattr(survey, "SAMPLE_ROWS", 200)


@pytest.fixture
def in_process():
    """Run Dask's tasks in this thread: the same sums, without the cost of a cluster."""
    with dask.config.set(scheduler="synchronous"):
        yield


@pytest.fixture
def cut():
    return lambda values, lengths=LENGTHS: da.from_array(values, chunks=(lengths, *values.shape[1:]))


@pytest.fixture(scope="session")
def data():
    rng, rows = np.random.default_rng(0), sum(LENGTHS)
    plain = rng.normal(size=(rows, 6)) + 0.5 * rng.normal(size=(rows, 1))
    signal = plain @ [1, -1, 0.5, 0.3, 0, 0]
    latent = signal + rng.logistic(size=rows)
    order = np.argsort(~((latent > 1) & (np.cumsum(latent > 1) <= LENGTHS[0])), kind="stable")
    plain, signal, latent = plain[order], signal[order], latent[order]
    assert (latent[: LENGTHS[0]] > 1).all()
    return SimpleNamespace(
        X=plain * [1e-2, 1, 1e3, 1, 5, 1] + [0, 1e4, 0, -3, 0, 0],
        numbers=signal + rng.standard_t(4, rows) + 50,
        counts=rng.poisson(np.exp(signal / 2)),
        two=np.where(latent > 0, "yes", "no"),
        three=np.digitize(latent, [-1, 1]),
        weights=rng.integers(0, 4, rows).astype(float),
        groups=rng.integers(60, size=rows),
    )
