"""The Go1's packet format, against packets that the vendor's SDK wrote and read."""

import json

import numpy as np
import pytest

from jointloop.drivers.unitree_go1 import protocol

from support.helpers import ROOT

TEST_VECTORS = json.loads((ROOT / "test/data/go1_wire_vectors.json").read_text())


def parametrize_cases(section):
    return pytest.mark.parametrize("case", TEST_VECTORS[section], ids=lambda case: case["name"])


@parametrize_cases("commands")
def test_command_layout_matches_the_sdk(case):
    packet = bytes.fromhex(case["hex"])
    has_valid_head = case["fields"]["head"] == list(protocol.HEAD)
    assert protocol.compute_crc(packet) == case["crc_on_wire"]
    assert (protocol.decode_packet(packet, protocol.COMMAND) is not None) == has_valid_head
    motors = np.frombuffer(packet, protocol.COMMAND)[0]["motors"]
    for actual, expected in zip(motors, case["fields"]["motorCmd"], strict=True):
        for key in ("mode", "q", "dq"):
            assert actual[key] == expected[key]
        for key, step in (("tau", protocol.TORQUE_STEP), ("Kp", protocol.KP_STEP), ("Kd", protocol.KD_STEP)):
            assert int(actual[key.lower()]) % 2**16 == int(expected[key] / step) % 2**16


@parametrize_cases("states")
def test_state_layout_matches_the_sdk(case):
    packet = bytes.fromhex(case["hex"])
    expected = case["decoded_by_sdk"]
    actual = protocol.decode_packet(packet, protocol.STATE)
    assert protocol.encode_packet(actual) == packet
    assert actual["tick"] == expected["tick"]
    assert actual["charge"] == expected["bms"]["SOC"]
    assert actual["remote"].tolist() == expected["wirelessRemote"]
    for key, sdk_key in (("quaternion", "quaternion"), ("gyro", "gyroscope"), ("accel", "accelerometer")):
        assert actual[key].tolist() == expected["imu"][sdk_key]
    motor_fields = (("q", "q", 1), ("dq", "dq", 1), ("tau", "tauEst", 1 / 256), ("temperature", "temperature", 1))
    for key, sdk_key, step in motor_fields:
        assert (actual["motors"][key] * step).tolist() == [motor[sdk_key] for motor in expected["motorState"]]


@parametrize_cases("state_edge_cases")
def test_decoder_rejects_the_same_states_as_the_sdk(case):
    is_rejected = protocol.decode_packet(bytes.fromhex(case["hex"]), protocol.STATE) is None
    assert is_rejected == (case["recv_return"] != 0)
