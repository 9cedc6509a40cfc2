"""A study on a real Ray cluster of two nodes, on loopback."""

import contextlib
import json
import os
import secrets
import signal
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from jointloop.utils.processes import get_descendant_pids

from support.helpers import JOINTLOOP_COMMAND, require_dependency, run_json, wait_until

STUDY_COMMAND = ["study", "sweep", "evobot-drive-paper", "--steps", "20000", "--seeds", "2"]
STUDY_COMMAND += ["--c1", "0", "--c2", "0,-1", "--c3", "10"]
RAY_ENVIRONMENT = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_AUTH_TOKEN": secrets.token_hex(32)}


def kill_node(node_process):
    for pid in [*get_descendant_pids(node_process.pid), node_process.pid]:
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)


@contextlib.contextmanager
def start_ray_node(*options):
    """Yield the process of a node with one CPU, whose working directory is not the study's."""
    command = [sys.executable, "-m", "ray.scripts.scripts", "start", "--block", "--num-cpus=1", *options]
    command += ["--node-ip-address=127.0.0.1", "--object-store-memory=100000000"]
    environment = os.environ | RAY_ENVIRONMENT | {"PYTHONUNBUFFERED": "1"}
    with (
        tempfile.TemporaryDirectory() as working_directory,
        subprocess.Popen(command, env=environment, cwd=working_directory, stdout=subprocess.PIPE, text=True) as process,
    ):
        try:
            assert any("Ray runtime started" in line for line in process.stdout)
            yield process
        finally:
            kill_node(process)


def is_executing_run(node_process):
    command_line_paths = [Path(f"/proc/{pid}/cmdline") for pid in get_descendant_pids(node_process.pid)]
    try:
        return any(path.read_text().startswith("ray::_execute_on_node") for path in command_line_paths)
    except OSError:  # a process has ended
        return False


def find_free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def test_study_on_ray_gives_the_local_results_although_a_node_is_lost(long):
    if not long:
        pytest.skip("a cluster takes most of a minute: use --long")
    require_dependency("ray")
    # Ray looks for this machine's external address, and listens there.
    require_dependency("a network with only loopback", len(Path("/proc/net/route").read_text().splitlines()) <= 1)
    port = find_free_port()
    address = f"127.0.0.1:{port}"
    with (
        tempfile.TemporaryDirectory(prefix="ray") as session_directory,
        start_ray_node("--head", f"--port={port}", "--include-dashboard=false", f"--temp-dir={session_directory}"),
        start_ray_node(f"--address={address}") as second_node,
    ):
        command = [*JOINTLOOP_COMMAND, *STUDY_COMMAND, "--out", "ray", "--ray-address", address, "--json"]
        with subprocess.Popen(command, env=os.environ | RAY_ENVIRONMENT, stdout=subprocess.PIPE) as study_process:
            wait_until(lambda: is_executing_run(second_node), timeout_s=120)
            kill_node(second_node)
            summary = json.load(study_process.stdout)
    assert study_process.returncode == 0
    assert summary["finished"] == 4
    assert summary["table"] == run_json(*STUDY_COMMAND, "--out", "local")["table"]
    for local_path in Path("local").glob("runs/*/policy.onnx"):
        assert local_path.read_bytes() == Path("ray", local_path.relative_to("local")).read_bytes()
