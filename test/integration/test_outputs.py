"""The reservation of outputs and the atomic write, against real processes, signals and file systems."""

import os
import shutil
import signal
import subprocess
import sys
import textwrap
from pathlib import Path
from unittest import mock

import pytest

from jointloop.errors import InputError
from jointloop.utils import files
from jointloop.utils.outputs import rename_failed_output, reserve_directory, reserve_file, stage_directory

from support.unprivileged import run_on_small_disk, run_without_privileges

RESERVATIONS = [reserve_file, reserve_directory, stage_directory]
_PREAMBLE = """
import os, signal, sys
from pathlib import Path
from jointloop.errors import InputError, exit_on_error
from jointloop.utils import files
from jointloop.utils.outputs import *

def kill_process(*_):
    os.kill(os.getpid(), signal.SIGKILL)
"""


def make_command(code):
    return [sys.executable, "-c", _PREAMBLE + textwrap.dedent(code)]


def run_until_killed(code):
    assert subprocess.run(make_command(code), timeout=60).returncode == -signal.SIGKILL


def list_tree(directory="."):
    return sorted(str(path.relative_to(directory)) for path in Path(directory).rglob("*"))


@pytest.mark.parametrize("reserve", RESERVATIONS)
def test_second_reservation_is_refused_and_leaves_the_first_intact(reserve):
    with reserve(Path("new/out")):
        expected = list_tree()
        with pytest.raises(InputError, match="another command is working in new/out"), reserve(Path("new/out")):
            pass
        assert list_tree() == expected


@pytest.mark.parametrize("reserve", RESERVATIONS)
@pytest.mark.parametrize("error_type", [ValueError, KeyboardInterrupt])
def test_failed_attempt_removes_only_the_directories_that_it_created(reserve, error_type):
    Path("old").mkdir()
    with pytest.raises(error_type), reserve(Path("old/new/deeper/out")):
        raise error_type
    assert list_tree() == ["old"]


@pytest.mark.parametrize("name", ["reserve_file", "reserve_directory", "stage_directory"])
def test_racing_processes_never_hold_one_reservation_together(name):
    """Each holder ends with no result, so the next one races against its removal of the directories."""
    code = f"""
        acquired_count = 0
        while acquired_count < 100:
            try:
                with {name}(Path("new/out")):
                    os.mkdir("critical-section")
                    assert Path("new").is_dir()
                    os.rmdir("critical-section")
                    acquired_count += 1
            except InputError as error:
                assert "another command is working" in str(error), error
    """
    processes = [subprocess.Popen(make_command(code)) for _ in range(3)]
    assert [process.wait(60) for process in processes] == [0, 0, 0]


def test_exactly_one_of_several_racing_processes_writes_the_file():
    code = """
        sys.stdin.read()
        with exit_on_error(), reserve_file(Path("new/out")):
            files.write_bytes(Path("new/out"), str(os.getpid()).encode())
    """
    processes = [subprocess.Popen(make_command(code), stdin=subprocess.PIPE) for _ in range(4)]
    for process in processes:
        process.stdin.close()
    statuses = [process.wait(60) for process in processes]
    assert sorted(statuses) == [0, 2, 2, 2]
    assert Path("new/out").read_text() == str(processes[statuses.index(0)].pid)
    assert list_tree() == ["new", "new/out"]


@pytest.mark.parametrize(
    "code",
    [
        "with reserve_file(Path('out/result')): os.fsync = kill_process; files.write_bytes(Path('out/result'), b'a')",
        "with reserve_directory(Path('out')): os.fsync = kill_process; files.write_bytes(Path('out/result'), b'a')",
        "with stage_directory(Path('out')) as staging: (staging / 'result').touch(); kill_process()",
    ],
    ids=["file", "directory", "staged"],
)
def test_killed_attempt_blocks_no_retry(code):
    run_until_killed(code)
    with reserve_file(Path("out/result")):
        pass
    run_until_killed(code)
    with reserve_directory(Path("out")):
        assert list_tree("out") == []


def test_complete_result_survives_a_kill_while_it_is_published():
    run_until_killed("""
        rename = os.rename
        os.rename = lambda source, target: kill_process() if Path(target).name == "b" else rename(source, target)
        with stage_directory(Path("out")) as staging:
            for name in "abc":
                (staging / name).touch()
    """)
    with pytest.raises(InputError, match="not empty"), stage_directory(Path("out")):
        pass
    assert list_tree("out") == ["a", "b", "c"]


def test_directory_with_a_reserved_file_is_in_use():
    with reserve_file(Path("out/policy.onnx")):
        with pytest.raises(InputError, match="another command is working"), reserve_directory(Path("out")):
            pass
        with reserve_file(Path("out/other.onnx")), reserve_directory(Path("out"), resume=True):
            pass


@pytest.mark.parametrize("reserve", RESERVATIONS)
@pytest.mark.parametrize("name", ["file", "directory", "link", "dangling", "."])
def test_existing_data_is_never_overwritten(reserve, name):
    Path("file").write_text("data")
    Path("directory/.partial").mkdir(parents=True)
    Path("link").symlink_to("directory")
    Path("dangling").symlink_to("absent")
    expected = list_tree()
    with pytest.raises(InputError, match="never overwritten"), reserve(Path(name)):
        pass
    assert list_tree() == expected


