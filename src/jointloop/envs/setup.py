"""A task with its robot, action space, rates and simulator chosen."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from pydantic import Field

from jointloop.control.action_space import ActionSpace
from jointloop.control.law import JointControlLaw
from jointloop.envs.task import Task
from jointloop.errors import InputError, join_names
from jointloop.model.fit import Fit
from jointloop.model.robot import Robot
from jointloop.policy.exporter import export_policy
from jointloop.policy.file import Policy
from jointloop.policy.inputs import SENSOR_INPUTS
from jointloop.policy.observations import Feature
from jointloop.policy.pipeline import PolicyPipeline
from jointloop.sim.registry import DEFAULT_SIMULATOR
from jointloop.symbolic.graph import Symbol
from jointloop.utils.arrays import Array, to_vector
from jointloop.utils.config import FrozenConfig


class EnvOptions(FrozenConfig):
    """A `Setup` as plain data, for a checkpoint or another process. The field names are stored keys."""

    task: str
    action: ActionSpace
    rate_hz: float
    control_hz: float
    physics_hz: float
    robot: Robot
    fit: Fit | None = None
    randomise: bool = False
    sim: str = DEFAULT_SIMULATOR
    weights: dict[str, float] = Field(default_factory=dict)
    thorough: bool = False

    def list_differences(self, other: "EnvOptions") -> list[str]:
        """Return the names of the fields that both objects have, and whose values differ."""
        other_values = other.model_dump()
        return [key for key, value in self.model_dump().items() if other_values.get(key, value) != value]


@dataclass(frozen=True)
class Setup:
    """Everything that an environment is built from. `make_setup` returns one."""

    task: Task
    robot: Robot
    action: ActionSpace
    control_hz: float
    fit: Fit | None = None
    """The fit with which `robot` was calibrated."""
    randomise: bool = False
    """Whether `task` has wider ranges for the parameters that a fit identifies."""
    sim: str = DEFAULT_SIMULATOR
    weights: Mapping[str, float] = field(default_factory=dict)
    """Reward weight overrides by term name, already applied to `task`."""
    thorough: bool = False

    @cached_property
    def options(self) -> EnvOptions:
        """The setup as plain data."""
        task_options = {
            "task": self.task.name,
            "rate_hz": self.task.rate_hz,
            "physics_hz": self.task.fidelity.physics_hz,
        }
        other_options = {key: getattr(self, key) for key in EnvOptions.model_fields if key not in task_options}
        return EnvOptions.parse(task_options | other_options, "the setup")

    @cached_property
    def law(self) -> JointControlLaw:
        """The joint law of the action space on this robot."""
        return self.action.build_law(self.robot)

    @cached_property
    def pipeline(self) -> PolicyPipeline:
        """The task's observation and action terms, checked once on symbols."""
        task = self.task
        features = tuple(task.observations)
        if self.law.is_multi_step:
            # The network needs the integrator to know its own target. With this scale it spans about -2 to 2.
            integrator_range = (self.law.h_max - self.law.h_min).clip(1.0, None)
            features += (Feature("h", to_vector(4 / integrator_range)),)
        pipeline = PolicyPipeline(
            features,
            self.robot,
            self.law,
            task.rate_hz,
            observation_terms=tuple(task.observation_terms),
            action_terms=tuple(task.action_terms),
            inputs=task.policy_inputs,
            parameters=task.parameters,
            history=task.history,
            action_limit=task.action_limit,
            command_filter_s=task.commands.ease_s,
            command_rest=to_vector(task.commands.get_rest_values()),
        )
        pipeline.validate()
        check_sensors(task, self.robot, sorted(pipeline.used_inputs))
        return pipeline

    @property
    def command_metadata(self) -> dict[str, Any]:
        """The fields of the policy file that describe the command."""
        return self.task.commands.get_metadata(self.task, self.robot)

    def describe(self) -> dict[str, Any]:
        """Return the task's part of a run's `config.yaml`, with the scale of each observation."""
        observations = {feature.name: np.asarray(feature.scale).tolist() for feature in self.pipeline.features}
        return {"observations": observations} | self.task.describe()

    def export_policy(
        self, network: Callable[[Symbol], Symbol], original: Callable[[Array], Array], provenance: dict[str, Any]
    ) -> Policy:
        """Return the policy file for `network`. Its test vectors come from `original`, the same network on arrays."""
        return export_policy(
            self.pipeline,
            network,
            original,
            task=self.task.name,
            control_hz=self.control_hz,
            provenance=provenance,
            **self.command_metadata,
        )


def check_sensors(task: Task, robot: Robot, input_names: Iterable[str]) -> None:
    """Raise an `InputError` if `input_names` has a sensor that `robot` lacks."""
    missing_names = [name for name in input_names if name in SENSOR_INPUTS and name not in robot.sensors]
    if missing_names:
        raise InputError(
            f"{task.name} observes {join_names(missing_names)}, which is not among the sensors of {robot.name}"
        )


def make_position_action_space(law: JointControlLaw) -> ActionSpace:
    """Return the position action space with the PD gains of `law`, and with actions in radians."""
    return ActionSpace(kp=to_vector(law.kp), kd=to_vector(law.kd), scale=(1.0,))


def get_action_space(task: Task, name: str | None) -> ActionSpace:
    """Return the action space `name`. The task's gains and scale apply only to its own action space."""
    if name in (None, task.action.name):
        return task.action
    return ActionSpace.parse({"name": name}, "action")
