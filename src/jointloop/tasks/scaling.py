"""Scaling of a task's settings to another robot."""

from jointloop.envs.mdp.randomization import Randomisation


def scale_ranges(randomization: Randomisation, **factors: float) -> Randomisation:
    """Return `randomization` with each named range multiplied by its factor."""
    ranges = {}
    for name, factor in factors.items():
        low, high = getattr(randomization, name)
        ranges[name] = (low * factor, high * factor)
    return randomization.changed(**ranges)
