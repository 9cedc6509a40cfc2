"""Split a recording into windows, each of which is simulated in open loop from its own measured initial state."""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

from jointloop.errors import InputError
from jointloop.recording.series import Recording, Series, strip_directories
from jointloop.recording.state_checks import fit_velocity_model
from jointloop.utils.arrays import Array

MAX_DELAY_S = 0.1
"""The largest target delay that a fit can represent."""
_MAX_WINDOW_S = 4.5
_MIN_WINDOW_S = 0.3
_MIN_SAMPLE_COUNT = 8
_MIN_MOTION_RAD = 2e-3
_MIN_GAP_S = 0.03
_MAX_REPEAT_S = 0.06
_MAX_LOST_FRACTION = 0.03
_MIN_LOST_PERIOD_S = 0.005
"""Single lost targets below that fraction, or at a shorter period than this, change an armature by under about 10 %."""
_MIN_START_SPEED = 0.05
_MIN_START_SPEED_FRACTION = 0.5
"""A joint starts in motion if its speed exceeds both thresholds: in rad/s, and as a fraction of its RMS speed."""

_Interval = tuple[float, float]


@dataclass(frozen=True)
class Window:
    """A part of a recording without gaps, at the commanded gains `kp` and `kd`. `q` and `dq` are [sample, joint]."""

    kp: Array
    kd: Array
    time: Array
    """The sample times in seconds, starting at 0."""
    q: Array
    dq: Array
    has_measured_velocity: bool
    """If false, `dq` is the derivative of `q`, and does not enter the cost."""
    targets: Series
    fit_mask: Array
    """True for the samples that are fitted. The others are held out for validation."""

    @cached_property
    def initial_state(self) -> Array:
        """The rows q and dq at time 0. If samples are dense, a regression over the first 20 ms removes their noise."""
        is_early = self.time < 0.02
        if is_early.sum() < _MIN_SAMPLE_COUNT:
            return np.array([self.q[0], self.dq[0]])
        time = self.time[is_early, None]
        acceleration, dq = np.polyfit(time[:, 0], self.dq[is_early], 1)
        q = (self.q[is_early] - dq * time - acceleration * time**2 / 2).mean(axis=0)
        return np.array([q, dq])

    @property
    def states(self) -> Array:
        """The recorded states as [sample, position or velocity, joint]."""
        return np.stack([self.q, self.dq], axis=1)

    @property
    def has_motion(self) -> bool:
        """Whether any joint moves together with its target."""
        target_moves = np.ptp(self.targets.position, axis=0) > _MIN_MOTION_RAD
        joint_moves = np.ptp(self.q, axis=0) > _MIN_MOTION_RAD
        return bool((target_moves & joint_moves).any())


