"""`dyret-balance`: equation 4.2 of the DyRET thesis."""

import numpy as np

from jointloop.envs.step import Step
from jointloop.envs.term_names import named_term
from jointloop.tasks import terms
from jointloop.tasks.locomotion import dyret_thesis as thesis
from jointloop.utils.arrays import Array

_MIN_HEIGHT_M = 0.44  # unpowered, the robot rests on its knee stops at 0.42 m


@named_term("base_speed")
def base_speed(step: Step) -> Array:
    """Return the speed of the base, in m/s."""
    return np.linalg.norm(step.now.lin_vel_b, axis=1)


TASK = thesis.make_thesis_task(
    "dyret-balance",
    rewards_per_step={terms.alive: 0.5, thesis.roll_pitch_error: -thesis.C_ANGLE, thesis.control: -thesis.C_CTRL},
    # On the equation alone, a policy may drift so slowly that it falls only beyond the discount horizon.
    shaping_per_step={base_speed: -0.5, terms.pose: -0.03},
    terminations=(thesis.tilt_limit_exceeded, thesis.make_height_termination(_MIN_HEIGHT_M)),
    ppo=thesis.PPO.changed(gamma=0.98, initial_std=0.3),
)
