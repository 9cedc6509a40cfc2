"""The commands that end a torque or velocity command when no new one arrives: damping, then zero.

The relay runs this sequence if the loop stops commanding, and the standby runs it if the relay does.
"""

import math

import numpy as np

from jointloop.drivers.interface import ControlLoopConfig
from jointloop.drivers.ros_topics.config import MAX_DAMPING_S, TopicsConfig
from jointloop.kinematics.dynamics import compute_effective_inertia
from jointloop.utils.arrays import Array

POLL_PERIOD_S = 0.001
"""Interval at which a running sequence must be polled."""
_MIN_DAMPING_S = 1.0
_ZERO_S = 0.1
"""Duration for which the final zero command is repeated, since a best-effort topic may drop it."""
_REST_DISTANCE = 0.01
_REST_S = 0.2
"""The robot is at rest when no damped joint has moved by `_REST_DISTANCE` for this long."""
_MAX_LOOP_GAIN = 0.6
"""Upper bound on `kd * delay / inertia`. One joint is unstable above pi / 2; the margin covers coupled joints."""
_RUNAWAY_FACTOR = 1.25


class StopSequence:
    """Keeps position targets, sets velocity targets to zero, and damps the joints that take torques.

    Damping uses velocities derived from positions, because a reported velocity may be the cause of the stop.
    Frozen positions therefore give zero torque, and so do missing ones.
    """

    def __init__(self, loop_config: ControlLoopConfig, config: TopicsConfig) -> None:
        robot = loop_config.robot
        period_s = 1 / config.rate_hz
        takes_torque = np.array(config.commands.get_interfaces(loop_config.law)) == "torque"
        delay_s = period_s + POLL_PERIOD_S + max(robot.loop_delay_s, period_s)
        self._kd = np.minimum(robot.safe_kd, _MAX_LOOP_GAIN * compute_effective_inertia(robot) / delay_s) * takes_torque
        self._effort_limits = robot.limit("effort")
        self._velocity_limits = robot.limit("velocity")
        self._is_continuous = np.isinf(robot.limit("upper"))
        self._state_timeout_s = 3 * period_s + 0.005
        self.is_running = False
        self._reset(np.zeros(len(robot.joints)), 0.0)

    def _reset(self, position_targets: Array, now: float) -> None:
        self._position_targets = position_targets
        self._is_damped = self._kd > 0
        self._start_time = now
        self._motion_time = now
        self._publish_time = -math.inf
        self._zero_start_time: float | None = None
        self._state: tuple[int, Array] | None = None
        self._displacement = np.zeros(len(self._kd))
        self._runaway_speeds: Array | None = None

    def start(self, position_targets: Array, now: float) -> None:
        """Begin at the monotonic time `now`."""
        self._reset(position_targets, now)
        self.is_running = True

    def cancel(self) -> None:
        self.is_running = False

    def poll_command(self, state: tuple[int, Array] | None, now: float, use_damping: bool = True) -> Array | None:
        """Return the rows position, velocity and torque to publish now, or None if the last command still holds.

        `state` is the newest (continuous stamp in nanoseconds, joint positions).
        Without `use_damping`, torques are zero.
        """
        torque = np.zeros(len(self._kd))
        if state is not None and (self._state is None or state[0] != self._state[0]):
            if use_damping and self._state is not None and self._zero_start_time is None:
                torque = self._compute_damping(self._state, state, now)
            self._state = state
        elif now - self._publish_time < self._state_timeout_s:
            return None

        elapsed_s = now - self._start_time
        is_at_rest = elapsed_s > _MIN_DAMPING_S and now - self._motion_time > _REST_S
        if self._zero_start_time is None and (is_at_rest or elapsed_s > MAX_DAMPING_S):
            self._zero_start_time = now
        if self._zero_start_time is not None and now - self._zero_start_time > _ZERO_S:
            self.is_running = False
        self._publish_time = now
        return np.array([self._position_targets, np.zeros_like(torque), torque])

    def _compute_damping(self, previous_state: tuple[int, Array], state: tuple[int, Array], now: float) -> Array:
        with np.errstate(invalid="ignore"):
            step = state[1] - previous_state[1]
            step = np.where(self._is_continuous, (step + np.pi) % (2 * np.pi) - np.pi, step)
        step = np.where(self._is_damped & np.isfinite(step), step, 0.0)
        velocity = step / ((state[0] - previous_state[0]) * 1e-9)

        self._displacement += step
        if np.abs(self._displacement).max() > _REST_DISTANCE:
            self._displacement[:] = 0.0
            self._motion_time = now

        # A joint that gains speed against its full effort has a reversed motor or encoder, or its position jumped.
        if self._runaway_speeds is None:
            saturation_speeds = self._effort_limits / np.maximum(self._kd, 1e-9)
            plausible_speeds = np.minimum(saturation_speeds, 2 * self._velocity_limits)
            self._runaway_speeds = _RUNAWAY_FACTOR * np.maximum(plausible_speeds, np.abs(velocity))
        self._is_damped &= np.abs(velocity) <= self._runaway_speeds
        return np.asarray(np.clip(-self._kd * velocity * self._is_damped, -self._effort_limits, self._effort_limits))
