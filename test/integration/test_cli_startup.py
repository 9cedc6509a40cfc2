"""The help texts and `jointloop list`: what they import, and that they show plug-ins."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
import typer

from jointloop.cli.commands import app
from jointloop.drivers.registry import DRIVERS
from jointloop.learn.registry import ALGORITHMS
from jointloop.sim.registry import SIMULATORS

from support.helpers import run_cli, run_expecting_error, run_json

COMMANDS = typer.main.get_command(app).commands
LARGE_PACKAGES = {"numpy", "mujoco", "onnxruntime", "torch", "rclpy", "matplotlib"}


def find_parameters(flag):
    """Return the parameter of each command that has `flag`."""
    return [parameter for command in COMMANDS.values() for parameter in command.params if flag in parameter.opts]


@pytest.mark.parametrize("arguments", [["--help"], ["train", "--help"], ["list"], ["list", "--json"]], ids=" ".join)
def test_startup_imports_no_large_package(arguments):
    code = """
import atexit, json, sys
from jointloop.cli.main import main

atexit.register(lambda: print(json.dumps(list(sys.modules)), file=sys.stderr))
main()
"""
    result = subprocess.run([sys.executable, "-c", code, *arguments], capture_output=True, text=True, check=True)
    assert LARGE_PACKAGES.intersection(json.loads(result.stderr)) == set()


@pytest.mark.parametrize("name", COMMANDS)
def test_every_parameter_has_a_help_text(name):
    assert [parameter.name for parameter in COMMANDS[name].params if not parameter.help] == []


@pytest.mark.parametrize(("flag", "registry"), [("--sim", SIMULATORS), ("--driver", DRIVERS), ("--algo", ALGORITHMS)])
def test_help_lists_the_builtin_names_and_mentions_plugins(flag, registry):
    help_text = find_parameters(flag)[0].help
    assert all(name in help_text for name in registry.builtin_entries)
    assert "jointloop list" in help_text


def test_list_shows_plugins_without_importing_them():
    keys_by_group = {"tasks": "tasks", "drivers": "drivers", "simulators": "simulators", "algorithms": "learners"}
    distribution = Path("site/example-1.0.dist-info")
    distribution.mkdir(parents=True)
    (distribution / "METADATA").write_text("Metadata-Version: 2.1\nName: example\nVersion: 1.0\n")
    entry_points = [f"[jointloop.{group}]\nexample-{group} = absent_module:Example\n" for group in keys_by_group]
    (distribution / "entry_points.txt").write_text("".join(entry_points))
    environment = os.environ | {"PYTHONPATH": os.pathsep.join([str(distribution.parent.resolve()), *sys.path])}

    names_by_key = run_json("list", env=environment)

    assert all(f"example-{group}" in names_by_key[key] for group, key in keys_by_group.items())
    assert run_cli("list", env=environment).stdout.count("absent_module:Example") == len(keys_by_group)


def test_unknown_simulator_is_rejected_with_the_valid_names():
    message = run_expecting_error("eval", "cartpole", "--sim", "absent")
    assert all(name in message for name in ("absent", "mujoco", "gazebo"))
