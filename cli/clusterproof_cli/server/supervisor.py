"""Restart the child processes of `serve` when they exit, until a signal arrives."""

import math
import signal
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from functools import partial

import structlog

from clusterproof_cli.errors import ServiceError
from clusterproof_cli.server import processes

# The minimum interval between restarts of a process.
MIN_RESTART_SECONDS = 3

logger = structlog.get_logger()


class SupervisedProcess:
    def __init__(self, name: str, launch: Callable[[], subprocess.Popen[bytes]]) -> None:
        self.name, self._launch = name, launch
        self.process, self._started_at = launch(), time.monotonic()

    def restart_if_dead(self) -> None:
        if time.monotonic() - self._started_at < MIN_RESTART_SECONDS or self.process.poll() is None:
            return
        logger.warning("part_restarted", part=self.name, status=self.process.returncode)
        processes.stop_process(self.process)
        self.process, self._started_at = self._launch(), time.monotonic()


class Supervisor:
    def __init__(self) -> None:
        self._processes: list[SupervisedProcess] = []
        self._is_stopping = False
        for signal_number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            # Under nohup, SIGHUP must stay ignored.
            if signal_number != signal.SIGHUP or signal.getsignal(signal_number) != signal.SIG_IGN:
                signal.signal(signal_number, self._handle_signal)

    def start(
        self,
        name: str,
        command: Sequence[str],
        environment: Mapping[str, str] | None = None,
        lock_fd: int | None = None,
    ) -> None:
        self._processes.append(
            SupervisedProcess(name, partial(processes.start_process, command, environment, lock_fd))
        )

    def wait_until(self, condition: Callable[[], bool], timeout: float = math.inf) -> bool:
        """Poll `condition`; return False on a signal. Raise on a timeout or if a process exits."""
        deadline = time.monotonic() + timeout
        while not self._is_stopping:
            for child in self._processes:
                if child.process.poll() is not None:
                    raise ServiceError(
                        f"{child.name} exited with status {child.process.returncode}"
                    )
            if condition():
                return True
            if time.monotonic() > deadline:
                raise ServiceError(f"the service did not start within {timeout:g} s; see its log")
            time.sleep(0.1)
        return False

    def supervise(self, on_tick: Callable[[], None]) -> None:
        while not self._is_stopping:
            on_tick()
            for child in self._processes:
                child.restart_if_dead()
            time.sleep(0.1)

    def stop(self) -> None:
        for child in reversed(self._processes):
            processes.stop_process(child.process)

    def _handle_signal(self, *_: object) -> None:
        self._is_stopping = True