def test_symlink_to_an_empty_directory_is_followed_and_shares_its_lock():
    Path("target").mkdir()
    Path("link").symlink_to("target")
    with stage_directory(Path("link")) as staging:
        (staging / "result").touch()
        with pytest.raises(InputError, match="another command is working"), reserve_directory(Path("target")):
            pass
    assert Path("link").is_symlink()
    assert list_tree("target") == ["result"]


def test_working_directory_can_be_the_output():
    with stage_directory(Path(".")) as staging:
        (staging / "result").touch()
    assert list_tree() == ["result"]


def test_name_of_the_maximum_length_is_written():
    path = Path("n" * os.pathconf(".", "PC_NAME_MAX"))
    with reserve_file(path):
        files.write_bytes(path, b"data")
    assert list_tree() == [path.name]


@pytest.mark.parametrize("reserve", RESERVATIONS)
@pytest.mark.parametrize(
    ("name", "expected_message"),
    [("n" * 300, "name too long"), (f"new/{'n' * 300}", "name too long"), ("file/out", "Not a directory")],
    ids=["long", "long in a new directory", "below a file"],
)
def test_impossible_path_is_refused_before_the_work(reserve, name, expected_message):
    Path("file").touch()
    with pytest.raises(InputError, match=expected_message), reserve(Path(name)):
        pass
    assert list_tree() == ["file"]


@pytest.mark.parametrize("reserve", RESERVATIONS)
def test_missing_working_directory_is_named(reserve, tmp_path):
    tmp_path.rmdir()
    with pytest.raises(InputError, match="working directory no longer exists"), reserve(Path("out")):
        pass
    tmp_path.mkdir()


@pytest.mark.parametrize(
    "call",
    [
        "reserve_file(Path('read-only/out'))",
        "reserve_directory(Path('read-only/new/out'))",
        "reserve_directory(Path('read-only'))",
    ],
)
def test_read_only_directory_is_refused_before_the_work(call):
    Path("read-only").mkdir(0o555)
    result = run_without_privileges(make_command(f"with exit_on_error(), {call}: print('working')"))
    assert (result.returncode, result.stdout) == (2, "")
    assert result.stderr.startswith("error: cannot write read-only")
    assert result.stderr.endswith(": Permission denied\n")


def test_full_disk_keeps_the_old_content_and_blocks_no_retry():
    code = """
        def write_result(size):
            with stage_directory(Path("disk/out")) as staging:
                files.write_bytes(staging / "result", bytes(size))

        files.write_bytes(Path("disk/file"), b"old")
        for write in (lambda: files.write_bytes(Path("disk/file"), bytes(2**20)), lambda: write_result(2**20)):
            try:
                write()
            except InputError as error:
                print(str(error).rpartition(": ")[2], os.listdir("disk"))
        write_result(1)
        print(Path("disk/file").read_text(), os.listdir("disk/out"))
    """
    result = run_on_small_disk(make_command(code), size_kb=64)
    assert result.stdout.splitlines() == ["No space left on device ['file']"] * 2 + ["old ['result']"], result.stderr


def test_concurrent_writers_never_mix_their_content():
    code = """
        for _ in range(50):
            files.write_bytes(Path("file"), sys.argv[1].encode() * 100_000)
            assert Path("file").read_bytes() in (b"a" * 100_000, b"b" * 100_000)
    """
    processes = [subprocess.Popen([*make_command(code), letter]) for letter in "ab"]
    assert [process.wait(60) for process in processes] == [0, 0]
    assert list_tree() == ["file"]


def test_interrupted_or_impossible_write_leaves_nothing():
    with mock.patch("os.fsync", side_effect=KeyboardInterrupt), pytest.raises(KeyboardInterrupt):
        files.write_bytes(Path("file"), b"data")
    Path("directory").mkdir()
    for name in ("directory", ".", "absent/file", "n" * 300):
        with pytest.raises(InputError, match="cannot write"):
            files.write_bytes(Path(name), b"data")
    assert list_tree() == ["directory"]


def test_each_failed_attempt_keeps_its_data_under_a_new_name():
    for number in (1, 2):
        with reserve_directory(Path("bag")):
            assert rename_failed_output(Path("bag")) is None
            Path("bag/data").write_text(str(number))
            assert rename_failed_output(Path("bag")) == Path(f"bag.failed-{number}").absolute()
    assert [Path(f"bag.failed-{number}/data").read_text() for number in (1, 2)] == ["1", "2"]
    assert not Path("bag").exists()


def test_failed_data_stays_in_place_if_it_cannot_be_moved():
    path = Path("n" * os.pathconf(".", "PC_NAME_MAX"))
    shutil.copytree(files.PACKAGE_DIRECTORY / "config" / "imports", path)
    expected = list_tree()
    assert rename_failed_output(path) == path.absolute()
    assert list_tree() == expected
