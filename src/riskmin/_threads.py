"""The thread budget: one level of Python threads over `nogil` loops, with BLAS held to one thread.

Callers cut their work into pieces by the size of the data alone, and results come back in order, so no
answer depends on `n_jobs`. A `parallel_map` inside another runs in its caller's thread.
"""

import functools
import itertools
import math
import os
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from numbers import Integral
from typing import Any, TypeVar

import scipy.linalg  # noqa: F401  Loads SciPy's BLAS, so that the controller finds it.
from threadpoolctl import ThreadpoolController

from riskmin._types import Array
from riskmin.errors import RiskminError, setting

Item = TypeVar("Item")
Result = TypeVar("Result")


class _Budget(threading.local):
    """What the current thread may use."""

    threads = 1
    inside_map = False
    cancelled: threading.Event | None = None
    deadline = math.inf


class _Process:
    """What all threads share. A forked child starts with a new one."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.users = 0
        self.shared_counts: dict[Any, int] = {}  # The BLAS threads that the last user gives back.
        self.pool = ThreadPoolExecutor(max_workers=256, thread_name_prefix="riskmin")


class _Cancelled(BaseException):
    """Unwinds a task whose sibling failed or was interrupted."""


class _Overdue(BaseException):
    """Unwinds work that has outlasted its time."""


_budget = _Budget()
_process = _Process()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=lambda: _Process.__init__(_process))


@functools.cache
def _cores() -> int:
    """Return the cores of this process. joblib gives each worker process its share in OMP_NUM_THREADS."""
    import joblib  # It takes longer to load than a few rows take to predict.

    limit = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    return int(min(joblib.cpu_count(), int(limit) if limit.isdigit() and int(limit) else math.inf))


def _is_joblib_thread() -> bool:
    """Whether this is one of several threads of a `joblib.Parallel`, which fill the cores already."""
    if threading.current_thread() is threading.main_thread():
        return False
    import joblib

    return bool(joblib.parallel.get_active_backend()[0].nesting_level)


@functools.cache
def _blas_libraries() -> list[Any]:
    return list(ThreadpoolController().select(user_api="blas").lib_controllers)


def _set_blas_threads(library: Any, count: int) -> None:
    library.set_num_threads(count)
    # Newer threadpoolctl obeys only the first thread that set a limit, until it lets go.
    getattr(library, "clear_controlling_thread", lambda: None)()


@contextmanager
def _one_blas_thread() -> Iterator[None]:
    """Hold BLAS to one thread for the calling thread's work in this block.

    Most libraries have one limit for the process, which the last thread to leave lifts. MKL and an OpenBLAS
    on OpenMP have one for each thread. That shows when a thread finds no limit although another has set one,
    and then each lifts its own.
    """
    with _process.lock:
        counts = {library: library.num_threads for library in _blas_libraries()}
        own = {library: count for library, count in counts.items() if count != 1}
        for library, count in own.items():
            _set_blas_threads(library, 1)
            if _process.users == 0:
                _process.shared_counts[library] = count
            else:
                _process.shared_counts.pop(library, None)
        _process.users += 1
    try:
        yield
    finally:
        with _process.lock:
            _process.users -= 1
            lifted = {library: own[library] for library in own.keys() - _process.shared_counts.keys()}
            if _process.users == 0:
                lifted |= _process.shared_counts
                _process.shared_counts = {}
            for library, count in lifted.items():
                _set_blas_threads(library, count)


def thread_count(n_jobs: int | None) -> int:
    """Return the threads that `n_jobs` stands for: None and -1 are all cores, -2 all but one."""
    n_jobs = -1 if n_jobs is None else n_jobs
    if not isinstance(n_jobs, Integral) or n_jobs == 0:
        raise RiskminError(f"{setting('n_jobs')} takes a number of threads, not {n_jobs!r}.")
    return int(n_jobs if n_jobs > 0 else 1 if _is_joblib_thread() else max(1, _cores() + 1 + n_jobs))


@contextmanager
def thread_budget(n_jobs: int | None) -> Iterator[None]:
    """Let `parallel_map` use `n_jobs` threads in this block, and hold BLAS to one."""
    threads = thread_count(n_jobs)
    previous = _budget.threads
    with _one_blas_thread():
        _budget.threads = threads
        try:
            yield
        finally:
            _budget.threads = previous


def free_threads() -> int:
    """Return how many threads a `parallel_map` from here could use."""
    return 1 if _budget.inside_map else _budget.threads


def checkpoint() -> None:
    """End the current task if another task of its map failed, or the user pressed Ctrl-C."""
    if _budget.cancelled is not None and _budget.cancelled.is_set():
        raise _Cancelled
    if _budget.deadline < math.inf and time.monotonic() > _budget.deadline:
        raise _Overdue


@contextmanager
def abandoned_at(deadline: float) -> Iterator[None]:
    """Leave this block, without an error, at the first `checkpoint` after this `time.monotonic()`."""
    previous = _budget.deadline
    _budget.deadline = deadline
    try:
        with suppress(_Overdue):
            yield
    finally:
        _budget.deadline = previous


def parallel_map(
    function: Callable[[Item], Result], items: Iterable[Item], *, worthwhile: bool = True
) -> list[Result]:
    """Return `function` of each item, in order, using the threads of the current budget.

    Pass `worthwhile=False` for tasks so small that threads would only contend for the interpreter.
    """
    tasks = list(items)
    threads = min(free_threads(), len(tasks))
    if threads < 2 or not worthwhile:
        return [function(task) for task in tasks]
    results: list[Any] = [None] * len(tasks)
    failures: dict[int, BaseException] = {}
    tickets = itertools.count()
    cancelled = threading.Event()
    deadline = _budget.deadline

    def work() -> None:
        index = 0
        _budget.inside_map = True
        _budget.cancelled = cancelled
        _budget.deadline = deadline
        try:
            while (index := next(tickets)) < len(tasks) and not cancelled.is_set():
                results[index] = function(tasks[index])
        except _Cancelled:
            pass
        except BaseException as error:
            failures[-1 if isinstance(error, KeyboardInterrupt) else index] = error
            cancelled.set()
        finally:
            _budget.inside_map = False
            _budget.cancelled = None

    def help_out() -> None:
        with _one_blas_thread():
            work()

    helpers: list[Future[None]] = []
    with suppress(RuntimeError):  # Once the main thread has ended, the pool takes no work.
        helpers.extend(_process.pool.submit(help_out) for _ in range(threads - 1))
    try:
        work()
        for helper in helpers:
            if not helper.cancel():
                helper.result()
    except BaseException:
        cancelled.set()
        raise
    if failures:
        raise failures[min(failures)]
    return results


def run_chains(chains: Sequence[Iterator[None]], *, worthwhile: bool = True) -> None:
    """Exhaust each iterator. Its steps run in order, but on any thread, so that all threads end together."""
    threads = min(free_threads(), len(chains)) if worthwhile else 1
    lock = threading.Lock()
    fresh = list(reversed(chains))
    paused = list[tuple[int, Iterator[None]]]()

    def next_chain(current: tuple[int, Iterator[None]] | None) -> tuple[int, Iterator[None]] | None:
        """A thread keeps its chain, and its cache, until the last few: then the least advanced goes first."""
        with lock:
            if current and (threads == 1 or len(fresh) > 1):
                return current
            paused.extend([current] if current else [])
            if fresh:
                return 0, fresh.pop()
            paused.sort(key=lambda each: -each[0])
            return paused.pop() if paused else None

    def work(_: int) -> None:
        current = None
        while current := next_chain(current):
            checkpoint()
            steps, chain = current
            current = (steps + 1, chain) if next(chain, False) is None else None

    parallel_map(work, range(threads))


def slices(length: int, size: int) -> list[slice]:
    """Cut `range(length)` into nearly equal pieces of at most `size`."""
    if length <= size:
        return [slice(0, length)]
    count = max(1, -(-length // max(1, size)))
    return [slice(length * piece // count, length * (piece + 1) // count) for piece in range(count)]


def sum_over(function: Callable[[slice], Array], length: int, size: int) -> Array:
    """Add up `function` over pieces of at most `size`, in an order that threads do not change."""

    def add_up(group: slice) -> Array:
        total = function(pieces[group.start])
        for piece in pieces[group.start + 1 : group.stop]:
            checkpoint()
            total += function(piece)
        return total

    pieces = slices(length, size)
    totals = parallel_map(add_up, slices(len(pieces), len(pieces) // 16 + 1))
    return sum(totals[1:], totals[0])
