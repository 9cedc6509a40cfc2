"""The torque limiter and the default speed governor."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from jointloop.control.limiter import TorqueLimiter, get_speed_governor
from jointloop.kinematics.dynamics import compute_effective_inertia
from jointloop.model.robot import load_robot

GO1 = load_robot("go1")
FR3 = load_robot("fr3")
SEEDS = st.integers(0, 2**32)


@given(SEEDS)
def test_limiter_enforces_fr3_torque_and_rate_limits(seed):
    rng = np.random.default_rng(seed)
    effort = FR3.limit("effort")
    previous_torque = rng.uniform(-effort, effort)
    q = rng.uniform(FR3.limit("lower"), FR3.limit("upper"))
    limiter = TorqueLimiter(FR3, effort, 1000, FR3.torque_slew)
    torque = limiter(rng.normal(0, 500, 7), previous_torque, q, rng.normal(size=7))
    assert (np.abs(torque) <= effort).all()
    assert (np.abs(torque - previous_torque) < 1.0).all()


@given(SEEDS)
def test_inactive_limiter_leaves_torque_unchanged(seed):
    rng = np.random.default_rng(seed)
    effort = GO1.limit("effort")
    limiter = TorqueLimiter(GO1, effort, 1000, 1000 * effort)
    for amplitude in np.linspace(0.1, 1, 10):
        torque, previous_torque, dq = amplitude * rng.uniform(-1, 1, (3, 12)) * [[15], [15], [20]]
        if limiter.is_inactive(torque, previous_torque, dq):
            assert (limiter(torque, previous_torque, np.zeros(12), dq) == torque).all()
    assert limiter.is_inactive(*np.ones((3, 12)))


@pytest.mark.parametrize(("control_hz", "delay_cycles"), [(1000, 0), (1000, 1), (500, 0)])
def test_governor_keeps_unloaded_go1_joints_below_velocity_limits(control_hz, delay_cycles):
    effort = GO1.limit("effort")
    inertia = compute_effective_inertia(GO1)
    zeros = np.zeros(12)
    limiter = TorqueLimiter(GO1, effort, control_hz, None)
    assert limiter(effort, zeros, zeros, zeros) == pytest.approx(effort)

    velocities = [zeros] * (delay_cycles + 1)
    for _ in range(200):
        torque = limiter(effort, zeros, zeros, velocities[-1 - delay_cycles])
        velocities.append(velocities[-1] + torque / inertia / control_hz)
    assert (np.max(velocities, axis=0) < GO1.velocity_limits).all()
    assert velocities[-1] == pytest.approx(0.85 * GO1.velocity_limits)


@pytest.mark.parametrize("robot_name", ["dyret", "evobot", "cartpole"])
def test_robot_that_stays_up_after_fault_gets_no_default_governor(robot_name):
    assert get_speed_governor(load_robot(robot_name), 1000) is None


def test_slow_control_loop_gets_no_default_governor():
    assert get_speed_governor(GO1, 50) is None