def split_into_windows(
    recording: Recording, kp: Array, kd: Array, held_out_range: tuple[float, float] | None
) -> tuple[list[Window], list[str]]:
    """Return the windows of `recording`, and notes on the data that are not used.

    `held_out_range` is the start and end of each window's validation samples, as fractions of its duration.
    """
    source = recording.source
    targets = recording.targets
    notes = [*recording.notes]
    states = _drop_repeated_states(recording.states, notes)
    states = _drop_distorted_velocities(states, notes)
    if len(states.time) < 3 or targets.time[0] >= states.time[-1] or targets.time[-1] < states.time[0]:
        raise InputError(f"the states and the targets in {source} share no time; stamp both with one clock")

    gaps = [(states.time[row], states.time[row + 1]) for row in _find_gap_rows(states.time)]
    first_usable_s = targets.time[0]
    if not recording.is_from_bridge:
        _check_single_losses(targets, source)
        gaps += _find_lost_target_intervals(targets, states.time[-1])
        if _starts_in_motion(states, first_usable_s):
            first_usable_s += MAX_DELAY_S  # until then, a target from before the recording may act on the joints

    windows = []
    used_duration_s = 0.0
    total_duration_s = 0.0
    skipped_gaps = set()
    for start_s, end_s in recording.intervals:
        start_s = max(start_s, states.time[0])
        end_s = min(end_s, states.time[-1] + 1e-6)
        total_duration_s += end_s - start_s
        start_s = max(start_s, first_usable_s)
        inner_gaps = sorted(gap for gap in gaps if start_s < gap[1] and gap[0] < end_s)
        skipped_gaps.update(inner_gaps)
        for window_start_s, window_end_s in _split_interval(start_s, end_s, inner_gaps):
            window_states = states.select_interval(window_start_s, window_end_s)
            if len(window_states.time) >= _MIN_SAMPLE_COUNT:
                windows.append(_build_window(window_states, targets, kp, kd, held_out_range))
                used_duration_s += window_end_s - window_start_s
    if not windows:
        raise InputError(f"{source} has no interval of {_MIN_WINDOW_S:g} s without a gap")
    if not any(window.has_motion for window in windows):
        raise InputError(
            f"{source} has no motion: no joint and its target both move by {1000 * _MIN_MOTION_RAD:g} mrad"
        )

    usage = f"{used_duration_s:.1f} of {total_duration_s:.1f} s are used"
    if skipped_gaps:
        notes.append(f"skipped {len(skipped_gaps)} {'gap' if len(skipped_gaps) == 1 else 'gaps'}; {usage}")
    elif used_duration_s < 0.98 * total_duration_s:
        notes.append(f"skipped the states that have no target; {usage}")
    if recording.states.velocity is None:
        notes.append("it has no velocities, so only positions are fitted")
    return windows, [f"{strip_directories(source)}: {note}" for note in notes]


def _split_interval(start_s: float, end_s: float, gaps: list[_Interval]) -> list[_Interval]:
    """Divide each part between the sorted `gaps` into equal windows of at most `_MAX_WINDOW_S`."""
    intervals: list[_Interval] = []
    for gap_start_s, gap_end_s in [*gaps, (end_s, end_s)]:
        duration_s = gap_start_s - start_s
        if duration_s >= _MIN_WINDOW_S:
            window_count = int(np.ceil(duration_s / _MAX_WINDOW_S))
            intervals += pairwise(np.linspace(start_s, gap_start_s + 1e-9, window_count + 1))
        start_s = max(start_s, gap_end_s)
    return intervals


def _drop_distorted_velocities(states: Series, notes: list[str]) -> Series:
    if states.velocity is None or len(states.time) < _MIN_SAMPLE_COUNT:
        return states
    models = []
    for position, velocity in zip(states.position.T, states.velocity.T, strict=True):
        if np.ptp(position) > 10 * _MIN_MOTION_RAD and (model := fit_velocity_model(states.time, position, velocity)):
            models.append(model)
    is_noise = bool(models) and all(model.explained_fraction < 0.5 for model in models)
    if not (is_noise or any(model.is_distorted for model in models)):
        return states
    notes.append("the velocities are filtered, scaled or mostly noise, so only positions are fitted")
    return Series(states.time, states.position)


def _drop_repeated_states(states: Series, notes: list[str]) -> Series:
    """Keep only new measurements, if a logger wrote each of them several times under later stamps.

    Such repeats would add to the fitted delay. A robot at rest also repeats its state, but for longer.
    """
    values = states.position if states.velocity is None else np.hstack([states.position, states.velocity])
    is_new = np.r_[True, np.diff(values, axis=0).any(axis=1)]
    run_durations_s = np.diff(states.time[is_new], append=states.time[-1])
    is_kept = is_new | (run_durations_s[np.cumsum(is_new) - 1] > _MAX_REPEAT_S)
    if is_kept.mean() > 0.7:
        return states
    notes.append("most states repeat the previous one, so only the first of each run is used")
    return states.select_rows(is_kept)


def _find_gap_rows(time: Array) -> Array:
    """Return the index of the last sample before each gap."""
    periods_s = np.diff(time)
    return np.flatnonzero(periods_s > max(_MIN_GAP_S, 2.5 * np.median(periods_s)))


