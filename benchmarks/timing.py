"""Measure time and peak memory, and print them as ratios to a peer's."""

import statistics
import subprocess
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

NEEDS_DATA = "\nThis benchmark needs --data."
HEADER = "\n| Work | Time | Beside | Its time | Ratio |\n|---|---|---|---|---|"


def measure_seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def measure_median_seconds(work: Callable[[], object], repeats: int) -> float:
    return statistics.median(measure_seconds(work) for _ in range(repeats))


def measure_interleaved(timers: Sequence[Callable[[], float]], repeats: int) -> list[float]:
    """Return each timer's median. They alternate, so that CPU speed drift affects all equally."""
    rounds = [[timer() for timer in timers] for _ in range(repeats)]
    return [statistics.median(times) for times in zip(*rounds, strict=True)]


def print_ratio(work: str, seconds: float, peer: str, peer_seconds: float) -> None:
    ratio = (
        f"{peer_seconds / seconds:,.1f}× faster"
        if seconds < peer_seconds
        else f"{seconds / peer_seconds:.1f}× its time"
    )
    print(f"| {work} | {seconds:.3g} s | {peer} | {peer_seconds:.3g} s | {ratio} |", flush=True)


def read_peak_bytes(process: int | str = "self") -> int:
    status = Path(f"/proc/{process}/status").read_text()
    return int(status.split("VmHWM:")[1].split()[0]) * 1024


def measure_peak_bytes(command: Sequence[str | Path]) -> int:
    """Run a command, and return the sum of its processes' peak memory, in bytes."""
    peak = 0
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        while process.poll() is None:
            with suppress(OSError, IndexError):
                children = Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text()
                peak = max(
                    peak, sum(map(read_peak_bytes, [process.pid, *map(int, children.split())]))
                )
            time.sleep(0.02)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command)
    return peak
