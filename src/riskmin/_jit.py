"""The one Numba decorator.

Loops release the interpreter lock and are cached on disk. Numba stamps a cached loop with its own file alone,
though the machine code holds its callees from other files too, so here the stamp covers all the loops.
Nothing here changes Numba for other programs.
"""

import functools
import hashlib
import logging
from collections.abc import Callable
from contextlib import suppress
from importlib import resources
from typing import Any, TypeVar, cast

import numba
from numba.core.caching import FunctionCache, NullCache
from numba.core.runtime.nrt import rtsys

Function = TypeVar("Function", bound=Callable[..., Any])


@functools.cache
def _announce() -> None:
    logging.getLogger("riskmin").warning("riskmin is compiling solvers for their first use.")


@functools.cache
def _source_digest() -> str:
    """Return a hash of every loop, and of this file, which sets the compiler's flags."""
    package = resources.files("riskmin")
    loops = [file for file in (package / "_loops").iterdir() if file.name.endswith(".py")]
    digest = hashlib.sha256()
    for file in [package / "_jit.py", *sorted(loops, key=lambda file: file.name)]:
        digest.update(file.read_bytes())
    return digest.hexdigest()


class _Disk(FunctionCache):
    def __init__(self, function: Callable[..., Any]) -> None:
        cast(Any, FunctionCache).__init__(self, function)
        index: Any = self._cache_file
        index._source_stamp = (index._source_stamp, _source_digest())

    def load_overload(self, signature: Any, context: Any) -> Any:
        """Start only Numba's runtime. Its own method loads the whole compiler too, in a quarter second."""
        rtsys.initialize(context)
        return cast(Any, self)._load_overload(signature, context)


class _Cache(NullCache):
    """Numba's cache on disk, where a file that is damaged or cannot be written only costs a compilation."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.disk: Any = NullCache()
        # No cache folder is writable (a shared temporary one would be unsafe), or the sources are not there.
        with suppress(RuntimeError, OSError):
            self.disk = cast(Any, _Disk)(function)

    def load_overload(self, signature: Any, context: Any) -> Any:
        try:
            if (found := self.disk.load_overload(signature, context)) is not None:
                return found
        except Exception:  # Unpickling a damaged file can raise anything.
            with suppress(OSError):
                self.disk.flush()
        return _announce()

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with suppress(Exception):
            self.disk.save_overload(signature, compiled)


def jit(*, reorder: bool = False, allocates: bool = True) -> Callable[[Function], Function]:
    """Compile a loop on first use. `reorder` lets sums be regrouped, which is what vectorizes them.

    A loop that never `allocates` an array counts no references, which makes it quicker to call and compile.
    """
    flags = {"contract", "reassoc", "nsz"} if reorder else {"contract"}

    def decorate(function: Function) -> Function:
        # Only other loops call a private one, so it needs no wrapper, which is slow to compile, and no cache.
        private = function.__name__.startswith("_")
        options: dict[str, Any] = {"no_cfunc_wrapper": True, "no_cpython_wrapper": private, "_nrt": allocates}
        loop: Any = numba.njit(nogil=True, fastmath=flags, error_model="numpy", **options)(function)
        if not private:
            loop._cache = _Cache(function)
        return cast(Function, loop)

    return decorate
