"""The collision guard in the real loop, on a simulated clock. MuJoCo detects the contacts independently."""

import numpy as np
import pytest

from jointloop.bridge.faults import FaultCode
from jointloop.bridge.preflight import make_loop_config
from jointloop.bridge.protocol import Request
from jointloop.control.cycle_data import Mode
from jointloop.errors import InputError
from jointloop.model.robot import load_robot
from jointloop.policy.command_sources import check_fixed_inputs
from jointloop.policy.file import load_policy
from jointloop.policy.goal_check import GoalChecker
from jointloop.sim.mujoco.plant import MujocoPlant

from support.arm_harness import ArmHarness, ScriptedArmHarness
from support.arm_models import ReferenceContactDetector, make_arm, mount_arm
from support.helpers import make_wave_policy, run_expecting_error
from support.loop_harness import replace_safety

FR3 = load_robot("fr3")
FR3_BELOW_THE_TABLE = (0.0, 1.2, 0.0, -1.9, 0.0, 3.0, 0.8)
BELOW_THE_TABLE = (0.0, 1.2, 1.7, 0.0)
INSIDE_THE_TURRET = (0.0, 1.3, 2.6, 1.3)
ON_THE_TABLE = (0.0, 1.2, 1.32, 0.0)
"""The end of the hand is 2 mm above the table."""
BLOCKED_START = (-0.4, 1.0, 0.5, -1.9, 0.0, 3.5, -1.2)
BLOCKED_END = (1.3, 1.2, -1.1, -2.3, -2.0, 3.3, 0.8)
"""Both poses of the FR3 are clear, and the straight path between them is not."""


def get_goal_error(checker, start_pose, goal):
    """Return why the policy node would refuse `goal`, or None."""
    try:
        checker.check_path(checker.get_ramp_end(start_pose), goal)
    except InputError as error:
        return str(error)
    return None


def run_into_fault(harness, extra_cycle_count):
    """Return the poses until the fault, and for `extra_cycle_count` cycles after it."""
    return np.concatenate([harness.run_until_mode(Mode.FAULT), harness.run(extra_cycle_count)])["q"]


def test_random_goals_from_random_starts_are_reached_or_refused_without_contact():
    policy = load_policy("joint-reach")
    judge = ReferenceContactDetector(FR3)
    checker = GoalChecker(policy)
    lower, upper = np.array(list(policy.meta.goal_ranges.values())).T
    accepted_paths = []
    blocked_count = clear_count = 0
    for start_pose, goal in np.random.default_rng(0).uniform(lower, upper, (200, 2, 7)):
        if judge.find_contacts([start_pose]):
            continue
        error_message = get_goal_error(checker, start_pose, goal)
        if judge.find_contacts(np.linspace(start_pose, goal, 60)):
            blocked_count += 1
            assert "would bring together" in error_message
        else:
            clear_count += 1
            if error_message is None:
                accepted_paths.append((start_pose, goal))
    assert blocked_count > 5
    assert len(accepted_paths) > 0.93 * clear_count  # The judge's shapes are smaller than the robot.

    model = ArmHarness(policy).controller.collision_guard.model
    flange_pair_mask = [(pair.moving.name, pair.obstacle.name) == ("fr3_link7", "the table") for pair in model.pairs]

    def compute_goal_height(path):
        _, goal = path
        return model.distances.compute_pair_distances(goal[None])[0, flange_pair_mask].min()

    for start_pose, goal in sorted(accepted_paths, key=compute_goal_height)[:4]:
        harness = ArmHarness(policy, start_pose)
        harness.policy_node.goal = goal
        assert harness.arm() is None
        poses = harness.run_until_standstill(15_000)["q"]
        assert not judge.find_contacts(poses[::5])
        assert np.abs(poses[-1] - goal).max() < 0.05, harness.controller.cause


@pytest.mark.parametrize(
    ("robot", "target_pose", "speed_rad_s", "expected_parts"),
    [
        (FR3, FR3_BELOW_THE_TABLE, 1000, "fr3_link7 and the table"),
        (FR3, (0.0, 0.4, 0.0, -2.95, 0.0, 0.8, 0.0), 2.0, "and fr3_link"),
        (make_arm(), BELOW_THE_TABLE, 5.0, "hand and the table"),
        (make_arm(floor_m=-1.0), INSIDE_THE_TURRET, 4.0, "hand and "),
        (mount_arm("0 0 0.75"), BELOW_THE_TABLE, 3.0, "hand and the table"),
        (mount_arm("0 0 2", "3.1416 0 0"), BELOW_THE_TABLE, 3.0, "hand and the mounting surface"),
    ],
    ids=["fr3 step", "fr3 itself", "fast arm", "arm itself", "raised table", "ceiling"],
)
def test_a_policy_that_drives_into_an_obstacle_is_stopped_short_of_it(robot, target_pose, speed_rad_s, expected_parts):
    judge = ReferenceContactDetector(robot)
    harness = ScriptedArmHarness(robot, target_pose, speed_rad_s)
    assert judge.find_contacts(np.linspace(robot.default_pose, target_pose, 50))
    assert harness.arm() is None
    poses = run_into_fault(harness, 500)
    harness.assert_faulted(FaultCode.COLLISION_MARGIN, expected_parts)
    assert not judge.find_contacts(poses[::2])


