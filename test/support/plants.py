"""Simulated robots with known parameters, and writers for their recordings.

The simulation is a plain 1 ms loop that shares nothing with the fitter except the URDF.
"""

import mujoco
import numpy as np
from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores, get_typestore

from jointloop.sim.mujoco.model import build_robot_spec

_FACTOR_RANGES = {
    "kp": (0.75, 1.2),
    "kd": (0.7, 1.4),
    "armature": (0.6, 1.8),
    "damping": (0.5, 2),
    "friction": (0.4, 1.6),
}
_JOINT_STATE_TYPE = "sensor_msgs/msg/JointState"


def sample_true_parameters(robot, kp, kd, seed=0, delay_s=0.007):
    """Return random parameters near the commanded gains and the description of `robot`, with a fit file's keys."""
    generator = np.random.default_rng(seed)
    nominal = {"kp": kp, "kd": kd, "armature": robot.armature, "damping": robot.damping, "friction": robot.friction}
    parameters = {
        name: nominal[name] * generator.uniform(*factor_range, len(robot.joints))
        for name, factor_range in _FACTOR_RANGES.items()
    }
    return parameters | {"delay_s": delay_s}


def simulate_plant(robot, parameters, target_time, targets, initial_q, initial_dq, duration_s):
    """Return the time, q and dq at 1 kHz, for `parameters` as a fit file defines them."""
    model = build_robot_spec(robot.with_fixed_base()).compile()
    model.opt.timestep = 0.001
    model.opt.disableflags = mujoco.mjtDisableBit.mjDSBL_CONTACT
    model.dof_armature[:] = parameters["armature"]
    model.dof_damping[:] = parameters["damping"]
    model.dof_frictionloss[:] = parameters["friction"]
    data = mujoco.MjData(model)
    mujoco.mj_setConst(model, data)
    data.qpos[:] = initial_q
    data.qvel[:] = initial_dq

    kp = np.array(parameters["kp"])
    kd = np.array(parameters["kd"])
    effort_limits = robot.limit("effort")
    time = np.arange(round(1000 * duration_s)) / 1000
    target_rows = np.searchsorted(target_time, time + 0.0005 - parameters["delay_s"], "right") - 1
    q, dq = np.zeros((2, len(time), len(initial_q)))
    for step, target in enumerate(targets[target_rows.clip(0)]):
        q[step] = data.qpos
        dq[step] = data.qvel
        data.qfrc_applied[:] = (kp * (target - data.qpos) - kd * data.qvel).clip(-effort_limits, effort_limits)
        mujoco.mj_step(model, data)
    return time, q, dq


def write_csv(path, joints, time, *, delimiter=",", number_format="%.7f", **signals):
    """Write a column `time` and a column `JOINT.SIGNAL` for each of the [sample, joint] `signals`; return `path`."""
    titles = ["time", *(f"{joint}.{signal}" for signal in signals for joint in joints)]
    table = np.column_stack([time, *signals.values()])
    np.savetxt(path, table, number_format, delimiter, header=delimiter.join(titles), comments="")
    return path


def write_bag(path, joints, topics, storage="MCAP", compression=None, seed=0):
    """Write a bag with rosbags' own writers, and return `path`. `topics` maps a name to (time, position, velocity).

    The joints are shuffled and include a gripper. Receive times are late by up to 30 ms, so only the stamps are exact.
    """
    is_ros1 = storage == "ROS1"
    typestore = get_typestore(Stores.ROS1_NOETIC if is_ros1 else Stores.ROS2_JAZZY)
    serialize = typestore.serialize_ros1 if is_ros1 else typestore.serialize_cdr
    if is_ros1:
        writer = rosbag1.Writer(path)
    else:
        writer = rosbag2.Writer(path, version=9, storage_plugin=rosbag2.StoragePlugin[storage])
    if compression:
        writer.set_compression(rosbag2.CompressionMode[compression], rosbag2.CompressionFormat.ZSTD)
    generator = np.random.default_rng(seed)
    order = generator.permutation(len(joints) + 1)
    names = [[*joints, "gripper"][index] for index in order]
    sequence_number = [0] if is_ros1 else []  # only the header of ROS 1 has one

    with writer:
        for topic, (time, position, velocity) in topics.items():
            connection = writer.add_connection(topic, _JOINT_STATE_TYPE, typestore=typestore)
            for row, stamp_ns in enumerate((10**18 + np.rint(time * 1e9).astype(int)).tolist()):
                stamp = typestore.types["builtin_interfaces/msg/Time"](*divmod(stamp_ns, 10**9))
                header = typestore.types["std_msgs/msg/Header"](*sequence_number, stamp, "")
                fields = [
                    np.zeros(0) if values is None else np.append(values[row], 0.0)[order]
                    for values in (position, velocity, None)
                ]
                message = typestore.types[_JOINT_STATE_TYPE](header, names, *fields)
                receive_time_ns = stamp_ns + int(generator.integers(30_000_000))
                writer.write(connection, receive_time_ns, serialize(message, _JOINT_STATE_TYPE))
    return path
