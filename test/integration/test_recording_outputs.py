"""The commands that read or make recordings reserve their output first, and a failure never blocks the retry."""

import errno
import json
import os
from pathlib import Path

import pytest

from jointloop.errors import InputError
from jointloop.sysid import fit
from jointloop.sysid.record_output import INCOMPLETE_NAME, reserve_recording
from jointloop.utils import outputs

from support.helpers import ROOT, run_cli, run_expecting_error
from support.recording_rig import (
    build_joint_states,
    build_topics,
    get_arm,
    get_arm_signals,
    write_arm_file,
    write_topics,
)

STORED_DIRECTORY = ROOT / "test/data/format1"


@pytest.fixture
def commands():
    """The arguments of each command that reads a recording or a policy, without --out."""
    signals = get_arm_signals()
    joints = get_arm().joints
    robot_file, gains = write_arm_file()
    states = build_joint_states(joints, signals.time, signals.position, signals.velocity, 0.1 * signals.velocity)
    Path("private").mkdir()
    bag = write_topics("private/bag", build_topics(joints, signals) | {"/joint_states": states}).absolute()
    return {
        "fit": ("fit", robot_file, bag, *gains),
        "compare": ("compare", STORED_DIRECTORY, STORED_DIRECTORY / "bag"),
        "retarget": ("retarget", bag, "--robot", robot_file, "--gravity", "excluded"),
        "clone": ("clone", bag, "--robot", robot_file, *gains, "--updates", 2, "--history", 2),
        "distill": ("distill", "evobot-drive"),
    }


def test_output_that_another_command_holds_is_refused(commands):
    with outputs.reserve_directory(Path("out")), outputs.reserve_file(Path("policy.onnx")):
        for arguments in commands.values():
            assert "another command is working in out" in run_expecting_error(*arguments, "--out", "out")
        for name in ("clone", "distill"):
            assert "another command is working" in run_expecting_error(*commands[name], "--out", "policy.onnx")
        with pytest.raises(InputError, match="another command is working"), reserve_recording(Path("out"), print):
            pass


def test_results_go_into_missing_directories_and_contain_no_input_directory(commands):
    run_cli(*commands["clone"], "--out", "new/cloned/policy.onnx")
    run_cli(*commands["retarget"], "--out", "new/set")
    run_cli(*commands["compare"], "--out", "new/compared")
    assert json.loads(Path("new/set/demonstrations.json").read_text())["made"]["sources"] == ["bag"]
    for name in ("cloned/policy.onnx", "set/demonstrations.json", "compared/report.html"):
        content = Path("new", name).read_bytes()
        assert b"private" not in content
        assert bytes(STORED_DIRECTORY) not in content


def test_interrupted_fit_leaves_no_output(commands, monkeypatch):
    def raise_interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(fit, "write_fit_report", raise_interrupt)
    arm = get_arm()
    with pytest.raises(KeyboardInterrupt):
        fit.fit_recordings(arm, ["private/bag"], "out", kp=arm.kp, kd=arm.kd)
    assert not Path("out").exists()


def test_full_disk_in_retarget_gives_one_message_and_leaves_no_output(commands, monkeypatch):
    def fail_to_write(*_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(os, "pwrite", fail_to_write)
    assert "No space left on device" in run_expecting_error(*commands["retarget"], "--out", "out")
    assert not Path("out").exists()


@pytest.mark.parametrize("name", [INCOMPLETE_NAME, f"{INCOMPLETE_NAME}.failed-1"])
def test_bag_of_a_killed_record_is_kept_and_does_not_block_a_retry(name):
    Path("bag", name).mkdir(parents=True)
    Path("bag", name, "bag_0.mcap").write_text("data")
    with (
        outputs.reserve_directory(Path("bag", name), resume=True),  # its bridge is still running
        pytest.raises(InputError, match="another command is working"),
        reserve_recording(Path("bag"), print),
    ):
        pass
    with reserve_recording(Path("bag"), print):
        assert not list(Path("bag").iterdir())
    assert Path("bag.failed-1/bag_0.mcap").read_text() == "data"


def test_record_on_hardware_requires_arm_and_leaves_no_output():
    hardware_options = ("--driver", "franka", "--address", "127.0.0.1")
    assert "add --arm" in run_expecting_error("record", "fr3", *hardware_options, "--out", "bag")
    assert not list(Path().iterdir())


def test_record_refuses_an_output_that_cannot_be_written():
    Path("file").touch()
    with pytest.raises(InputError, match="cannot write file/bag"), reserve_recording(Path("file/bag"), print):
        pass
