"""Compare two simulators' models of a robot by their response to sine targets, without a policy or the ground."""

import contextlib

import numpy as np

from jointloop.control.action_space import ActionSpace
from jointloop.control.law import JointControlLaw
from jointloop.model.robot import Robot
from jointloop.sim.interface import FINE_FIDELITY, DomainParameters
from jointloop.sim.registry import DEFAULT_SIMULATOR, create_simulator
from jointloop.utils.arrays import Array

AMPLITUDE = 0.15
FREQUENCIES_HZ = np.array([0.5, 2.0])
_RATE_HZ = 50
_DURATION_S = 3


def compute_sine_response(robot: Robot, law: JointControlLaw, sim: str) -> Array:
    """Return the joint positions as [step, frequency, joint], with the base fixed.

    A joint for which `law` has no position gain gets the PD gains of the robot's description.
    """
    robot = robot.with_fixed_base()
    has_position_gain = law.kp > 0
    action_fields = {
        "kp": np.where(has_position_gain, law.kp, robot.kp),
        "kd": np.where(has_position_gain, law.kd, robot.kd),
        "scale": (1.0,),
    }
    position_law = ActionSpace.parse(action_fields, "the sine response").build_law(robot)
    num_envs = len(FREQUENCIES_HZ)
    q0 = np.tile(position_law.q0, (num_envs, 1))
    fidelity = FINE_FIDELITY.changed(all_collisions=False)
    domain_parameters = DomainParameters.make_nominal(num_envs)
    simulator = create_simulator(sim, robot, position_law, fidelity, domain_parameters, _RATE_HZ, fidelity.physics_hz)
    positions = []
    with contextlib.closing(simulator):
        simulator.reset(np.arange(num_envs), q0, np.zeros_like(q0), position_law.kp * q0)
        for step_index in range(_DURATION_S * _RATE_HZ):
            offsets = AMPLITUDE * np.sin(2 * np.pi * FREQUENCIES_HZ * step_index / _RATE_HZ)
            simulator.step(position_law.kp * (q0 + offsets[:, None]))
            positions.append(simulator.get_state().q)
    return np.array(positions)


def compute_sine_mismatch(robot: Robot, law: JointControlLaw, sim: str = "gazebo") -> Array:
    """Return each joint's largest difference between `sim` and the default simulator, as a fraction of `AMPLITUDE`."""
    difference = compute_sine_response(robot, law, sim) - compute_sine_response(robot, law, DEFAULT_SIMULATOR)
    return np.abs(difference).max(axis=(0, 1)) / AMPLITUDE
