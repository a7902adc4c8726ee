"""Limit BLAS to one thread during a job, because its shards already use all cores.

Idle BLAS threads busy-wait after each matrix product. NumPy and SciPy also each bundle a BLAS, and
the two thread pools contend for the cores when calls alternate between them.
"""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from threading import Lock

import scipy.linalg  # noqa: F401  The controller sees only the libraries that are loaded.
from threadpoolctl import ThreadpoolController

_controller, _lock, _limit = ThreadpoolController(), Lock(), ExitStack()
_job_count = 0


@contextmanager
def limit_blas_threads() -> Iterator[None]:
    """Apply the limit within the block. It is process-wide, so it is reference-counted."""
    global _job_count
    with _lock:
        if (_job_count := _job_count + 1) == 1:
            _limit.enter_context(_controller.limit(limits=1, user_api="blas"))
    try:
        yield
    finally:
        with _lock:
            if (_job_count := _job_count - 1) == 0:
                _limit.close()