def _find_lost_target_intervals(targets: Series, end_s: float) -> list[_Interval]:
    """Return the pauses in a stream of targets that was changing steadily on both sides. Other pauses are holds.

    Each interval lasts `MAX_DELAY_S` longer than its pause, since a lost target may act on the joints for that long.
    """
    time = np.append(targets.time, max(end_s, targets.time[-1]))
    is_changing = np.r_[False, np.diff(targets.position, axis=0).any(axis=1), True, True]
    return [
        (time[row], time[row + 1] + MAX_DELAY_S)
        for row in _find_gap_rows(time)
        if row > 2 and is_changing[row - 2 : row + 3].all()
    ]


def _check_single_losses(targets: Series, source: str) -> None:
    """Refuse a regular stream of changing targets that lacks too many single messages to skip each as a gap."""
    intervals_s = np.diff(targets.time)[np.diff(targets.position, axis=0).any(axis=1)]
    if len(intervals_s) < 50:
        return
    period_s = float(np.median(intervals_s))
    if period_s < _MIN_LOST_PERIOD_S:
        return
    period_counts = intervals_s / period_s
    is_on_grid = np.abs(period_counts - np.rint(period_counts)) < 0.15
    lost_fraction = (is_on_grid & (np.rint(period_counts) == 2)).mean()
    if is_on_grid.mean() > 0.9 and lost_fraction > _MAX_LOST_FRACTION:  # jitter alone also gives long intervals
        raise InputError(
            f"{source}: about {100 * lost_fraction:.0f} % of the targets are missing from their {1 / period_s:.0f} Hz "
            "stream, and the recording cannot show whether the robot received them; record the targets with reliable "
            "QoS, or repeat a target wherever it was held"
        )


def _starts_in_motion(states: Series, start_s: float) -> bool:
    """Return whether a joint already moves at `start_s`, as when the recorder was started after the motion."""
    first_states = states.select_interval(start_s, start_s + _MAX_WINDOW_S)
    if len(first_states.time) < _MIN_SAMPLE_COUNT:
        return False
    velocity = first_states.velocity
    if velocity is None:
        velocity = _estimate_velocity(first_states.time - first_states.time[0], first_states.position)
    rms_speeds = np.sqrt(np.square(velocity).mean(axis=0))
    return bool((np.abs(velocity[0]) > np.maximum(_MIN_START_SPEED, _MIN_START_SPEED_FRACTION * rms_speeds)).any())


def _build_window(
    states: Series, targets: Series, kp: Array, kd: Array, held_out_range: tuple[float, float] | None
) -> Window:
    start_s = states.time[0]
    time = states.time - start_s
    # Targets from before the window act on it through the delay.
    first_row = max(0, int(np.searchsorted(targets.time, start_s - 2 * MAX_DELAY_S, "right")) - 1)
    targets = targets.select_interval(targets.time[first_row], states.time[-1] + 1e-9)
    fit_mask = np.ones(len(time), bool)
    if held_out_range is not None:
        fit_mask = (time < held_out_range[0] * time[-1]) | (time > held_out_range[1] * time[-1])
    return Window(
        kp=kp,
        kd=kd,
        time=time,
        q=states.position,
        dq=_estimate_velocity(time, states.position) if states.velocity is None else states.velocity,
        has_measured_velocity=states.velocity is not None,
        targets=Series(targets.time - start_s, targets.position),
        fit_mask=fit_mask,
    )


def _estimate_velocity(time: Array, q: Array) -> Array:
    """Return central differences over 20 ms. At a high rate, those of adjacent samples would be mostly noise."""
    half_width = max(1, round(0.01 / np.median(np.diff(time))))
    rows = np.arange(len(time))
    earlier_rows = np.maximum(rows - half_width, 0)
    later_rows = np.minimum(rows + half_width, len(time) - 1)
    velocity: Array = (q[later_rows] - q[earlier_rows]) / (time[later_rows] - time[earlier_rows])[:, None]
    # The simulation starts from the first velocities, and a one-sided difference would give those of a later time.
    sample_count = max(4, int(np.searchsorted(time, 0.04)))
    half_acceleration, initial_velocity, _ = np.polyfit(time[:sample_count], q[:sample_count], 2)
    velocity[:half_width] = initial_velocity + 2 * half_acceleration * time[:half_width, None]
    return velocity
