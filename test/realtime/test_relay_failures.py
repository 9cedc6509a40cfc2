"""The topics driver with its real relay and standby processes, against a robot on the test's own rclpy node."""

import contextlib
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

from jointloop.bridge.preflight import make_loop_config
from jointloop.control.cycle_data import CycleData
from jointloop.drivers.interface import RobotFault
from jointloop.drivers.ros_topics.driver import RosTopicsDriver
from jointloop.errors import InputError
from jointloop.utils.processes import get_descendant_pids, is_process_dead

from support.helpers import make_wave_policy, require_dependency, wait_until
from support.ros_graph import open_spinning_node, record_messages

RATE_HZ = 100
TORQUE = 2.0
TOPICS_FILE = f"""
robot: go1
rate_hz: {RATE_HZ}
joint_states: {{topic: /robot/joints}}
commands: {{topic: /robot/commands, message: JointState, send: torques}}
"""
LOOP_SCRIPT = """
import time
from pathlib import Path
from jointloop.drivers.interface import ControlLoopConfig, RobotFault
from jointloop.drivers.ros_topics.driver import RosTopicsDriver
from jointloop.control.cycle_data import CycleData

cycle_data = CycleData(12)
cycle_data.commanded[:] = 2.0
driver = RosTopicsDriver(ControlLoopConfig.parse(Path("loop.json").read_text(), "loop.json"), cycle_data)
while driver.get_arming_error():
    driver.read()
driver.activate()
try:
    while True:
        driver.read()
        driver.write()
except RobotFault:
    time.sleep(60)
"""


class CoastingRobot:
    """Its joints move at +0.2 rad/s until they have had no driving torque for 0.5 s. It reports the wrong sign."""

    def __init__(self, node, joint_names):
        from sensor_msgs.msg import JointState

        self.torques = []
        self.reported_velocity = [-0.2] * len(joint_names)
        self.repeats_stamps = False
        self._node = node
        self._position = 0.0
        self._driven_time = time.monotonic()
        self._message = JointState(name=joint_names)
        self._publisher = node.create_publisher(JointState, "/robot/joints", 1)
        node.create_subscription(
            JointState, "/robot/commands", lambda command: self.torques.append(command.effort[0]), 10
        )
        node.create_timer(1 / RATE_HZ, self._publish_state)

    def _publish_state(self):
        if self.torques[-1:] == [TORQUE]:
            self._driven_time = time.monotonic()
        if time.monotonic() - self._driven_time < 0.5:
            self._position += 0.2 / RATE_HZ
        message = self._message
        message.position = [self._position] * len(message.name)
        message.velocity = self.reported_velocity
        if not self.repeats_stamps:
            message.header.stamp = self._node.get_clock().now().to_msg()
        self._publisher.publish(message)


class DriverHarness:
    """Calls the driver as the control loop would."""

    def __init__(self, node):
        Path("topics.yaml").write_text(TOPICS_FILE)
        simulator_config, _ = make_loop_config(make_wave_policy("go1", 0.1, 1), "mujoco")
        self.loop_config = simulator_config.changed(driver="topics", address="topics.yaml")
        self.node = node
        self.robot = CoastingRobot(node, list(self.loop_config.robot.joints))
        self.cycle_data = CycleData(len(self.loop_config.robot.joints))
        self.cycle_data.commanded[:] = TORQUE
        self.driver = RosTopicsDriver(self.loop_config, self.cycle_data)

    def run_until(self, condition):
        deadline = time.monotonic() + 40
        while not condition():
            assert time.monotonic() < deadline, self.driver.get_arming_error()
            self.driver.read()
            self.driver.write()

    def arm(self):
        self.run_until(lambda: self.driver.get_arming_error() is None)
        self.driver.activate()
        self.robot.torques.clear()
        self.run_until(lambda: self.robot.torques[-10:] == [TORQUE] * 10)

    def wait_for_stop(self):
        """Return the torques after the last driving one, once they have ended."""
        wait_until(lambda: self.robot.torques[-30:] == [0] * 30)
        torques = np.array(self.robot.torques)
        return torques[np.flatnonzero(torques == TORQUE)[-1] + 1 :]


def find_pid(module_name):
    for pid in get_descendant_pids(os.getpid()):
        if f".{module_name}\0" in Path(f"/proc/{pid}/cmdline").read_text():
            return pid
    raise AssertionError(f"no process runs {module_name}")


