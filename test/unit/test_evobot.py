"""The evoBOT stand-in, its balance controller and its wheel odometry."""

from collections import deque
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from jointloop import api
from jointloop.control.balance import WheelBalanceController
from jointloop.sim.mujoco.kinematics import compute_stance

EVOBOT = api.load_robot("evobot")


def test_model_and_task_have_the_papers_mass_and_observation_size():
    assert compute_stance(EVOBOT).weight_n / 9.81 == pytest.approx(50)
    observations, _ = api.VectorEnv(api.make_setup("evobot-drive-paper"), 1).reset()
    assert observations.shape == (1, 10)


@settings(max_examples=10)
@example(2.0, 0.0, 0.045, 1.0, 0)
@given(st.floats(-2, 2), st.floats(-1.5, 1.5), st.floats(-0.03, 0.03), st.floats(0.8, 1.3), st.integers(0, 3))
def test_balance_controller_stops_the_robot_despite_model_error_and_delay(
    speed, yaw_rate, com_shift_m, mass_factor, delay_cycles
):
    plant = api.MujocoPlant(EVOBOT, np.zeros(2), 200)
    plant.model.body_ipos[1, 0] += com_shift_m
    plant.model.body_mass[1] *= mass_factor
    wheel_speeds = (10 * speed - 2.5 * yaw_rate, 10 * speed + 2.5 * yaw_rate)
    plant.data.qvel[[0, 5, 6, 7]] = (speed, yaw_rate, *wheel_speeds)

    controller = WheelBalanceController(EVOBOT, 200)
    cycle_data = api.CycleData(2)
    pending_torques = deque([np.zeros(2)] * delay_cycles)
    pitch_sines = []
    for _ in range(2400):
        plant.read_sensors(cycle_data)
        pitch_sines.append(api.compute_projected_gravity(*cycle_data.quaternion)[0])
        pending_torques.append(controller.compute_torque(pitch_sines[-1], cycle_data.gyro, cycle_data.dq))
        plant.step(pending_torques.popleft())
    assert np.abs(pitch_sines).max() < 0.4
    assert np.abs(plant.data.qvel[:6]).max() < 0.03


def test_robot_without_an_axle_is_rejected():
    with pytest.raises(api.InputError, match="does not stand on wheels"):
        api.VectorEnv(api.make_setup("evobot-drive", "go1"), 1)


def test_wheel_odometry_equals_the_axle_speed_while_the_base_pitches():
    task = replace(
        api.find_task("evobot-drive"),
        action_terms=(),
        observations=(api.Feature("odometry"),),
        randomisation=api.Randomisation(),
    )
    env = api.VectorEnv(api.make_setup(task), 1, seed=0)
    env.reset()
    for _ in range(12):
        observations, *_ = env.step(np.full((1, 2), 0.3))
    assert abs(env.runtime.state.ang_vel_b[0, 1]) > 1
    assert observations[0, 0] == pytest.approx(env.runtime.sim.batch.qvel[0, 0], rel=0.05)
