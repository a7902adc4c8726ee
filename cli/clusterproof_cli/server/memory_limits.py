"""Report the process's memory limits when a part of the service fails."""

import resource
from collections.abc import Iterator
from contextlib import contextmanager

from clusterproof_cli.errors import ServiceError

LIMIT_NAMES = {
    resource.RLIMIT_AS: "address space (ulimit -v)",
    resource.RLIMIT_DATA: "data segment (ulimit -d)",
}


@contextmanager
def report_memory_limits() -> Iterator[None]:
    """Convert a MemoryError to a ServiceError, and add a note on each limit to any exception.

    Under a limit, a failed allocation also appears as an ImportError, an OSError or a signal.
    """
    try:
        try:
            yield
        except MemoryError:
            raise ServiceError("out of memory; raise the memory limit") from None
    except Exception as error:
        for limit, name in LIMIT_NAMES.items():
            if (size := resource.getrlimit(limit)[0]) != resource.RLIM_INFINITY:
                error.add_note(f"Each process's {name} is limited to {size:,} bytes.")
        raise
