"""The observation terms of a robot that balances on one axle."""

from jointloop.envs.mdp.observations import LIN_VEL_ERROR
from jointloop.kinematics.wheels import Axle, find_axle
from jointloop.policy.context import ObservationContext
from jointloop.policy.observations import ObservationTerm, Tensor

_INTEGRAL_LIMIT_M = 0.6
_INTEGRAND_LIMIT_M_S = 0.15  # keeps a change of speed from winding up the integral


def _find_robot_axle(context: ObservationContext) -> Axle:
    return find_axle(context.robot)


def _compute_wheel_odometry(context: ObservationContext) -> Tensor:
    """Return the forward velocity of the axle, in m/s. The encoders measure relative to the pitching base."""
    axle = context.get_constant(_find_robot_axle)
    mean_wheel_speed = context.get("joint_vel") @ (axle.signs[:, None] / 2)
    pitch_rate = context.get("ang_vel")[:, 1:2]
    return (mean_wheel_speed + pitch_rate) * axle.radius


def _compute_forward_velocity_error(context: ObservationContext) -> Tensor:
    return context.get("command")[:, :1] - context.get("odometry")


def _integrate_velocity_error(context: ObservationContext) -> Tensor:
    """Return the integral of `forward_velocity_error` up to the previous step, in m."""
    integral = context.get_state("velocity_error_integral", 1)
    error = context.get("forward_velocity_error").clip(-_INTEGRAND_LIMIT_M_S, _INTEGRAND_LIMIT_M_S)
    next_integral = integral + error * (1 / context.rate_hz)
    context.set_state("velocity_error_integral", next_integral.clip(-_INTEGRAL_LIMIT_M, _INTEGRAL_LIMIT_M))
    return integral


AXLE_OBSERVATIONS = (
    ObservationTerm("odometry", _compute_wheel_odometry, size=1, mirror=(1,)),
    ObservationTerm("forward_velocity_error", _compute_forward_velocity_error, size=1, mirror=(1,)),
    ObservationTerm("velocity_error_integral", _integrate_velocity_error, size=1, mirror=(1,)),
    LIN_VEL_ERROR,
)
