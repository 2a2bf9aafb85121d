"""Long tasks that depend on each other. Each is a pure function, so Dask can repeat it if a worker dies."""

import math
import uuid
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from typing import Any

from riskmin._progress import progress_bar
from riskmin._threads import thread_budget, thread_count
from riskmin.cluster.summing import active_client
from riskmin.errors import RiskminError, setting, settings_spelled, speller


class _Call:
    """A function that runs on one thread, and whose messages spell settings as the caller's would."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function
        self.spell = speller()

    def __call__(self, *arguments: Any) -> Any:
        with thread_budget(1), nullcontext() if self.spell is None else settings_spelled(self.spell):
            return self.function(*arguments)


def task(name: str, function: Callable[..., Any], *inputs: Any) -> Any:
    """Return a delayed call of `function` on the results of other tasks."""
    from dask.delayed import delayed

    call = delayed(_Call(function), name=name, traverse=False)
    return call(*inputs, dask_key_name=f"{name}-{uuid.uuid4().hex}")


def task_slots() -> int:
    """Return how many tasks can run at one time."""
    if (client := active_client()) is None:
        return thread_count(None)
    return max(1, sum(client.nthreads().values()))


def task_memory() -> float:
    """Return the bytes that a thread has on the smallest worker, which are infinite if none has a limit."""
    if (client := active_client()) is None:
        return math.inf
    workers = client.scheduler_info(n_workers=-1)["workers"].values()
    return min(((each["memory_limit"] or math.inf) / each["nthreads"] for each in workers), default=math.inf)


def run_tasks(last: Any, steps: Sequence[Any], progress: bool) -> Any:
    """Return the result of the `last` task. A progress bar counts the `steps` on its way."""
    if (client := active_client()) is None:
        return last.compute()
    from distributed import KilledWorker

    with progress_bar("Fitting", len(steps) + 1, progress) as advance:
        result, *others = client.compute([last, *steps])
        for future in others:
            future.add_done_callback(lambda _: advance(1))
        try:
            return result.result()
        except KilledWorker:
            raise RiskminError(
                "Workers died repeatedly on one task, most likely out of memory: give each of their threads "
                f"more, or lower {setting('worker_rows')}."
            ) from None
        finally:
            for future in (result, *others):  # A traceback would keep them, and their work would go on.
                future.release()
