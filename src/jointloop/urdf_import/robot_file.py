"""Write a proposal as a commented robot file, with its plain URDF beside it."""

import contextlib
import textwrap
from collections.abc import Callable, Iterable, Iterator
from glob import escape
from io import StringIO
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.comments import CommentedMap

from jointloop.errors import InputError
from jointloop.model.robot import PER_JOINT_FIELDS
from jointloop.model.safety import Safety
from jointloop.urdf_import.importer import Proposal
from jointloop.utils import files
from jointloop.utils.outputs import reserve_file

_COMMENTS = {
    "urdf": "The vendor's links and joints, with plain shapes. Ranges, efforts and speeds are in there.",
    "base": "fixed or floating",
    "joints": "The driven joints, in the order of every array.",
    "locked": "Held at these positions in every model. Your robot must hold them there too.",
    "passive": "These follow the joint that they mimic.",
    "default_pose": "Where a policy starts, and the middle of the motion of `record`.",
    "kp": "The joint law: torque = kp (target - q) - kd dq. A unit action moves the target by action_scale.",
    "armature": "Rotor inertia at the joint, viscous damping, and dry friction. `train --fit` replaces them.",
    "sensors": "What the real robot can tell a policy.",
    "feet": "Links whose collision spheres it stands on.",
    "casters": "Links whose collision spheres slide without friction.",
    "symmetry": "The left-right mirror: joints that trade places, and those whose sign flips.",
    "safety": "How the bridge holds, lowers and stops the robot.",
}


def get_plain_urdf_path(out: Path) -> Path:
    if out.suffix.lower() not in (".yaml", ".yml"):
        raise InputError(f"a robot file ends in .yaml, unlike {out}")
    return out.with_suffix(".plain.urdf")  # the vendor's own is often NAME.urdf, in the same folder


@contextlib.contextmanager
def reserve_robot_files(out: Path) -> Iterator[Callable[[Proposal], None]]:
    """Reserve the robot file `out` and its plain URDF, and yield the function that writes a proposal to them."""
    urdf = get_plain_urdf_path(out)

    def write_files(proposal: Proposal) -> None:
        text = _format_robot_file(proposal, urdf)
        try:
            files.write_bytes(urdf, proposal.robot.urdf.encode())
            files.write_bytes(out, text.encode())
        finally:
            if not out.exists():  # a URDF without its robot file would block the retry
                urdf.unlink(missing_ok=True)

    with reserve_file(out), reserve_file(urdf):
        yield write_files


def write_proposal(proposal: Proposal, out: str | Path) -> None:
    """Write the robot file `out` and its plain URDF. Neither may exist."""
    with reserve_robot_files(Path(out)) as write_files:
        write_files(proposal)


def _lines(pairs: Iterable[tuple[str, Any]]) -> CommentedMap:
    mapping = CommentedMap(pairs)
    mapping.fa.set_block_style()
    return mapping


def _format_robot_file(proposal: Proposal, urdf: Path) -> str:
    robot = proposal.robot

    def by_joint(content: dict[str, Any], keys: tuple[str, ...]) -> dict[str, Any]:
        def spread(values: list[float]) -> Any:
            return values[0] if len(set(values)) == 1 else _lines(zip(map(escape, robot.joints), values, strict=True))

        return content | {key: spread(content[key]) for key in keys if key in content}

    content: dict[str, Any] = by_joint(robot.model_dump(mode="json", exclude_defaults=True), PER_JOINT_FIELDS) | {
        "urdf": urdf.name
    }
    if "safety" in content:
        content["safety"] = by_joint(content["safety"], Safety.PER_JOINT)
    content |= {key: _lines(content[key].items()) for key in ("locked", "safety") if key in content}
    document = _lines(({"format": robot.format} | content).items())
    guesses = [textwrap.fill(line, 116, initial_indent="- ", subsequent_indent="  ") for line in proposal.guesses]
    document.yaml_set_start_comment("\n".join(["Proposed by `jointloop new-robot`. Check what it guessed:", *guesses]))
    for key in _COMMENTS.keys() & content.keys():
        document.yaml_set_comment_before_after_key(key, before=f"\n{_COMMENTS[key]}")
    yaml, text = YAML(), StringIO()
    yaml.default_flow_style, yaml.width = None, 120
    yaml.dump(document, text)
    return text.getvalue()
