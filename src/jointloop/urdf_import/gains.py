"""Estimate PD gains and armature from a robot's inertias and loads. Each result is a set of robot file keys."""

from typing import Any

import numpy as np

from jointloop.kinematics.dynamics import compute_effective_inertia, compute_mass_matrix
from jointloop.kinematics.gravity import compute_gravity_torque
from jointloop.kinematics.wheels import find_wheels
from jointloop.model.robot import Robot
from jointloop.sim.mujoco.kinematics import compute_stance
from jointloop.utils.arrays import Array

_ROTOR_SPIN_UP_S = 0.006
"""The time in which an unloaded motor reaches full speed at full torque. It is about the same in a Go1 and an FR3."""
_MIN_DAMPING_TIME_CONSTANT_S = 0.004
"""The smallest inertia / kd that is stable in a 1 kHz loop with 2 ms of delay."""
_ACTION_SCALE = 0.25
_POSE_SAMPLE_COUNT = 12
_ARM_BANDWIDTH_RAD_S = 20.0
_ARM_DAMPING_RATIO = 0.9
_MAX_ARM_SAG_RAD = 0.04
# A Go1 at kp 20 and kd 0.5 is the reference for legs.
_REFERENCE_LEG_LENGTH_M = 0.29
_LEG_DEFLECTION_FRACTION = 0.26
_LEG_BANDWIDTH_RAD_S = 24
_LEG_KD_PER_KP_S = 0.025
_WHEEL_TIME_CONSTANT_S = 0.02
_WHEEL_KP_PER_KD = 20


def round_significant(value: float, digit_count: int = 2) -> float:
    """Round an estimate to `digit_count` significant digits."""
    return float(f"{value:.{digit_count}g}")


def compute_peak_gravity_torque(robot: Robot) -> Array:
    """Return each joint's largest gravity torque over a fixed sample of poses."""
    return np.asarray(np.abs(compute_gravity_torque(robot, _sample_poses(robot))).max(axis=0))


def estimate_armature(robot: Robot) -> Array:
    """Estimate the reflected rotor inertia. The links' inertias bound it, since limits are often placeholders."""
    link_inertias = np.diag(compute_mass_matrix(robot, np.array(robot.default_pose))) - robot.armature
    armature = _ROTOR_SPIN_UP_S * robot.limit("effort") / robot.limit("velocity")
    return armature.clip(0.01 * link_inertias, 0.5 * link_inertias.max())


def estimate_arm_gains(robot: Robot) -> dict[str, Any]:
    """Return gains that are nearly critically damped over the workspace, and stiff enough to limit gravity sag."""
    mean_inertia = np.mean([np.diag(compute_mass_matrix(robot, pose)) for pose in _sample_poses(robot)], axis=0)
    static_load = compute_peak_gravity_torque(robot) + np.multiply(4, robot.friction)
    kp = np.maximum(mean_inertia * _ARM_BANDWIDTH_RAD_S**2, static_load / _MAX_ARM_SAG_RAD)
    kp, kd = _limit_to_stable_gains(robot, kp, 2 * _ARM_DAMPING_RATIO * np.sqrt(kp * mean_inertia))
    lower, upper = _get_sampled_range(robot)
    return {"kp": kp, "kd": kd, "action_scale": np.minimum(_ACTION_SCALE, (upper - lower).clip(1e-3) / 4)}


def estimate_leg_gains(robot: Robot) -> dict[str, Any]:
    """Return the reference gains, scaled so that the robot sinks by a quarter of a leg's length on half of its feet."""
    stance = compute_stance(robot)
    leg_length = stance.leg_length_m
    lever_arm = np.abs(stance.jacobians[:, 2]).max()
    foot_load = 2 * stance.weight_n / len(robot.feet)
    time_scale = np.sqrt(leg_length / _REFERENCE_LEG_LENGTH_M)  # by dynamic similarity
    swing_inertia = np.diag(compute_mass_matrix(robot, np.array(robot.default_pose))).max()
    stiffness = max(
        foot_load * lever_arm**2 / (_LEG_DEFLECTION_FRACTION * leg_length),
        foot_load * leg_length,
        swing_inertia * (_LEG_BANDWIDTH_RAD_S / time_scale) ** 2,
    )
    kp = np.full(len(robot.joints), stiffness)
    kp, kd = _limit_to_stable_gains(robot, kp, _LEG_KD_PER_KP_S * time_scale * kp)
    hold_kp, hold_kd = _limit_to_stable_gains(robot, 3 * kp, 3 * kd)
    _, safe_kd = _limit_to_stable_gains(robot, kp, 6 * kd)
    safety = {"hold_kp": hold_kp, "hold_kd": hold_kd, "safe_kd": safe_kd, "position_margin": 0.15}
    return {"kp": kp, "kd": kd, "action_scale": _ACTION_SCALE, "safety": safety}


def estimate_wheel_gains(robot: Robot, mass_kg: float) -> dict[str, Any]:
    """Return gains with which a robot of `mass_kg` follows a speed command with a time constant of 20 ms."""
    inertia_per_wheel = mass_kg * find_wheels(robot).radii ** 2 / len(robot.joints)
    kd = inertia_per_wheel / _WHEEL_TIME_CONSTANT_S
    _, kd = _limit_to_stable_gains(robot, kd, kd)
    return {"kp": _WHEEL_KP_PER_KD * kd, "kd": kd, "action_scale": _ACTION_SCALE}


def _get_sampled_range(robot: Robot) -> tuple[Array, Array]:
    return robot.limit("lower").clip(-np.pi, np.pi), robot.limit("upper").clip(-np.pi, np.pi)


def _sample_poses(robot: Robot) -> Array:
    lower, upper = _get_sampled_range(robot)
    return np.random.default_rng(0).uniform(lower, np.maximum(lower, upper), (_POSE_SAMPLE_COUNT, len(lower)))


def _limit_to_stable_gains(robot: Robot, kp: Array, kd: Array) -> tuple[Array, Array]:
    kd = np.minimum(kd, compute_effective_inertia(robot) / _MIN_DAMPING_TIME_CONSTANT_S)
    return np.minimum(kp, kd / (2 * _MIN_DAMPING_TIME_CONSTANT_S)), kd
