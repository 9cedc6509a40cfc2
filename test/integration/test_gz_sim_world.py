"""The world that `jointloop world` generates for a stock `gz sim`."""

from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest

from jointloop.bringup.gz_sim import WORLD_FILE_NAME, write_world
from jointloop.control.action_space import ActionSpace
from jointloop.model.robot import load_robot

from support.helpers import require_gazebo


def read_link_moments(robot, directory):
    """Write the world, and return the moments of inertia [joint, axis] of each joint's child link."""
    write_world(robot, ActionSpace().build_law(robot), directory)
    model = ElementTree.parse(directory / WORLD_FILE_NAME).find("world/model[@name='robot']")
    moments = []
    for joint in robot.joints:
        link_name = model.findtext(f"joint[@name='{joint}']/child")
        inertia = model.find(f"link[@name='{link_name}']/inertial/inertia")
        moments.append([float(inertia.findtext(tag)) for tag in ("ixx", "iyy", "izz")])
    return np.array(moments)


@pytest.mark.parametrize("robot_name", ["go1", "fr3"])
def test_link_inertias_give_each_joint_its_armature(robot_name):
    """Without armature, a walking Go1's calves exceed their speed limit."""
    require_gazebo()
    robot = load_robot(robot_name)
    moments = read_link_moments(robot, Path("with"))
    moments_without_armature = read_link_moments(robot.changed(armature=0.0), Path("without"))
    chain_count = len(robot.feet) or 1
    added_moments = (moments - moments_without_armature).reshape(chain_count, -1, 3)
    subtree_moments = added_moments[:, ::-1].cumsum(1)[:, ::-1].reshape(-1, 3)
    assert subtree_moments == pytest.approx(np.outer(robot.armature, np.ones(3)))
