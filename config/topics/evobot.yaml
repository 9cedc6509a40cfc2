# A template for your own driver node. evoBOT has no public interface, so these topic names are placeholders. See docs/topics.md.
robot: evobot
rate_hz: 200
joint_states: {topic: /evobot/joint_states}
imu: {topic: /evobot/imu}
commands: {topic: /evobot/wheel_commands, message: JointState, send: torques}
