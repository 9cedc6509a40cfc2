"""The public Python interface, which `docs/reference/api.md` describes. The names in other modules may change.

Each name is imported on first use. A driver's module is imported in the control loop's process, which has no simulator
and no inference, and a task's file must load without torch.
"""

import ast
import functools
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from jointloop.control.action_space import ActionSpace
    from jointloop.control.balance import WheelBalanceController
    from jointloop.control.cycle_data import CycleData
    from jointloop.control.law import JointControlLaw, compute_pd_targets, compute_pd_torque
    from jointloop.drivers.interface import ControlLoopConfig, Driver, Request, RobotFault
    from jointloop.drivers.simulated.mujoco_driver import MujocoDriver
    from jointloop.envs.algorithm_config import AlgorithmConfig, Ppo
    from jointloop.envs.collisions import build_task_collision_model
    from jointloop.envs.evaluator import Criterion, EpisodeStatistics, Evaluator, MetricAccumulator, Metrics
    from jointloop.envs.mdp.commands import Commands, CommandTerm
    from jointloop.envs.mdp.curriculum import CurriculumTerm
    from jointloop.envs.mdp.events import Event, EventTerm, InitialState
    from jointloop.envs.mdp.observations import LIN_VEL_ERROR, get_velocity_command
    from jointloop.envs.mdp.randomization import Randomisation
    from jointloop.envs.mdp.reward_term import RewardTerm
    from jointloop.envs.runtime import TaskRuntime
    from jointloop.envs.setup import Setup
    from jointloop.envs.step import Step, Term, sum_squares
    from jointloop.envs.symmetry import mirror_feet
    from jointloop.envs.task import ScriptedExpert, Task
    from jointloop.envs.term_names import get_term_name, named_term
    from jointloop.envs.vector_env import BaseVectorEnv, Env, VectorEnv
    from jointloop.envs.velocity_evaluator import VelocityEvaluator, get_settling_steps
    from jointloop.errors import InputError, JointloopError
    from jointloop.evaluation.evaluate import evaluate
    from jointloop.kinematics.chain import KinematicChain, TipPose
    from jointloop.kinematics.dynamics import compute_effective_inertia
    from jointloop.kinematics.gravity import GRAVITY_M_S2, compute_gravity_torque
    from jointloop.kinematics.wheels import Axle, WheelGeometry, find_axle, find_wheels
    from jointloop.learn.algorithm import Actor, Algorithm
    from jointloop.learn.train import train
    from jointloop.model.fit import Fit, load_fit
    from jointloop.model.robot import Robot, load_robot
    from jointloop.policy import clock
    from jointloop.policy.actions import GRIPPER_ACTION, ActionTerm, make_residual_action
    from jointloop.policy.context import ObservationContext
    from jointloop.policy.file import Policy, load_policy
    from jointloop.policy.inputs import InputSpec, make_object_pose_input
    from jointloop.policy.metadata import VELOCITY_COMMAND_SIGNS, get_range_bounds
    from jointloop.policy.mirror import ANGULAR_SIGNS, LINEAR_SIGNS, mirror_joints
    from jointloop.policy.observations import Feature, ObservationTerm, Tensor, apply_low_pass_filter
    from jointloop.sim.actuator_delay import ActuatorDelayModel, detect_divergence
    from jointloop.sim.interface import BaseState, DomainParameters, Fidelity, Simulator, State
    from jointloop.sim.mujoco.kinematics import Stance, compute_stance
    from jointloop.sim.mujoco.plant import MujocoPlant
    from jointloop.sim.mujoco.simulator import MujocoSimulator
    from jointloop.sim.plant import Plant
    from jointloop.sim.scene import EMPTY_SCENE, InitialStates, SceneConfig, SceneObject, Shape
    from jointloop.symbolic import ops
    from jointloop.symbolic.graph import Symbol
    from jointloop.symbolic.rotations import (
        compute_euler_angles,
        compute_projected_gravity,
        quat_apply,
        quat_apply_inverse,
    )
    from jointloop.sysid.fit import fit_recordings
    from jointloop.tasks import terms
    from jointloop.tasks.registry import find_task
    from jointloop.tasks.setup_factory import make_setup
    from jointloop.urdf_import.importer import propose
    from jointloop.urdf_import.robot_file import write_proposal
    from jointloop.utils.arrays import Array, Vector, to_vector
    from jointloop.utils.config import FrozenConfig

__all__ = [
    "ANGULAR_SIGNS", "EMPTY_SCENE", "GRAVITY_M_S2", "GRIPPER_ACTION", "LINEAR_SIGNS", "LIN_VEL_ERROR",
    "VELOCITY_COMMAND_SIGNS", "ActionSpace", "ActionTerm", "Actor", "ActuatorDelayModel", "Algorithm",
    "AlgorithmConfig", "Array", "Axle", "BaseState", "BaseVectorEnv", "CommandTerm", "Commands", "ControlLoopConfig",
    "Criterion", "CurriculumTerm", "CycleData", "DomainParameters", "Driver", "Env", "EpisodeStatistics", "Evaluator",
    "Event", "EventTerm", "Feature", "Fidelity", "Fit", "FrozenConfig", "InitialState", "InitialStates", "InputError",
    "InputSpec", "JointControlLaw", "JointloopError", "KinematicChain", "MetricAccumulator", "Metrics", "MujocoDriver",
    "MujocoPlant", "MujocoSimulator", "ObservationContext", "ObservationTerm", "Plant", "Policy", "Ppo",
    "Randomisation", "Request", "RewardTerm", "Robot", "RobotFault", "SceneConfig", "SceneObject", "ScriptedExpert",
    "Setup", "Shape", "Simulator", "Stance", "State", "Step", "Symbol", "Task", "TaskRuntime", "Tensor", "Term",
    "TipPose", "Vector", "VectorEnv", "VelocityEvaluator", "WheelBalanceController", "WheelGeometry",
    "apply_low_pass_filter", "build_task_collision_model", "clock", "compute_effective_inertia", "compute_euler_angles",
    "compute_gravity_torque", "compute_pd_targets", "compute_pd_torque", "compute_projected_gravity", "compute_stance",
    "detect_divergence", "evaluate", "find_axle", "find_task", "find_wheels", "fit_recordings", "get_range_bounds",
    "get_settling_steps", "get_term_name", "get_velocity_command", "load_fit", "load_policy", "load_robot",
    "make_object_pose_input", "make_residual_action", "make_setup", "mirror_feet", "mirror_joints", "named_term", "ops",
    "propose", "quat_apply", "quat_apply_inverse", "sum_squares", "terms", "to_vector", "train", "write_proposal",
]  # fmt: skip


@functools.cache
def _read_import_paths() -> dict[str, str]:
    """Return the dotted path of each name that this file imports, so that the list of them stands once."""
    syntax_tree = ast.parse(Path(__file__).read_bytes())
    imports = [node for node in ast.walk(syntax_tree) if isinstance(node, ast.ImportFrom)]
    return {alias.name: f"{node.module}.{alias.name}" for node in imports for alias in node.names}


def __getattr__(name: str) -> Any:
    """Import `name` from the module that defines it, and keep it for later lookups."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    module_name, _, attribute = _read_import_paths()[name].rpartition(".")
    value = getattr(__import__(module_name, fromlist=[attribute]), attribute)  # `from module import attribute`
    globals()[name] = value
    return value


def __dir__() -> list[str]:
    """Return the public names, including those that have not been imported yet."""
    return list(__all__)
