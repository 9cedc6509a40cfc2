"""The settings of a periodic gait, which a task holds in `parameters["gait"]`."""

from pydantic import NonNegativeFloat, PositiveFloat

from jointloop.control.law import JointControlLaw
from jointloop.envs.task import Task
from jointloop.model.robot import Robot
from jointloop.tasks.robot_checks import require_feet
from jointloop.utils.arrays import Vector
from jointloop.utils.config import FrozenConfig

REFLEX_SPEED_M_S = 0.2
"""With `Gait.reflex`, the gait fades in between this speed of the base and twice that."""


class Gait(FrozenConfig):
    """A contact schedule in which each foot is in stance during the first half of its own phase."""

    frequency_hz: PositiveFloat
    swing_height_m: PositiveFloat
    trunk_height_m: PositiveFloat | None = None
    """The desired height of the base. The default is that of the robot's default pose."""
    offsets: Vector = (0.0, 0.5, 0.5, 0.0)
    """The phase offset of each foot, in periods and in the order of the robot's `feet`. The default is a trot."""
    soft: bool = False
    """Whether the swing height is a squared half sine, so that lift-off and touchdown have no vertical speed."""
    prior_lead_s: float | None = None
    """The time by which the gait prior leads the clock, to offset the actuators' lag. None disables the prior."""
    feedback: NonNegativeFloat = 0.0
    """The proportional gain from the estimated base velocity error to the gait prior's commanded velocity."""
    reflex: bool = False
    """Whether the gait prior also runs at a zero command while the leg odometry detects a push."""

    def has_prior(self, law: JointControlLaw) -> bool:
        """Return whether the gait prior is enabled and applies to `law`, whose actions must be absolute positions."""
        return self.prior_lead_s is not None and not law.is_multi_step and bool((law.c1 < 0).all())


def require_gait_feet(task: Task, robot: Robot) -> Task:
    """Require a floating base, and one foot for each of the gait's `offsets`."""
    return require_feet(task, robot, len(task.get_parameters(Gait).offsets))
