"""The bags that jointloop writes are valid at every flush, and store a deployment under the documented names."""

from pathlib import Path

import numpy as np
import pytest

from jointloop.control.cycle_data import Mode, make_cycle_dtype
from jointloop.recording.bag_reader import BagReader
from jointloop.recording.bag_writer import BagWriter
from jointloop.recording.deployment_reader import read_rollouts
from jointloop.recording.deployment_writer import DeploymentBagWriter
from jointloop.recording.messages import build_string

from support.helpers import read_bag

JOINTS = ("hip", "knee")
CYCLE_COUNT = 6


def write_deployment(command, modes=Mode.POLICY, events=()):
    """Write a bag of `CYCLE_COUNT` cycles with one action each. `command` maps each axis to its value."""
    records = np.zeros(CYCLE_COUNT, make_cycle_dtype(len(JOINTS), max(3, len(command))))
    records["stamp"] = 10**9 + 20_000_000 * np.arange(CYCLE_COUNT)
    records["applied"] = records["stamp"] - 1000
    records["mode"] = modes
    records["fresh"] = True
    records["kp"] = 10.0
    records["command"][:, : len(command)] = list(command.values())
    identity = {"sha256": "digest", "goal_ranges": {}, "command_ranges": dict.fromkeys(command, (-1, 1))}
    Path("bag").mkdir()
    writer = DeploymentBagWriter(Path("bag"), JOINTS, (), identity)
    for event in events:
        writer.add_event(event)
    writer.add_frames(records)
    writer.bag.close()
    return Path("bag")


def test_bag_is_readable_after_every_flush_and_across_storage_files():
    Path("bag").mkdir()
    writer = BagWriter(Path("bag"))
    for minute in range(8):
        writer.add_message("/note", (1 + 60 * minute) * 10**9, build_string(str(minute)))
        writer.flush()
        assert [message.data for message in read_bag("bag")["/note"]] == list(map(str, range(minute + 1)))
    writer.close()
    assert len(list(Path("bag").glob("*.mcap"))) == 3
    with BagReader(Path("bag")) as bag:
        assert [message.data for *_, message in bag.read_messages(["/note"])] == list("01234567")


@pytest.mark.parametrize(
    ("command", "expected_topics"),
    [
        ({"vx": 0.5, "vy": -0.2, "yaw_rate": 0.3}, {"/command"}),
        ({"vx": 0.5, "vy": -0.2, "yaw_rate": 0.3, "height": 0.25}, {"/command", "/command_in_use"}),
        ({"height": 0.25}, {"/command_in_use"}),
    ],
)
def test_every_command_axis_is_recorded_and_read_back(command, expected_topics):
    path = write_deployment(command)
    assert {topic for topic in read_bag(path) if topic.startswith("/command")} == expected_topics
    (rollout,) = read_rollouts(path, "digest", JOINTS)
    assert rollout.commands[-1].tolist() == list(command.values())


def test_diagnostics_store_state_cause_and_fault_code():
    modes = [Mode.WAIT] * 3 + [Mode.FAULT] * 3
    events = [{"mode": Mode.FAULT, "cause": "no state for 50 ms", "fault_code": "state_timeout"}]
    statuses = [message.status[0] for message in read_bag(write_deployment({}, modes, events))["/diagnostics"]]
    assert [status.level for status in statuses] == [0, 2]
    assert [{entry.key: entry.value for entry in status.values} for status in statuses] == [
        {"state": "wait", "cause": ""},
        {"state": "fault", "cause": "no state for 50 ms", "fault_code": "state_timeout"},
    ]


@pytest.mark.parametrize("mode", Mode)
def test_every_bridge_state_has_a_stored_name(mode):
    (message,) = read_bag(write_deployment({}, mode))["/diagnostics"]
    assert message.status[0].values[0].value == mode.name.lower()
