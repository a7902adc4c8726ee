"""Decorators that compile functions with numba, so that its options are set in one module.

Each decorator sets `fastmath` and `error_model`. numba lets a callee inherit an unset option from
the first caller that compiles it, so results would depend on the order of compilation.

Users wait for the compiler after an install. A kernel compiles faster if its caller
allocates its arrays, and if it uses index loops instead of NumPy functions and slice assignments.
"""

from collections.abc import Callable
from functools import cache
from typing import Any, cast

import numba
from numba.core import event

SUM_FLAGS = {"reassoc", "contract"}
KERNEL_OPTIONS = {"cache": True, "nogil": True}
# Without reference counting (`_nrt`), passing an array costs no atomic instruction.
HELPER_OPTIONS = {"no_cpython_wrapper": True, "_nrt": False}


def compile_kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile `function` as a cached serial kernel. It releases the GIL for threaded callers."""
    return _compile_function(function, fastmath=False, **KERNEL_OPTIONS)


def compile_sum_kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile `function` as a kernel whose sums may be reordered for SIMD. Not for p-values."""
    return _compile_function(function, fastmath=SUM_FLAGS, **KERNEL_OPTIONS)


def compile_helper[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile `function` for kernels to call. Python must not call it, and it cannot allocate."""
    return _compile_function(function, fastmath=False, **HELPER_OPTIONS)


def compile_sum_helper[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile `function` as a helper whose sums may be reordered for SIMD. Not for p-values."""
    return _compile_function(function, fastmath=SUM_FLAGS, **HELPER_OPTIONS)


class CompileListener(event.Listener):  # type: ignore[misc]
    """Calls `callback` before a kernel is compiled. If that raises, so does the kernel's call."""

    def __init__(self, callback: Callable[[], None]) -> None:
        self._callback = callback

    def on_start(self, _: object) -> None:
        self._callback()

    def on_end(self, _: object) -> None:
        pass


def register_compile_callback(callback: Callable[[], None]) -> None:
    """Call `callback` once, when the first kernel that is not in the cache starts to compile."""
    event.register("numba:compile", CompileListener(cache(callback)))


def _compile_function[Function: Callable[..., Any]](function: Function, **options: Any) -> Function:
    # The C wrapper is only for functions that are passed as values.
    compile_ = numba.njit(error_model="numpy", no_cfunc_wrapper=True, **options)
    return cast(Function, compile_(function))
