"""An additional reward term for a built-in task: a penalty on the Go1's motor heat.

jointloop train examples/own_reward.py --out runs/frugal
jointloop eval runs/frugal --task examples/own_reward.py
"""

from dataclasses import replace

from jointloop.api import Array, Step, find_task


def heat(step: Step) -> Array:
    """Return one value for each environment. Copper losses are proportional to the squared torque."""
    return (step.now.torque**2).sum(axis=1)


WALK = find_task("go1-walk")
TASK = replace(WALK, name="go1-frugal", rewards={**WALK.rewards, heat: -0.002}, thorough=None)
