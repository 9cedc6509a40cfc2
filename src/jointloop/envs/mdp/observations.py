"""Observation terms for any task with a velocity command."""

from jointloop.policy.context import ObservationContext
from jointloop.policy.observations import ObservationTerm, Tensor


def get_velocity_command(context: ObservationContext) -> Tensor:
    """Return the axes `vx`, `vy` and `yaw_rate` of the filtered command, which may have further axes."""
    return context.get("command")[:, :3]


def _compute_lin_vel_error(context: ObservationContext) -> Tensor:
    return context.get("command")[:, :2] - context.get("lin_vel")[:, :2]


LIN_VEL_ERROR = ObservationTerm("lin_vel_error", _compute_lin_vel_error, size=2, mirror=(1, -1))
"""The commanded minus the actual planar velocity. Few robots measure `lin_vel`, so it usually serves the critic."""
