"""Run `serve` or another process in the background, for the demo, the tests and the benchmarks."""

import os
import re
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from clusterproof_cli.errors import ServiceError
from clusterproof_cli.server.processes import start_process, stop_process
from clusterproof_cli.server.serve import CLUSTERPROOF_COMMAND


@dataclass(frozen=True)
class Service:
    url: str
    process: subprocess.Popen[str]


@contextmanager
def run_background_service(
    data_dir: Path, workers: int, environment: Mapping[str, str] | None = None
) -> Iterator[Service]:
    """Start `serve` on a free port, yield it once it is ready, and stop it on exit."""
    options = ["--port", "0", "--workers", str(workers), "--data-dir", str(data_dir)]
    environment = {"CLUSTERPROOF_LOG_LEVEL": "warning", **(environment or os.environ)}
    with subprocess.Popen(
        [*CLUSTERPROOF_COMMAND, "serve", *options],
        env=environment,
        stdout=subprocess.PIPE,
        text=True,
    ) as process:
        try:
            assert process.stdout is not None
            if not (address := re.search(r"http://\S+", process.stdout.readline())):
                raise ServiceError("the service did not start")
            yield Service(address[0], process)
        finally:
            process.terminate()


@contextmanager
def run_process(
    command: Sequence[str], environment: Mapping[str, str] | None = None
) -> Iterator[subprocess.Popen[bytes]]:
    """Start `command`, and stop it and its children when the block exits."""
    process = start_process(command, environment)
    try:
        yield process
    finally:
        stop_process(process)
