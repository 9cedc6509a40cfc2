"""Run a policy file in a task's runtime."""

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

from jointloop.policy.file import Policy
from jointloop.utils.arrays import Array

if TYPE_CHECKING:
    from jointloop.envs.runtime import StepResult, TaskRuntime


def run_rollout(
    policy: Policy, runtime: "TaskRuntime", get_command: Callable[[float], Array]
) -> Iterator["StepResult"]:
    """Reset `runtime`, and yield each step of one episode's length. `get_command` takes the time in seconds."""
    runtime.command_override = get_command(0.0)
    runtime.reset()
    memory = policy.memory(runtime.num_envs)
    for step_index in range(runtime.max_episode_steps):
        action, memory = policy(runtime.inputs, memory)
        runtime.command_override = get_command((step_index + 1) / runtime.task.rate_hz)
        result = runtime.step(action)
        memory[result.reset_env_ids] = 0
        yield result
