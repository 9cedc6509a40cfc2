"""The drivers by name: the built-in ones, and those of the entry-point group `jointloop.drivers`.

The CLI imports this module for its help, so it must not import numpy at module level.
"""

from __future__ import annotations

import contextlib
from numbers import Integral
from typing import TYPE_CHECKING

from jointloop.errors import InputError, join_names
from jointloop.utils.plugins import check_plugin_class, convert_plugin_errors
from jointloop.utils.registry import Registry, RegistryEntry

if TYPE_CHECKING:
    from jointloop.control.cycle_data import CycleData
    from jointloop.drivers.interface import ControlLoopConfig, Driver

DRIVERS = Registry(
    "driver",
    {
        "mujoco": RegistryEntry(
            "jointloop.drivers.simulated.mujoco_driver:MujocoDriver", "the policy's own robot in MuJoCo, in real time"
        ),
        "gazebo": RegistryEntry(
            "jointloop.drivers.simulated.gazebo_driver:GazeboDriver", "the same in Gazebo, without a window"
        ),
        "go1": RegistryEntry(
            "jointloop.drivers.unitree_go1.driver:Go1Driver", "a Unitree Go1, through unitree_legged_sdk"
        ),
        "franka": RegistryEntry("jointloop.drivers.franka.driver:FrankaDriver", "a Franka FR3, through pylibfranka"),
        "topics": RegistryEntry("jointloop.drivers.ros_topics.driver:RosTopicsDriver", "any robot with ROS 2 topics"),
    },
    "jointloop.drivers",
)
_REQUIRED_INPUTS = ("joint_pos", "joint_vel")


def find_driver(name: str) -> type[Driver]:
    """Import and return the class of the driver `name`, whose attributes declare its capabilities."""
    from jointloop.drivers.interface import Driver

    driver_class: type[Driver] = DRIVERS.load(name)
    check_plugin_class(_get_label(name), driver_class, Driver)
    return driver_class


def check_driver_config(config: ControlLoopConfig) -> tuple[str, ...]:
    """Return the policy inputs that `config.driver` supplies, or raise an `InputError` if it cannot run `config`."""
    label = _get_label(config.driver)
    driver_class = find_driver(config.driver)
    with convert_plugin_errors(label, "check_config"):
        inputs = driver_class.check_config(config)
    if not isinstance(inputs, tuple | list) or not all(name in inputs for name in _REQUIRED_INPUTS):
        raise InputError(
            f"check_config() of {label} must return a tuple of input names with {join_names(_REQUIRED_INPUTS)}, "
            f"not {inputs!r}"
        )
    return tuple(inputs)


def create_driver(config: ControlLoopConfig, frame: CycleData) -> Driver:
    """Return a connected instance of `config.driver`.

    A plug-in first runs one trial `read`, so that a wrong array size gives an `InputError` before the loop starts.
    """
    driver_class = find_driver(config.driver)
    if config.driver in DRIVERS.builtin_entries:
        return driver_class(config, frame)
    label = _get_label(config.driver)
    frame_arrays = {name: value for name, value in vars(frame).items() if hasattr(value, "shape")}
    with convert_plugin_errors(label, "__init__"):
        driver = driver_class(config, frame)
    try:
        if getattr(driver, "frame", None) is not frame or not hasattr(driver, "rate_hz"):
            raise InputError(f"{label} must call super().__init__(config, frame)")
        _run_trial_read(label, driver)
        if replaced_names := [name for name, array in frame_arrays.items() if getattr(frame, name) is not array]:
            name = replaced_names[0]
            raise InputError(f"{label} replaces the array frame.{name}; write into it with frame.{name}[:] = values")
    except BaseException:
        with contextlib.suppress(Exception):  # the first error is the one to report
            driver.close()
        raise
    return driver


def _get_label(name: str) -> str:
    return f"the driver {name!r}"


def _run_trial_read(label: str, driver: Driver) -> None:
    import numpy as np

    frame = driver.frame
    initial_stamp = frame.stamp
    frame.stamp = -1
    with convert_plugin_errors(label, "read"):
        has_new_state = driver.read()
    if not isinstance(has_new_state, bool | np.bool_):
        raise InputError(f"read() of {label} must return whether the state is new, not {has_new_state!r}")
    if has_new_state and not (isinstance(frame.stamp, Integral) and frame.stamp >= 0):
        raise InputError(
            f"read() of {label} must set frame.stamp to a whole number of nanoseconds, but left it at {frame.stamp!r}"
        )
    frame.stamp = initial_stamp
