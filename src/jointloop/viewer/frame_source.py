"""The interface between the viewer or the video export and what they display: a simulation, a bag or a deployment."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass

from jointloop.model.robot import Robot
from jointloop.sim.mujoco.visual_model import VisualModel
from jointloop.sim.scene import EMPTY_SCENE, SceneConfig
from jointloop.utils.arrays import Array

_CIRCLE_SEGMENT_COUNT = 24


@dataclass(frozen=True)
class ViewerFrame:
    """The robot and its scene at one instant."""

    time_s: float
    poses: Array
    """The body poses, of shape [body, 7], as `VisualModel.compute_body_poses` returns them."""
    state: Array
    """The measured position, velocity and torque, of shape [3, joint]. An unknown value is NaN."""
    targets: Array
    """The target position, velocity and torque, in the same form."""
    status: str
    """One line of text that is displayed with the frame."""


class FrameSource(ABC):
    """A sequence of frames, with the sliders and buttons that control it."""

    step_s = 0.02
    """The time between two frames."""
    duration_s = 10.0
    """The default duration of a video."""
    pausable = True

    def __init__(self, robot: Robot, scene: SceneConfig = EMPTY_SCENE) -> None:
        self.robot = robot
        self.visual_model = VisualModel(robot, scene, _CIRCLE_SEGMENT_COUNT)
        self.slider_ranges: dict[str, tuple[float, float]] = {}
        self.slider_values: dict[str, float] = {}
        """The current values by slider label. Both the source and the viewer may set them."""
        self.buttons: dict[str, Callable[[], None]] = {}
        """The callbacks by button label."""

    @abstractmethod
    def read_frame(self) -> ViewerFrame:
        """Advance by `step_s`, and return the new frame."""

    def apply_scripted_input(self, time_s: float) -> None:
        """Set the sliders for the time `time_s` of a video, which has no user to move them."""

    def close(self) -> None:
        """Release the source's resources."""

    def set_slider(self, label: str, value: float) -> None:
        """Set a slider to `value`, clipped to its range."""
        low, high = self.slider_ranges[label]
        self.slider_values[label] = min(max(value, low), high)

    def make_frame_from_sensors(
        self, time_s: float, state: Array, targets: Array, quaternion: Array | None, status: str
    ) -> ViewerFrame:
        """Return a frame whose body poses are estimated from the joint positions and the IMU's `quaternion`."""
        poses = self.visual_model.estimate_body_poses(state[0], quaternion)
        return ViewerFrame(time_s, poses, state, targets, status)
