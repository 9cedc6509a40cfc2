"""`jointloop deploy` through the example of docs/extend/drivers.md, as an installed plug-in."""

import numpy as np
import pytest

from support.helpers import make_wave_policy, read_bag, run_expecting_error, run_json, save_policy
from support.plugin_packages import install_plugin, read_documented_example, replace_once

EXAMPLE = read_documented_example("drivers")
AMPLITUDE = 0.1


@pytest.fixture
def policy_path(tmp_path):
    return save_policy(make_wave_policy("fr3", AMPLITUDE, 0.5), tmp_path)


def test_policy_moves_the_robot_of_the_plugin(monkeypatch, policy_path):
    install_plugin(monkeypatch, "jointloop.drivers", "my-arm", EXAMPLE, "MyArmDriver")
    summary = run_json("deploy", policy_path, "--driver", "my-arm", "--seconds", 2, "--bag", "bag")
    positions = [message.position for message in read_bag(summary["bag"])["/joint_states"]]
    assert summary["seconds"] >= 2
    assert np.ptp(positions, axis=0).min() > AMPLITUDE


def test_wrong_array_size_in_the_loop_process_gives_one_error(monkeypatch, policy_path):
    source = replace_once(EXAMPLE, "frame.q[:] = arm.q", "frame.q[:] = arm.q[:6]")
    install_plugin(monkeypatch, "jointloop.drivers", "my-arm", source, "MyArmDriver")
    assert "the driver 'my-arm' failed in read()" in run_expecting_error("deploy", policy_path, "--driver", "my-arm")
