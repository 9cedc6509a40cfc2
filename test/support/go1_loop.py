"""The control loop with the go1 driver on a simulated clock, for a worker process in the Python that has the SDK."""

import socket

from jointloop.bridge.loop import ControlLoop
from jointloop.drivers.interface import ControlLoopConfig
from jointloop.drivers.unitree_go1 import driver

from support.simulated_io import MessageQueue, SimulatedClock


class SteppedGo1Loop:
    def __init__(self, config_fields):
        self._clock = driver.time = SimulatedClock()
        # The SDK's usual ports may be in use by a test that runs in parallel.
        with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as probe:
            probe.bind(("127.0.0.1", 0))
            _, driver.LOCAL_PORT = probe.getsockname()
        driver._CLIENT_PORTS = (driver.LOCAL_PORT,)
        self._requests = MessageQueue()
        self._reports = MessageQueue()
        self._recorder = MessageQueue()
        config = ControlLoopConfig.parse(config_fields, "the test's configuration")
        self._loop = ControlLoop(config, self._requests, self._reports, self._recorder, self._clock)

    def run_cycle(self, messages):
        """Deliver `messages`, run one cycle of 1 ms, and return its reports and whether the loop has finished."""
        self._clock.sleep(0.001)
        self._requests.messages += messages
        self._loop.prepare_cycle()
        self._loop.finish_cycle()
        self._recorder.read()
        return self._reports.read(), self._loop.is_finished

    def get_last_events(self):
        """Return the last event that the supervisor has received, and the last that the recorder has."""
        return self._reports.events[-1], self._recorder.events[-1]
