"""A pass over the partitions, which mostly adds up.

A task is a pure function of a partition, so Dask can repeat it elsewhere when a worker dies. Results are
added in a fixed tree, so they do not depend on which worker ran what.
"""

import uuid
from collections.abc import Callable, Sequence
from typing import Any

from riskmin._threads import thread_budget

_FAN_IN = 4


def add(*results: Any) -> Any:
    """Add numbers and arrays, join lists, and do so inside tuples. None stands for nothing."""
    present = [result for result in results if result is not None]
    if not present:
        return None
    if isinstance(present[0], tuple):
        return tuple(add(*entries) for entries in zip(*present, strict=True))
    return sum(present[1:], present[0])


class _PartitionRecipe:
    """The tasks that make one partition, hidden from the scheduler."""

    def __init__(self, graph: dict[Any, Any], key: Any) -> None:
        self.graph = graph
        self.key = key


def _as_recipes(parts: Sequence[Any]) -> Sequence[Any]:
    """Let each partition be made within one task, unless they share work or lie on workers already.

    A worker measures and books every result, which for a wide frame takes longer than reading it.
    """
    from dask.delayed import delayed
    from dask.optimization import cull
    from dask.task_spec import TaskRef

    graph = dict(delayed(list)(parts).dask)
    recipes = []
    taken = set[Any]()
    for part in parts:
        own = cull(graph, [part.key])[0] if part.key in graph else {}
        needed = {part.key}.union(*(getattr(task, "dependencies", ()) for task in own.values()))
        on_workers = needed - own.keys() or any(isinstance(task, TaskRef) for task in own.values())
        if on_workers or not taken.isdisjoint(own):
            return parts
        taken.update(own)
        recipes.append(_PartitionRecipe(own, part.key))
    return recipes


def _run(function: Callable[[Any], Any], part: Any) -> Any:
    from dask.local import get_sync

    with thread_budget(1):  # Dask's threads already fill the cores.
        return function(get_sync(part.graph, part.key) if isinstance(part, _PartitionRecipe) else part)


def active_client() -> Any:
    """Return the client of the cluster that Dask computes on, or None if it computes in this process."""
    from dask.base import get_scheduler

    client = getattr(get_scheduler(), "__self__", None)
    return client if hasattr(client, "scheduler_info") else None


def _once_done(function: Callable[[Any], Any], *earlier: Any) -> Callable[[Any], Any]:
    return function


def for_each(function: Callable[[Any], Any], parts: Sequence[Any], after: Sequence[Any] = ()) -> list[Any]:
    """Return a task of `function` for each delayed partition. None starts until the tasks `after` end."""
    from dask.delayed import delayed

    # As a node of its own, the function and the arrays that it holds travel to each worker once.
    shared = delayed(function, name=f"question-{uuid.uuid4().hex}", traverse=False)
    if after:
        shared = delayed(_once_done)(shared, *after)
    return [delayed(_run)(shared, part) for part in _as_recipes(parts)]


def add_up(function: Callable[[Any], Any], parts: Sequence[Any]) -> Any:
    """Return the sum of `function` over delayed partitions."""
    from dask.delayed import delayed

    sums = for_each(function, parts)
    while len(sums) > 1:
        sums = [delayed(add)(*sums[start : start + _FAN_IN]) for start in range(0, len(sums), _FAN_IN)]
    return sums[0].compute()
