"""Reach a scheduler, or start one that only this machine can reach."""

import logging
from collections.abc import Iterator
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager
from typing import Any

from riskmin._threads import thread_count
from riskmin.errors import RiskminError

_PATIENCE = 4  # Seconds to wait for a scheduler, and again for its first worker.

# Dask has its workers return freed memory at once, so each new array costs a page fault for every 4 kB.
_MALLOC = ("MALLOC_TRIM_THRESHOLD_", "MALLOC_MMAP_THRESHOLD_")
_REUSED = 2**25


def local_cluster(workers: int, **settings: Any) -> Any:
    """Start worker processes with one thread each. Every port, the status pages' too, is on loopback."""
    import dask
    from distributed import LocalCluster

    with dask.config.set({f"distributed.nanny.pre-spawn-environ.{name}": _REUSED for name in _MALLOC}):
        return LocalCluster(
            n_workers=workers,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
            silence_logs=logging.CRITICAL,  # A task's error reaches the caller, who need not see it twice.
            **settings,
        )


def _local_workers(n_jobs: int | None, worker_bytes: int) -> int:
    from distributed.system import MEMORY_LIMIT

    if n_jobs is not None:
        return thread_count(n_jobs)
    return max(1, min(thread_count(None), MEMORY_LIMIT // worker_bytes))


@contextmanager
def connect(address: str, n_jobs: int | None = None, worker_bytes: int = 1) -> Iterator[Any]:
    """Yield a client of the scheduler at `address`, or of a new cluster of `n_jobs` workers for "local".

    By default those are one for each core, or as many as can each have `worker_bytes` of memory.
    """
    try:
        import dask.array
        import dask.dataframe  # noqa: F401
        from distributed import Client, KilledWorker
    except ImportError:
        raise RiskminError("A cluster needs Dask: install it with pip install 'riskmin[dask]'.") from None
    with ExitStack() as stack:
        if address == "local":
            cluster = stack.enter_context(local_cluster(_local_workers(n_jobs, worker_bytes)))
            client = stack.enter_context(Client(cluster))
        else:
            try:
                client = stack.enter_context(Client(address, timeout=_PATIENCE))
            except (OSError, ValueError, OverflowError):
                raise RiskminError(
                    f"No Dask scheduler answers at {address!r}: give the address that `dask scheduler` "
                    "printed, such as tcp://127.0.0.1:8786, or 'local'."
                ) from None
        try:
            client.wait_for_workers(1, timeout=_PATIENCE)
        except TimeoutError:
            raise RiskminError(
                f"The scheduler at {address!r} has no workers: start some with `dask worker {address}`."
            ) from None
        try:
            yield client
        except KilledWorker:
            raise RiskminError(
                "Workers died repeatedly on one task, most likely out of memory: "
                "give them more, or make the partitions smaller."
            ) from None
        except CancelledError:
            raise RiskminError(
                f"The scheduler at {address!r} dropped the work: check that it runs."
            ) from None
