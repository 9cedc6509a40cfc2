"""`drive`: track a velocity command with any robot that stands on wheels, or balances on them as evoBOT does."""

from dataclasses import replace

import numpy as np

from jointloop.control.action_space import ActionSpace
from jointloop.envs.step import Step, sum_squares
from jointloop.envs.task import Task
from jointloop.envs.term_names import named_term
from jointloop.kinematics.gravity import GRAVITY_M_S2
from jointloop.kinematics.wheels import WheelGeometry, find_wheels
from jointloop.model.robot import Robot
from jointloop.policy.observations import Feature
from jointloop.tasks import terms
from jointloop.tasks.scaling import scale_ranges
from jointloop.tasks.wheeled import evobot_drive
from jointloop.tasks.wheeled.priors import WHEEL_PRIOR
from jointloop.utils.arrays import Array

_EVOBOT_MASS_KG = 50.0
_EVOBOT_COM_HEIGHT_M = 0.3  # above the axle
_EVOBOT_MAX_SPEED_M_S = 1.5
_EVOBOT_MAX_YAW_RATE_RAD_S = 1.5
_WHEEL_SPEED_FRACTION = 0.35  # of a wheel's velocity limit, for each of the forward speed and the yaw rate
_MAX_SYMMETRIC_COM_OFFSET = 0.05  # sideways, as a fraction of the track width


def make_drive_task(robot: Robot) -> Task:
    """Return the task `drive`: that of `evobot-drive`, scaled to the mass, the height and the wheels of `robot`."""
    wheels = find_wheels(robot)
    _, com_y, com_z = wheels.centre_of_mass
    com_height_m = max(com_z - wheels.centres[0, 2], wheels.radii[0])
    length_scale = min(1.0, com_height_m / _EVOBOT_COM_HEIGHT_M)
    mass_scale = wheels.mass_kg / _EVOBOT_MASS_KG

    forward_wheel_speeds, _, yaw_wheel_speeds = wheels.command_to_wheel_speeds
    max_speed = _limit_command(_EVOBOT_MAX_SPEED_M_S * np.sqrt(length_scale), forward_wheel_speeds, robot)
    max_yaw_rate = _limit_command(_EVOBOT_MAX_YAW_RATE_RAD_S, yaw_wheel_speeds, robot)
    command_ranges = {"vx": (-max_speed, max_speed), "vy": (0.0, 0.0), "yaw_rate": (-max_yaw_rate, max_yaw_rate)}
    range_factors = {
        "payload_kg": mass_scale / 2,
        "com_shift_m": length_scale,
        "push_m_s": max_speed / _EVOBOT_MAX_SPEED_M_S,
        "joint_damping": mass_scale * length_scale**2,
        "delay_s": np.sqrt(length_scale),
    }
    is_symmetric = bool(abs(com_y) < _MAX_SYMMETRIC_COM_OFFSET * np.ptp(wheels.centres[:, 1]))

    evobot_task = evobot_drive.TASK
    task = replace(
        evobot_task,
        name="drive",
        rewards={
            terms.alive: 7.0,
            terms.speed_error: -4.5 / max_speed,
            terms.yaw_error: -4.5 / max_yaw_rate,
            terms.roll_pitch_rate: -0.1 * length_scale,
            terms.effort_change: -2.0,
        },
        commands=evobot_task.commands.changed(ranges=command_ranges),
        randomisation=scale_ranges(evobot_task.randomisation, **range_factors),
        trial=scale_ranges(evobot_task.trial, **range_factors),
        ppo=evobot_task.ppo.changed(symmetric=is_symmetric),
    )
    if robot.safe_state == "balance":
        return _adapt_to_balancing(task, robot, wheels, length_scale)
    return _adapt_to_standing(task, wheels, max_speed, max_yaw_rate)


def _limit_command(max_command: float, wheel_speeds_per_unit: Array, robot: Robot) -> float:
    """Return `max_command`, reduced to what the wheels' velocity limits allow, and rounded to two digits."""
    max_wheel_speeds = _WHEEL_SPEED_FRACTION * robot.velocity_limits
    feasible_command = 1 / np.abs(wheel_speeds_per_unit / max_wheel_speeds).max()
    return float(f"{min(max_command, feasible_command):.2g}")


def _adapt_to_balancing(task: Task, robot: Robot, wheels: WheelGeometry, length_scale: float) -> Task:
    """Return the task with torque actions that are a residual on the balance controller."""
    effort_scale = robot.limit("effort").min() / task.action_limit
    traction_scale = 0.2 * wheels.mass_kg * GRAVITY_M_S2 * wheels.radii[0]
    rate_hz = 2 * task.rate_hz if length_scale < 0.5 else task.rate_hz  # a short robot falls faster
    return replace(
        task,
        action=ActionSpace(name="torque", scale=(min(effort_scale, traction_scale),)),
        rate_hz=rate_hz,
        fidelity=task.fidelity.changed(physics_hz=4 * rate_hz),
    )


def _adapt_to_standing(task: Task, wheels: WheelGeometry, max_speed: float, max_yaw_rate: float) -> Task:
    """Return the task with velocity actions that are a residual on the command's wheel speeds."""
    command_to_wheels = wheels.command_to_wheel_speeds
    max_wheel_speeds = np.abs(command_to_wheels[0] * max_speed) + np.abs(command_to_wheels[2] * max_yaw_rate)
    null_space = np.eye(len(max_wheel_speeds)) - np.linalg.pinv(command_to_wheels) @ command_to_wheels
    scrub_projection = null_space / max_wheel_speeds

    @named_term("scrub")
    def scrub(step: Step) -> Array:
        """Return the squared wheel speeds that no command explains.

        Wheels that work against each other ease turning in a simulator, but wear real tyres.
        """
        return sum_squares(step.now.dq @ scrub_projection)

    return replace(
        task,
        observations=(
            Feature("joint_vel", tuple(2 / max_wheel_speeds)),
            Feature("ang_vel", 2 / max_yaw_rate, columns=(2,)),
            Feature("command", (2 / max_speed, 2 / max_yaw_rate), columns=(0, 2)),
            Feature("last_action", 0.5),
        ),
        privileged={"lin_vel_b": 2 / max_speed},
        action=ActionSpace(name="velocity", scale=tuple(max_wheel_speeds / 4)),
        action_terms=(WHEEL_PRIOR,),
        action_limit=6.0,
        rewards={**task.rewards, scrub: -10.0},
        commands=task.commands.changed(ease_s=0.2, hold_s=4.0),
        settle_s=1.0,
        ppo=task.ppo.changed(horizon=8, gamma=0.9, gae_lambda=0.8, initial_std=0.3, steps=400_000),
    )


TASK = make_drive_task
