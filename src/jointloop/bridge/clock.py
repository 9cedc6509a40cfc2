"""The time source of the control loop, which tests replace with a simulated one."""

import time
from typing import Protocol


class Clock(Protocol):
    """The functions of the `time` module that the control loop uses."""

    def monotonic(self) -> float: ...

    def time_ns(self) -> int: ...

    def sleep(self, duration_s: float, /) -> None: ...


SYSTEM_CLOCK: Clock = time
