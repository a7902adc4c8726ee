"""The kernels of a pool process. It loads the cached ones at start-up, and compiles no others.

After an install, a job therefore waits only for the kernels that it calls. One process compiles
each of them, and the other processes then load it from numba's cache.
"""

import fcntl
from contextlib import suppress
from pathlib import Path

from numba.core import event

from clusterproof.library.local import iter_warm_up_requests, run_job
from clusterproof.numerics.compiled import CompileListener
from clusterproof_worker.interruption import is_interruptible


class KernelNotCachedError(Exception):
    """A warm-up request has called a kernel that is not in the cache."""


def load_cached_kernels() -> None:
    """Run each warm-up request, up to its first kernel that is not in the cache."""

    def reject_compilation() -> None:
        raise KernelNotCachedError

    with event.install_listener("numba:compile", CompileListener(reject_compilation)):
        for request in iter_warm_up_requests():
            with suppress(KernelNotCachedError):
                run_job(request, {}, threads=1)


def share_compiler_lock(path: Path) -> None:
    """Extend numba's compiler lock to all processes that pass the same file `path`.

    numba holds that lock while it looks a kernel up in the cache, compiles it and saves it.
    """
    event.register("numba:compiler_lock", CompilerLock(path))


class CompilerLock(event.Listener):  # type: ignore[misc]
    """Holds a file lock while this process holds or awaits numba's reentrant lock."""

    def __init__(self, path: Path) -> None:
        self._file, self._depth = path.open("a"), 0

    def on_start(self, _: object) -> None:
        # An interrupt could skip `on_end`, and so block the other processes forever.
        is_interruptible.clear()
        self._depth += 1
        if self._depth == 1:
            fcntl.flock(self._file, fcntl.LOCK_EX)

    def on_end(self, _: object) -> None:
        self._depth -= 1
        if self._depth == 0:
            fcntl.flock(self._file, fcntl.LOCK_UN)
            is_interruptible.set()
