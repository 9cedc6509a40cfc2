"""A small arm that can hit its table and itself, and MuJoCo as the reference for its contacts."""

import mujoco
import numpy as np

from jointloop.model.robot import Robot
from jointloop.sim.mujoco.model import build_robot_spec, get_joint_addresses

LINKS = (
    # name, mass, length, geometry
    ("base", 1.0, 0.06, '<box size="0.2 0.2 0.06"/>'),
    ("turret", 0.4, 0.1, '<cylinder radius="0.04" length="0.1"/>'),
    ("upper_arm", 0.5, 0.3, '<cylinder radius="0.025" length="0.3"/>'),
    ("forearm", 0.3, 0.24, '<box size="0.04 0.04 0.24"/>'),
    ("hand", 0.1, 0.1, '<cylinder radius="0.02" length="0.1"/>'),
)
JOINTS = (
    # name, height in the parent, axis, range, effort
    ("waist", 0.06, "0 0 1", 2.8, 10),
    ("shoulder", 0.13, "0 1 0", 1.5, 12),
    ("elbow", 0.3, "0 1 0", 2.7, 6),
    ("wrist", 0.25, "0 1 0", 1.7, 2),
)


def make_arm(extra_urdf="", **safety):
    """Return a four-joint arm with no gravity compensation and no speed governor. `safety` sets keys of its section."""
    urdf = '<robot name="arm">'
    for name, mass, length, geometry in LINKS:
        origin = f'<origin xyz="0 0 {length / 2}"/>'
        moment = mass * length**2 / 12 + 1e-4
        inertia = f'<inertia ixx="{moment}" iyy="{moment}" izz="1e-4" ixy="0" ixz="0" iyz="0"/>'
        urdf += f'<link name="{name}"><inertial>{origin}<mass value="{mass}"/>{inertia}</inertial>'
        urdf += f"<collision>{origin}<geometry>{geometry}</geometry></collision></link>"
    for (name, height, axis, limit, effort), parent, child in zip(JOINTS, LINKS, LINKS[1:], strict=False):
        urdf += f'<joint name="{name}" type="revolute"><parent link="{parent[0]}"/><child link="{child[0]}"/>'
        urdf += f'<origin xyz="0 0 {height}"/><axis xyz="{axis}"/>'
        urdf += f'<limit lower="{-limit}" upper="{limit}" effort="{effort}" velocity="8"/></joint>'
    content = {
        "name": "arm",
        "urdf": f"{urdf}{extra_urdf}</robot>",
        "base": "fixed",
        "joints": [joint[0] for joint in JOINTS],
        "default_pose": 0.0,
        "kp": (20, 60, 20, 4),
        "kd": (1.5, 4, 1.2, 0.3),
        "action_scale": 0.25,
        "armature": (0.012, 0.012, 0.006, 0.003),
        "damping": 0.0,
        "friction": 0.0,
        "safety": {"ramp_speed": 1.5} | safety,
    }
    return Robot.parse(content, "make_arm")


def mount_arm(xyz, rpy="0 0 0", **safety):
    """Return the arm of `make_arm`, mounted at `xyz` and `rpy` in a `world` root link."""
    joint = f'<parent link="world"/><child link="base"/><origin xyz="{xyz}" rpy="{rpy}"/>'
    return make_arm(f'<link name="world"/><joint name="mount" type="fixed">{joint}</joint>', **safety)


class ReferenceContactDetector:
    """MuJoCo's own collision detection, on the URDF's shapes and on the xy plane of the link that carries joint 1."""

    def __init__(self, robot):
        spec = build_robot_spec(robot)
        spec.joint(robot.joints[0]).parent.parent.add_geom(type=mujoco.mjtGeom.mjGEOM_PLANE, size=[0, 0, 1])
        if robot.gripper:
            spec.add_exclude(bodyname1="fr3_leftfinger", bodyname2="fr3_rightfinger")
        self.model = spec.compile()
        self.data = mujoco.MjData(self.model)
        self.addresses = get_joint_addresses(self.model, robot)[0]

    def find_contacts(self, poses):
        """Return the pairs of link names that touch in any of `poses`."""
        model, data = self.model, self.data
        pairs = set()
        for pose in np.asarray(poses):
            data.qpos[self.addresses] = pose
            mujoco.mj_kinematics(model, data)
            mujoco.mj_collision(model, data)
            pairs |= {tuple(model.body(body).name for body in model.geom_bodyid[pair]) for pair in data.contact.geom}
        return pairs
