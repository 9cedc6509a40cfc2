"""The content of a policy file as plain data."""

from typing import Any

from jointloop.policy.file import Policy


def describe_policy(policy: Policy) -> dict[str, Any]:
    """Return what `jointloop inspect` prints for a policy."""
    description = policy.meta.model_dump(mode="json", exclude={"description", "replay"})
    for optional_key in ("command_rest", "input_timeouts_s"):
        if not description[optional_key]:
            del description[optional_key]
    if policy.robot.note:
        description["robot_note"] = policy.robot.note
    return description | {"sha256": policy.digest, "inputs": policy.inputs, "memory": policy.memory().shape[1]}
