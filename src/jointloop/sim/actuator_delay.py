"""The timing of the joint law within a policy step, which all simulators share."""

import math
from collections import deque

import numpy as np

from jointloop.control.law import JointControlLaw, compute_pd_torque
from jointloop.control.limiter import TorqueLimiter
from jointloop.errors import InputError
from jointloop.model.robot import Robot
from jointloop.sim.interface import Fidelity
from jointloop.utils.arrays import Array

_DIVERGED_SPEED = 1e3  # rad/s or m/s
_DIVERGED_FEEDFORWARD = 1e10  # MuJoCo's mjMAXVAL, above which it silently replaces a control by zero


class ActuatorDelayModel:
    """Delays the feedforward term `u`, and computes the torque of a control loop that physics cannot absorb.

    A policy step has `substep_count` physics steps, which are divided equally between `cycle_count` cycles.
    """

    def __init__(
        self, robot: Robot, law: JointControlLaw, delay_s: Array, fidelity: Fidelity, control_hz: float, rate_hz: float
    ) -> None:
        physics_hz = fidelity.physics_hz
        joint_state_shape = (len(delay_s), len(robot.joints))
        self.substep_count = compute_rate_ratio(physics_hz, rate_hz, "physics", "policy")
        self.cycle_count = self.substep_count
        cycle_hz = min(control_hz, physics_hz)
        self._law = law
        self._limiter = TorqueLimiter(robot, law.torque_limit, cycle_hz, robot.torque_slew)

        has_slow_feedback = control_hz < physics_hz and bool(law.kp.any() or law.kd.any())
        feedback_delay_cycles = round(robot.loop_delay_s * cycle_hz) if fidelity.loop_delay else 0
        # The default governor acts for a few cycles in a thousand, which a coarser model cannot resolve.
        governor = self._limiter.governor if control_hz <= physics_hz else robot.governor
        self.holds_torque = has_slow_feedback or bool(robot.torque_slew or governor or feedback_delay_cycles)
        """Whether `compute_held_torque` gives the torque of each cycle. Otherwise the law runs in each physics step."""
        if self.holds_torque:
            self.cycle_count = compute_rate_ratio(cycle_hz, rate_hz, "control", "policy")
            compute_rate_ratio(physics_hz, cycle_hz, "physics", "control")

        self.peak_dq = np.zeros(joint_state_shape)
        """The highest joint speeds that `compute_held_torque` has received in this policy step."""
        self._delayed_joint_states = deque(np.zeros((feedback_delay_cycles, 2, *joint_state_shape)))
        self._history_weights = _compute_history_weights((delay_s + robot.target_delay_s) * rate_hz, self.cycle_count)
        self._u_history = np.zeros((len(delay_s), self._history_weights.shape[2], len(robot.joints)))

    def reset(self, env_ids: Array, q: Array, dq: Array, u: Array) -> None:
        """Fill the delay buffers of the environments `env_ids` with this joint state and feedforward term."""
        for joint_state in self._delayed_joint_states:
            joint_state[:, env_ids] = q, dq
        self._u_history[env_ids] = u[:, None]
        self.peak_dq[env_ids] = 0

    def delay_feedforward(self, u: Array) -> Array:
        """Begin a policy step with the new `u`, and return the delayed value of each cycle, as [env, cycle, joint]."""
        self._u_history[:, 1:] = self._u_history[:, :-1]
        self._u_history[:, 0] = u
        self.peak_dq[:] = 0
        return self._history_weights @ self._u_history

    def compute_held_torque(self, u: Array, previous_torque: Array, q: Array, dq: Array) -> Array:
        """Return the torque of one cycle, after the feedback delay, the slew limit and the speed governor."""
        np.maximum(self.peak_dq, np.abs(dq), out=self.peak_dq)
        if self._delayed_joint_states:
            self._delayed_joint_states.append(np.array([q, dq]))
            q, dq = self._delayed_joint_states.popleft()
        return self._limiter(compute_pd_torque(u, self._law.kp, self._law.kd, q, dq), previous_torque, q, dq)


def detect_divergence(velocity: Array, u: Array) -> Array:
    """Return a flag for each environment whose `velocity` or feedforward term `u` is too large or NaN."""
    squared_speed = np.einsum("ij,ij->i", velocity, velocity)
    squared_feedforward = np.einsum("ij,ij->i", u, u)
    return ~((squared_speed < _DIVERGED_SPEED**2) & (squared_feedforward < _DIVERGED_FEEDFORWARD**2))


def compute_rate_ratio(fast_hz: float, slow_hz: float, fast_name: str, slow_name: str) -> int:
    """Return `fast_hz / slow_hz`, or raise an `InputError` that names both rates if it is not a whole number."""
    ratio = fast_hz / slow_hz
    if round(ratio) < 1 or not math.isclose(ratio, round(ratio)):
        raise InputError(
            f"the {fast_name} rate ({fast_hz:g} Hz) must be a whole multiple of the {slow_name} rate ({slow_hz:g} Hz)"
        )
    return round(ratio)


def _compute_history_weights(delay_steps: Array, cycle_count: int) -> Array:
    """Return the fraction of each cycle during which the `u` of each age acts, as [env, cycle, age].

    Both the delay and the age are in policy steps.
    """
    ages = np.arange(math.ceil(delay_steps.max()) + 1)
    start_cycles = (delay_steps[:, None, None] - ages) * cycle_count - np.arange(cycle_count)[:, None]
    return (start_cycles + cycle_count).clip(0, 1) - start_cycles.clip(0, 1)
