"""The names that are stored in bags: topics, message types, and the keys of the `/policy` message.

They are part of the bag format, so recordings of earlier releases depend on their values.
"""

JOINT_STATES_TOPIC = "/joint_states"
JOINT_TARGETS_TOPIC = "/joint_targets"
JOINT_GAINS_TOPIC = "/joint_gains"
"""A JointState with kp as `position` and kd as `velocity`."""
ACTIONS_TOPIC = "/actions"
IMU_TOPIC = "/imu"
BASE_VELOCITY_TOPIC = "/base_velocity"
COMMAND_TOPIC = "/command"
COMMAND_IN_USE_TOPIC = "/command_in_use"
"""A JointState with every axis of a command that the Twist on `COMMAND_TOPIC` cannot represent."""
GOAL_TOPIC = "/goal"
GOAL_IN_USE_TOPIC = "/goal_in_use"
DIAGNOSTICS_TOPIC = "/diagnostics"
POLICY_TOPIC = "/policy"

JOINT_STATE_TYPE = "sensor_msgs/msg/JointState"
IMU_TYPE = "sensor_msgs/msg/Imu"
STRING_TYPE = "std_msgs/msg/String"

DIAGNOSTICS_NAME = "bridge"
DIAGNOSTICS_STATE_KEY = "state"
DIAGNOSTICS_CAUSE_KEY = "cause"
DIAGNOSTICS_FAULT_CODE_KEY = "fault_code"
POLICY_STATE = "policy"
"""The value of `DIAGNOSTICS_STATE_KEY` while the policy controls the robot."""

IDENTITY_DIGEST_KEY = "sha256"
IDENTITY_TASK_KEY = "task"
IDENTITY_BASE_KEY = "base"
IDENTITY_JOINTS_KEY = "joints"
IDENTITY_LAW_KEY = "law"
IDENTITY_COMMAND_RANGES_KEY = "command_ranges"
IDENTITY_GOAL_RANGES_KEY = "goal_ranges"
IDENTITY_POSE_INPUT_KEY = "pose"

GOAL_INPUT = "goal"
"""The name of the goal among a policy's inputs, and in the titles of CSV columns."""
TWIST_AXES = ("vx", "vy", "yaw_rate")
POSE_AXES = ("x", "y", "z", "qw", "qx", "qy", "qz")


def get_input_topic(input_name: str) -> str:
    """Return the topic on which a bag stores the policy input `input_name`."""
    return GOAL_IN_USE_TOPIC if input_name == GOAL_INPUT else f"/{input_name}"


def get_gains_topic(target_topic: str) -> str:
    """Return the topic of the PD gains in the namespace of `target_topic`."""
    namespace = target_topic.rpartition("/")[0]
    return namespace + JOINT_GAINS_TOPIC


def normalize_topic(topic: str) -> str:
    """Return `topic` with exactly one leading slash."""
    return "/" + topic.lstrip("/")
