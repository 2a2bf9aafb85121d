"""Rows are matched by position, so labels that say otherwise are refused."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from sklearn.pipeline import make_pipeline

import riskmin as rm

X = pd.DataFrame({"x": np.random.default_rng(0).normal(size=60)})
Y = 3 * X["x"]
SHUFFLED = Y.sample(frac=1, random_state=0)


def parts(values, count=3):
    return dd.from_pandas(values, count, sort=False)


def line():
    return rm.ERMRegressor(penalty=None)


JOBS = {
    "fit": lambda y: line().fit(X, y),
    "score": lambda y: line().fit(X, Y).score(X, y),
    "offset to predict": lambda y: line().fit(X, Y, offset=Y / 2).predict(X, offset=y),
    "weights against y": lambda y: line().fit(X.to_numpy(), Y, y.abs()),
    "weights in a pipeline": lambda y: make_pipeline(rm.TableEncoder(), line()).fit(
        X, Y, ermregressor__sample_weight=y.abs()
    ),
    "encoder": lambda y: rm.TableEncoder().fit(X, y),
    "dict of columns": lambda y: rm.AutoRegressor().fit({"x": X["x"], "z": y**2}, Y.to_numpy()),
    "own kernel": lambda y: rm.SVR(kernel=lambda a, b: np.asarray(a) @ np.asarray(b).T).fit(X, y),
    "repeated labels": lambda y: line().fit(X.set_axis(X.index // 2), y.set_axis(y.index // 2)),
    "y in memory": lambda y: line().fit(parts(X), y),
    "y in as many partitions": lambda y: line().fit(parts(X), parts(y)),
    "y in other partitions": lambda y: line().fit(parts(X), parts(y, 2)),
}


@pytest.mark.parametrize("job", JOBS)
def test_the_same_labels_in_another_order_are_refused(job):
    with pytest.raises(rm.RiskminError, match="same index in different orders"):
        JOBS[job](SHUFFLED)
    JOBS[job](Y)


def test_dask_sorts_a_frame_away_from_its_target():
    frame = dd.from_pandas(X.loc[SHUFFLED.index], 3)
    with pytest.raises(rm.RiskminError, match="sort_index"):
        line().fit(frame, SHUFFLED)
    assert line().fit(frame, SHUFFLED.sort_index()).coef_ == pytest.approx([3])


def test_other_labels_leave_the_positions_alone():
    some = SHUFFLED[:40]
    for rows in (X.loc[some.index], parts(X.loc[some.index])):
        assert line().fit(rows, some.reset_index(drop=True)).coef_ == pytest.approx([3])
    assert line().fit(X, Y.set_axis(X.index.astype("Int64"))).coef_ == pytest.approx([3])
