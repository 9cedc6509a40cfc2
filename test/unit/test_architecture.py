"""The rules of docs/architecture.md that import-linter cannot check."""

import re

import pytest

from jointloop.model.registry import ROBOTS

from support.helpers import ROOT

VENDOR_NAMES = ("franka", "unitree")
ROBOT_NAME_PATTERN = re.compile("|".join(map(re.escape, (*ROBOTS, *VENDOR_NAMES))), re.IGNORECASE)


@pytest.mark.parametrize("package", ["envs", "policy", "evaluation", "bridge"])
def test_a_generic_package_names_no_robot(package):
    paths = list((ROOT / "src/jointloop" / package).rglob("*.py"))
    assert paths
    matches = {path.name: ROBOT_NAME_PATTERN.findall(path.read_text()) for path in paths}
    assert not {name: robot_names for name, robot_names in matches.items() if robot_names}
