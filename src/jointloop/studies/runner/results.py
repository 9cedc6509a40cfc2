"""One run of a study: its description, its execution and its stored result."""

import json
import os
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal, NamedTuple

from pydantic import ConfigDict, Field

from jointloop.errors import InputError, describe_os_error
from jointloop.utils import files
from jointloop.utils.config import FrozenConfig

_RESULT_FILE_NAME = "result.json"

type Metrics = dict[str, Any]


class Run(FrozenConfig):
    """One unit of work of a study. The fields that are not excluded are stored in `result.json`."""

    name: str
    """The name of the run's directory."""
    job: str
    """The stored name of the `Job`."""
    arguments: dict[str, Any]
    """The job's parameters, as plain data. A stored result is reused only for the same `job` and `arguments`."""
    labels: dict[str, str | float]
    """The run's setting in the study's table. Runs with equal labels differ only in their seed."""
    expected_s: float
    """The estimated duration on one core."""
    function: Callable[..., Metrics] | None = Field(default=None, exclude=True)
    """The function of the `Job`. A stored run has none, so a stored file never selects code."""
    task_argument: str | None = Field(default=None, exclude=True)
    """The name or the location from which a worker loads the task."""


class Job(NamedTuple):
    """A kind of run."""

    stored_name: str
    """Its identifier in `result.json`. This looks like an import path, but is never imported and must never change."""
    function: Callable[[Run, Path], Metrics]
    """A module-level function that takes the run and an empty directory for its files, and returns plain data."""


class Result(FrozenConfig):
    """The contents of `result.json`. A run that is only planned has neither `metrics` nor `error`."""

    model_config = ConfigDict(validate_by_name=True, serialize_by_alias=True)

    format: Literal[1] = 1
    run: Run
    seconds: float = 0.0
    metrics: Metrics | None = Field(default=None, validation_alias="figures", serialization_alias="figures")
    error: str | None = None


class RunOutcome(NamedTuple):
    """What a worker returns. It includes the run's files, so that workers need no shared file system."""

    result: Result
    file_contents: dict[str, bytes]
    """The contents by path, relative to the run's directory."""


def execute_run(run: Run) -> RunOutcome:
    """Call the job of `run` on one core. An exception becomes the result's `error`, and does not end the study."""
    assert run.function is not None
    os.environ |= {"JOINTLOOP_CORES": "1", "OPENBLAS_NUM_THREADS": "1"}
    start_time = time.monotonic()
    with tempfile.TemporaryDirectory(prefix="jointloop-") as directory_name:
        directory = Path(directory_name)
        try:
            metrics = json.loads(json.dumps(run.function(run, directory), allow_nan=False))
            result = Result(run=run, seconds=time.monotonic() - start_time, metrics=metrics)
        except OSError as error:
            result = Result(run=run, error=describe_os_error(error))
        except Exception as error:
            result = Result(run=run, error=f"{type(error).__name__}: {error}")
        paths = [path for path in directory.rglob("*") if path.is_file()]
        return RunOutcome(result, {str(path.relative_to(directory)): path.read_bytes() for path in paths})


def save_outcome(study_directory: Path, outcome: RunOutcome) -> None:
    """Write a run's files, and then its result, without which the run is repeated.

    The files of a failed run, such as bags, go to a new subdirectory, so that a retry does not replace them.
    """
    result, file_contents = outcome
    run_directory = study_directory / "runs" / result.run.name
    run_directory.mkdir(parents=True, exist_ok=True)
    file_directory = run_directory
    if result.error and file_contents:
        file_directory = Path(tempfile.mkdtemp(prefix="failed-", dir=run_directory))
    for relative_path, content in file_contents.items():
        path = file_directory.joinpath(*(part for part in Path(relative_path).parts if part not in ("/", "..")))
        path.parent.mkdir(parents=True, exist_ok=True)
        files.write_bytes(path, content)
    files.write_bytes(run_directory / _RESULT_FILE_NAME, result.model_dump_json().encode())


def load_result(study_directory: Path, run: Run, migrate: Callable[[Result], Result]) -> Result | None:
    """Return the stored result of `run`, or None if it has none or has failed.

    `migrate` converts a result of an earlier release. A result with another job or other arguments is an `InputError`.
    """
    path = study_directory / "runs" / run.name / _RESULT_FILE_NAME
    if not path.exists():
        return None
    result = Result.parse(files.read_text(path, limit_mb=64), path)
    if result.error:
        return None
    result = migrate(result)
    if result.run.job != run.job or not _arguments_match(result.run.arguments, json.loads(json.dumps(run.arguments))):
        raise InputError(f"{path.parent} was run with other options and is never overwritten; choose another directory")
    return result


def _arguments_match(stored: Any, expected: Any) -> bool:
    """Compare recursively. `expected` may have keys that a later release added, if their values are empty."""
    if not (isinstance(stored, dict) and isinstance(expected, dict)):
        return bool(stored == expected)
    if not stored.keys() <= expected.keys():
        return False
    return all(_arguments_match(stored[key], value) if key in stored else not value for key, value in expected.items())
