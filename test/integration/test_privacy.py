"""With an empty HOME and under strace, no command addresses another host or stores an identifier."""

import ipaddress
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from support.helpers import JOINTLOOP_COMMAND, ROOT, require_dependency, require_gazebo, run_cli

ADDRESS_PATTERN = re.compile(r'(?:sin_addr=inet_addr\(|inet_pton\(AF_INET6, )"([^"]+)"')
EXPECTED_HOME_FILES = (".cache/matplotlib/fontlist-*.json", ".gz/*.log", ".gz/sim/*/server.config", ".sdformat/*.log")


def trace_command(command):
    """Run `command` with an empty HOME. Return the IP addresses that it sent to, and the unexpected files there."""
    require_dependency("strace", bool(shutil.which("strace")))
    if Path("/proc/net/route").read_text().splitlines()[1:]:
        pytest.skip("a regression would contact other hosts: run this with scripts/test, which has only loopback")
    home = Path("home").absolute()
    home.mkdir()
    # Without the variables that this process has set, and those by which libraries detect CI and stay quiet.
    environment = {"PATH": os.environ["PATH"], "HOME": str(home), "JOINTLOOP_CORES": "1"}
    strace = ["strace", "-f", "--seccomp-bpf", "-o", "trace", "-e", "trace=connect,sendto,sendmsg,sendmmsg"]
    result = subprocess.run([*strace, *command], env=environment, capture_output=True, text=True, timeout=300)
    assert result.returncode == 0, result.stderr
    addresses = {ipaddress.ip_address(text) for text in ADDRESS_PATTERN.findall(Path("trace").read_text())}
    home_files = [path.relative_to(home) for path in home.rglob("*") if path.is_file()]
    return addresses, [path for path in home_files if not any(map(path.match, EXPECTED_HOME_FILES))]


def test_trace_shows_a_childs_addresses_and_files():
    code = """
import os, pathlib, socket
if os.fork() == 0:
    with socket.socket(type=socket.SOCK_DGRAM) as receiver:
        receiver.bind(("127.0.0.7", 0))
        receiver.sendto(b"", receiver.getsockname())
    (pathlib.Path.home() / "identifier").touch()
"""
    assert trace_command([sys.executable, "-c", code]) == ({ipaddress.ip_address("127.0.0.7")}, [Path("identifier")])


@pytest.mark.parametrize(
    "arguments",
    [
        "eval fr3-hold --episodes 1 --seconds 2 --sim gazebo",
        "play go1-walk --seconds 0.5",
    ],
    ids=lambda arguments: arguments.split()[0],
)
def test_command_stays_on_loopback_and_stores_no_identifier(arguments):
    require_dependency("viser")
    if "gazebo" in arguments:
        require_gazebo()
    addresses, unexpected_files = trace_command([*JOINTLOOP_COMMAND, *arguments.split()])
    assert all(address.is_loopback for address in addresses), addresses
    assert unexpected_files == []


def test_loading_a_policy_stores_no_identifier():
    code = "from jointloop.policy.file import load_policy; load_policy('go1-walk')"
    assert trace_command([sys.executable, "-c", code]) == (set(), [])


@pytest.mark.parametrize(("variables", "expects_warning"), [({}, True), ({"ORT_DISABLE_TELEMETRY": "1"}, False)])
def test_earlier_import_of_onnxruntime_is_reported(variables, expects_warning):
    code = "import sys; sys.modules['onnxruntime'] = sys; import jointloop"  # the real import would start its uploader
    result = subprocess.run([sys.executable, "-c", code], env=variables, capture_output=True, text=True, check=True)
    assert ("import jointloop first" in result.stderr) == expects_warning


def test_run_stores_no_absolute_path():
    directory = Path("private-directory-name").absolute()
    directory.mkdir()
    task = shutil.copy(ROOT / "examples/own_task.py", directory)
    run_cli(
        "train",
        f"{task}:swing_up",
        "--robot",
        ROOT / "config/robots/cartpole.yaml",
        "--steps",
        1,
        "--out",
        directory / "run",
    )
    stored_files = list((directory / "run").iterdir())
    assert len(stored_files) == 4
    for path in stored_files:
        for private_text in (directory.name, f"{ROOT}/", sys.prefix):
            assert private_text.encode() not in path.read_bytes(), path
