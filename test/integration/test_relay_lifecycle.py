"""The relay requires an active controller under ros2_control, and accepts robots without it."""

import math
import time

import pytest

from jointloop.bridge.preflight import make_loop_config
from jointloop.drivers.ros_topics.config import load_topics_config
from jointloop.drivers.ros_topics.driver import build_controller_parameters
from jointloop.drivers.ros_topics.relay_status import Severity

from support.helpers import make_wave_policy, require_dependency

TOPIC = "/effort_controller/commands"


class GraphHarness:
    """Nodes on real rclpy, and a `LifecycleMonitor` beside them, spun on the test's thread."""

    def __init__(self, node):
        from rclpy.executors import SingleThreadedExecutor

        self.node = node
        self.executor = SingleThreadedExecutor(context=node.context)
        self.executor.add_node(node)
        self.errors = []
        """What the monitor reported at each update and after each transition."""

    def start_monitor(self, topic, controller=None):
        from jointloop.nodes.relay_lifecycle import LifecycleMonitor

        def record_error():
            self.errors.append(monitor.get_error())

        def poll_monitor():
            monitor.poll_graph()
            record_error()

        monitor = LifecycleMonitor(self.node, [topic], controller, record_error)
        self.node.create_timer(0.05, poll_monitor)

    def add_controller(self, name="effort_controller", **manager_options):
        from support.controller_manager import ControllerManager

        manager = ControllerManager(self.node.context, **({"report_period_s": 0.1} | manager_options))
        self.executor.add_node(manager.node)
        controller = manager.load_controller(name)
        self.executor.add_node(controller)
        return controller

    def add_lifecycle_node(self, name):
        from support.controller_manager import Controller

        lifecycle_node = Controller(name, context=self.node.context)
        self.executor.add_node(lifecycle_node)
        return lifecycle_node

    def spin_for(self, duration_s):
        deadline = time.monotonic() + duration_s
        while time.monotonic() < deadline:
            self.executor.spin_once(0.01)

    def wait_for_error(self, expected_text):
        """Return the first new error with `expected_text`. With None, wait until there is no error."""
        deadline = time.monotonic() + 30
        self.errors.clear()
        while time.monotonic() < deadline:
            self.executor.spin_once(0.01)
            for error in self.errors:
                if expected_text is None and error is None:
                    return None
                if expected_text and error and expected_text in error.message:
                    return error
        raise AssertionError(f"expected {expected_text!r}, got {set(self.errors)}")


@pytest.fixture
def graph():
    require_dependency("rclpy")
    from jointloop.nodes import ros

    with ros.open_node("relay", arguments=ros.DEFAULT_ROS_ARGUMENTS, owns_process=False) as node:
        graph = GraphHarness(node)
        yield graph
        other_nodes = [other for other in graph.executor.get_nodes() if other is not node]
        graph.executor.shutdown()
        for other in other_nodes:
            other.destroy_node()


@pytest.fixture
def command_type():
    require_dependency("rclpy")
    from std_msgs.msg import Float64MultiArray

    return Float64MultiArray


def test_unnamed_controller_must_be_active_even_if_a_recorder_subscribes(graph, command_type):
    controller = graph.add_controller()
    graph.node.create_subscription(command_type, TOPIC, lambda _: None, 1)
    graph.start_monitor(TOPIC)
    graph.wait_for_error("/effort_controller is unconfigured")
    assert None not in graph.errors
    controller.configure(command_type, "~/commands")
    graph.wait_for_error("/effort_controller is inactive")
    controller.trigger_activate()
    graph.wait_for_error(None)
    controller.trigger_deactivate()
    controller.trigger_activate()
    assert graph.wait_for_error("must be active").severity == Severity.RELEASE


def test_controller_on_a_remapped_topic_is_found_by_its_subscription(graph, command_type):
    graph.add_controller(namespace="arm").configure(command_type, "/torques")
    graph.start_monitor("/torques")
    graph.wait_for_error("/arm/effort_controller is inactive")
    assert None not in graph.errors


def test_controller_is_not_trusted_before_its_manager_reports_it(graph, command_type):
    controller = graph.add_controller(report_period_s=3600)
    controller.configure(command_type, "~/commands")
    graph.start_monitor(TOPIC, "/effort_controller")
    assert graph.wait_for_error("has not reported").severity == Severity.NONE
    assert None not in graph.errors


@pytest.mark.parametrize("use_fqn", [False, True])
def test_controller_of_another_robot_is_not_confused_with_this_one(graph, command_type, use_fqn):
    controllers = [graph.add_controller(namespace=side, use_fqn=use_fqn) for side in ("left", "right")]
    for controller in controllers:
        controller.configure(command_type, "~/commands")
    controllers[1].trigger_activate()
    graph.start_monitor(f"/left{TOPIC}")
    graph.wait_for_error("is inactive" if use_fqn else "use_fqn")
    assert None not in graph.errors
    controllers[0].trigger_activate()
    graph.wait_for_error(None)
    controllers[1].trigger_deactivate()
    graph.errors.clear()
    graph.spin_for(1.5)
    assert set(graph.errors) == {None}


def test_lifecycle_driver_without_ros2_control_is_asked_for_its_state(graph, command_type):
    driver = graph.add_lifecycle_node("driver")
    driver.configure(command_type, "/torques")
    graph.start_monitor("/torques")
    graph.wait_for_error("/driver is inactive")
    driver.trigger_activate()
    graph.wait_for_error(None)


def test_plain_driver_is_accepted_beside_an_inactive_logger_and_another_robots_controller(graph, command_type):
    graph.add_controller().configure(command_type, "~/commands")
    graph.node.create_subscription(command_type, "/torques", lambda _: None, 1)
    graph.start_monitor("/torques")
    graph.wait_for_error(None)
    graph.add_lifecycle_node("logger").configure(command_type, "/torques")
    graph.spin_for(1.0)
    graph.wait_for_error(None)
    assert all(error is None or error.severity == Severity.NONE for error in graph.errors)


@pytest.mark.parametrize(("clamp", "expected_text"), [(-12.0, None), (-2.0, "fr3_joint7.u_clamp_min = -2")])
def test_trajectory_controller_must_allow_the_policys_torques(graph, clamp, expected_text):
    from rclpy.node import Node
    from trajectory_msgs.msg import JointTrajectory

    from jointloop.nodes.relay_commands import TargetPublisher

    loop_config, _ = make_loop_config(make_wave_policy("fr3", 0.1, 1), "topics", "franka_ros2")
    parameters = build_controller_parameters(list(loop_config.robot.joints), loop_config.law)
    for joint in loop_config.robot.joints:
        parameters |= {f"gains.{joint}.u_clamp_max": math.inf, f"gains.{joint}.u_clamp_min": -math.inf}
    controller = Node("jointloop_controller", context=graph.node.context)
    controller.declare_parameters("", list((parameters | {"gains.fr3_joint7.u_clamp_min": clamp}).items()))
    controller.create_subscription(JointTrajectory, "~/joint_trajectory", lambda _: None, 1)
    graph.executor.add_node(controller)
    publisher = TargetPublisher(graph.node, loop_config, load_topics_config("franka_ros2"))
    graph.node.create_timer(0.05, lambda: graph.errors.append(publisher.poll_error()))
    graph.wait_for_error(expected_text)
    assert expected_text is None or None not in graph.errors
