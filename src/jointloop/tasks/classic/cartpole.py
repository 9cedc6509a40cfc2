"""`cartpole`: the Cartpole of OmniIsaacGymEnvs (f8f91bc), with its reward per step as the reward per second."""

import numpy as np

from jointloop.control.action_space import ActionSpace
from jointloop.envs.algorithm_config import Ppo
from jointloop.envs.mdp.randomization import Randomisation
from jointloop.envs.step import Step
from jointloop.envs.task import Task
from jointloop.envs.term_names import named_term
from jointloop.policy.inputs import InputSpec
from jointloop.policy.observations import Feature
from jointloop.sim.interface import Fidelity
from jointloop.sim.scene import InitialStates, SceneConfig
from jointloop.tasks import terms
from jointloop.tasks.robot_checks import require_default_structure
from jointloop.utils.arrays import Array

_MAX_CART_OFFSET_M = 3
_MAX_POLE_ANGLE_RAD = np.pi / 2
_RANDOMIZATION = Randomisation(start_pose=(-1.0, 1.0), start_speed=(-0.5, 0.5))


def _sample_pole_states(rng: np.random.Generator, num_envs: int) -> InitialStates:
    """Return angles within ±π/8 rad, and angular velocities within ±π/4 rad/s."""
    angle_samples, velocity_samples = rng.uniform(-np.pi, np.pi, (2, num_envs, 1))
    return {"pole_joint": (angle_samples / 8, velocity_samples / 4)}


@named_term("pole_error")
def pole_error(step: Step) -> Array:
    """Return the angle of the pole from the vertical, in rad."""
    return np.abs(step.now.passive_q[:, 0])


@named_term("cart_offset")
def cart_offset(step: Step) -> Array:
    """Return the distance of the cart from the middle of the rail, in m."""
    return np.abs(step.now.q[:, 0])


@named_term("failed")
def failed(step: Step) -> Array:
    """Return whether the cart is more than 3 m from the middle, or the pole is below the horizontal."""
    return (cart_offset(step) > _MAX_CART_OFFSET_M) | (pole_error(step) > _MAX_POLE_ANGLE_RAD)


@named_term("balancing")
def balancing(step: Step) -> Array:
    """Return 1 minus the squared pole angle and small velocity penalties, or -2 where `failed` holds."""
    velocity_penalty = 0.01 * np.abs(step.now.dq[:, 0]) + 0.005 * np.abs(step.now.passive_dq[:, 0])
    return np.where(failed(step), np.float32(-2), 1 - np.square(pole_error(step)) - velocity_penalty)


TASK = Task(
    name="cartpole",
    robot="cartpole",
    rate_hz=60,
    episode_s=500 / 60,
    fidelity=Fidelity(physics_hz=120, all_collisions=False),
    scene=SceneConfig(sample_initial_states=_sample_pole_states),
    inputs=(
        InputSpec("pole_pos", 1, read=lambda state: state.passive_q),
        InputSpec("pole_vel", 1, read=lambda state: state.passive_dq),
    ),
    observations=(Feature("joint_pos"), Feature("joint_vel", 0.3), Feature("pole_pos", 3.0), Feature("pole_vel", 0.3)),
    action=ActionSpace(name="torque"),
    action_limit=1.0,
    rewards={balancing: 1.0},
    floored=False,
    shaping={cart_offset: -0.2},  # on `balancing` alone, the cart drifts to the end of the rail
    terminations=(failed,),
    success=terms.alive,
    figures=(pole_error, cart_offset),
    randomisation=_RANDOMIZATION,
    trial=_RANDOMIZATION,
    robot_adapter=require_default_structure,
    ppo=Ppo(
        worlds=256,
        horizon=16,
        epochs=4,
        minibatches=4,
        gamma=0.98,
        gae_lambda=0.92,
        kl_target=0.02,
        hidden=(32, 32),
        activation="elu",
        initial_std=0.15,
        entropy=0.0,
        steps=600_000,
        anneal=0.1,
    ),
)
