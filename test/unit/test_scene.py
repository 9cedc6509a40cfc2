"""Passive joints and scene objects against closed forms, and the validation of a scene."""

import numpy as np
import pytest

from jointloop.control.action_space import ActionSpace
from jointloop.control.cycle_data import CycleData
from jointloop.drivers.interface import ControlLoopConfig
from jointloop.drivers.simulated.mujoco_driver import MujocoDriver
from jointloop.errors import InputError
from jointloop.model.robot import load_robot
from jointloop.sim.interface import FINE_FIDELITY, DomainParameters
from jointloop.sim.mujoco.plant import MujocoPlant
from jointloop.sim.mujoco.simulator import MujocoSimulator
from jointloop.sim.scene import EMPTY_SCENE, SceneConfig, SceneObject, Shape
from jointloop.tasks.setup_factory import make_setup

from support.helpers import run_expecting_error

FIRST_ENV = np.arange(1)
CUBE_SHAPES = (Shape((0.05, 0.05, 0.05)),)
CUBE = SceneObject("cube", (1.0, 0.0, 0.049), CUBE_SHAPES, mass_kg=0.1)


def make_simulator(robot, law, rate_hz, scene=EMPTY_SCENE, initial_states=None):
    """Return one environment that has been reset with all joints at zero."""
    simulator = MujocoSimulator(robot, law, FINE_FIDELITY, DomainParameters.make_nominal(1), rate_hz, 1000, scene)
    zeros = np.zeros((1, len(robot.joints)))
    simulator.reset(FIRST_ENV, zeros, zeros, zeros, initial_states)
    return simulator


def test_pole_falls_at_the_rate_of_its_linearised_model():
    robot = load_robot("cartpole")
    initial_angle = 1e-3
    initial_states = {"pole_joint": (np.full((1, 1), initial_angle), np.zeros((1, 1)))}
    simulator = make_simulator(robot, ActionSpace(name="torque").build_law(robot), 50, initial_states=initial_states)
    for _ in range(25):
        simulator.step(np.zeros((1, 1)))
    growth_rate = np.sqrt(9.81 * 0.5 / (0.0835 + 0.5**2 - 0.5**2 / 2))
    expected_angle = initial_angle * np.cosh(growth_rate * 0.5)
    assert simulator.get_state().passive_q[0, 0] == pytest.approx(expected_angle, rel=0.01)


def test_tray_has_its_published_height_and_its_hips_carry_the_ball():
    setup = make_setup("ball-balance", action="position")
    initial_states = {"ball": (np.array([[0, 0, 0.67]]), np.zeros((1, 3)))}
    simulator = make_simulator(setup.robot, setup.law, 100, setup.task.scene, initial_states)
    for _ in range(60):
        simulator.step(np.zeros((1, 3)))
    state = simulator.get_state()
    assert state.position_w[0, 2] == pytest.approx(0.559, abs=2e-3)
    vertical_force = (state.link_wrenches[0, :, 2] - state.link_wrenches[0, :, 0]).sum() / np.sqrt(2)
    tray_mass_kg, ball_mass_kg = 1.5708, 0.8378
    assert -vertical_force == pytest.approx(9.81 * (tray_mass_kg + ball_mass_kg), rel=0.02)


def test_object_on_the_ground_does_not_raise_a_floating_robot():
    robot = load_robot("go1")
    plant = MujocoPlant(robot, np.array(robot.default_pose), 1000, scene=SceneConfig((CUBE,)))
    assert 0 < plant.data.qpos[2] < 0.1  # the damped robot has sunk onto its trunk
    assert plant.data.body("cube").xpos == pytest.approx([1, 0, 0.05], abs=2e-3)


@pytest.mark.parametrize(
    ("pose_input", "expected_input", "expected_x"), [("", "cube_pose", 1), ("ball_pose", "ball_pose", 2)]
)
def test_mujoco_driver_reports_the_object_that_the_policy_takes(pose_input, expected_input, expected_x):
    class TwoObjectDriver(MujocoDriver):
        @classmethod
        def get_scene(cls, config):
            return SceneConfig((CUBE, SceneObject("ball", (2, 0, 0), (Shape((0.1,), kind="sphere"),), mass_kg=1)))

    robot = load_robot("fr3")
    law_lists = ActionSpace().build_law(robot).to_dict()
    config = ControlLoopConfig(
        robot=robot, pose=pose_input, law_lists=law_lists, rate_hz=50, control_hz=1000, driver="mujoco"
    )
    driver = TwoObjectDriver(config, CycleData(7))
    driver.read()
    assert driver.check_config(config) == ("joint_pos", "joint_vel", expected_input)
    assert driver.frame.pose[0] == pytest.approx(expected_x)


@pytest.mark.parametrize(
    ("build", "expected_message"),
    [
        (lambda: Shape((0.1,)), "Shape.size of a box must hold 3 positive values"),
        (lambda: Shape((0.1,), kind="cone"), "Shape.kind is 'cone'; choose from box, sphere"),
        (lambda: SceneObject("cube", (0, 0), CUBE_SHAPES), "position of the scene object 'cube' must hold 3 values"),
        (lambda: SceneObject("cube", (0, 0, 0), ()), "shapes of the scene object 'cube'"),
        (lambda: SceneObject("lid", (0, 0, 0), CUBE_SHAPES, slide_travel=(1, 0, 0)), "needs a positive mass_kg"),
        (lambda: SceneConfig((CUBE, CUBE)), "unique names, but repeats cube"),
    ],
)
def test_invalid_scene_is_rejected(build, expected_message):
    with pytest.raises(InputError, match=expected_message):
        build()


@pytest.mark.parametrize(
    ("scene", "initial_states", "expected_message"),
    [
        (SceneConfig(contact_links=("thumb",)), None, "contact_links names thumb, which fr3 lacks"),
        (SceneConfig((CUBE,)), {"ball": (np.zeros((1, 3)),) * 2}, "initial state 'ball' .* choose from cube"),
        (SceneConfig((CUBE,)), {"cube": (np.zeros((1, 2)),) * 2}, r"position of 'cube' .* \(1, 3\) or \(1, 7\)"),
    ],
)
def test_simulator_rejects_unknown_names_and_wrong_shapes(scene, initial_states, expected_message):
    robot = load_robot("fr3")
    with pytest.raises(InputError, match=expected_message):
        make_simulator(robot, ActionSpace().build_law(robot), 50, scene, initial_states)


def test_task_with_a_scene_rejects_another_robot():
    with pytest.raises(InputError, match="joints and links of cartpole"):
        make_setup("cartpole", "fr3")


def test_gazebo_rejects_passive_joints():
    error = run_expecting_error("eval", "cartpole", "--sim", "gazebo")
    assert "does not simulate the passive joints of cartpole; use the simulator mujoco" in error
