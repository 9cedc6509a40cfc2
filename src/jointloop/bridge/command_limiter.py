"""The limits on the commanded torque: magnitude, slew rate, speed governor and mechanical power."""

import numpy as np

from jointloop.bridge.faults import Fault, FaultCode
from jointloop.control.cycle_data import CycleData
from jointloop.control.limiter import TorqueLimiter
from jointloop.model.robot import Robot
from jointloop.utils.arrays import Array

_POWER_LIMIT_TIMEOUT_S = 0.1


class CommandLimiter:
    def __init__(self, robot: Robot, torque_limit: Array, cycle_data: CycleData, cycle_hz: float) -> None:
        self._cycle_data = cycle_data
        effort_limits = robot.limit("effort")
        # Unless the description has a lower limit, a torque may cross half its range in one cycle.
        slew_limit = min(filter(None, (robot.torque_slew, robot.safety.slew)), default=None)
        self._torque_limiter = TorqueLimiter(robot, torque_limit, cycle_hz, slew_limit or effort_limits * cycle_hz)
        self._power_limit_w = robot.safety.power_w or float(effort_limits @ robot.limit("velocity")) / 4
        self._max_overpower_count = _POWER_LIMIT_TIMEOUT_S * cycle_hz
        self._overpower_count = 0
        """Counts up in each cycle above the power limit, and down in each other cycle."""

    def limit_torque(self, torque: Array) -> tuple[Array, Fault | None]:
        """Return the limited torque, and a fault if the power limit has been active for too long.

        The result is the object `torque` itself if no limit is active.
        """
        data = self._cycle_data
        if not self._torque_limiter.is_inactive(torque, data.commanded, data.dq):
            torque = self._torque_limiter(torque, data.commanded, data.q, data.dq)

        # Only joints that do positive work count, and only they are scaled: braking is never weakened.
        joint_powers = torque * data.dq
        total_power = sum([power for power in joint_powers.tolist() if power > 0])
        if total_power <= self._power_limit_w:
            if self._overpower_count:
                self._overpower_count -= 1
            return torque, None

        self._overpower_count += 1
        torque = np.where(joint_powers > 0, torque * (self._power_limit_w / total_power), torque)
        torque = self._torque_limiter(torque, data.commanded, data.q, data.dq)
        if self._overpower_count <= self._max_overpower_count:
            return torque, None
        cause = f"the power limit of {self._power_limit_w:.0f} W was active for {_POWER_LIMIT_TIMEOUT_S * 1000:.0f} ms"
        return torque, Fault(FaultCode.POWER_LIMIT, cause)
