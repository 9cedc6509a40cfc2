"""`walk`: the Go1's task, scaled to any legged robot by dynamic similarity.

Lengths scale with the leg length, and times with its square root.
"""

from dataclasses import dataclass, replace

import numpy as np

from jointloop.envs.mdp.randomization import Randomisation
from jointloop.envs.step import Term
from jointloop.envs.task import Task
from jointloop.errors import InputError
from jointloop.kinematics.dynamics import compute_effective_inertia
from jointloop.model.robot import Robot
from jointloop.sim.mujoco.kinematics import Stance, compute_stance
from jointloop.tasks import terms
from jointloop.tasks.locomotion import go1_walk
from jointloop.tasks.locomotion.evaluator import GaitEvaluator, make_gait_criteria
from jointloop.tasks.locomotion.gait import Gait
from jointloop.tasks.scaling import scale_ranges

_GO1_LEG_LENGTH_M = 0.29
_GO1_WEIGHT_N = 125.0
_GO1_KP = 20.0
_GO1_KD = 0.5
_GO1_SWING_HEIGHT_M = 0.08
_GO1_FOOT_COUNT = 4
_TRAINING_STEPS = 1_200_000
_MAX_JOINT_SPEED_FRACTION = 0.75  # of the velocity limit, at which the bridge faults
_MAX_STRIDE_RATIO = 1.15  # the distance travelled in one period, over the leg length
_MIN_SWING_RATIO = 0.12  # the swing height over the leg length
_MAX_PHASE_PER_PHYSICS_STEP_RAD = 0.5  # of the stiffest joint's natural oscillation


@dataclass(frozen=True)
class _Scales:
    """The quantities of a robot over those of the Go1."""

    length: float
    time: float
    mass: float
    speed: float
    """The largest forward command, in m/s. The Go1's is 1."""
    yaw_rate: float
    """The largest yaw rate command, in rad/s. The Go1's is 1."""


def make_walk_task(robot: Robot) -> Task:
    """Return the task `walk` for `robot`, with its `thorough` variant."""
    stance = compute_stance(robot)
    has_legs = len(robot.feet) >= 2 and min(map(np.linalg.matrix_rank, stance.jacobians)) >= 2
    if robot.base != "floating" or not has_legs:
        raise InputError(f"walk needs a floating base and `feet` on legs of two joints or more, unlike {robot.name}")

    quick_task = replace(
        go1_walk.QUICK_TASK,
        observations=go1_walk.THOROUGH_TASK.observations,
        ppo=go1_walk.QUICK_TASK.ppo.changed(steps=_TRAINING_STEPS),
    )
    # Both variants take their command ranges and reward weights from the quick variant's gait.
    quick_gait, max_speed = _scale_gait(quick_task.get_parameters(Gait), robot, stance)
    length_scale = stance.leg_length_m / _GO1_LEG_LENGTH_M
    scales = _Scales(
        length=length_scale,
        time=np.sqrt(length_scale),
        mass=stance.weight_n / _GO1_WEIGHT_N,
        speed=max_speed,
        yaw_rate=_compute_command_limits(stance, max_speed)["yaw_rate"],
    )
    reward_factors = _compute_reward_factors(robot, scales, quick_gait)
    thorough_task = _scale_task(go1_walk.THOROUGH_TASK, robot, stance, scales, reward_factors)
    return replace(_scale_task(quick_task, robot, stance, scales, reward_factors), thorough=thorough_task)


def _scale_task(task: Task, robot: Robot, stance: Stance, scales: _Scales, reward_factors: dict[Term, float]) -> Task:
    gait, _ = _scale_gait(task.get_parameters(Gait), robot, stance)
    observation_factors = _get_observation_factors(scales)
    observations = tuple(
        replace(feature, scale=np.multiply(feature.scale, observation_factors.get(feature.name, 1.0)).tolist())
        for feature in task.observations
    )
    privileged_factors = {"lin_vel_b": 1 / scales.speed, "lin_vel_error": 1 / scales.speed}
    privileged_factors["foot_height"] = 1 / scales.length
    rewards = {term: weight * reward_factors.get(term, 1.0) for term, weight in task.rewards.items()}
    command_limits = _compute_command_limits(stance, scales.speed)
    criteria = make_gait_criteria(
        max_speed_error_m_s=0.15 * scales.speed,
        max_yaw_error_rad_s=0.2 * scales.yaw_rate,
        min_foot_lift_m=gait.swing_height_m / 3,
        min_trunk_height_m=0.75 * stance.height,
    )
    return replace(
        task,
        name="walk",
        fidelity=task.fidelity.changed(physics_hz=_compute_physics_hz(task, robot)),
        observations=observations,
        privileged={name: scale * privileged_factors[name] for name, scale in task.privileged.items()},
        rewards=rewards | {terms.near_speed_limit: -10.0},
        commands=task.commands.changed(ranges={axis: (-limit, limit) for axis, limit in command_limits.items()}),
        randomisation=_scale_randomization(task.randomisation, robot, scales),
        evaluator=GaitEvaluator(criteria),
        ppo=task.ppo.changed(initial_std=task.ppo.initial_std * _compute_exploration_factor(robot)),
        parameters={"gait": gait},
    )


def _get_observation_factors(scales: _Scales) -> dict[str, float | tuple[float, ...]]:
    velocity_factors = (1 / scales.speed, 1 / scales.speed, 1 / scales.yaw_rate)
    return {
        "joint_vel": scales.time,
        "ang_vel": scales.time,
        "command": velocity_factors,
        "velocity_error_fast": velocity_factors,
        "velocity_error_slow": velocity_factors,
    }


