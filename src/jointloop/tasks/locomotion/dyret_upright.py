"""`dyret-upright`: equation 4.3 of the DyRET thesis."""

from jointloop.tasks import terms
from jointloop.tasks.locomotion import dyret_thesis as thesis

_MIN_HEIGHT_M = 0.35

TASK = thesis.make_thesis_task(
    "dyret-upright",
    rewards_per_step={
        thesis.forward_speed: 1.0,
        thesis.sideways_speed: -thesis.C_V,
        thesis.contact_force: -thesis.C_CONTACT,
        thesis.control: -thesis.C_CTRL,
    },
    # On the equation alone, training converges to a single dive forward.
    shaping_per_step={terms.alive: 0.5},
    terminations=(thesis.tilt_limit_exceeded, thesis.make_height_termination(_MIN_HEIGHT_M)),
)
