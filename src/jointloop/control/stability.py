"""Stability of each joint's sampled PD loop on hardware. A simulator's implicit damping is stable at any gain."""

import numpy as np

from jointloop.errors import InputError
from jointloop.kinematics.dynamics import compute_effective_inertia
from jointloop.model.robot import Robot
from jointloop.utils.arrays import Array

_INITIAL_SPEED_FRACTION = 0.25
"""The disturbance for the test of the torque rate limit, as a fraction of the velocity limit."""
_SIMULATION_S = 1.0
_SETTLING_FRACTION = 0.7
"""After this fraction of `_SIMULATION_S`, the torque rate limit must no longer be reached."""
_SEARCH_FACTORS = 2.0 ** np.array([sign * step / 4 for step in range(1, 33) for sign in (-1, 1)])
"""The factors from 1/256 to 256 that are tried on unstable gains, nearest to 1 first."""


def compute_stability_mask(robot: Robot, kp: Array, kd: Array, control_hz: float) -> Array:
    """Return whether each gain pair in the [..., joint] arrays `kp` and `kd` is stable. A gripper always is.

    Each joint is modelled alone, without Coulomb friction, which only hides small oscillations.
    """
    if calibration := robot.calibration:
        kp = kp * calibration.strength
        kd = np.maximum(kd * calibration.strength + calibration.damping, 0)
    model = _JointModel(robot, control_hz)
    is_stable = model.compute_spectral_radius(kp, kd) <= 1 + 1e-7
    if robot.torque_slew:
        is_stable &= model.settles_under_rate_limit(kp, kd, robot.torque_slew)
    return np.asarray(is_stable | ~robot.pd_joint_mask)


def check_stability(robot: Robot, kp: Array, kd: Array, control_hz: float) -> None:
    """Raise `InputError` if a joint would oscillate. The message gives the nearest stable gains."""
    unstable_joints = np.flatnonzero(~compute_stability_mask(robot, kp, kd, control_hz))
    if not unstable_joints.size:
        return
    # The first half of the candidates changes only kd. The second changes the bandwidth at a constant damping ratio.
    factors = _SEARCH_FACTORS[:, None]
    candidate_kp = np.concatenate([np.tile(kp, (len(factors), 1)), kp * factors**2])
    candidate_kd = np.concatenate([np.maximum(kd, 1e-3 * kp) * factors, kd * factors])
    # A margin of 5 % keeps a suggestion stable when it is rounded for printing.
    is_stable = compute_stability_mask(robot, candidate_kp, 1.05 * candidate_kd, control_hz)
    is_stable &= compute_stability_mask(robot, 1.05 * candidate_kp, 0.95 * candidate_kd, control_hz)

    descriptions = []
    for joint in unstable_joints:
        nearest = is_stable[:, joint].argmax()
        suggestion = "lower both"
        if is_stable[nearest, joint]:
            suggestion = f"kp {candidate_kp[nearest, joint]:.3g} and kd {candidate_kd[nearest, joint]:.2g} would work"
        descriptions.append(f"{robot.joints[joint]} at kp {kp[joint]:g} and kd {kd[joint]:g} ({suggestion})")
    raise InputError(
        f"these gains are unstable in a {control_hz:g} Hz loop with {1000 * robot.loop_delay_s:g} ms of delay: "
        + "; ".join(descriptions)
    )


class _JointModel:
    """Each joint as an inertia with viscous damping, whose torque is delayed and then held for one cycle."""

    def __init__(self, robot: Robot, control_hz: float) -> None:
        self._robot = robot
        self._control_hz = control_hz
        self._dt = 1 / control_hz
        self._inertia = compute_effective_inertia(robot)
        self._delay_cycles = int(np.ceil(robot.loop_delay_s * control_hz - 1e-9))
        self._velocity_decay = np.exp(-np.array(robot.damping) * self._dt / self._inertia)

    def compute_spectral_radius(self, kp: Array, kd: Array) -> Array:
        """Return the largest eigenvalue magnitude of the linear closed loop, in the shape of `kp`."""
        dt, delay_cycles = self._dt, self._delay_cycles
        state_size = 2 + delay_cycles  # q, dq and the delayed torques, newest first
        commanded_torque = np.zeros((*kp.shape, state_size))
        commanded_torque[..., 0] = -kp
        commanded_torque[..., 1] = -kd

        transition = np.zeros((*kp.shape, state_size, state_size))
        transition[..., 0, 0] = 1
        transition[..., 0, 1] = dt * (1 + self._velocity_decay) / 2
        transition[..., 1, 1] = self._velocity_decay
        applied_torque = commanded_torque
        if delay_cycles:
            transition[..., 2, :] = commanded_torque
            transition[..., 3:, 2:-1] = np.eye(delay_cycles - 1)
            applied_torque = np.eye(state_size)[-1]
        transition[..., 0, :] += applied_torque * (dt**2 / 2 / self._inertia)[:, None]
        transition[..., 1, :] += applied_torque * (dt / self._inertia)[:, None]
        return np.abs(np.linalg.eigvals(transition)).max(axis=-1)

    def settles_under_rate_limit(self, kp: Array, kd: Array, torque_slew: float) -> Array:
        """Return whether each joint leaves the torque rate limit after a velocity disturbance.

        The phase lag of a rate limit grows with the amplitude, so a linearly stable loop can have a limit cycle.
        """
        dt = self._dt
        effort = self._robot.limit("effort")
        max_torque_step = torque_slew * dt
        q = np.zeros(kp.shape)
        dq = np.broadcast_to(_INITIAL_SPEED_FRACTION * self._robot.limit("velocity"), kp.shape)
        delayed_torques = [np.zeros(kp.shape)] * (self._delay_cycles + 1)  # oldest first
        has_settled = np.ones(kp.shape, bool)
        for cycle in range(round(_SIMULATION_S * self._control_hz)):
            requested_step = np.minimum(np.maximum(-kp * q - kd * dq, -effort), effort) - delayed_torques[-1]
            limited_step = np.minimum(np.maximum(requested_step, -max_torque_step), max_torque_step)
            delayed_torques = [*delayed_torques[1:], delayed_torques[-1] + limited_step]
            next_dq = dq * self._velocity_decay + delayed_torques[0] * dt / self._inertia
            q = q + dt * (dq + next_dq) / 2
            dq = next_dq
            if cycle > _SETTLING_FRACTION * _SIMULATION_S * self._control_hz:
                has_settled &= np.abs(requested_step) <= max_torque_step
        return has_settled
