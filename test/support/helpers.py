"""Shared test helpers: running the CLI, checking dependencies, reading bags and building small policies."""

import io
import json
import os
import subprocess
import sys
import time
from contextlib import redirect_stderr, redirect_stdout
from importlib.util import find_spec
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
from rosbags.highlevel import AnyReader

from jointloop.cli.main import main
from jointloop.control.action_space import ActionSpace
from jointloop.errors import InputError
from jointloop.model.robot import load_robot
from jointloop.policy.clock import make_phase_term
from jointloop.policy.exporter import export_policy
from jointloop.policy.observations import Feature
from jointloop.policy.pipeline import PolicyPipeline
from jointloop.sim.gazebo.bindings import find_release
from jointloop.studies.runner.local_pool import LocalPool
from jointloop.studies.runner.results import execute_run

from support.realtime import require_realtime_marker

ROOT = Path(__file__).parents[2]
FORMAT1_DIRECTORY = ROOT / "test/data/format1"
SDK_PYTHON = os.environ.get("JOINTLOOP_SDK_PYTHON", "")
JOINTLOOP_COMMAND = [sys.executable, "-m", "jointloop"]
_SUBPROCESS_ARGUMENTS = {"deploy", "record", "demo", "env", "study", "tune", "bench", "gazebo", "--env-node"}
"""A command with one of these arguments starts ROS, Gazebo or workers, so it cannot run in pytest's process."""


def require_dependency(name, present=None):
    """Skip the test, or fail it in CI, unless `present` is true. By default, `name` must be an importable module."""
    if present is None:
        present = find_spec(name) is not None
    if present:
        return
    if os.environ.get("CI"):
        pytest.fail(f"{name} is missing")
    pytest.skip(f"{name} is missing")


def require_sdks():
    require_dependency("the Python interpreter with the robots' SDKs", SDK_PYTHON)


def require_gazebo():
    try:
        find_release()
    except InputError:
        require_dependency("Gazebo", present=False)


def require_shared_file(name):
    """Return the path of a third-party data file that is kept outside the repository, or skip the test."""
    path = ROOT.parent / "shared" / "data" / name
    if not path.exists():
        pytest.skip(f"the third-party file {path} is missing")
    return path


def run_in_process(arguments):
    """Call the CLI's entry point in this process, and return a `CompletedProcess` with its status and output."""
    stdout = io.StringIO()
    stderr = io.StringIO()
    exit_status = 0
    with mock.patch("sys.argv", ["jointloop", *arguments]), redirect_stdout(stdout), redirect_stderr(stderr):
        try:
            main()
        except SystemExit as system_exit:
            exit_status = system_exit.code
    return subprocess.CompletedProcess(arguments, exit_status, stdout.getvalue(), stderr.getvalue())


def run_cli(*arguments, expected_status=0, **subprocess_options):
    """Run `jointloop`, assert `expected_status` and no traceback, and return the `CompletedProcess`.

    The command runs in this process where it can, which saves the imports of a new interpreter.
    """
    arguments = [str(argument) for argument in arguments]
    starts_bridge = arguments[0] in ("deploy", "record", "demo") or arguments[:2] == ["bench", "bridge"]
    if starts_bridge and expected_status != 2:
        require_realtime_marker()
    counts_startup_time = "train" in arguments and "--seconds" in arguments
    if subprocess_options or counts_startup_time or _SUBPROCESS_ARGUMENTS.intersection(arguments):
        command = [*JOINTLOOP_COMMAND, *arguments]
        result = subprocess.run(command, capture_output=True, text=True, timeout=400, **subprocess_options)
    else:
        result = run_in_process(arguments)
    assert result.returncode == expected_status, result.stderr
    assert "Traceback" not in result.stderr
    return result


def run_json(*arguments, **options):
    """Run `jointloop` with `--json`, and return the parsed output."""
    return json.loads(run_cli(*arguments, "--json", **options).stdout)


def run_expecting_error(*arguments):
    """Run `jointloop`, assert that it rejects its input with exactly one error, and return its standard error."""
    result = run_cli(*arguments, expected_status=2)
    assert not result.stdout
    assert result.stderr.count("error: ") == 1
    return result.stderr


class InProcessPool(LocalPool):
    """A study pool that executes each run in this process, which saves the start-up time of a worker."""

    def __init__(self):
        super().__init__(1)
        self._outcomes = []

    def submit(self, run):
        with mock.patch.dict(os.environ):  # a run sets environment variables
            self._outcomes.append(execute_run(run))

    def poll_outcomes(self, timeout_s):
        outcomes = self._outcomes
        self._outcomes = []
        return outcomes


def wait_until(condition, timeout_s=40):
    """Poll `condition` until it returns a true value, and return that value."""
    deadline = time.monotonic() + timeout_s
    while not (result := condition()):
        assert time.monotonic() < deadline, f"the condition was still false after timeout_s={timeout_s}"
        time.sleep(0.02)
    return result


def read_bag(path):
    """Return the messages of a bag by topic. It uses rosbags' reader, which is independent of jointloop's."""
    messages_by_topic = {}
    with AnyReader([Path(path)]) as reader:
        for connection, _, data in reader.messages():
            message = reader.deserialize(data, connection.msgtype)
            messages_by_topic.setdefault(connection.topic, []).append(message)
    return messages_by_topic


def count_recorded_messages(bag, topic):
    """Return the message count of `topic` in a bag that is still being written.

    The count comes from the metadata, which is always complete. The storage file may be in the middle of a flush.
    """
    metadata = json.loads(Path(bag, "metadata.yaml").read_text())["rosbag2_bagfile_information"]
    entries = metadata["topics_with_message_count"]
    return sum(entry["message_count"] for entry in entries if entry["topic_metadata"]["name"] == topic)


def get_stamps_ns(messages):
    """Return the header stamps of `messages` in nanoseconds."""
    return np.array([message.header.stamp.sec * 10**9 + message.header.stamp.nanosec for message in messages])


def make_wave_policy(robot, amplitude, frequency_hz, square=False, space="position", rate_hz=50):
    """Return a policy under which every joint follows a sine or a square wave about the default pose."""
    if isinstance(robot, str):
        robot = load_robot(robot)
    law = ActionSpace(name=space, scale=(1.0,)).build_law(robot)
    pipeline = PolicyPipeline((Feature(make_phase_term(frequency_hz)),), robot, law, rate_hz)
    amplitudes = np.full((1, len(robot.joints)), amplitude)

    def compute_actions(phase):
        """Map the phase to the actions. `phase` is an array or a graph symbol."""
        wave = np.sin(phase * (2 * np.pi))
        return (np.sign(wave) if square else wave) @ amplitudes

    return export_policy(
        pipeline,
        compute_actions,
        compute_actions,
        task="wave",
        control_hz=robot.control_hz,
        provenance={},
        command_ranges={},
    )


def save_policy(policy, directory):
    """Write `policy` into `directory`, and return the file's path."""
    path = directory / "saved.onnx"
    path.write_bytes(policy.model)
    return path
