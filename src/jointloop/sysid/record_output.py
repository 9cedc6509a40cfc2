"""The output directory of `record`: its reservation, its grid index, and the data of a failed attempt.

The bridge reserves the directory that it writes a bag into. A single setting is therefore recorded into a
subdirectory of the reserved output, and is moved into that output once it is complete. A grid has one
subdirectory per setting.
"""

import contextlib
import tempfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from jointloop.errors import InputError
from jointloop.recording.grid import Grid, load_grid
from jointloop.sysid.plan import RecordingPlan, RecordingRun
from jointloop.utils import outputs

INCOMPLETE_NAME = "incomplete-bag"
_INCOMPLETE_PATTERN = f"{INCOMPLETE_NAME}*"
"""The bridge adds a suffix to the bag of a run that faulted before it armed."""
_DRIVER_KEY = "driver"
_POLICY_DIGESTS_KEY = "policies"
"""These two keys are stored under `plan` in a grid's index."""


@contextlib.contextmanager
def reserve_recording(output_directory: Path, on_status: Callable[[str], None]) -> Iterator[None]:
    """Reserve a directory that is empty, holds a grid, or holds only the bag of a `record` that was killed."""
    with outputs.reserve_directory(output_directory, resume=True):
        if all(entry.match(_INCOMPLETE_PATTERN) for entry in output_directory.iterdir()):
            move_failed_bag(output_directory, on_status)
        if load_grid(output_directory) is None:
            outputs.require_empty_directory(output_directory)
        yield


def open_grid(plan: RecordingPlan, runs: Sequence[RecordingRun]) -> Grid | None:
    """Return the grid to resume, a new grid if there are several runs, or None for a single run."""
    grid_plan = {_DRIVER_KEY: plan.driver, _POLICY_DIGESTS_KEY: [run.policy.digest for run in runs]}
    grid = load_grid(Path(plan.out))
    if grid is None:
        return Grid(plan=grid_plan, bags=tuple(run.name for run in runs)) if len(runs) > 1 else None
    if grid.plan != grid_plan or len(grid.done) == len(grid.bags):
        raise InputError(
            f"{plan.out} holds a finished or another grid and is never overwritten; choose another directory"
        )
    return grid


def move_interrupted_setting(bag: Path) -> None:
    """Keep the bag of a grid's unfinished setting under another name, so that the setting can be recorded again."""
    if bag.exists():
        with outputs.reserve_directory(bag, resume=True):  # the bridge of a killed `record` may still be writing
            bag.rename(tempfile.mkdtemp(prefix=f"interrupted-{bag.name}-", dir=bag.parent))


def publish_bag(output_directory: Path) -> None:
    """Move the files of a single setting's bag from its subdirectory into `output_directory`."""
    bag = max(output_directory.glob(_INCOMPLETE_PATTERN))
    for entry in sorted(bag.iterdir()):
        entry.rename(output_directory / entry.name)
    bag.rmdir()


def move_failed_bag(output_directory: Path, on_status: Callable[[str], None]) -> None:
    """Keep the bag of a failed single setting beside `output_directory`, which is then free for a retry."""
    bag = max(output_directory.glob(_INCOMPLETE_PATTERN), default=None)
    if bag is None:
        return
    with outputs.reserve_directory(bag, resume=True):  # the bridge of a killed `record` may still be writing
        if not any(bag.iterdir()):
            bag.rmdir()
            return
        destination = outputs.rename_failed_output(output_directory)
    if destination is None or destination.samefile(output_directory):
        on_status(f"the unfinished recording is kept in {bag}")
        return
    publish_bag(destination)
    on_status(f"the unfinished recording is kept in {destination}")
