"""Orderly shutdown on SIGINT, SIGTERM and SIGHUP."""

import contextlib
import signal
from collections.abc import Iterator
from types import FrameType
from typing import Any, Self

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


class StopSignals:
    """A context in which stop signals are recorded and do not end the process. Call it to poll for one."""

    def __init__(self) -> None:
        self.received: list[signal.Signals] = []
        self._previous_handlers: dict[signal.Signals, Any] = {}

    def __enter__(self) -> Self:
        for signal_number in STOP_SIGNALS:
            is_under_nohup = signal_number == signal.SIGHUP and signal.getsignal(signal_number) == signal.SIG_IGN
            if not is_under_nohup:
                self._previous_handlers[signal_number] = signal.signal(signal_number, self._record_signal)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, STOP_SIGNALS)
        return self

    def __exit__(self, *_: object) -> None:
        for signal_number, handler in self._previous_handlers.items():
            signal.signal(signal_number, handler)

    def __call__(self) -> bool:
        """Return whether a stop signal has been received."""
        return bool(self.received)

    def _record_signal(self, signal_number: int, _frame: FrameType | None) -> None:
        self.received.append(signal.Signals(signal_number))


@contextlib.contextmanager
def block_stop_signals() -> Iterator[None]:
    """Block the stop signals. A process started in this context receives them only once it enters `StopSignals`."""
    previous_mask = signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS)
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, previous_mask)
