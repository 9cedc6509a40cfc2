# Unitree Go1. docs/reference/formats.md explains each key.
format: 1
name: go1
urdf: ../../urdf/go1.urdf
base: floating

# In the order of the vendor's SDK.
joints: [
  FR_hip_joint, FR_thigh_joint, FR_calf_joint,
  FL_hip_joint, FL_thigh_joint, FL_calf_joint,
  RR_hip_joint, RR_thigh_joint, RR_calf_joint,
  RL_hip_joint, RL_thigh_joint, RL_calf_joint,
]
default_pose: {"*_hip_joint": 0.0, "*_thigh_joint": 0.85, "*_calf_joint": -1.65}

# The PD gains that walk-these-ways runs on real Go1s.
kp: 20.0
kd: 0.5
action_scale: 0.25
# The SDK sends Kp x 32 and Kd x 16 as integers, truncated toward zero.
kp_step: 0.03125
kd_step: 0.0625
control_hz: 1000

# MuJoCo Playground's choices; the vendor publishes none.
armature: 0.005
damping: 0.0
friction: {"*": 0.3, "*_calf_joint": 1.0}

sensors: [joint_pos, joint_vel, gravity, ang_vel]
feet: [FR_foot, FL_foot, RR_foot, RL_foot]
symmetry:
  swap: [[FR_, FL_], [RR_, RL_]]
  flip: ["*_hip_joint"]

safety:
  hold_kp: 60.0
  hold_kd: 1.5
  safe_kd: 3.0
  rest_pose: {"*_hip_joint": 0.0, "*_thigh_joint": 1.3, "*_calf_joint": -2.7}
  ramp_speed: 0.8
  # Where the URDF's range and the SDK's (go1_const.h) overlap.
  lower: {"*_hip_joint": -0.863, "*_thigh_joint": -0.663, "*_calf_joint": -2.721}
  upper: {"*_hip_joint": 0.863, "*_thigh_joint": 2.966, "*_calf_joint": -0.888}
  position_margin: 0.15
  # The SDK's PowerProtect at the level that walk-these-ways walks with.
  power_w: 900.0
