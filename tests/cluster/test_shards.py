"""How the rows of a partitioned table are dealt out to shards."""

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

from riskmin.cluster.shards import MOST_SHARDS, RawCensus, Shards
from riskmin.cluster.source import source_of

pytestmark = pytest.mark.usefixtures("in_process")


def dealt(frame, size, partitions=3, seed=0, classes=False):
    """Return each shard's rows of a frame with the target y."""
    parts = dd.from_pandas(frame.reset_index(drop=True), npartitions=partitions)
    source = source_of(parts.drop(columns="y"), parts["y"])
    census = RawCensus.of(source, lambda block: np.asarray(block.y) if classes else None)
    shards = Shards.of(census, size, seed)
    found = dask.compute(*(shards.pieces(source, number, []) for number in range(shards.count)))
    return [pd.concat(piece.X.assign(y=piece.y) for piece in pieces if piece) for pieces in found]


@pytest.fixture
def frame():
    rng = np.random.default_rng(0)
    return pd.DataFrame({"town": rng.choice(["Bern", "Chur", None], 6000), "y": np.sort(rng.random(6000))})


def test_a_sorted_table_is_dealt_out_evenly_and_once(frame):
    shards = dealt(frame, 1800)
    assert sorted(np.concatenate([shard.index for shard in shards])) == list(range(6000))
    assert [len(shard) for shard in shards] == pytest.approx([1800, 1400, 1400, 1400], rel=0.08)
    for shard in shards:
        assert np.quantile(shard["y"], [0.1, 0.5, 0.9]) == pytest.approx([0.1, 0.5, 0.9], abs=0.04)


def test_the_seed_decides_and_neither_the_partitions_nor_the_order(frame):
    first = set(dealt(frame, 3000)[0]["y"])
    assert set(dealt(frame.sample(frac=1, random_state=0), 3000, partitions=7)[0]["y"]) == first
    assert len(first & set(dealt(frame, 3000, seed=1)[0]["y"])) == pytest.approx(1500, rel=0.1)


def test_copies_stay_together(frame):
    first, second = dealt(pd.concat([frame, frame]), 6000)
    assert set(first["y"]).isdisjoint(second["y"])


def test_a_coarse_table_gives_every_shard_every_kind_of_row(frame):
    coarse = frame.assign(y=frame["y"] > 0.5)
    for shard in dealt(coarse, 2000):
        assert shard.value_counts(dropna=False).tolist() == pytest.approx([333] * 6, rel=0.2)
    assert dealt(coarse, 2000, partitions=5)[0].equals(dealt(coarse, 2000)[0])


def test_the_first_shard_has_every_class(frame):
    labels = np.append(np.zeros(5990, int), np.arange(1, 11))
    assert dealt(frame.assign(x=frame["y"], y=labels), 1500, classes=True)[0]["y"].nunique() == 11


def test_a_few_more_rows_make_no_shard_and_a_huge_table_is_sampled(frame):
    assert [len(shard) for shard in dealt(frame, 5800)] == [6000]
    assert [len(shard) for shard in dealt(frame, 200, 1)] == pytest.approx([200] * MOST_SHARDS, rel=0.25)
