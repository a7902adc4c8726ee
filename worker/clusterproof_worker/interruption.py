"""Interruption of a step by a signal. This preserves its process, which is slow to restart."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

INTERRUPT_SIGNAL = signal.SIGUSR2

# While this is clear, the signal is ignored, as it is in compiled code.
is_interruptible = threading.Event()
is_interruptible.set()


class Interrupted(BaseException):
    """The step was interrupted. As a BaseException, this bypasses `except Exception` handlers."""


def ignore_interrupts() -> None:
    signal.signal(INTERRUPT_SIGNAL, signal.SIG_IGN)


@contextmanager
def allow_interrupts() -> Iterator[None]:
    """Raise Interrupted inside the block, at most once, when INTERRUPT_SIGNAL arrives."""
    signal.signal(INTERRUPT_SIGNAL, _raise_interrupted)
    try:
        yield
    finally:
        ignore_interrupts()


def _raise_interrupted(*_: object) -> None:
    if is_interruptible.is_set():
        ignore_interrupts()
        raise Interrupted
