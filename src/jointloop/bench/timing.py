"""Timing of commands and of Python calls."""

import contextlib
import os
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from unittest import mock

from jointloop.errors import JointloopError
from jointloop.utils.processes import describe_exit_status

_INTERPRETER_ARGUMENT_COUNT = 3
"""The length of the prefix `python -P -m` of a command, which an error message omits."""


@dataclass(frozen=True)
class CommandMeasurement:
    """The resource usage and the standard output of one command."""

    duration_s: float
    peak_memory_mb: float
    """The peak resident size of the command's largest process."""
    stdout: str

    def to_metrics(self) -> dict[str, float]:
        return {"seconds": self.duration_s, "peak_mb": self.peak_memory_mb}


def measure_command(
    command: Sequence[str], working_directory: Path | None = None, stop_log_prefix: str = ""
) -> CommandMeasurement:
    """Run `command` and measure it.

    If a line of its standard error starts with `stop_log_prefix`, the duration ends there and the command is stopped.
    """
    environment = os.environ | {"RCUTILS_CONSOLE_OUTPUT_FORMAT": "{message}"}
    duration_s = None
    last_log_line = ""
    with tempfile.TemporaryFile("w+") as stdout:
        start_time = time.monotonic()
        process = subprocess.Popen(
            command, cwd=working_directory, env=environment, stdout=stdout, stderr=subprocess.PIPE, text=True
        )
        assert process.stderr
        with process.stderr:
            for last_log_line in process.stderr:
                if stop_log_prefix and duration_s is None and last_log_line.startswith(stop_log_prefix):
                    duration_s = time.monotonic() - start_time
                    process.terminate()
        _, wait_status, usage = os.wait4(process.pid, 0)  # unlike `process.wait`, this returns the resource usage
        process.returncode = os.waitstatus_to_exitcode(wait_status)

        if duration_s is None:
            duration_s = time.monotonic() - start_time
            if process.returncode:
                name = " ".join(command[_INTERPRETER_ARGUMENT_COUNT:])
                raise JointloopError(f"`{name}` {describe_exit_status(process.returncode)}: {last_log_line.strip()}")
        stdout.seek(0)
        return CommandMeasurement(duration_s, usage.ru_maxrss / 1024, stdout.read())


def measure_duration(function: Callable[[], object]) -> float:
    """Call `function` once, and return its duration in seconds."""
    start_time = time.perf_counter()
    function()
    return time.perf_counter() - start_time


def measure_call_rate(function: Callable[[], object], duration_s: float = 1.5) -> float:
    """Call `function` repeatedly for `duration_s`, and return the number of calls per second."""
    start_time = time.perf_counter()
    call_count = 0
    while (elapsed_s := time.perf_counter() - start_time) < duration_s:
        function()
        call_count += 1
    return call_count / elapsed_s


@contextlib.contextmanager
def record_call_durations(owner: Any, attribute_name: str) -> Iterator[list[float]]:
    """Yield a list that receives the duration in seconds of each call of a function of the class or module `owner`."""
    original_function = getattr(owner, attribute_name)
    durations_s = list[float]()

    def call_with_timing(*arguments: Any, **keyword_arguments: Any) -> Any:
        start_time = time.perf_counter()
        try:
            return original_function(*arguments, **keyword_arguments)
        finally:
            durations_s.append(time.perf_counter() - start_time)

    with mock.patch.object(owner, attribute_name, call_with_timing):
        yield durations_s
