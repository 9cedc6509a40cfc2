"""The simulators by name: the built-in ones, and those of the entry-point group `jointloop.simulators`.

The CLI imports this module for its help, so it must not import numpy at module level.
"""

from __future__ import annotations

import contextlib
from typing import TYPE_CHECKING

from jointloop.utils.plugins import convert_plugin_errors
from jointloop.utils.registry import Registry, RegistryEntry

if TYPE_CHECKING:
    from jointloop.control.law import JointControlLaw
    from jointloop.model.robot import Robot
    from jointloop.sim.interface import DomainParameters, Fidelity, Simulator
    from jointloop.sim.scene import SceneConfig

DEFAULT_SIMULATOR = "mujoco"
SIMULATORS = Registry(
    "simulator",
    {
        "mujoco": RegistryEntry("jointloop.sim.mujoco.simulator:MujocoSimulator", "many worlds on a thread pool"),
        "gazebo": RegistryEntry(
            "jointloop.sim.gazebo.simulator:GazeboSimulator", "Gazebo 10 or Harmonic with DART, in worker processes"
        ),
    },
    "jointloop.simulators",
)


def find_simulator(name: str) -> type[Simulator]:
    """Import and return the class of the simulator `name`, whose attributes declare its capabilities."""
    from jointloop.sim.plugin_checks import check_simulator_class

    simulator_class: type[Simulator] = SIMULATORS.load(name)
    check_simulator_class(_get_label(name), simulator_class)
    return simulator_class


def create_simulator(
    name: str,
    robot: Robot,
    law: JointControlLaw,
    fidelity: Fidelity,
    domain_parameters: DomainParameters,
    rate_hz: float,
    control_hz: float,
    scene: SceneConfig | None = None,
) -> Simulator:
    """Return a new instance of the simulator `name`, which the caller must reset before its first step.

    A plug-in first runs one trial step, so that a wrong signature or array shape gives an `InputError`.
    """
    from jointloop.sim.plugin_checks import run_trial_step
    from jointloop.sim.scene import EMPTY_SCENE

    simulator_class = find_simulator(name)
    arguments = (robot, law, fidelity, domain_parameters, rate_hz, control_hz, scene or EMPTY_SCENE)
    if name in SIMULATORS.builtin_entries:
        return simulator_class(*arguments)
    with convert_plugin_errors(_get_label(name), "__init__"):
        simulator = simulator_class(*arguments)
    try:
        run_trial_step(_get_label(name), simulator)
    except BaseException:
        with contextlib.suppress(Exception):  # the first error is the one to report
            simulator.close()
        raise
    return simulator


def _get_label(name: str) -> str:
    return f"the simulator {name!r}"
