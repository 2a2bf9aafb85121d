"""BLAS and LAPACK come in builds that differ in their integers, and in the reach of a limit on threads."""

import ctypes
import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest

from riskmin import _lapack, _threads
from riskmin._threads import parallel_map, thread_budget

pytestmark = pytest.mark.usefixtures("no_numerical_warnings")
PATIENCE = 30


@pytest.mark.parametrize(("spelling", "integer"), [("int", ctypes.c_int), ("int64_t", ctypes.c_int64)])
def test_integers_have_the_width_that_the_routine_declares(monkeypatch, spelling, integer):
    sizes = []
    reference = ctypes.POINTER(integer)

    @ctypes.CFUNCTYPE(None, ctypes.c_char_p, reference, ctypes.c_void_p, reference, reference)
    def potrf(_, size, matrix, stride, status):
        sizes.append((size[0], stride[0]))
        status[0] = 1 << (8 * ctypes.sizeof(integer) - 2)  # Too narrow an integer would not see this.

    signature = f"void (char *, {spelling} *, d *, {spelling} *, {spelling} *)".encode()
    wrap = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p, ctypes.c_char_p, ctypes.c_void_p)
    capsule = wrap(("PyCapsule_New", ctypes.pythonapi))(ctypes.cast(potrf, ctypes.c_void_p), signature, None)
    monkeypatch.setattr(_lapack, "cython_lapack", SimpleNamespace(__pyx_capi__={"dpotrf": capsule}))
    monkeypatch.setattr(_lapack, "_routine", _lapack._routine.__wrapped__)
    with pytest.raises(np.linalg.LinAlgError):
        _lapack.factorize(np.eye(3))
    assert sizes == [(3, 3)]
    assert _lapack._routine("dpotrf")[1] is integer


class Library:
    num_threads = 8

    def set_num_threads(self, count):
        self.num_threads = count


class LibraryByThread(Library, threading.local):
    """As MKL."""


@pytest.fixture(params=[Library, LibraryByThread])
def library(request, monkeypatch):
    library = request.param()
    monkeypatch.setattr(_threads, "_blas_libraries", lambda: [library])
    return library


def test_every_thread_of_a_map_holds_blas_to_one(library):
    together = threading.Barrier(3, timeout=PATIENCE)

    def task(_):
        together.wait()
        return library.num_threads

    with thread_budget(3):
        assert parallel_map(task, range(3)) == [1, 1, 1]
        with thread_budget(1):
            pass
        assert library.num_threads == 1
    assert library.num_threads == 8


def test_two_callers_that_overlap_are_each_limited_and_each_get_their_threads_back(library):
    entered = threading.Event()
    left = threading.Event()

    def second():
        with thread_budget(1):
            entered.set()
            left.wait(PATIENCE)
            inside = library.num_threads
        return inside, library.num_threads

    with ThreadPoolExecutor(1) as pool:
        with thread_budget(1):
            other = pool.submit(second)
            entered.wait(PATIENCE)
        left.set()
        assert other.result() == (1, 8)
    assert library.num_threads == 8
