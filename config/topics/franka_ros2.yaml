# An FR3 under franka_ros2, started by launch/franka_ros2.launch.py. docs/topics.md explains each key.
robot: fr3
hardware: fr3
rate_hz: 1000
# franka_bringup's /joint_states is a 30 Hz copy of this.
joint_states: {topic: /franka/joint_states}
commands:
  topic: /jointloop_controller/joint_trajectory
  message: JointTrajectory
  send: targets
  controller: /jointloop_controller
