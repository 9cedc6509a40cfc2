"""The control loop's own process. One busy thread beside the loop would hold the GIL for milliseconds."""

import gc
import select
import signal
import time
from types import FrameType

from jointloop.bridge.loop import ControlLoop
from jointloop.drivers.interface import ControlLoopConfig
from jointloop.errors import JointloopError, exit_on_error
from jointloop.utils.ipc import MessageWriter
from jointloop.utils.processes import connect_to_parent
from jointloop.utils.scheduling import get_cpu_count, set_realtime_priority
from jointloop.utils.signals import STOP_SIGNALS

LOOP_PRIORITY = 80
_HARDWARE_LEAD_TIME_S = 300e-6
"""On hardware the work starts this long before the tick, so that its duration does not delay the packet."""
_SIMULATOR_CATCH_UP_S = 0.02
"""A simulator makes up for this much lost time. A robot would only receive a burst of packets."""


def run_loop(loop: ControlLoop, may_sleep: bool) -> None:
    """Run cycles in real time until the loop has finished. Without `may_sleep`, busy-wait between them."""
    period_s = 1 / loop.driver.rate_hz
    lead_time_s = _HARDWARE_LEAD_TIME_S if loop.is_hardware else 0.0
    catch_up_s = 0.0 if loop.is_hardware else _SIMULATOR_CATCH_UP_S
    tick_time_s = time.monotonic()
    while not loop.is_finished:
        if not loop.driver.has_blocking_read:
            now_s = time.monotonic()
            tick_time_s = max(tick_time_s + period_s, now_s - catch_up_s)
            start_time_s = tick_time_s - lead_time_s
            if may_sleep:
                time.sleep(max(0.0, start_time_s - now_s))
            while time.monotonic() < start_time_s:
                pass
        loop.prepare_cycle()
        while time.monotonic() < tick_time_s:
            pass
        loop.finish_cycle()


def _install_signal_handlers(loop: ControlLoop) -> None:
    def handle_signal(signal_number: int, _: FrameType | None) -> None:
        loop.request_interruption(f"the loop received {signal.Signals(signal_number).name}")

    for signal_number in STOP_SIGNALS:
        signal.signal(signal_number, handle_signal)


def main() -> None:
    settings, requests, reports = connect_to_parent()
    try:
        config = ControlLoopConfig.parse(settings["config"], "the control loop's configuration")
        recorder = MessageWriter(settings["recorder_fd"]) if settings["recorder_fd"] else None
        loop = ControlLoop(config, requests, reports, recorder)
    except JointloopError as error:
        reports.write_event(error=str(error))
        return
    try:
        _install_signal_handlers(loop)
        gc.collect()
        gc.disable()  # A control cycle creates no reference cycles.
        has_realtime_priority = set_realtime_priority(LOOP_PRIORITY)
        loop.timing.has_realtime_priority = has_realtime_priority
        reports.write_event(ready=True, real_time=has_realtime_priority, rate_hz=loop.driver.rate_hz)
        select.select([requests], [], [])  # The first heartbeat shows that the other processes are ready.
        # Without real-time priority a sleep ends up to a millisecond late, so on hardware the loop occupies a core.
        run_loop(loop, may_sleep=has_realtime_priority or not loop.is_hardware or get_cpu_count() < 2)
    finally:
        loop.close()


if __name__ == "__main__":
    with exit_on_error():
        main()
