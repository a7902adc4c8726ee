"""A hidden directory in which files are written before they are renamed atomically."""

import fcntl
import os
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

PREFIX = ".writing-"
# A directory that has any other file is the user's, and is never removed.
STAGED_NAME = re.compile(r"\d+|copy\.h5ad")


@contextmanager
def open_staging_directory(directory: Path) -> Iterator[Path]:
    """Create a temporary directory in `directory`, after removing those of killed processes.

    Yields:
        Its path. The files that the caller creates in it must match STAGED_NAME.
    """
    descriptor = os.open(directory, os.O_RDONLY)
    try:
        # Every writer holds a shared lock, so an exclusive lock proves that none is running.
        with suppress(OSError):
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            _remove_abandoned_directories(directory)
        with suppress(OSError):  # Some network file systems have no locks.
            fcntl.flock(descriptor, fcntl.LOCK_SH | fcntl.LOCK_NB)
        with TemporaryDirectory(prefix=PREFIX, dir=directory) as staging:
            yield Path(staging)
    finally:
        os.close(descriptor)


def _remove_abandoned_directories(directory: Path) -> None:
    for path in directory.glob(f"{PREFIX}*"):
        if path.is_dir() and all(STAGED_NAME.fullmatch(child.name) for child in path.iterdir()):
            shutil.rmtree(path, ignore_errors=True)
