format: 1
name: cartpole
note: simulated only, with estimated masses
urdf: ../../urdf/cartpole.urdf
base: fixed
joints: [cart_joint]
passive: [pole_joint]
default_pose: 0.0
# A unit action gives the 400 N of OmniIsaacGymEnvs in every action space.
kp: 400.0
kd: 40.0
action_scale: 1.0
control_hz: 1200
armature: 0.0
damping: 0.0
friction: 0.0
