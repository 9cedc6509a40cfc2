"""The ros2_control configuration with which franka_ros2 runs a policy's PD gains."""

from typing import Any

from jointloop.drivers.ros_topics.driver import build_controller_parameters
from jointloop.policy.file import Policy

CONTROLLER_NAME = "jointloop_controller"
"""The name that `config/topics/franka_ros2.yaml` uses."""
_CONTROLLER_TYPES = {
    "joint_state_broadcaster": "joint_state_broadcaster/JointStateBroadcaster",
    "franka_robot_state_broadcaster": "franka_robot_state_broadcaster/FrankaRobotStateBroadcaster",
    CONTROLLER_NAME: "joint_trajectory_controller/JointTrajectoryController",
}


def build_controller_config(policy: Policy) -> dict[str, Any]:
    """Return the content of a `controllers.yaml`."""
    # The rate and the priority are those of franka_bringup's own file.
    manager_parameters: dict[str, Any] = {"update_rate": 1000, "thread_priority": 98}
    manager_parameters |= {name: {"type": controller_type} for name, controller_type in _CONTROLLER_TYPES.items()}
    controller_parameters = build_controller_parameters(list(policy.meta.joints), policy.law)
    return {
        "/**": {
            "controller_manager": {"ros__parameters": manager_parameters},
            CONTROLLER_NAME: {"ros__parameters": controller_parameters},
        }
    }
