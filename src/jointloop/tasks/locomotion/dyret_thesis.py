"""The shared parts of the DyRET thesis's three tasks: its Table 4.1, and the terms of its equations 4.1 to 4.3.

The thesis's forward axis y is our x. It gives no constants or thresholds, so these are ours.
"""

from collections.abc import Mapping
from functools import partial

import numpy as np

from jointloop.control.action_space import ActionSpace
from jointloop.envs.algorithm_config import Ppo
from jointloop.envs.mdp.randomization import Randomisation
from jointloop.envs.step import Step, Term, sum_squares
from jointloop.envs.symmetry import mirror_feet
from jointloop.envs.task import Task
from jointloop.envs.term_names import named_term
from jointloop.policy.inputs import InputSpec
from jointloop.policy.mirror import ANGULAR_SIGNS, LINEAR_SIGNS
from jointloop.policy.observations import Feature
from jointloop.sim.interface import Fidelity, State
from jointloop.symbolic.rotations import compute_euler_angles, quat_apply
from jointloop.tasks import terms
from jointloop.tasks.robot_checks import require_feet
from jointloop.utils.arrays import Array

# The coefficients of the equations, under the thesis's symbols.
C_V = 0.5
C_CTRL = 0.005
C_ANGLE = 0.5
C_CONTACT = 5e-4

PPO = Ppo(
    worlds=256,
    horizon=16,
    epochs=4,
    minibatches=4,
    gamma=0.985,
    gae_lambda=0.92,
    kl_target=0.025,
    hidden=(64, 64),
    activation="elu",
    initial_std=0.6,
    entropy=0.0,
    steps=2_000_000,
    learning_rate=2e-3,
    anneal=0.15,
    symmetric=True,
    reward_scale=0.02,
)

_RATE_HZ = 100
_EPISODE_STEPS = 1024
_FOOT_COUNT = 4
_STALL_TORQUES_N_M = (6.0, 8.4, 8.4)  # of one leg
_SHORTEST_STANDING_HEIGHT_M = 0.4608
_MAX_TILT_RAD = 0.5
_RANDOMIZATION = Randomisation(start_pose=(-0.05, 0.05))


def _read_euler_angles(state: State) -> Array:
    return np.array(compute_euler_angles(*state.quaternion.T)).T


def _read_world_velocity(state: State) -> Array:
    return np.array(quat_apply(*state.quaternion.T, *state.lin_vel_b.T)).T


@named_term("forward_speed")
def forward_speed(step: Step) -> Array:
    """Return the velocity of the base along the world's x axis, in m/s."""
    return step.get("world_vel")[:, 0]


@named_term("sideways_speed")
def sideways_speed(step: Step) -> Array:
    """Return the speed of the base along the world's y axis, in m/s."""
    return np.abs(step.get("world_vel")[:, 1])


@named_term("control")
def control(step: Step) -> Array:
    """Return the control cost |u|², where u is the torque command over the stall torque."""
    return sum_squares(step.now.torque / step.limits["effort"].astype(np.float32))


@named_term("roll_pitch_error")
def roll_pitch_error(step: Step) -> Array:
    """Return |roll| + |pitch|, in rad."""
    return np.abs(step.get("attitude")[:, :2]).sum(1)


@named_term("contact_force")
def contact_force(step: Step) -> Array:
    """Return the sum of the contact forces on the feet, in N."""
    return step.now.foot_force.sum(1)


@named_term("tilt_limit_exceeded")
def tilt_limit_exceeded(step: Step) -> Array:
    """Return whether the base is tilted by more than 0.5 rad."""
    return step.now.gravity_b[:, 2] > -np.cos(_MAX_TILT_RAD)


def make_height_termination(min_height_m: float) -> Term:
    """Return the termination `base_too_low`. `min_height_m` is for the shortest legs, and grows with them."""

    @named_term("base_too_low")
    def base_too_low(step: Step) -> Array:
        height_scale = round(step.stance.height / _SHORTEST_STANDING_HEIGHT_M, 3)
        return step.now.position_w[:, 2] < min_height_m * height_scale

    return base_too_low


def make_thesis_task(
    name: str,
    *,
    rewards_per_step: Mapping[Term, float],
    shaping_per_step: Mapping[Term, float],
    terminations: tuple[Term, ...] = (),
    ppo: Ppo = PPO,
) -> Task:
    """Return a task with the thesis's observations and torque actions. As in the thesis, weights are per step."""
    return Task(
        name=name,
        robot="dyret",
        rate_hz=_RATE_HZ,
        episode_s=_EPISODE_STEPS / _RATE_HZ,
        fidelity=Fidelity(physics_hz=200, all_collisions=True),
        inputs=(
            InputSpec("attitude", 3, read=_read_euler_angles, mirror=ANGULAR_SIGNS),
            InputSpec("height", 1, read=lambda state: state.position_w[:, 2:], mirror=(1,)),
            InputSpec("world_vel", 3, read=_read_world_velocity, mirror=LINEAR_SIGNS),
            InputSpec("foot_force", _FOOT_COUNT, read=lambda state: state.foot_force, mirror=mirror_feet),
        ),
        observations=(
            Feature("attitude", (4.0, 4.0, 1.5)),
            Feature("height", 2.0),
            Feature("world_vel", 1.5),
            Feature("joint_pos", 2.0),
            Feature("joint_vel", 0.3),
            Feature("foot_force", 0.02),
        ),
        action=ActionSpace(name="torque", scale=_STALL_TORQUES_N_M * _FOOT_COUNT),
        action_limit=1.0,
        rewards={term: _RATE_HZ * weight for term, weight in rewards_per_step.items()},
        shaping={term: _RATE_HZ * weight for term, weight in shaping_per_step.items()},
        floored=False,
        terminations=terminations,
        figures=(forward_speed,),
        peak_metrics=(terms.vibration, terms.landing_speed, terms.foot_load),
        randomisation=_RANDOMIZATION,
        trial=_RANDOMIZATION,
        robot_adapter=partial(require_feet, foot_count=_FOOT_COUNT),
        ppo=ppo,
    )
