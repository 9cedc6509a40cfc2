"""Every command reserves its output before its work, and no failed, interrupted or killed attempt blocks a retry."""

import errno
import os
import shutil
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

import pytest
import typer

from jointloop.cli.commands import app
from jointloop.errors import InputError
from jointloop.utils.outputs import reserve_directory, reserve_file

from support.helpers import FORMAT1_DIRECTORY, ROOT, require_dependency, run_in_process


@dataclass(frozen=True)
class OutputCommand:
    """A command that writes a file or a directory."""

    arguments: str
    """The command line, up to the option that takes the output's path."""
    work_function: str | None
    """The import path of a function that the command's work calls, or None if that runs in another process."""
    suffix: str = ""
    """The suffix of an output file. It is empty for a directory."""
    dependency: str = "mujoco"

    @property
    def name(self):
        return self.arguments.split()[0]

    @property
    def output_path(self):
        return Path(f"results/new/out{self.suffix}")

    def reserve_output(self):
        return reserve_file(self.output_path) if self.suffix else reserve_directory(self.output_path)

    def run(self):
        require_dependency(self.dependency)
        arguments = [argument.format(root=ROOT, stored=FORMAT1_DIRECTORY) for argument in self.arguments.split()]
        return run_in_process([*arguments, str(self.output_path)])


COMMANDS = [
    OutputCommand("demo --out", "jointloop.learn.train.save_checkpoint", dependency="rclpy"),
    OutputCommand("new-robot {root}/examples/arm.urdf --out", "jointloop.urdf_import.importer.propose", ".yaml"),
    OutputCommand("train cartpole --worlds 2 --out", "jointloop.learn.train.save_checkpoint"),
    OutputCommand("distill fr3-hold --kp 50 --out", "jointloop.learn.imitation.distillation.resolve_student_action"),
    OutputCommand("retarget expert --task fr3-lift --out", "jointloop.demonstrations.datasets.read_torque_dataset"),
    OutputCommand("clone {stored}/bag --out", "jointloop.demonstrations.datasets.read_target_dataset", ".onnx"),
    OutputCommand("tune joint-reach --out", "jointloop.studies.study.Study._plan_runs", dependency="optuna"),
    OutputCommand("study dyret cartpole --algos cmaes --out", "jointloop.studies.study.run_all"),
    OutputCommand("play go1-walk --video", "jointloop.viewer.video.write_video", ".gif"),
    OutputCommand(
        "record fr3 --driver mujoco --out", "jointloop.sysid.plan.RecordingPlan.build_runs", dependency="rclpy"
    ),
    OutputCommand("fit fr3 {stored}/bag --out", "jointloop.sysid.fit.read_gain_settings"),
    OutputCommand("compare fr3-hold {stored}/bag --out", "jointloop.sysid.compare.read_rollouts"),
    OutputCommand("import network.onnx network.yaml --out", "jointloop.policy.importer.import_policy", ".onnx"),
    OutputCommand("deploy fr3-hold --driver mujoco --bag", None, dependency="rclpy"),
    OutputCommand("controllers fr3-hold --out", "jointloop.bridge.preflight.make_loop_config", ".yaml"),
    OutputCommand("world go1-walk --out", "jointloop.bringup.gz_sim._write_files"),
]


def parametrize_commands(commands):
    return pytest.mark.parametrize("command", commands, ids=lambda command: command.name)


def assert_rejected(command, expected_message):
    """Assert that `command` fails with `expected_message`, and creates or deletes no file."""
    expected_paths = sorted(Path().rglob("*"))
    result = command.run()
    assert (result.returncode, result.stdout) == (2, "")
    assert result.stderr.count("error: ") == 1
    assert expected_message in result.stderr
    assert sorted(Path().rglob("*")) == expected_paths


def test_every_command_with_an_output_is_listed():
    flags_by_command = {
        name: {flag for parameter in command.params for flag in parameter.opts}
        for name, command in typer.main.get_command(app).commands.items()
    }
    expected = {name for name, flags in flags_by_command.items() if flags & {"--out", "--video", "--bag"}}
    assert {command.name for command in COMMANDS} == expected


@parametrize_commands(COMMANDS)
def test_invalid_reserved_or_existing_output_is_rejected(command):
    Path("results").touch()
    assert_rejected(command, "Not a directory")
    Path("results").unlink()

    with command.reserve_output():
        assert_rejected(command, "another command is working")

    data_path = command.output_path if command.suffix else command.output_path / "data"
    data_path.parent.mkdir(parents=True)
    data_path.write_text("data")
    assert_rejected(command, "never overwritten")
    assert data_path.read_text() == "data"


@parametrize_commands([command for command in COMMANDS if command.work_function])
def test_output_is_reserved_during_the_work_and_free_after_a_failure(command):
    errors = [OSError(errno.ENOSPC, os.strerror(errno.ENOSPC)), KeyboardInterrupt(), KeyboardInterrupt()]

    def fail_work(*_, **__):
        with pytest.raises(InputError, match="another command is working"), command.reserve_output():
            pass
        shutil.copytree("results", "state-at-kill", dirs_exist_ok=True)
        raise errors.pop(0)

    require_dependency(command.dependency)
    with mock.patch(command.work_function, fail_work):
        assert command.run().stderr.endswith("No space left on device\n")
        assert command.run().returncode == 130
        # SIGKILL during the work would have left these files, and no lock.
        shutil.rmtree("results", ignore_errors=True)
        shutil.copytree("state-at-kill", "results")
        assert command.run().returncode == 130
    assert errors == []
