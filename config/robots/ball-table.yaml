format: 1
name: ball-table
note: simulated only
urdf: ../../urdf/ball_table.urdf
base: floating
joints: [knee0, knee1, knee2]
passive: [hip0, hip1, hip2]
feet: [lower0, lower1, lower2]
default_pose: 0.0
# The PD gains of IsaacGymEnvs, whose geometry this is. OmniIsaacGymEnvs does not state the unit of its gains.
kp: 4000.0
kd: 100.0
action_scale: 0.8
control_hz: 1000
# The source has no armature. This value makes kd stable in a 1 kHz loop.
armature: 0.1
damping: 0.0
friction: 0.0
