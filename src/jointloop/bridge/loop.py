"""One cycle of the bridge: read the state, handle requests, run the checks, send the command, and report."""

import numpy as np

from jointloop.bridge.arming import ARMING_TIMEOUT_S, SHUTDOWN_MESSAGE, find_arming_error
from jointloop.bridge.clock import SYSTEM_CLOCK, Clock
from jointloop.bridge.controller import BridgeController
from jointloop.bridge.fault_lowering import FaultLowering
from jointloop.bridge.faults import Fault, FaultCode
from jointloop.bridge.protocol import REFUSABLE_REQUESTS, Request, RequestMessage, decode_action, parse_request
from jointloop.bridge.reporter import CycleReporter
from jointloop.bridge.robot_link import RobotLink
from jointloop.bridge.shutdown import RELEASE_REST_TIME_S, ShutdownSequence
from jointloop.bridge.state_checks import StateChecker
from jointloop.bridge.timing import ArrivalTiming
from jointloop.bridge.watchdogs import Watchdogs
from jointloop.control.cycle_data import CycleData, Mode
from jointloop.drivers.interface import ControlLoopConfig, RobotFault
from jointloop.utils.arrays import Array
from jointloop.utils.ipc import MessageReader, MessageType, MessageWriter

_AUTO_ARM_PERIOD_CYCLES = 20


