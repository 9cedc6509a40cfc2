"""The rollout data that a run's report displays."""

from dataclasses import dataclass

from jointloop.sim.animation import SceneAnimation
from jointloop.utils.arrays import Array

VELOCITY_LABELS = ("forward, m/s", "lateral, m/s", "yaw, rad/s")


@dataclass(frozen=True)
class TrackingTrace:
    """Commanded and achieved values over time, with one column for each of `labels`."""

    time_s: Array
    commanded: Array
    """The commands, of shape [sample, label]. The array is empty if the labels are metrics without a command."""
    achieved: Array
    """The measured values, of shape [sample, label]."""
    labels: tuple[str, ...] = VELOCITY_LABELS


@dataclass(frozen=True)
class RolloutPreview:
    """One scripted rollout of a policy."""

    tracking: TrackingTrace
    contact: Array
    """Whether each foot touches the ground, of shape [sample, foot]."""
    falls: int
    """The number of episodes that terminated during the rollout."""
    scene: SceneAnimation
