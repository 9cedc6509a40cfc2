"""The checks of a plug-in driver, on mistakes in the example of docs/extend/drivers.md."""

import pytest

from jointloop.bridge.preflight import make_loop_config
from jointloop.control.cycle_data import CycleData
from jointloop.drivers.registry import DRIVERS, create_driver, find_driver
from jointloop.errors import InputError

from support.helpers import make_wave_policy
from support.plugin_packages import install_plugin, read_documented_example, replace_once

EXAMPLE = read_documented_example("drivers")


def create_plugin_driver(monkeypatch, source):
    install_plugin(monkeypatch, "jointloop.drivers", "my-arm", source, "MyArmDriver")
    config, _ = make_loop_config(make_wave_policy("fr3", 0.1, 0.5), "my-arm")
    return create_driver(config, CycleData(len(config.robot.joints)))


def test_only_simulated_builtin_drivers_are_declared_as_not_hardware():
    simulated_names = [name for name in DRIVERS.builtin_entries if not find_driver(name).is_hardware]
    assert simulated_names == ["mujoco", "gazebo"]


def test_example_driver_reads_increasing_stamps(monkeypatch):
    driver = create_plugin_driver(monkeypatch, EXAMPLE)
    assert driver.read()
    first_stamp = driver.frame.stamp
    driver.write()
    assert driver.read()
    assert driver.frame.stamp == first_stamp + 1_000_000


@pytest.mark.parametrize(
    ("old_text", "new_text", "expected_message"),
    [
        ("(api.Driver)", "", "must be a subclass of jointloop.api.Driver"),
        ("def write", "def write_command", "does not implement write"),
        ('return ("joint_pos", "joint_vel")', "return None", "must return a tuple of input names"),
        ("super().__init__(config, frame)", "pass", r"must call super\(\).__init__"),
        ("frame.q[:] = arm.q", "frame.q[:] = arm.q[:6]", r"failed in read\(\): .*\(6,\) .*\(7,\)"),
        ("frame.q[:] = arm.q", "frame.q = arm.q", "replaces the array frame.q"),
        ("frame.stamp = arm.time_ns", "pass", "must set frame.stamp"),
        ("return True", "return None", "must return whether the state is new"),
    ],
)
def test_mistake_gives_an_input_error_that_names_the_plugin(monkeypatch, old_text, new_text, expected_message):
    with pytest.raises(InputError, match=expected_message) as error:
        create_plugin_driver(monkeypatch, replace_once(EXAMPLE, old_text, new_text))
    assert "the driver 'my-arm'" in str(error.value)
