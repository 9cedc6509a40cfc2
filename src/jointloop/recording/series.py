"""Time series of joint values, and the recording that pairs measured states with position targets."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from jointloop.errors import InputError, join_names
from jointloop.model.robot import Robot
from jointloop.recording.bag_writer import METADATA_FILE_NAME
from jointloop.utils.arrays import Array

MAX_SAMPLE_COUNT = 8_000_000
"""The limit for one topic or CSV file, which is over two hours at 1 kHz."""
_MAX_BACKWARD_STEP_S = 0.5
_MAX_RANGE_EXCESS_RAD = 0.3


@dataclass(frozen=True)
class Series:
    """Samples of one signal. `position` and `velocity` are [sample, column], usually with one column per joint."""

    time: Array
    """The sample times in seconds, strictly increasing."""
    position: Array
    velocity: Array | None = None

    def select_rows(self, rows: slice | Array) -> "Series":
        """Return the samples that `rows` selects, which is a slice, a mask or an array of indices."""
        velocity = None if self.velocity is None else self.velocity[rows]
        return Series(self.time[rows], self.position[rows], velocity)

    def select_interval(self, start_s: float, end_s: float) -> "Series":
        """Return the samples with `start_s <= time < end_s`."""
        return self.select_rows(slice(*np.searchsorted(self.time, (start_s, end_s))))

    def interpolate_linear(self, time: Array) -> Array:
        """Return `position` at `time`, interpolated linearly."""
        return np.column_stack([np.interp(time, self.time, column) for column in self.position.T])

    def interpolate_hold(self, time: Array) -> Array:
        """Return `position` at `time` under a zero-order hold. The first sample also applies before its time."""
        return self.position[np.maximum(np.searchsorted(self.time, time, "right") - 1, 0)]


@dataclass(frozen=True)
class Recording:
    """The states and targets of a robot under position control. Each target holds until the next one."""

    source: str
    states: Series
    targets: Series
    gains: tuple[Array, Array] | None = None
    """The commanded kp and kd, if the recording stores them."""
    intervals: tuple[tuple[float, float], ...] = ((-np.inf, np.inf),)
    """The start and end, in seconds, of each interval in which `gains` were in effect."""
    is_from_bridge: bool = False
    """Whether the bridge wrote the recording. If so, no target was lost, however long one holds."""
    notes: list[str] = field(default_factory=list)
    topics: dict[str, str] = field(default_factory=dict)
    """For a bag, the topic that was read for each signal, such as `state` and `target`."""


def describe_topics(topics: Mapping[str, str]) -> str:
    """Return a line for the terminal that says which topic was read for each signal."""
    return "topics used: " + join_names(f"{topic} ({signal})" for signal, topic in topics.items())


def strip_directories(source: str | Path) -> str:
    """Return the name of a recording as results store it. Results are shared, so it has no parent directories."""
    path = Path(os.path.abspath(source))
    return path.parent.name if path.name == METADATA_FILE_NAME else path.name


def check_position_range(source: str, q: Array, robot: Robot) -> None:
    """Raise `InputError` if the [sample, joint] positions `q` are far outside the joint limits of `robot`."""
    excess = np.maximum(q.max(axis=0) - robot.limit("upper"), robot.limit("lower") - q.min(axis=0))
    if excess.max() > _MAX_RANGE_EXCESS_RAD:
        joint = robot.joints[excess.argmax()]
        raise InputError(
            f"{source}: the position of {joint} is {excess.max():.3g} beyond its range; angles must be in radians"
        )


def clean_samples(name: str, time: Array, position: Array, velocity: Array | None, notes: list[str]) -> Series:
    """Return the finite samples in the order of time, with one for each time, and append to `notes` what is dropped.

    Velocities that are all zero or partly missing are dropped. Messages refer to the signal as `name`.
    """
    backward_step_s = -np.diff(time[np.isfinite(time)]).min(initial=0.0)
    if backward_step_s > _MAX_BACKWARD_STEP_S:
        raise InputError(f"the time of {name} jumps back by {backward_step_s:.3g} s; split the recording there")
    if velocity is not None and not np.nan_to_num(velocity).any():
        velocity = None
    is_finite = np.isfinite(position).all(axis=1) & np.isfinite(time)
    if velocity is not None and not np.isfinite(velocity[is_finite]).all():
        notes.append(f"{name} lacks some velocities, so only positions are used")
        velocity = None
    if not is_finite.any():
        raise InputError(f"no sample of {name} has a finite value for every joint")
    if not is_finite.all():
        notes.append(f"{np.count_nonzero(~is_finite)} samples of {name} are not finite, and are dropped")

    series = Series(time, position, velocity)
    if is_finite.all() and (np.diff(time) > 0).all():
        return series
    rows = np.flatnonzero(is_finite)[::-1]  # reversed, so that the last of several samples with one stamp is kept
    rows = rows[np.unique(time[rows], return_index=True)[1]]
    if len(rows) < is_finite.sum() / 2:
        raise InputError(
            f"most samples of {name} repeat a time stamp: {is_finite.sum()} samples have {len(rows)} distinct stamps"
        )
    return series.select_rows(rows)
