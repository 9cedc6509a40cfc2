"""Load recordings from any supported source: a bag, a grid of bags, or a CSV file."""

from dataclasses import replace
from pathlib import Path

from jointloop.errors import InputError
from jointloop.recording.bag_loader import read_bag_joints, read_bag_recordings
from jointloop.recording.bag_reader import is_bag
from jointloop.recording.clocks import TimeSource
from jointloop.recording.csv_loader import read_csv_joints, read_csv_recording
from jointloop.recording.grid import load_grid
from jointloop.recording.series import Recording


def read_recordings(
    path: str | Path,
    joints: tuple[str, ...],
    state_topic: str | None = None,
    target_topic: str | None = None,
    time_source: TimeSource | None = None,
) -> list[Recording]:
    """Return one recording of `joints` for each gain setting at `path`."""
    path = Path(path)
    if not path.exists():
        raise InputError(f"there is no recording at {path}")
    if not is_bag(path):
        return [read_csv_recording(path, joints)]
    grid = load_grid(path) if path.is_dir() else None
    if grid is None:
        return read_bag_recordings(path, joints, state_topic, target_topic, time_source)

    if not grid.done:
        raise InputError(f"{path} is empty: no setting of its grid was recorded completely")
    recordings = []
    for bag_name in grid.done:
        recordings += read_bag_recordings(path / bag_name, joints, state_topic, target_topic, time_source)
    if len(grid.done) < len(grid.bags):
        note = f"the grid is unfinished: it has {len(grid.done)} of {len(grid.bags)} settings"
        recordings = [replace(recording, notes=[*recording.notes, note]) for recording in recordings]
    return recordings


def read_recorded_joints(
    path: Path, state_topic: str | None = None, target_topic: str | None = None
) -> tuple[str, ...]:
    """Return the joints that have targets in the recording at `path`."""
    if not is_bag(path):
        return read_csv_joints(path)
    grid = load_grid(path) if path.is_dir() else None
    if grid and grid.done:
        path /= grid.done[0]
    return read_bag_joints(path, state_topic, target_topic)
