"""Playback of a bag in the viewer."""

from pathlib import Path

from jointloop.model.robot import Robot
from jointloop.recording.playback import read_playback_data
from jointloop.recording.series import check_position_range
from jointloop.viewer.frame_source import FrameSource, ViewerFrame

_TIME_SLIDER = "time, s"


class BagSource(FrameSource):
    """The frames of a bag, in a loop. A slider seeks to any time."""

    def __init__(
        self, robot: Robot, bag: Path, state_topic: str | None = None, target_topic: str | None = None
    ) -> None:
        super().__init__(robot)
        self._playback = read_playback_data(bag, robot.joints, self.step_s, state_topic, target_topic)
        states = self._playback.states
        check_position_range(str(bag), states.position[:, : len(robot.joints)], robot)
        self.duration_s = max(float(states.time[-1]), self.step_s)
        self.slider_ranges[_TIME_SLIDER] = (0.0, self.duration_s)
        self.slider_values[_TIME_SLIDER] = 0.0

    def read_frame(self) -> ViewerFrame:
        time_s = self.slider_values[_TIME_SLIDER]
        next_time_s = time_s + self.step_s
        self.slider_values[_TIME_SLIDER] = next_time_s if next_time_s <= self.duration_s else 0.0
        state, targets, quaternion, mode = self._playback.get_sample(time_s)
        status = f"{time_s:.1f} s, {mode}" if mode else f"{time_s:.1f} s"
        return self.make_frame_from_sensors(time_s, state, targets, quaternion, status)
