"""The conditions for arming."""

from jointloop.bridge.controller import BridgeController
from jointloop.bridge.robot_link import RobotLink
from jointloop.bridge.state_checks import StateChecker
from jointloop.bridge.timing import ArrivalTiming
from jointloop.control.cycle_data import Mode

ARMING_TIMEOUT_S = 20.0
"""How long automatic arming is retried, from the later of the robot's first state and the policy's first action."""
SHUTDOWN_MESSAGE = "the bridge is closing"


def find_arming_error(
    controller: BridgeController, link: RobotLink, checker: StateChecker, timing: ArrivalTiming, is_shutting_down: bool
) -> str | None:
    """Return the first reason not to arm now. The collision check of the ramp is the slowest, so it is last."""
    if controller.mode is not Mode.PASSIVE:
        return f"the bridge is in the state {controller.mode.name.lower()}, not passive"
    if is_shutting_down:
        return SHUTDOWN_MESSAGE
    if not timing.has_arrivals:
        return link.driver.get_stale_reason()
    return (
        link.driver.get_arming_error()
        or checker.plausibility.get_signal_error()
        or checker.safety.find_violation()
        or (link.unwrapper.get_arming_error() if link.unwrapper else None)
        or timing.get_arming_error()
        or ("no policy node answers for this policy file" if controller.has_action_timed_out else None)
        or checker.plausibility.get_imu_error()
        or checker.safety.get_arming_error()
        or controller.get_arming_error()
    )
