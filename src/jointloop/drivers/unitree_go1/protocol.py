"""The Go1's low-level UDP protocol, as unitree_legged_sdk 3.8.6 implements it."""

import struct
import zlib

import numpy as np

from jointloop.utils.arrays import Array

JOINTS = tuple(f"{leg}_{part}_joint" for leg in ("FR", "FL", "RR", "RL") for part in ("hip", "thigh", "calf"))
"""The joints in the order of a packet's first 12 motors."""
ROBOT_PORT = 8007
HEAD = (0xFE, 0xEF)
LOW_LEVEL = 0xFF
SERVO_MODE = 0x0A
OVERHEATED_MODE = 0x08
NO_POSITION = 2.146e9
"""The position target that disables a motor's `kp`."""
NO_VELOCITY = 16000.0
"""The velocity target that disables a motor's `kd`."""
# Torques and gains are sent as 16-bit multiples of these steps. They are truncated toward zero, and they overflow.
TORQUE_STEP = 1 / 256
KP_STEP = 1 / 32
KD_STEP = 1 / 16

BUTTONS = ("R1", "L1", "start", "select", "R2", "L2", "F1", "F2", "A", "B", "X", "Y", "up", "right", "down", "left")
REMOTE = struct.Struct("<2xH5f16x")
"""The remote's button mask, followed by the axes lx, rx, ry, the analogue L2, and ly."""

_HEADER_FIELDS = [("head", "u1", 2), ("level", "u1"), ("unused", "V19")]
_MOTOR_COMMAND_FIELDS = [
    ("mode", "u1"),
    ("q", "<f4"),
    ("dq", "<f4"),
    ("tau", "<i2"),
    ("kp", "<u2"),
    ("kd", "<u2"),
    ("unused", "V12"),
]
_MOTOR_STATE_FIELDS = [
    ("mode", "u1"),
    ("q", "<f4"),
    ("dq", "<f4"),
    ("ddq", "<i2"),
    ("tau", "<i2"),
    ("raw", "V10"),
    ("temperature", "i1"),
    ("unused", "V8"),
]
COMMAND = np.dtype(
    [
        *_HEADER_FIELDS,
        ("motors", _MOTOR_COMMAND_FIELDS, 20),
        ("battery_off", "u1"),
        ("rest", "V47"),
        ("crc", "<u4"),
    ]
)
"""The layout of a command packet."""
STATE = np.dtype(
    [
        *_HEADER_FIELDS,
        ("quaternion", "<f4", 4),
        ("gyro", "<f4", 3),
        ("accel", "<f4", 3),
        ("rpy", "<f4", 3),
        ("imu_temperature", "i1"),
        ("motors", _MOTOR_STATE_FIELDS, 20),
        ("battery_status", "V3"),
        ("charge", "u1"),
        ("battery_details", "V10"),
        ("cells", "u1", 10),
        ("foot_force", "<i2", 4),
        ("foot_estimate", "<i2", 4),
        ("tick", "<u4"),
        ("remote", "u1", 40),
        ("reserve", "<u4"),
        ("crc", "<u4"),
    ]
)
"""The layout of a state packet."""

_BIT_REVERSAL_TABLE = bytes(int(f"{byte:08b}"[::-1], 2) for byte in range(256))


def make_button_mask(*names: str) -> int:
    """Return the remote's button mask with the buttons `names` pressed."""
    return sum(1 << BUTTONS.index(name) for name in names)


def compute_crc(packet: bytes) -> int:
    """Return the CRC-32/MPEG-2 of the packet's little-endian words before the last, from zlib's bit-reflected CRC."""
    words = np.frombuffer(packet, "<u4", len(packet) // 4 - 1).byteswap()
    reflected_crc = zlib.crc32(words.tobytes().translate(_BIT_REVERSAL_TABLE)) ^ 0xFFFFFFFF
    return int.from_bytes(reflected_crc.to_bytes(4, "little").translate(_BIT_REVERSAL_TABLE), "big")


def encode_packet(record: Array) -> bytes:
    """Return the bytes of a `COMMAND` or `STATE` record, with a valid CRC."""
    packet = record.tobytes()
    return packet[:-4] + compute_crc(packet).to_bytes(4, "little")


def encode_damping_command(kd: Array) -> bytes:
    """Return the packet that the SDK sends for pure damping with the gains `kd`, in the order of `JOINTS`."""
    command = np.zeros((), COMMAND)
    command["head"] = HEAD
    command["level"] = LOW_LEVEL
    motors = command["motors"]
    motors["mode"] = SERVO_MODE
    motors["q"] = NO_POSITION
    motors["kd"][: len(kd)] = kd / KD_STEP
    motors["dq"] = np.where(motors["kd"], 0.0, NO_VELOCITY)
    return encode_packet(command)


def decode_packet(packet: bytes, layout: np.dtype[np.void]) -> Array | None:
    """Return the packet's record, or None if its size, head or CRC is wrong. Trailing bytes are ignored."""
    packet = packet[: layout.itemsize]
    if len(packet) < layout.itemsize or tuple(packet[:2]) != HEAD:
        return None
    if compute_crc(packet) != int.from_bytes(packet[-4:], "little"):
        return None
    return np.frombuffer(packet, layout).reshape(())
