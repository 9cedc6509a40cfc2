"""`dyret-forward`: equation 4.1 of the DyRET thesis. It has no termination."""

import numpy as np

from jointloop.envs.step import Step
from jointloop.envs.term_names import named_term
from jointloop.tasks.locomotion import dyret_thesis as thesis
from jointloop.utils.arrays import Array


@named_term("upright_posture")
def upright_posture(step: Step) -> Array:
    """Return 1 for a level base at 90 % of the standing height or more, and 0 for one on the ground or on its side."""
    height_fraction = (step.now.position_w[:, 2] / (0.9 * step.stance.height)).clip(0, 1)
    tilt_cosine = np.maximum(-step.now.gravity_b[:, 2], 0)
    return np.square(height_fraction * tilt_cosine)


TASK = thesis.make_thesis_task(
    "dyret-forward",
    rewards_per_step={thesis.forward_speed: 1.0, thesis.sideways_speed: -thesis.C_V, thesis.control: -thesis.C_CTRL},
    # On the equation alone, PPO converges to crawling at 0.1 m/s.
    shaping_per_step={upright_posture: 1.0},
)
