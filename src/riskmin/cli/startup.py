"""Shorten the start of a process that is the command's own. `main` skips this when it is given arguments."""

import atexit
import gc
import importlib
import sys
import threading
from types import ModuleType
from typing import Any

_YOUNG_OBJECTS = 10**6  # Between two collections: more than the libraries make, of which none is garbage.
_replacing = threading.Lock()


class _Postponed(ModuleType):
    """Stands in for a module until one of its attributes is read.

    importlib's LazyLoader cannot do that: a second `import` statement already makes it load the module.
    """

    def __getattr__(self, attribute: str) -> Any:
        with _replacing:
            if sys.modules.get(self.__name__) is self:
                del sys.modules[self.__name__]
        return getattr(importlib.import_module(self.__name__), attribute)


def prepare_process() -> None:
    gc.set_threshold(_YOUNG_OBJECTS)
    atexit.register(gc.freeze)
    # scikit-learn imports this at once, which takes half a second, and a default fit never calls it.
    sys.modules.setdefault("scipy.stats", _Postponed("scipy.stats"))
