"""Start and stop the child processes of `serve`."""

import ctypes
import os
import signal
import subprocess
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress

PR_SET_PDEATHSIG = 1
STOP_TIMEOUT_SECONDS = 20


def start_process(
    command: Sequence[str], environment: Mapping[str, str] | None = None, lock_fd: int | None = None
) -> subprocess.Popen[bytes]:
    """Start `command`. It inherits the file descriptor `lock_fd`, and holds it until it exits."""
    return subprocess.Popen(
        command,
        env=environment,
        stdin=subprocess.DEVNULL,
        pass_fds=[] if lock_fd is None else [lock_fd],
        # Detach from the terminal, so that Ctrl-C reaches only `serve`, which orders the shutdown.
        start_new_session=True,
        preexec_fn=_set_parent_death_signal if sys.platform == "linux" else None,
    )


def stop_process(process: subprocess.Popen[bytes]) -> None:
    """Stop the process, and kill any children that it leaves."""
    process.terminate()
    with suppress(subprocess.TimeoutExpired):
        process.wait(STOP_TIMEOUT_SECONDS)
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(process.pid, signal.SIGKILL)
    process.wait()


def _set_parent_death_signal() -> None:
    # SIGKILL loses no data, and a worker that has lost Redis is slow to handle SIGTERM.
    ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGKILL)
