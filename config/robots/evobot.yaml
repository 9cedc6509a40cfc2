# A STAND-IN for Fraunhofer IML's evoBOT. Its URDF has the numbers that an owner should replace.
format: 1
name: evobot
note: a stand-in, with estimated figures
urdf: ../../urdf/evobot.urdf
base: floating
joints: [left_wheel_joint, right_wheel_joint]
default_pose: 0.0
# A unit action gives 12 N m.
kp: 20.0
kd: 1.0
action_scale: 0.6
control_hz: 1000
armature: 0.0
damping: 0.0
friction: 0.0
sensors: [joint_pos, joint_vel, gravity, ang_vel, lin_vel]
feet: [left_wheel, right_wheel]
symmetry:
  swap: [[left_, right_]]
safety:
  safe_state: balance