@pytest.fixture
def harness():
    with open_spinning_node() as node:
        harness = DriverHarness(node)
        with contextlib.closing(harness.driver):
            yield harness


def assert_damped_then_zero(torques):
    assert np.count_nonzero(torques < -0.01) > 10
    assert torques.max() == 0
    assert torques[-1] == 0


def test_standby_ends_the_torque_of_a_relay_that_hangs_or_dies(harness):
    harness.arm()
    relay_pid = find_pid("relay_node")
    os.kill(relay_pid, signal.SIGSTOP)
    harness.run_until(lambda: "relay to the robot's topics has hung" in harness.driver.get_stale_reason())
    harness.driver.write()
    assert_damped_then_zero(harness.wait_for_stop())

    harness.robot.torques.clear()
    os.kill(relay_pid, signal.SIGCONT)
    wait_until(lambda: len(harness.robot.torques) > 5)
    assert TORQUE not in harness.robot.torques  # commands that expired in the pipe

    harness.arm()
    standby_pid = find_pid("relay_standby")
    os.kill(relay_pid, signal.SIGKILL)
    with pytest.raises(RobotFault, match="relay to the robot's topics has died"):
        harness.run_until(lambda: False)
    assert_damped_then_zero(harness.wait_for_stop())
    wait_until(lambda: is_process_dead(standby_pid))


def test_relay_ends_its_own_torque_and_faults_without_its_standby(harness):
    harness.arm()
    with pytest.raises(InputError, match="another control client: a bridge already publishes on /robot/commands"):
        RosTopicsDriver(harness.loop_config.changed(namespace="/other"), CycleData(12))
    harness.driver.motor_direction_valid = False
    harness.driver.deactivate()
    assert not harness.wait_for_stop().any()

    harness.driver.motor_direction_valid = True
    harness.arm()
    os.kill(find_pid("relay_standby"), signal.SIGKILL)
    with pytest.raises(RobotFault, match="standby process has died"):
        harness.run_until(lambda: False)
    harness.driver.deactivate()
    assert_damped_then_zero(harness.wait_for_stop())


def test_missing_velocities_repeated_stamps_and_another_control_client_are_reported(harness):
    from sensor_msgs.msg import JointState

    harness.robot.reported_velocity = []
    harness.run_until(lambda: np.isnan(harness.cycle_data.dq).all())
    assert not harness.cycle_data.torque.any()
    harness.robot.repeats_stamps = True
    harness.run_until(
        lambda: harness.driver.get_stale_reason() == "the stamps on /robot/joints repeat or are out of order"
    )
    assert not any(harness.driver.read() for _ in range(10))

    harness.robot.reported_velocity = [0.0] * 12
    harness.robot.repeats_stamps = False
    harness.arm()
    harness.node.create_publisher(JointState, "/robot/commands", 1)
    with pytest.raises(RobotFault, match="another control client publishes on /robot/commands"):
        harness.run_until(lambda: False)
    assert harness.cycle_data.stamp > 0  # the state stays valid, so the loop keeps control of the safe state


def test_standby_ends_a_velocity_target_when_the_loop_and_the_relay_die_together():
    require_dependency("rclpy")
    from sensor_msgs.msg import JointState

    Path("topics.yaml").write_text(TOPICS_FILE.replace("send: torques", "send: targets, gains: {kp: 0, kd: 1}"))
    loop_config, _ = make_loop_config(make_wave_policy("go1", 0.1, 1, space="velocity"), "mujoco")
    Path("loop.json").write_text(loop_config.changed(driver="topics", address="topics.yaml").model_dump_json())
    with open_spinning_node() as node, subprocess.Popen([sys.executable, "-c", LOOP_SCRIPT]) as loop:
        try:
            CoastingRobot(node, list(loop_config.robot.joints))
            velocities = record_messages(node, JointState, "/robot/commands", lambda message: message.velocity[0])
            wait_until(lambda: len(velocities) > 10 and velocities[-1] > 0)
            standby_pid = find_pid("relay_standby")
            os.kill(find_pid("relay_node"), signal.SIGKILL)
        finally:
            loop.kill()
        wait_until(lambda: is_process_dead(standby_pid))
        assert velocities[-10:] == [0] * 10
