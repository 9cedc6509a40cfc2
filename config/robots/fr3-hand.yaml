# An FR3 with the Franka Hand. This file has only what the hand adds.
format: 1
name: fr3-hand
mounted_on: fr3
urdf: ../../urdf/fr3_hand.urdf
joints: [fr3_finger_joint1]
passive: [fr3_finger_joint2]
gripper: fr3_finger_joint1
default_pose: 0.04

# The hand has a controller of its own, and these values only imitate it. They are estimates: each finger moves at
# about 6 cm/s, and presses on a 4 cm cube with 35 N.
kp: 4000.0
kd: 0.0
action_scale: 0.04
armature: 0.5
damping: 600.0
friction: 0.0
governor: {gain: 500.0, braking: 1000.0, offset: 0.0}
safety: {hold_kp: 4000.0, hold_kd: 0.0, collision_torque: 100.0}
