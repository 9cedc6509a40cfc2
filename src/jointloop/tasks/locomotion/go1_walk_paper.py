"""`go1-walk-paper`: the Go1 task of "Action Space Design in Reinforcement Learning for Robot Motor Skills".

It follows Tables 3, 4, 6, 8 and 10 of Eßer and others. Values that they omit come from walk-these-ways (0e7236b),
which they adapt. `docs/reference/tasks.md` lists those values, and the misprints that are corrected here.
"""

from statistics import NormalDist

import numpy as np

from jointloop.envs.algorithm_config import Ppo
from jointloop.envs.mdp.commands import Commands
from jointloop.envs.mdp.randomization import Randomisation
from jointloop.envs.step import Step, sum_squares
from jointloop.envs.task import Task
from jointloop.envs.term_names import named_term
from jointloop.policy.observations import Feature
from jointloop.sim.interface import Fidelity
from jointloop.symbolic.rotations import compute_euler_angles
from jointloop.tasks import terms
from jointloop.tasks.locomotion.evaluator import GaitEvaluator
from jointloop.tasks.locomotion.gait import Gait, require_gait_feet
from jointloop.tasks.locomotion.observations import GAIT_OBSERVATIONS
from jointloop.tasks.locomotion.rewards import compute_foot_phases
from jointloop.utils.arrays import Array

_KAPPA = 0.07  # the standard deviation, in periods, that smooths the contact schedule
_CONTACT_TABLE_INTERVALS = 1000
_FORCE_SIGMA = 100  # N²
_VELOCITY_SIGMA = 10  # (m/s)²
_STANCE_LENGTH_M = 0.45
_STANCE_WIDTH_M = 0.30
_TRUNK_HALF_SIZE_M = np.array([0.3762, 0.0935, 0.114], np.float32) / 2
_NOISE = {"gravity": 0.01, "joint_pos": 0.005, "joint_vel": 1.0}


def _build_contact_table() -> Array:
    """Return the smoothed contact schedule at equally spaced phases from 0 to 1."""
    phases = np.linspace(0, 1, _CONTACT_TABLE_INTERVALS + 1)
    cdf = np.vectorize(NormalDist(0, _KAPPA).cdf)
    this_stance = cdf(phases) * (1 - cdf(phases - 0.5))
    next_stance = cdf(phases - 1) * (1 - cdf(phases - 1.5))
    return np.asarray(this_stance + next_stance, np.float32)


_CONTACT_TABLE = _build_contact_table()


def _compute_desired_contacts(step: Step) -> Array:
    """Return the [env, foot] contact schedule, which is near 1 in stance and near 0 in swing."""
    indices = np.rint(step.get_cached(compute_foot_phases) * _CONTACT_TABLE_INTERVALS).astype(int)
    return _CONTACT_TABLE[indices]


@named_term("foot_clearance")
def foot_clearance(step: Step) -> Array:
    """Return the summed squared height error of the feet in swing, from a triangular profile."""
    profile = np.maximum(1 - np.abs(4 * step.get_cached(compute_foot_phases) - 3), 0)
    height_errors = step.now.foot_height - step.get_parameters(Gait).swing_height_m * profile
    swing_weights = 1 - step.get_cached(_compute_desired_contacts)
    return (np.square(height_errors) * swing_weights).sum(1)


@named_term("swing_force")
def swing_force(step: Step) -> Array:
    """Return the summed exponential kernel of the contact force on the feet in swing. It is largest at no force."""
    swing_weights = 1 - step.get_cached(_compute_desired_contacts)
    return (swing_weights * np.exp(np.square(step.now.foot_force) / -_FORCE_SIGMA)).sum(1)


@named_term("stance_speed")
def stance_speed(step: Step) -> Array:
    """Return the summed exponential kernel of the speed of the feet in stance. It is largest at rest."""
    stance_weights = step.get_cached(_compute_desired_contacts)
    return (stance_weights * np.exp(sum_squares(step.now.foot_velocity_w) / -_VELOCITY_SIGMA)).sum(1)


