# DyRET, of the University of Oslo, at 12 V. docs/reference/formats.md explains each key.
format: 1
name: dyret
urdf: ../../urdf/dyret.urdf
base: floating
# In the order of the robot's own messages.
joints: [
  fl_joint0, fl_joint1, fl_joint2,
  fr_joint0, fr_joint1, fr_joint2,
  br_joint0, br_joint1, br_joint2,
  bl_joint0, bl_joint1, bl_joint2,
]
# The leg extensions take minutes to move, so they are locked. Negative is longer, down to -0.025 and -0.1 m.
locked: {"*_ext0": 0.0, "*_ext1": 0.0}
default_pose: [0.18, 0.71, -1.2, -0.18, 0.71, -1.2, -0.18, -0.71, 1.2, 0.18, -0.71, 1.2]
# Estimated from the firmware gains that dyret_hardware sets. Its D gain reaches the servos as 0.
kp: {"*": 41.0, "*_joint0": 35.0}
kd: 0.0
action_scale: 0.2
control_hz: 1000
accepts: [position]
# Armature and both frictions were identified by Rhoban's BAM. Most of the damping is back-EMF, stall torque over
# no-load speed: with the effort limit it gives the servos' torque-speed line.
armature: {"*": 0.0266, "*_joint0": 0.012}
damping: {"*": 1.815, "*_joint0": 0.922}
friction: {"*": 0.104, "*_joint0": 0.09}
sensors: [joint_pos, joint_vel, gravity, ang_vel]
feet: [fl_foot, fr_foot, br_foot, bl_foot]
symmetry:
  swap: [[fl_, fr_], [bl_, br_]]
  flip: ["*_joint0"]
safety:
  # These servos have no damping mode.
  safe_state: hold
  rest_pose: [0.18, 0.9, -1.5, -0.18, 0.9, -1.5, -0.18, -0.9, 1.5, 0.18, -0.9, 1.5]
  # Unpowered, it rests on its knee stops. A load can drive a servo past its no-load speed.
  position_margin: 0.1
  speed: 10.0
