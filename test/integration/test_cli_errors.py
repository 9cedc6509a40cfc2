"""Operating-system errors and Ctrl-C end the command and its workers without a traceback."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from jointloop.errors import JointloopError, WorkerLostError
from jointloop.studies.runner.local_pool import LocalPool
from jointloop.utils.worker import WorkerProcess

from support.helpers import JOINTLOOP_COMMAND, ROOT, require_dependency, run_expecting_error
from support.toy_study import ToyStudy
from support.unprivileged import run_on_small_disk, run_without_privileges


def assert_single_error(result, expected_message):
    """Assert that the command failed with one line of error output, which contains `expected_message`."""
    assert result.returncode in (1, 2)
    assert result.stderr.startswith("error: "), result.stderr
    assert result.stderr.count("\n") == 1, result.stderr
    assert expected_message in result.stderr


def run_in_shell(script, *arguments):
    """Run a shell script in which "$@" is `jointloop` with `arguments`."""
    command = ["sh", "-c", script, "sh", *JOINTLOOP_COMMAND, *arguments]
    return subprocess.run(command, capture_output=True, text=True, timeout=200)


@pytest.mark.parametrize("unbuffered", ["", "1"], ids=["buffered", "unbuffered"])
@pytest.mark.parametrize("arguments", [["list"], ["list", "--json"]], ids=" ".join)
def test_broken_stdout_pipe_gives_one_error(arguments, unbuffered):
    read_end, write_end = os.pipe()
    os.close(read_end)
    environment = os.environ | {"PYTHONUNBUFFERED": unbuffered}
    result = subprocess.run(
        [*JOINTLOOP_COMMAND, *arguments], stdout=write_end, stderr=subprocess.PIPE, text=True, env=environment
    )
    os.close(write_end)
    assert_single_error(result, "Broken pipe")


def test_full_stdout_gives_one_error():
    assert_single_error(run_in_shell('PYTHONUNBUFFERED= "$@" >/dev/full', "--help"), "No space left on device")


def test_closed_stdout_is_no_error():
    result = run_in_shell('"$@" >&-', "list")
    assert (result.returncode, result.stderr) == (0, "")


@pytest.mark.parametrize("options", [[], ["--video", "walk.gif"]], ids=["viewer", "video"])
def test_descriptor_limit_gives_one_error_and_leaves_no_file(options):
    require_dependency("viser")
    result = run_in_shell('ulimit -n 8; exec "$@"', "play", "go1-walk", "--seconds", "0.1", *options)
    assert_single_error(result, "Too many open files")
    assert not any(Path().iterdir())


@pytest.mark.parametrize(
    "arguments", ["world go1-walk --out world", "train fr3-hold --out {}/run"], ids=["world", "train"]
)
def test_deleted_working_directory_gives_one_error(arguments, tmp_path):
    result = run_in_shell('mkdir deleted; cd deleted; rmdir ../deleted; "$@"', *arguments.format(tmp_path).split())
    assert_single_error(result, "the working directory no longer exists")


def test_read_only_output_directory_gives_one_error():
    Path("read-only").mkdir(0o555)
    result = run_without_privileges([*JOINTLOOP_COMMAND, "study", "dyret", "cartpole", "--out", "read-only/study"])
    assert_single_error(result, "cannot write read-only/study: Permission denied")


def test_full_disk_gives_one_error():
    result = run_on_small_disk([*JOINTLOOP_COMMAND, "world", "go1-walk", "--out", "disk/world"], size_kb=4)
    assert_single_error(result, "No space left on device")


@pytest.mark.parametrize("command", ["inspect", "eval"])
def test_directory_instead_of_a_policy_file_is_rejected(command):
    Path("directory.onnx").mkdir()
    assert "directory.onnx" in run_expecting_error(command, "directory.onnx")


def test_worker_returns_an_os_error_and_keeps_running():
    worker = WorkerProcess("the worker", "pathlib:Path", "absent")
    worker.receive(60)
    worker.send("read_text")
    with pytest.raises(JointloopError, match=r"^absent: No such file or directory$"):
        worker.receive(60)
    worker.send("exists")
    assert worker.receive(60) is False
    worker.close()


def test_worker_exit_is_not_attributed_to_its_earlier_output():
    worker = WorkerProcess("the worker", "importlib:import_module", "os")
    for call in (("write", 2, b"a harmless warning\n"), ("_exit", 3)):
        worker.receive(60)
        worker.send(*call)
    with pytest.raises(WorkerLostError, match=r"^the worker exited with status 3$"):
        worker.receive(60)


def test_os_error_in_a_study_run_is_recorded_as_its_failure(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT / "test"), prepend=":")
    summary = ToyStudy(seeds=1, log="/dev/full").run("out", LocalPool(1))
    assert summary["failed"] == {"seed0": "No space left on device"}


@pytest.mark.parametrize(
    "module", ["jointloop.errors", "typer", "datetime", "numpy._core._multiarray_umath", "pydantic"]
)
def test_ctrl_c_during_an_import_exits_silently(module):
    code = f"""
import os, runpy, signal, sys

class InterruptingFinder:
    def find_spec(self, name, *_):
        if name == {module!r}:
            sys.meta_path.remove(self)
            os.kill(os.getpid(), signal.SIGINT)

signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job inherits SIG_IGN
sys.meta_path.insert(0, InterruptingFinder())
runpy.run_module("jointloop", run_name="__main__")
"""
    result = subprocess.run([sys.executable, "-c", code, "eval", "go1-walk"], capture_output=True, text=True)
    assert (result.returncode, result.stdout, result.stderr) == (130, "", "")


def test_suppressed_interrupt_is_raised_again_and_cleanup_completes():
    code = """
import contextlib, signal, time
from jointloop.errors import exit_on_error
from jointloop.utils.interrupts import defer_interrupts_during_imports

signal.signal(signal.SIGINT, signal.default_int_handler)
with exit_on_error(), defer_interrupts_during_imports():
    try:
        with contextlib.suppress(BaseException):
            signal.raise_signal(signal.SIGINT)
        time.sleep(30)
    finally:
        time.sleep(0.1)
        print("cleaned up")
"""
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert (result.returncode, result.stdout, result.stderr) == (130, "cleaned up\n", "")


def test_ctrl_c_during_interpreter_shutdown_exits_silently():
    code = """
import atexit, signal, time
from jointloop.cli.main import main

signal.signal(signal.SIGINT, signal.default_int_handler)
atexit.register(lambda: (signal.raise_signal(signal.SIGINT), time.sleep(60)))
main()
"""
    result = subprocess.run([sys.executable, "-c", code, "--version"], capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (-signal.SIGINT, "")