@named_term("raibert")
def raibert(step: Step) -> Array:
    """Return the squared distance of the feet from the Raibert heuristic's footholds, in the base's yaw frame."""
    state = step.now
    yaw = compute_euler_angles(*state.quaternion.T)[2][:, None]
    cos_yaw, sin_yaw = np.cos(yaw), np.sin(yaw)
    offset_x_w = state.foot_position_w[:, :, 0] - state.position_w[:, 0, None]
    offset_y_w = state.foot_position_w[:, :, 1] - state.position_w[:, 1, None]
    foot_x = cos_yaw * offset_x_w + sin_yaw * offset_y_w
    foot_y = cos_yaw * offset_y_w - sin_yaw * offset_x_w

    sign_x, sign_y = np.sign(step.stance.feet[:, :2].T).astype(np.float32)
    foot_phases = step.get_cached(compute_foot_phases)
    lead_s = (np.abs(1 - 2 * foot_phases) - 0.5) / (2 * step.get_parameters(Gait).frequency_hz)
    desired_x = sign_x * _STANCE_LENGTH_M / 2 + lead_s * step.command[:, :1]
    desired_y = sign_y * _STANCE_WIDTH_M / 2 + sign_x * lead_s * step.command[:, 2:3] * _STANCE_LENGTH_M / 2
    return sum_squares(foot_x - desired_x) + sum_squares(foot_y - desired_y)


@named_term("trunk_contact")
def trunk_contact(step: Step) -> Array:
    """Return whether a corner of the trunk's box is within 5 mm of the ground. Training has no such contact."""
    lowest_corner_depth_m = np.abs(step.now.gravity_b) @ _TRUNK_HALF_SIZE_M
    return step.now.position_w[:, 2] < lowest_corner_depth_m + 0.005


TASK = Task(
    name="go1-walk-paper",
    robot="go1",
    robot_changes={
        "default_pose": {
            "?L_hip_joint": 0.1,
            "?R_hip_joint": -0.1,
            "F?_thigh_joint": 0.8,
            "R?_thigh_joint": 1.0,
            "*_calf_joint": -1.5,
        },
        "action_scale": {"*": 0.25, "*_hip_joint": 0.125},
    },
    rate_hz=50,
    episode_s=20,
    fidelity=Fidelity(physics_hz=200, all_collisions=False),
    observations=(
        Feature("gravity", 1.0),
        Feature("command", 1.0),
        Feature("joint_pos", 0.5),
        Feature("joint_vel", 0.05),
        Feature("phase", 1.0),
    ),
    observation_terms=GAIT_OBSERVATIONS,
    rewards={
        terms.speed_tracking: 1.0,
        terms.yaw_tracking: 0.5,
        terms.joint_acceleration: -2.5e-7,
        terms.torque_change: -5e-8,
        terms.joint_travel: -4e-3,
        terms.vertical_speed: -1.0,
        terms.roll_pitch_rate: -0.05,
        terms.power: -2e-5,
        foot_clearance: -20.0,
        terms.trunk_height: -80.0,
        terms.tilt: -0.2,
        swing_force: 0.2,
        stance_speed: 0.2,
        raibert: -5.0,
    },
    terminations=(trunk_contact,),
    figures=(terms.speed_error, terms.yaw_error),
    randomisation=Randomisation(
        ground_friction=(0.4, 2.0),
        restitution=(0.0, 1.0),
        start_speed=(-0.1, 0.1),
        push_m_s=(-0.5, 0.5),
        push_every_s=10.0,
        delay_s=(0.03, 0.03),
        noise=_NOISE,
    ),
    trial=Randomisation(delay_s=(0.03, 0.03), start_speed=(-0.1, 0.1), noise=_NOISE),
    commands=Commands(
        ranges={"vx": (-1.0, 1.0), "vy": (-0.6, 0.6), "yaw_rate": (-1.0, 1.0)}, hold_s=10.0, planar_dead_zone=0.2
    ),
    evaluator=GaitEvaluator(),
    parameters={"gait": Gait(frequency_hz=3.0, swing_height_m=0.08, trunk_height_m=0.30)},
    robot_adapter=require_gait_feet,
    ppo=Ppo(
        worlds=4096,
        horizon=48,
        epochs=5,
        minibatches=6,
        gamma=0.99,
        gae_lambda=0.95,
        kl_target=0.008,
        hidden=(512, 256, 128),
        activation="elu",
        initial_std=1.0,
        entropy=0.01,
        steps=1500 * 4096 * 48,
    ),
    quick_ppo=Ppo(
        worlds=256,
        horizon=16,
        epochs=3,
        minibatches=4,
        gamma=0.96,
        gae_lambda=0.88,
        kl_target=0.03,
        hidden=(96, 96),
        activation="elu",
        initial_std=0.4,
        entropy=0.0,
        steps=1_000_000,
        learning_rate=3e-3,
        anneal=0.1,
        reward_scale=2.0,
    ),
)