class ControlLoop:
    """The owner calls `prepare_cycle` and `finish_cycle` once per control period, until `is_finished`."""

    def __init__(
        self,
        config: ControlLoopConfig,
        requests: MessageReader,
        reports: MessageWriter,
        recorder: MessageWriter | None,
        clock: Clock = SYSTEM_CLOCK,
    ) -> None:
        self._requests = requests
        self._clock = clock
        self.cycle_data = data = CycleData(len(config.robot.joints), config.command_size)
        self._link = link = RobotLink(config, data, clock)
        self.driver = driver = link.driver
        self.is_hardware = link.is_hardware
        self.controller = controller = BridgeController(config, data, driver.rate_hz, driver.has_fixed_gains)
        self.timing = ArrivalTiming(driver.rate_hz, driver.has_blocking_read, link.is_hardware)
        self._checker = StateChecker(config, data, controller, link)
        self._watchdogs = Watchdogs(controller, link, self.timing)
        self._lowering = FaultLowering(controller, link)
        self._shutdown = ShutdownSequence(controller, self._lowering, link.is_hardware)
        self._reporter = CycleReporter(data, controller, reports, recorder)
        self._recorded_inputs: dict[int, Array] = {
            MessageType.COMMAND: data.command,
            MessageType.GOAL: data.goal,
            MessageType.POSE: data.pose,
        }

        self._is_auto_arm_pending = config.arm
        self._auto_arm_start_s = 0.0
        self._has_received_action = False
        self._preparation_time_s = 0.0

    @property
    def is_finished(self) -> bool:
        """Whether the shutdown is complete, so that the robot no longer needs the loop."""
        return self._shutdown.is_complete(self._watchdogs.last_cycle_time_s)

    def prepare_cycle(self) -> None:
        """Do all the work that must precede the command, up to the driver's `write`."""
        clock = self._clock
        watchdogs = self._watchdogs
        now_s = clock.monotonic()
        if not self._reporter.cycle_count:
            watchdogs.restart_timeouts(now_s)
            self._auto_arm_start_s = self._reporter.last_send_time_s = now_s
        if self.is_hardware:
            watchdogs.check_cycle_deadline(now_s)
        self._link.read_state(self._latch_driver_fault)
        if self.driver.has_blocking_read:
            now_s = clock.monotonic()
        watchdogs.last_cycle_time_s = now_s
        try:
            self._poll_requests(now_s)
            self._run_checks(now_s)
            self._write_command()
        except RobotFault as fault:
            self._latch_driver_fault(fault, is_state_invalid=True)
            self._write_command()
        self._preparation_time_s = clock.monotonic() - watchdogs.last_cycle_time_s

    def finish_cycle(self) -> None:
        """Send the command, and then do the work that must not delay it. Call it exactly on the cycle's tick."""
        send_time_s = self._clock.monotonic()
        self.driver.send()
        controller = self.controller
        has_new_state = self._link.has_new_state
        # These two checks take much longer in some cycles than in others.
        if has_new_state and not controller.is_state_invalid:
            self._checker.run_scheduled_check(self._shutdown.is_requested)
        controller.check_collisions()
        self._reporter.record_cycle(has_new_state, self._link.first_state_time_s is not None)
        is_policy_sample = (
            has_new_state
            and not controller.is_state_invalid
            and controller.actions.store_sample_if_due()
            and self.cycle_data.has_finite_measurements()
        )
        work_s = self._preparation_time_s + self._clock.monotonic() - send_time_s
        self._reporter.report_cycle(is_policy_sample, send_time_s, work_s)

    def request_interruption(self, cause: str) -> None:
        """Enter the safe state and shut down, from the next cycle on. A signal handler may call it."""
        self._shutdown.interruption = Fault(FaultCode.LOOP_INTERRUPTED, cause)

    def close(self) -> None:
        self._reporter.report_closing()
        self._link.close()

    def _latch_driver_fault(self, fault: RobotFault, is_state_invalid: bool) -> None:
        self.controller.latch_fault(str(fault), FaultCode.DRIVER_ERROR, is_state_invalid)

    def _poll_requests(self, now_s: float) -> None:
        for message_type, payload in self._requests.read():
            self._watchdogs.last_heartbeat_time_s = now_s
            if message_type == MessageType.ACTION:
                if not self._has_received_action:
                    self._has_received_action = True
                    self._auto_arm_start_s = now_s
                self.controller.submit_action(*decode_action(payload))
            elif message_type == MessageType.REQUEST:
                self._handle_request(RequestMessage.decode(payload))
            elif message_type in self._recorded_inputs:
                values = np.frombuffer(payload)
                self._recorded_inputs[message_type][: len(values)] = values
        if request_name := self.driver.request:
            self.driver.request = None
            cause = f"{request_name.replace('_', ' ')} from the remote"
            self._handle_request(RequestMessage(parse_request(request_name), cause))

    def _run_checks(self, now_s: float) -> None:
        controller = self.controller
        watchdogs = self._watchdogs
        mode = controller.mode
        if self._link.has_new_state:
            if now_s > watchdogs.last_state_time_s:  # A request in this cycle may have restarted the watchdogs.
                watchdogs.last_state_time_s = now_s
            if mode is Mode.PASSIVE:
                self.timing.add_arrival(now_s)
                self._checker.plausibility.add_passive_sample()
            elif not controller.is_state_invalid:
                self._checker.check_new_state()
        elif watchdogs.check_state_timeout(now_s):
            self.timing.clear()
            self._checker.plausibility.clear_history()

        if not self._shutdown.advance_sequence(now_s, mode, self._requests.closed):
            watchdogs.check_nodes(now_s)
        if self._is_auto_arm_pending and self._reporter.cycle_count % _AUTO_ARM_PERIOD_CYCLES == 0:
            self._try_auto_arm(now_s, mode)

    def _write_command(self) -> None:
        controller = self.controller
        link = self._link
        controller.step()
        # Deactivate before the write, so that position servos keep the last target that held the robot.
        if link.is_active and (controller.is_state_invalid or controller.mode is Mode.PASSIVE):
            link.deactivate()
        link.write_command()

    def _try_auto_arm(self, now_s: float, mode: Mode) -> None:
        if self._shutdown.is_requested:
            self._is_auto_arm_pending = False
            return
        error_message = self._find_arming_error()
        if error_message is None:
            self._is_auto_arm_pending = False
            self._arm_robot()
            return
        # The start-up times of the driver and of the policy node do not count against the timeout.
        start_time_s = max(self._auto_arm_start_s, self._link.first_state_time_s or 0.0)
        if mode is Mode.FAULT or now_s - start_time_s > ARMING_TIMEOUT_S:
            self._is_auto_arm_pending = False
            cause = f"could not arm within {ARMING_TIMEOUT_S:.0f} s: {error_message}"
            self.controller.latch_fault(cause, FaultCode.ARMING_TIMEOUT)

    def _handle_request(self, message: RequestMessage) -> None:
        request = message.request
        if request in REFUSABLE_REQUESTS:
            error_message = self._admit_request(request)
            self._reporter.send_reply(request, error_message)
            if error_message:
                return
        self._is_auto_arm_pending = False
        controller = self.controller
        match request:
            case Request.ARM:
                self._arm_robot()
            case Request.STOP:
                controller.stop(message.cause)
            case Request.END:
                self._shutdown.is_requested = True
                controller.stop(message.cause)
            case Request.RELEASE:
                controller.stop_balancing()
            case Request.RESET:
                self._reset_fault()
            case Request.EMERGENCY_STOP:
                controller.latch_fault(message.cause, FaultCode.EMERGENCY_STOP)
                self._lowering.stop_for_emergency()
            case Request.FAULT:
                controller.latch_fault(message.cause, message.fault_code)

    def _admit_request(self, request: Request) -> str | None:
        """Return why a refusable request is refused, or None.

        Releasing a held robot already starts its lowering here, since only that shows whether a path is clear.
        """
        if request is Request.ARM:
            return self._find_arming_error()
        if request is Request.RESET:
            return self._find_reset_error()
        if self._lowering.would_drop:
            return self._lowering.handle_release()
        if self.controller.is_balancing and self.controller.time_at_rest_s > RELEASE_REST_TIME_S:
            return None
        return f"it must have balanced at rest for {RELEASE_REST_TIME_S:g} s after a stop or a fault"

    def _find_arming_error(self) -> str | None:
        return find_arming_error(self.controller, self._link, self._checker, self.timing, self._shutdown.is_requested)

    def _find_reset_error(self) -> str | None:
        if self._shutdown.is_requested:
            return SHUTDOWN_MESSAGE
        if self.controller.mode is not Mode.FAULT:
            return "there is no fault to reset"
        if self.controller.is_balancing:
            return "the robot is balancing: hold it, and release it first"
        if self._lowering.would_drop:
            return "the arm would drop: call release, which lowers it to its rest pose"
        return None

    def _arm_robot(self) -> None:
        self._lowering.reset()
        self._checker.plausibility.on_arm()
        self.timing.pause()
        self._link.activate()
        self._watchdogs.restart_timeouts(self._clock.monotonic())
        if self._link.unwrapper:  # The wheel angles have a new zero.
            self._checker.plausibility.clear_history()
        self.controller.arm()

    def _reset_fault(self) -> None:
        self._link.reset()
        self._checker.plausibility.reset()
        self.controller.reset()
        self.timing.clear()
        self._watchdogs.restart_timeouts(self._clock.monotonic())
