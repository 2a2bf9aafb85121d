"""Polars' threads do not survive a fork, and a child that needs them would wait for ever."""

import os
import re
from contextlib import suppress
from pathlib import Path

from riskmin.errors import RiskminError

_POOL_THREAD = re.compile(r"polars-\d|async-executor")


class _Pool:
    """Whether this process has started Polars' threads, or has lost them in a fork."""

    started = False
    lost = False


def has_lost_polars() -> bool:
    """Tell whether this process was forked from one that had used Polars."""
    return _Pool.lost


def need_polars() -> None:
    """Call this before any work on a table."""
    if _Pool.lost:
        raise RiskminError(
            "This process was forked from one that had used Polars, which reads tables here and would hang: "
            "start it with multiprocessing.get_context('spawn'), or use no table before the fork."
        )
    _Pool.started = True


def _before_fork() -> None:
    """The caller may have used Polars without us. Linux shows that in the names of the threads."""
    for name in () if _Pool.started else Path("/proc/self/task").glob("*/comm"):
        with suppress(OSError):  # The thread has ended.
            _Pool.started |= bool(_POOL_THREAD.match(name.read_text(errors="replace")))


def _in_child() -> None:
    _Pool.lost = _Pool.started


if os.name == "posix":
    os.register_at_fork(before=_before_fork, after_in_child=_in_child)
