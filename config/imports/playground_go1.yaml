# Describes go1_policy.onnx of MuJoCo Playground (d5e6b47, experimental/sim2sim), for `jointloop import`.
# docs/import.md explains each key.
robot: go1
task: go1-walk
rate_hz: 50
joints: [
  FR_hip_joint, FR_thigh_joint, FR_calf_joint,
  FL_hip_joint, FL_thigh_joint, FL_calf_joint,
  RR_hip_joint, RR_thigh_joint, RR_calf_joint,
  RL_hip_joint, RL_thigh_joint, RL_calf_joint,
]
default_pose: {"?R_hip_joint": 0.1, "?L_hip_joint": -0.1, "*_thigh_joint": 0.9, "*_calf_joint": -1.8}
observations:
  - source: lin_vel
  - source: ang_vel
  - source: gravity
  - source: joint_pos
  - source: joint_vel
  - source: last_action
  - source: command
action: {space: position, kp: 35, kd: 0.5, scale: 0.5}
command_ranges: {vx: [-1.5, 1.5], vy: [-0.8, 0.8], yaw_rate: [-1.2, 1.2]}
