"""`ball-balance`: the BallBalance of OmniIsaacGymEnvs (f8f91bc), with its reward per step as the reward per second."""

import numpy as np

from jointloop.control.action_space import ActionSpace
from jointloop.envs.algorithm_config import Ppo
from jointloop.envs.step import Step
from jointloop.envs.task import Task
from jointloop.envs.term_names import named_term
from jointloop.policy.inputs import InputSpec
from jointloop.policy.observations import Feature
from jointloop.sim.interface import Fidelity, State
from jointloop.sim.scene import InitialStates, SceneConfig, SceneObject, Shape
from jointloop.tasks import terms
from jointloop.tasks.robot_checks import require_default_structure
from jointloop.utils.arrays import Array

_BALL_RADIUS_M = 0.1
_BALL_DENSITY_KG_M3 = 200
_BALL_MASS_KG = _BALL_DENSITY_KG_M3 * 4 / 3 * np.pi * _BALL_RADIUS_M**3
_BALL_TARGET_M = np.array((0, 0, 0.7), np.float32)
_MAX_START_OFFSET_M = 0.4
_START_VERTICAL_VELOCITY_M_S = -5.0
_FOOT_CIRCLE_RADIUS_M = 0.4
_FOOT_HEIGHT_M = 0.0205
_LEG_BEARINGS_RAD = np.arange(3) * 2 * np.pi / 3


def _sample_ball_states(rng: np.random.Generator, num_envs: int) -> InitialStates:
    """Return balls 2 to 3 m high that are thrown downwards, and towards the tray's axis at up to 2 m/s."""
    low = (0.001, 0, 2, 0)
    high = (_MAX_START_OFFSET_M, 2 * np.pi, 3, 2)
    offset, bearing, height, speed = rng.uniform(low, high, (num_envs, 4)).T
    planar_position = offset * np.array([np.cos(bearing), np.sin(bearing)])
    planar_velocity = -planar_position * speed / _MAX_START_OFFSET_M
    position = np.column_stack([*planar_position, height])
    velocity = np.column_stack([*planar_velocity, np.full(num_envs, _START_VERTICAL_VELOCITY_M_S)])
    return {"ball": (position, velocity)}


def _read_leg_loads(state: State) -> Array:
    """Return the force along x and the three moments of each upper leg, clipped to ±100."""
    return state.link_wrenches[:, :, [0, 3, 4, 5]].reshape(-1, 12).clip(-100, 100)


@named_term("ball_error")
def ball_error(step: Step) -> Array:
    """Return the distance of the ball from its target over the middle of the tray, in m."""
    return np.linalg.norm(step.now.object_pose_w[:, 0, :3] - _BALL_TARGET_M, axis=1)


@named_term("off_centre")
def off_centre(step: Step) -> Array:
    """Return the horizontal distance of the ball from the tray's axis, minus 0.5 m. It is never positive."""
    return np.minimum(np.linalg.norm(step.now.object_pose_w[:, 0, :2], axis=1), 0.5) - 0.5


@named_term("ball_speed")
def ball_speed(step: Step) -> Array:
    """Return the speed of the ball, in m/s."""
    return np.linalg.norm(step.now.object_velocity_w[:, 0], axis=1)


@named_term("ball_at_rest")
def ball_at_rest(step: Step) -> Array:
    """Return a value from 0 to 1, which is 1 for a ball at rest at its target."""
    return 1 / (1 + ball_error(step)) / (1 + ball_speed(step))


@named_term("dropped")
def dropped(step: Step) -> Array:
    """Return whether the ball has reached the ground."""
    return step.now.object_pose_w[:, 0, 2] < 1.5 * _BALL_RADIUS_M


_SCENE = SceneConfig(
    objects=(SceneObject("ball", (0, 0, 1), (Shape((_BALL_RADIUS_M,), kind="sphere"),), mass_kg=_BALL_MASS_KG),),
    contact_links=("tray",),
    pinned_feet={
        f"lower{index}": (
            _FOOT_CIRCLE_RADIUS_M * np.cos(bearing),
            _FOOT_CIRCLE_RADIUS_M * np.sin(bearing),
            _FOOT_HEIGHT_M,
        )
        for index, bearing in enumerate(_LEG_BEARINGS_RAD)
    },
    wrench_sensor_links=("upper0", "upper1", "upper2"),
    sample_initial_states=_sample_ball_states,
)

TASK = Task(
    name="ball-balance",
    robot="ball-table",
    rate_hz=100,
    episode_s=6,
    fidelity=Fidelity(physics_hz=400, all_collisions=False),
    scene=_SCENE,
    inputs=(
        InputSpec("ball_pos", 3, read=lambda state: state.object_pose_w[:, 0, :3]),
        InputSpec("ball_vel", 3, read=lambda state: state.object_velocity_w[:, 0]),
        InputSpec("leg_loads", 12, read=_read_leg_loads),
    ),
    observations=(
        Feature("joint_pos", 4.0),
        Feature("joint_vel", 0.2),
        Feature("ball_pos", (4.0, 4.0, 1.0)),
        Feature("ball_vel", (2.0, 2.0, 0.3)),
        Feature("leg_loads", 0.005),
    ),
    action=ActionSpace(name="delta-position", scale=(0.2,)),
    action_limit=1.0,
    rewards={ball_at_rest: 1.0},
    shaping={off_centre: -1.5},  # `ball_at_rest` barely penalises a ball that rolls slowly to the rim
    terminations=(dropped,),
    success=terms.alive,
    figures=(ball_error, ball_speed),
    robot_adapter=require_default_structure,
    ppo=Ppo(
        worlds=256,
        horizon=24,
        epochs=4,
        minibatches=4,
        gamma=0.985,
        gae_lambda=0.93,
        kl_target=0.02,
        hidden=(64, 64),
        activation="elu",
        initial_std=0.06,
        entropy=0.0,
        steps=1_600_000,
        anneal=0.1,
        reward_scale=2.0,
    ),
)
