"""Checks that turn a mistake in a plug-in simulator into one `InputError`. `label` names the simulator in each."""

import numpy as np

from jointloop.errors import InputError
from jointloop.sim.interface import Simulator, State, get_state_shapes
from jointloop.utils.plugins import check_plugin_class, convert_plugin_errors


def check_simulator_class(label: str, simulator_class: type[Simulator]) -> None:
    """Check that the class implements every method that the interface and its own capabilities require."""
    check_plugin_class(label, simulator_class, Simulator)
    if simulator_class.supports_floating_base and simulator_class.add_base_velocity is Simulator.add_base_velocity:
        raise InputError(f"{label} sets supports_floating_base, but does not implement add_base_velocity")


def run_trial_step(label: str, simulator: Simulator) -> None:
    """Call each required method in the law's default pose, and check the shapes of the results."""
    if not hasattr(simulator, "domain_parameters"):
        raise InputError(f"{label} must call super().__init__() with the arguments of its constructor")
    law, num_envs = simulator.law, simulator.num_envs
    q = np.tile(law.q0, (num_envs, 1))
    with convert_plugin_errors(label, "reset"):
        for optional_arguments in ((), (None, None)):
            simulator.reset(np.arange(num_envs), q, np.zeros_like(q), law.kp * q, *optional_arguments)
    with convert_plugin_errors(label, "set_external_torque"):
        simulator.set_external_torque(np.zeros_like(q))
    with convert_plugin_errors(label, "step"):
        has_diverged = simulator.step(law.kp * q)
    _check_shape(f"the result of step() of {label}", has_diverged, (num_envs,))
    if has_diverged.dtype != bool:
        raise InputError(f"the result of step() of {label} must have the dtype bool, not {has_diverged.dtype}")
    with convert_plugin_errors(label, "get_state"):
        state = simulator.get_state()
    if not isinstance(state, State):
        raise InputError(f"get_state() of {label} must return a jointloop.api.State, not {type(state).__name__}")
    for field_name, expected_shape in get_state_shapes(simulator.robot, simulator.scene, num_envs).items():
        _check_shape(f"State.{field_name} of {label}", getattr(state, field_name), expected_shape)


def _check_shape(label: str, value: object, expected_shape: tuple[int, ...]) -> None:
    if not isinstance(value, np.ndarray):
        raise InputError(f"{label} must be an array of shape {expected_shape}, not {type(value).__name__}")
    if value.shape != expected_shape:
        raise InputError(f"{label} must have the shape {expected_shape}, not {value.shape}")
