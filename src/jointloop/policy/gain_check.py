"""A check that a policy was trained with the PD gains that the user expects to deploy."""

from jointloop.errors import InputError
from jointloop.policy.file import Policy


def check_policy_gains(policy: Policy, kp: tuple[float, ...] | None, kd: tuple[float, ...] | None) -> None:
    """Raise an `InputError` unless `policy` has the given gains. Each is one value, one per joint, or None for any."""
    for name, expected in (("kp", kp), ("kd", kd)):
        actual = policy.meta.law[name]
        if expected and actual not in (expected, expected * len(actual)):
            raise InputError(
                f"{policy.source} was trained with {name} {_format_gains(actual)} and runs with no other gains; "
                f"for {name} {_format_gains(expected)}, train a policy with that value"
            )


def _format_gains(gains: tuple[float, ...]) -> str:
    return ",".join(f"{gain:g}" for gain in gains)
