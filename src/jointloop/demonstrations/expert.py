"""A task's scripted expert, as a policy."""

from dataclasses import replace

from jointloop.envs.task import Task
from jointloop.errors import InputError
from jointloop.policy.file import Policy
from jointloop.policy.observations import Feature
from jointloop.tasks.setup_factory import make_setup

EXPERT_RATE_HZ = 500.0
_PROVENANCE_KEY = "script"


def build_expert_policy(task: Task) -> Policy:
    """Return `task.expert` as a policy at `EXPERT_RATE_HZ`, whose network passes the expert's observation through."""
    if task.expert is None:
        raise InputError(f"{task.name} has no scripted expert; give a policy")
    expert_task = replace(task, observations=(Feature(task.expert.observation),), history=1)
    setup = make_setup(expert_task, action=task.expert.action, rate_hz=EXPERT_RATE_HZ)
    return setup.export_policy(lambda values: values, lambda values: values, {_PROVENANCE_KEY: task.name})
