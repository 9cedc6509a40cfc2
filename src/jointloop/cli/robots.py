"""`jointloop new-robot`."""

import shlex
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from jointloop.cli.options import JsonOption
from jointloop.cli.terminal import print_result, print_status
from jointloop.errors import InputError


def import_robot(
    source_path: Annotated[
        Path, Argument(metavar="FILE", help="A URDF or xacro file, at its location in the vendor's package.")
    ],
    output_path: Annotated[
        Path, Option("--out", help="The new YAML file. A URDF with primitive shapes is written next to it.")
    ],
    xacro_assignments: Annotated[
        list[str] | None, Option("--arg", metavar="NAME=VALUE", help="An argument of the xacro file. Repeatable.")
    ] = None,
    base: Annotated[
        Literal["fixed", "floating"] | None, Option(help="The base type. Default: inferred from the URDF.")
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Generate a robot file from a URDF or xacro file, and list the values that had to be assumed."""
    from jointloop.urdf_import.importer import propose
    from jointloop.urdf_import.robot_file import get_plain_urdf_path, reserve_robot_files

    xacro_arguments = dict(map(_parse_xacro_argument, xacro_assignments or ()))
    urdf_path = get_plain_urdf_path(output_path)
    with reserve_robot_files(output_path) as write_files:
        proposal = propose(source_path, xacro_arguments, base)
        write_files(proposal)

    for assumption in proposal.guesses:
        print_status(f"assumed: {assumption}")
    robot = proposal.robot
    result = {
        "robot": robot.name,
        "base": robot.base,
        "joints": len(robot.joints),
        "feet": len(robot.feet),
        "task": proposal.task,
        "file": str(output_path),
        "urdf": str(urdf_path),
    }
    if as_json:
        result["guesses"] = proposal.guesses
    print_result(result, as_json)
    train_arguments = [proposal.task, "--robot", str(output_path), "--out", f"runs/{output_path.stem}"]
    print_status(f"next: jointloop train {shlex.join(train_arguments)}")


def _parse_xacro_argument(assignment: str) -> tuple[str, str]:
    """Parse NAME=VALUE, or xacro's own form NAME:=VALUE."""
    name, separator, value = assignment.replace(":=", "=", 1).partition("=")
    if not separator:
        raise InputError(f"--arg takes a name and a value, such as ur_type=ur5e, not {assignment!r}")
    return name, value
