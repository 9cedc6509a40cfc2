"""The task definition and the scene parts that the tasks of the FR3's hand share."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from jointloop.control.action_space import ActionSpace
from jointloop.envs.algorithm_config import Ppo
from jointloop.envs.evaluator import Evaluator
from jointloop.envs.mdp.randomization import Randomisation
from jointloop.envs.step import Term
from jointloop.envs.task import ScriptedExpert, Task
from jointloop.envs.term_names import get_term_name
from jointloop.policy.actions import GRIPPER_ACTION
from jointloop.policy.inputs import make_object_pose_input
from jointloop.policy.observations import Feature, ObservationTerm
from jointloop.sim.interface import Fidelity
from jointloop.sim.scene import InitialStates, SceneConfig, SceneObject, Shape
from jointloop.tasks.manipulation.hand_observations import FINGER_INDEX, FINGER_TRAVEL_M, make_hand_observations
from jointloop.tasks.manipulation.hand_rewards import arm_effort, arm_speed, near_end_stop
from jointloop.tasks.manipulation.reach import JOINT_SENSOR_NOISE
from jointloop.tasks.robot_checks import require_default_structure
from jointloop.utils.arrays import Vector

FINGER_LINKS = ("fr3_leftfinger", "fr3_rightfinger")
POSE_ABOVE_TABLE = (0.0, 0.0, 0.0, -2.25, 0.0, 2.25, 0.785, FINGER_TRAVEL_M)
TABLE = SceneObject("table", (0.55, 0, -0.05), (Shape((0.45, 0.6, 0.05)),), friction=0.25)
SCRIPTED_EXPERT = ScriptedExpert(
    "expert_action", ActionSpace(name="velocity", kd=(50.0, 50.0, 40.0, 40.0, 10.0, 10.0, 6.0), scale=(1.0,))
)
"""The expert of a task with the term `expert_action`: the arm's joint velocities, and a positive value to open."""


def make_pose_sampler(name: str, low: Vector, high: Vector) -> Callable[[np.random.Generator, int], InitialStates]:
    """Return a sampler that starts the object `name` at rest, with (x, y, z, yaw) uniform from `low` to `high`."""

    def sample_initial_states(rng: np.random.Generator, num_envs: int) -> InitialStates:
        x, y, z, yaw = rng.uniform(low, high, (num_envs, 4)).T
        zeros = np.zeros(num_envs)
        poses = np.column_stack([x, y, z, np.cos(yaw / 2), zeros, zeros, np.sin(yaw / 2)])
        return {name: (poses, np.zeros((num_envs, 6)))}

    return sample_initial_states


def make_hand_task(
    name: str,
    *,
    scene: SceneConfig,
    observation_terms: tuple[ObservationTerm, ...],
    observations: tuple[Feature, ...],
    shaping: Mapping[Term, float],
    figures: tuple[Term, ...],
    training_steps: int,
    **task_fields: Any,
) -> Task:
    """Return a task that manipulates the first movable object of `scene`.

    `observation_terms`, `observations` and `shaping` extend the shared ones. `figures` are evaluated at the last step.
    """
    pose_input = make_object_pose_input(scene.movable_object_names[0])
    noise = JOINT_SENSOR_NOISE | {pose_input.name: 0.001}
    arm_columns = tuple(range(FINGER_INDEX))
    return Task(
        name=name,
        robot="fr3-hand",
        rate_hz=50,
        fidelity=Fidelity(physics_hz=200, all_collisions=False),
        scene=scene,
        inputs=(pose_input,),
        observations=(
            Feature("joint_pos", 0.5, columns=arm_columns),
            Feature("joint_vel", 0.5, columns=arm_columns),
            Feature("gripper_opening", 2.0),
            Feature("tool_position_error", 3.0),
            Feature("tool_position_error_fine", 1.0),
            Feature("approach_joint_vel", 1.0),
            *observations,
        ),
        observation_terms=(*make_hand_observations(pose_input.name), *observation_terms),
        action=ActionSpace(name="delta-position-one-step", scale=(0.1,)),
        action_terms=(GRIPPER_ACTION,),
        action_limit=2.0,
        floored=False,
        shaping={arm_effort: -3.0, arm_speed: -0.1, near_end_stop: -1.0, **shaping},
        randomisation=Randomisation(delay_s=(0, 0.01), start_pose=(-0.125, 0.125), noise=noise),
        trial=Randomisation(delay_s=(0.004, 0.004), start_pose=(-0.125, 0.125), noise=noise),
        evaluator=Evaluator(final_metrics=tuple(map(get_term_name, figures))),
        figures=figures,
        robot_adapter=require_default_structure,
        ppo=Ppo(
            worlds=256,
            horizon=24,
            epochs=4,
            minibatches=4,
            gamma=0.97,
            gae_lambda=0.9,
            kl_target=0.025,
            hidden=(96, 96),
            activation="elu",
            initial_std=0.4,
            entropy=0.0,
            steps=training_steps,
            learning_rate=2e-3,
            anneal=0.2,
            reward_scale=0.1,
        ),
        **task_fields,
    )
