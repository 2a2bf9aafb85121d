"""The default model on a Parquet folder with two workers of 2 GB, against that model on one worker's rows.

    python benchmarks/shards.py [--rows 5000000] [--worker-rows N] [--folder PARENT]

Both are fitted on the same cluster: the folder by the command line, and one worker's rows as a Dask frame,
which gets the very model of those rows in memory. The table is simulated, so its noise is known. Each file
holds one stretch of time and is sorted by the target. Peak memory is each process's high-water mark (Linux).
"""

import argparse
import contextlib
import io
import multiprocessing
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl
from out_of_core import memory_line, peak_megabytes

FILE_ROWS, TEST_ROWS, DAYS, SHOPS, PRODUCTS = 250_000, 200_000, 1000, 50, 2000
WORKER_BYTES = 2 * 10**9


def sales(rows: int, seed: int, days: tuple[int, int] = (0, DAYS)) -> pl.DataFrame:
    """Return eight numbers, two with gaps, three categories, a date, and a target with unit noise."""
    world = np.random.default_rng(0)
    of_shop, of_product = world.normal(size=SHOPS), world.normal(size=PRODUCTS)
    rng = np.random.default_rng([1, seed])
    x = rng.normal(size=(8, rows)) + 0.5 * rng.normal(size=rows)
    channel, shop = rng.integers(4, size=rows), rng.integers(SHOPS, size=rows)
    product = (PRODUCTS * rng.random(rows) ** 2).astype(int)
    day = rng.integers(*days, size=rows)
    gaps = rng.random((2, rows)) < 0.1
    x[6:][gaps] = np.nan
    mean = (
        np.sin(2 * x[0]) * x[1]
        + np.abs(x[2] - x[3])
        + (x[4] > 0.5) * (channel - 1.5)
        + of_shop[shop] * np.tanh(x[5])
        + np.nan_to_num(x[6], nan=1.0) / 2
        + of_product[product] / 2
        + (day % 7 > 4) * x[0] / 2
        + day / DAYS
    )
    columns = {f"x{index}": pl.Series(values, nan_to_null=True) for index, values in enumerate(x)}
    return pl.DataFrame(columns).with_columns(
        channel=pl.Series(["web", "app", "phone", "store"]).gather(channel),
        shop="shop" + pl.Series(shop).cast(pl.String),
        product="item" + pl.Series(product).cast(pl.String),
        day=pl.Series(day + 19_000).cast(pl.Date).cast(pl.Datetime("ms")),
        y=mean + rng.normal(size=rows),
    )


def write_folder(folder: Path, rows: int) -> None:
    files = -(-rows // FILE_ROWS)
    for index in range(files):
        days = (DAYS * index // files, DAYS * (index + 1) // files)
        sales(rows // files, index + 1, days).sort("y").write_parquet(folder / f"{index:03}.parquet")


def main() -> None:
    import dask.dataframe as dd
    from distributed import Client

    import riskmin as rm
    from riskmin import cli
    from riskmin.cluster.connection import local_cluster

    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rows", type=int, default=5_000_000)
    parser.add_argument("--worker-rows", help="by default, what riskmin takes a worker to hold")
    parser.add_argument("--folder", help="where to put the files for the time being")
    arguments = parser.parse_args()
    with (
        tempfile.TemporaryDirectory(dir=arguments.folder) as parent,
        local_cluster(2, memory_limit=WORKER_BYTES) as cluster,
        Client(cluster) as client,
    ):
        folder, saved = Path(parent, "sales"), str(Path(parent, "model.rmin"))
        folder.mkdir()
        with multiprocessing.get_context("spawn").Pool(1) as writer:
            writer.apply(write_folder, (folder, arguments.rows))
        before = client.run(peak_megabytes)
        line = ["fit", str(folder), "--target", "y", "--scheduler", cluster.scheduler_address, "--out", saved]
        if arguments.worker_rows:
            line += ["--worker-rows", arguments.worker_rows]
        start = time.perf_counter()
        with contextlib.redirect_stdout(io.StringIO()):
            assert cli.main(line) == 0
        seconds = [time.perf_counter() - start]
        print(
            f"{memory_line(client, before)}; model file {Path(saved).stat().st_size / 1e6:.0f} MB", flush=True
        )
        sharded = rm.load(saved)
        share = min(1, sharded.worker_rows_ / arguments.rows)
        frame = dd.read_parquet(folder).sample(frac=share, random_state=0)
        start = time.perf_counter()
        alone = rm.AutoRegressor(worker_rows=sharded.worker_rows_).fit(frame.drop(columns="y"), frame["y"])
        seconds.append(time.perf_counter() - start)

    test = sales(TEST_ROWS, 0)
    losses = [(model.predict(test) - test["y"].to_numpy()) ** 2 for model in (sharded, alone)]
    for model, loss, taken in zip((sharded, alone), losses, seconds, strict=True):
        weights = ", ".join(f"{name} {member.weight:.2f}" for name, member in model.members_.items())
        own = model.assessment_
        print(
            f"{model.n_shards_} × {model.worker_rows_:,} rows: {taken:.0f} s, test MSE {loss.mean():.4f}, "
            f"own estimate {own.estimate:.4f} ({own.low:.4f} to {own.high:.4f}); {weights}"
        )
    gain = losses[1] - losses[0]
    print(f"gain on {TEST_ROWS:,} new rows: {gain.mean():.4f} ± {1.96 * gain.std() / TEST_ROWS**0.5:.4f}")


if __name__ == "__main__":
    main()
