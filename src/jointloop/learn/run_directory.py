"""The reservation of a training run's directory, and what a retry may do with an attempt that did not finish."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

from jointloop.learn import checkpoint
from jointloop.utils import files
from jointloop.utils.outputs import require_empty_directory, reserve_directory

IN_USE_HINT = "choose another directory, or continue its run with --resume"
_MARKER_NAME = ".unfinished"
"""This empty file exists from before an attempt's first write until after its last one."""


@contextlib.contextmanager
def reserve_run_directory(directory: Path, resume: bool) -> Iterator[None]:
    """Reserve a directory that is absent, empty or that of an unfinished attempt. With `resume` it may be any."""
    with reserve_directory(directory, IN_USE_HINT, resume=resume or is_unfinished(directory)):
        if not (resume or is_unfinished(directory)):  # the attempt may have finished before the lock was acquired
            require_empty_directory(directory, IN_USE_HINT)
        yield


def is_unfinished(directory: Path) -> bool:
    """Return whether the last command in `directory` failed, was interrupted or was killed."""
    return (directory / _MARKER_NAME).exists()


def mark_unfinished(directory: Path) -> None:
    """Record that a command is writing to `directory`, so that the same command may continue there."""
    files.write_bytes(directory / _MARKER_NAME, b"")


def mark_finished(directory: Path) -> None:
    """Record that the run in `directory` is complete, so that only `--resume` writes there again."""
    (directory / _MARKER_NAME).unlink(missing_ok=True)


def load_unfinished_checkpoint(directory: Path) -> checkpoint.Checkpoint | None:
    """Return the checkpoint of an unfinished attempt, or None if there is none or it has zero steps."""
    if not (is_unfinished(directory) and (directory / checkpoint.CHECKPOINT_FILE_NAME).exists()):
        return None
    stored_checkpoint, _ = checkpoint.load_checkpoint(directory)
    return stored_checkpoint if stored_checkpoint.steps else None
