"""The periodic clock that gaits and excitation tables run on."""

import numpy as np

from jointloop.policy.context import ObservationContext
from jointloop.policy.observations import ObservationTerm, Tensor
from jointloop.symbolic.ops import norm
from jointloop.utils.arrays import Vector

FULL_ACTIVITY_COMMAND = 0.1
"""The norm of the velocity command from which a gait runs at its full amplitude."""
CLOCK_SIGNS = (-1, -1)
"""The mirror of the clock's sine and cosine. A mirrored gait is the same gait, half a period later."""


def advance_phase(context: ObservationContext, frequency_hz: float) -> Tensor:
    """Return the clock's phase, from 0 to 1, and advance it by one step. An episode starts at phase 0."""
    phase = context.get_state("phase", 1)
    next_phase = phase + frequency_hz / context.rate_hz
    context.set_state("phase", next_phase - np.floor(next_phase))
    return phase


def make_phase_term(frequency_hz: float) -> ObservationTerm:
    """Return the term `phase` of a clock with a fixed frequency."""
    return ObservationTerm("phase", lambda context: advance_phase(context, frequency_hz), size=1)


def compute_sine_waves(phase: Tensor, offsets: Vector) -> Tensor:
    """Return one sine of `phase` for each offset. The phase and the offsets are in periods."""
    return np.sin((phase + np.array(offsets)) * (2 * np.pi))


def compute_clock(phase: Tensor, activity: Tensor) -> Tensor:
    """Return the sine and the cosine of `phase`, scaled by `activity`."""
    return compute_sine_waves(phase, (0.0, 0.25)) * activity


def compute_command_activity(command: Tensor) -> Tensor:
    """Return the norm of the velocity in `command` over `FULL_ACTIVITY_COMMAND`. The caller limits it to 1."""
    return norm(command[:, :3]) * (1 / FULL_ACTIVITY_COMMAND)
