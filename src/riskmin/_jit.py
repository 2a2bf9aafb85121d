"""The one Numba decorator.

Loops release the interpreter lock and are cached on disk. The cache does not notice an edit to a callee in
another file, so only the loops of SMO, Gaussian kernels and risk sets have any. Nothing here changes Numba
for other programs.
"""

import functools
import logging
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar, cast

import numba
from numba.core.caching import FunctionCache, NullCache
from numba.core.runtime.nrt import rtsys

Function = TypeVar("Function", bound=Callable[..., Any])


@functools.cache
def _announce() -> None:
    logging.getLogger("riskmin").warning("riskmin is compiling solvers for their first use.")


class _Disk(FunctionCache):
    def load_overload(self, signature: Any, context: Any) -> Any:
        """Start only Numba's runtime. Its own method loads the whole compiler too, in a quarter second."""
        rtsys.initialize(context)
        return cast(Any, self)._load_overload(signature, context)


class _Cache(NullCache):
    """Numba's cache on disk, where a file that is damaged or cannot be written only costs a compilation."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.disk: Any = NullCache()
        with suppress(RuntimeError):  # No cache folder is writable. A shared temporary one would be unsafe.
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