def test_an_undeclared_payload_does_not_pull_the_stopped_arm_onto_the_table():
    robot = make_arm()
    payload = {"link": "hand", "mass_kg": 0.4, "centre_m": (0, 0, 0.05), "inertia": (1e-4, 1e-4, 1e-4)}
    harness = ScriptedArmHarness(robot, BELOW_THE_TABLE, 2.0)
    harness.driver.plant = MujocoPlant(robot.changed(payload=payload), np.zeros(4), 1000)
    assert harness.arm() is None
    poses = run_into_fault(harness, 1000)
    harness.assert_faulted(FaultCode.COLLISION_MARGIN, "hand and the table")
    assert not ReferenceContactDetector(robot).find_contacts(poses[::2])


def test_an_emergency_stop_at_full_speed_towards_the_table_ends_above_it():
    harness = ScriptedArmHarness(FR3, FR3_BELOW_THE_TABLE, 1000)
    assert harness.arm() is None
    harness.run(5000, lambda: harness.max_brake_fraction > 0.5)
    assert np.abs(harness.cycle_data.dq).max() > 0.5
    harness.send_request(Request.EMERGENCY_STOP)
    assert not ReferenceContactDetector(FR3).find_contacts(harness.run(1000)["q"])


def test_motion_far_from_obstacles_is_not_changed():
    harness = ArmHarness(make_wave_policy("fr3", 0.4, 0.5))
    assert harness.arm() is None
    harness.run(3000)
    assert (harness.controller.mode, harness.max_brake_fraction) == (Mode.POLICY, 0.0)


def test_an_arm_that_starts_inside_the_margin_moves_out():
    robot = make_arm()
    harness = ScriptedArmHarness(robot, robot.default_pose, 1.0, start_pose=ON_THE_TABLE)
    model = harness.controller.collision_guard.model
    assert model.compute_clearances(np.array([ON_THE_TABLE]), model.stop_margins) < 0
    assert harness.arm() is None
    assert not ReferenceContactDetector(robot).find_contacts(harness.run_until_mode(Mode.POLICY)["q"])


def test_a_ramp_through_the_table_is_refused():
    judge = ReferenceContactDetector(FR3)
    assert not judge.find_contacts([BLOCKED_START, BLOCKED_END])
    assert judge.find_contacts(np.linspace(BLOCKED_START, BLOCKED_END, 50))
    harness = ArmHarness(make_wave_policy(FR3.changed(default_pose=BLOCKED_END), 0.0, 1.0), BLOCKED_START)
    assert "the ramp to the start pose would bring together" in harness.arm()
    assert harness.controller.mode == Mode.PASSIVE


@pytest.mark.parametrize(
    ("robot", "target_pose"),
    [
        (make_arm(rest_pose=ON_THE_TABLE), (0.5, 0.3, 0.3, 0.0)),
        (replace_safety(FR3, rest_pose=BLOCKED_END, ramp_speed=1.2), BLOCKED_START),
    ],
    ids=["onto the table", "by the default pose"],
)
def test_a_stop_lowers_an_arm_to_its_rest_pose_by_a_clear_path(robot, target_pose):
    harness = ScriptedArmHarness(robot, target_pose, 1.2, start_pose=robot.default_pose)
    assert harness.arm() is None
    harness.run_until_mode(Mode.POLICY)
    assert harness.run_until_standstill(4000)["q"][-1] == pytest.approx(target_pose, abs=0.15)
    harness.send_request(Request.STOP)
    poses = harness.run_until_mode(Mode.PASSIVE)["q"]
    assert poses[-1] == pytest.approx(robot.safety.rest_pose, abs=0.05)
    assert not ReferenceContactDetector(robot).find_contacts(poses[:-300:5])


@pytest.mark.parametrize(
    ("robot", "pose_name"),
    [
        (make_arm(rest_pose=BELOW_THE_TABLE), "safety.rest_pose"),
        (FR3.changed(default_pose=FR3_BELOW_THE_TABLE), "the start pose"),
    ],
)
def test_a_start_or_rest_pose_below_the_table_is_refused(robot, pose_name):
    with pytest.raises(InputError, match=f"{pose_name} of .* and the table"):
        make_loop_config(make_wave_policy(robot, 0.1, 1.0), "mujoco")


def test_a_contact_link_may_press_on_the_table():
    robot = make_arm(contact_links=["hand"])
    harness = ScriptedArmHarness(robot, np.add(ON_THE_TABLE, (0, 0.04, 0, 0)), 1.5)
    assert harness.arm() is None
    poses = harness.run(3000)["q"]
    assert harness.controller.mode == Mode.POLICY
    assert ReferenceContactDetector(robot).find_contacts(poses[-1:]) == {("base", "hand")}


def test_the_fingers_still_lift_a_cube_off_the_table():
    harness = ArmHarness(load_policy("fr3-lift"))
    harness.policy_node.goal = (0.5, 0.0, 0.35)
    assert harness.arm() is None
    harness.run(6000)
    assert np.linalg.norm(harness.cycle_data.pose[:3] - harness.policy_node.goal) < 0.05, harness.controller.cause


def test_a_fixed_goal_that_collides_is_refused_with_the_links():
    goal = ",".join(map(str, FR3_BELOW_THE_TABLE))
    assert "fr3_link7 and the table" in run_expecting_error(
        "deploy", "joint-reach", "--driver", "mujoco", "--goal", goal
    )


def test_a_clear_goal_behind_the_table_is_refused_where_the_start_is_known():
    policy = load_policy("joint-reach")
    policy.robot = replace_safety(FR3, rest_pose=BLOCKED_START)
    check_fixed_inputs(policy, (), BLOCKED_END)
    with pytest.raises(InputError, match=r"the straight path from .* would bring together fr3_link"):
        check_fixed_inputs(policy, (), BLOCKED_END, is_simulated=True)