def _compute_reward_factors(robot: Robot, scales: _Scales, gait: Gait) -> dict[Term, float]:
    foot_factor = _GO1_FOOT_COUNT / len(robot.feet) / scales.length
    # Slow joints get a lower swing, which needs a larger weight, or the policy learns to drag its feet.
    swing_reduction = _GO1_SWING_HEIGHT_M * scales.length / gait.swing_height_m
    return {
        terms.speed_error: 1 / scales.speed,
        terms.yaw_error: 1 / scales.yaw_rate,
        terms.swing_height: foot_factor * min(1.3, swing_reduction**2),
        terms.foot_slip: foot_factor,
        terms.trunk_height: scales.length**-2,
        terms.vertical_speed: 1 / scales.length,
        terms.roll_pitch_rate: scales.length,
        terms.torque_change: float(_GO1_KP / np.mean(robot.kp)) ** 2,
    }


def _scale_randomization(randomization: Randomisation, robot: Robot, scales: _Scales) -> Randomisation:
    return scale_ranges(
        randomization,
        payload_kg=scales.mass,
        com_shift_m=scales.length,
        push_m_s=scales.speed,
        start_speed=1 / scales.time,
        joint_damping=float(np.mean(robot.kd)) / _GO1_KD,
        delay_s=min(1.0, scales.time),
    )


def _compute_physics_hz(task: Task, robot: Robot) -> float:
    """Return a multiple of the policy rate that resolves the stiffest joint, within the task's own rate and 1 kHz."""
    natural_frequency_rad_s = np.sqrt(robot.kp / compute_effective_inertia(robot)).max()
    substep_count = np.ceil(natural_frequency_rad_s / _MAX_PHASE_PER_PHYSICS_STEP_RAD / task.rate_hz)
    return float(np.clip(task.rate_hz * substep_count, task.fidelity.physics_hz, 1000))


def _compute_exploration_factor(robot: Robot) -> float:
    """Return the factor on the initial action noise.

    Noise that alone drives the joints to their limits masks the gait prior, and the policy learns to drag its feet.
    """
    # A servo without `kd` is damped by its joint, and one with neither is limited by its effort alone.
    damping = np.where(np.array(robot.kd) > 0, robot.kd, robot.damping)
    speed_limited_torque = np.where(damping > 0, 0.5 * robot.velocity_limits * damping, np.inf)
    max_noise_torque = np.minimum(0.3 * robot.limit("effort"), speed_limited_torque)
    torque_per_action = np.multiply(robot.kp, robot.action_scale)
    return min(1.0, float(np.median(max_noise_torque / torque_per_action)))


def _compute_command_limits(stance: Stance, max_speed: float) -> dict[str, float]:
    """Return the largest command on each axis. Legs that cannot step sideways get no `vy` and half the yaw rate."""
    foot_radius_m = np.hypot(stance.feet[:, 0], stance.feet[:, 1]).max()
    max_yaw_rate = min(1.0, max_speed / foot_radius_m / 2)
    if stance.can_sidestep:
        return {"vx": max_speed, "vy": 0.5 * max_speed, "yaw_rate": max_yaw_rate}
    return {"vx": max_speed, "vy": 0.0, "yaw_rate": 0.5 * max_yaw_rate}


def _scale_gait(go1_gait: Gait, robot: Robot, stance: Stance) -> tuple[Gait, float]:
    """Return the gait for `robot`, and its largest forward command in m/s.

    Slow joints first get slower commands and a lower swing, and then a lower frequency.
    """
    length_scale = stance.leg_length_m / _GO1_LEG_LENGTH_M
    frequency_hz = go1_gait.frequency_hz / np.sqrt(length_scale)
    swing_height_m = go1_gait.swing_height_m * length_scale
    max_speed = min(1.0, _MAX_STRIDE_RATIO * stance.leg_length_m * frequency_hz)
    lift_speed = 2 * np.pi * frequency_hz * swing_height_m

    # The joint speeds with every command at its limit. A foot's lift and its sweep are a quarter period apart.
    command_limits = list(_compute_command_limits(stance, max_speed).values())
    sweep_joint_speeds = np.pi / 2 * np.abs(stance.joint_speeds) @ command_limits
    lift_joint_speeds = lift_speed * np.linalg.pinv(stance.jacobians)[:, :, 2]
    speed_fractions = np.hypot(sweep_joint_speeds, lift_joint_speeds) / robot.velocity_limits
    slowdown = min(1.0, _MAX_JOINT_SPEED_FRACTION / speed_fractions.max())

    swing_height_m = max(slowdown * swing_height_m, _MIN_SWING_RATIO * stance.leg_length_m)
    frequency_hz = slowdown * lift_speed / (2 * np.pi * swing_height_m)
    max_speed = min(slowdown * max_speed, _MAX_STRIDE_RATIO * stance.leg_length_m * frequency_hz)
    gait = go1_gait.changed(
        frequency_hz=frequency_hz,
        swing_height_m=swing_height_m,
        trunk_height_m=None,
        offsets=_compute_phase_offsets(stance),
    )
    return gait, float(f"{max_speed:.2g}")


def _compute_phase_offsets(stance: Stance) -> tuple[float, ...]:
    """Return offsets that alternate around the body: a trot on four legs, and a tripod gait on six."""
    x, y, _ = (stance.feet - stance.feet.mean(0)).T
    ranks_by_bearing = np.arctan2(y, x).argsort().argsort()
    return tuple(((ranks_by_bearing - ranks_by_bearing[0]) % 2 / 2).tolist())


TASK = make_walk_task
