"""Ctrl-C without a traceback, during imports and at the interpreter's exit."""

import atexit
import contextlib
import os
import signal
import threading
import time
import weakref
from collections.abc import Iterator
from types import FrameType

_RETRY_INTERVAL_S = 0.01
_MAX_DEFERRAL_S = 5.0
"""After this time Ctrl-C interrupts an import too, since a user's task file may never finish its import."""


@contextlib.contextmanager
def defer_interrupts_during_imports() -> Iterator[None]:
    """Raise the `KeyboardInterrupt` of a Ctrl-C only once the running import has finished.

    An extension module that is interrupted while it initialises prints a traceback, raises `ImportError` or aborts.
    """
    is_main_thread = threading.current_thread() is threading.main_thread()
    if not is_main_thread or signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
        yield
        return
    handler = _InterruptHandler()
    signal.signal(signal.SIGINT, handler)
    try:
        yield
    finally:
        handler.is_active = False
        signal.signal(signal.SIGINT, signal.default_int_handler)
        # The last handler to be registered runs first. A `KeyboardInterrupt` in the others would be printed.
        atexit.register(signal.signal, signal.SIGINT, signal.SIG_DFL)


class _TrackedInterrupt(KeyboardInterrupt):
    """Unlike its base class, it supports weak references."""


class _InterruptHandler:
    """A SIGINT handler that sends its signal again if it comes during an import, or if its exception is discarded."""

    def __init__(self) -> None:
        self.is_active = True
        self._deferral_deadline: float | None = None

    def __call__(self, _signal_number: int, frame: FrameType | None) -> None:
        if self._deferral_deadline is None:
            self._deferral_deadline = time.monotonic() + _MAX_DEFERRAL_S
        if not _is_importing(frame) or time.monotonic() > self._deferral_deadline:
            raise self._create_interrupt()
        self._schedule_signal()

    def _create_interrupt(self) -> KeyboardInterrupt:
        """Library code can discard any exception, for example in a bare `except` or with `PyErr_Clear`."""
        interrupt = _TrackedInterrupt()
        weakref.finalize(interrupt, self._schedule_signal)
        return interrupt

    def _schedule_signal(self) -> None:
        if self.is_active:
            timer = threading.Timer(_RETRY_INTERVAL_S, self._send_signal)
            timer.daemon = True
            timer.start()

    def _send_signal(self) -> None:
        if self.is_active:
            os.kill(os.getpid(), signal.SIGINT)


def _is_importing(frame: FrameType | None) -> bool:
    while frame is not None:
        if frame.f_code.co_filename.startswith("<frozen importlib._bootstrap"):
            return True
        frame = frame.f_back
    return False
