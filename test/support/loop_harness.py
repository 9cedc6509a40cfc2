"""The real control loop on a MuJoCo robot and a simulated clock, with the test in the roles of both nodes."""

from unittest import mock

import numpy as np
import onnx

from jointloop.bridge.loop import ControlLoop
from jointloop.bridge.preflight import make_loop_config
from jointloop.bridge.protocol import REPORT_HEADER, Request, RequestMessage, encode_action
from jointloop.control.cycle_data import Mode
from jointloop.drivers.simulated.mujoco_driver import MujocoDriver
from jointloop.policy.file import load_policy
from jointloop.policy.metadata import METADATA_KEY
from jointloop.symbolic.rotations import compute_projected_gravity
from jointloop.urdf_import.importer import propose
from jointloop.utils.ipc import MessageType

from support.helpers import ROOT
from support.simulated_io import MessageQueue, SimulatedClock

ARMING_DELAY_CYCLES = 600
"""The loop measures its timing for 500 cycles at 1 kHz before it can be armed."""


class PolicyNodeStub:
    """Computes actions from the loop's records, and keeps the policy's memory as the policy node does."""

    def __init__(self, policy):
        self.policy = policy
        self.command = (0.5, 0.0, 0.3)
        self.goal = None
        self.memories = {0: policy.memory()}
        """The policy's memory after each sample, by stamp."""

    def compute_action(self, record):
        """Return the action, which is empty if an input of the policy is missing."""
        values = {
            "joint_pos": record["q"],
            "joint_vel": record["dq"],
            "gravity": compute_projected_gravity(*record["quaternion"]),
            "ang_vel": record["gyro"],
            "command": self.command,
            "goal": self.goal,
            self.policy.object_pose_input: record["pose"],
        }
        if any(values[name] is None for name in self.policy.inputs):
            return np.zeros(0)
        inputs = {name: np.array([values[name]]) for name in self.policy.inputs}
        action, self.memories[int(record["stamp"])] = self.policy(inputs, self.memories[int(record["applied"])])
        return action


class LoopHarness:
    """Steps the loop cycle by cycle. With `is_hardware`, the loop treats the simulated robot as a real one."""

    def __init__(self, policy, auto_arm=True, is_hardware=False):
        self.policy = policy
        self.policy_node = PolicyNodeStub(policy)
        self.sends_heartbeats = True
        self.sends_actions = True
        self.clock = SimulatedClock()
        self.requests = MessageQueue()
        self.reports = MessageQueue()
        self.recorder = MessageQueue()
        self.config, _ = make_loop_config(policy, "mujoco", arm=auto_arm)
        with mock.patch.object(MujocoDriver, "is_hardware", is_hardware):
            self.loop = ControlLoop(self.config, self.requests, self.reports, self.recorder, self.clock)
        self.cycle_data = self.loop.cycle_data
        self.controller = self.loop.controller
        self.driver = self.loop.driver

    @property
    def plant(self):
        return self.driver.plant

    def step(self):
        """Run one cycle, and reply to its sample if it has one."""
        self.clock.sleep(1 / self.config.control_hz)
        if self.sends_heartbeats:
            self.requests.write(MessageType.HEARTBEAT)
        self.loop.prepare_cycle()
        self.loop.finish_cycle()
        self.recorder.read()
        has_sample = any(REPORT_HEADER.unpack_from(payload)[0] for _, payload in self.reports.read())
        if has_sample and self.sends_actions:
            self.send_action(self.policy_node.compute_action(self.cycle_data.record[0]))

    def run(self, max_cycle_count, stop_condition=lambda: False):
        """Run cycles until `stop_condition` holds after one of them, and return their records."""
        records = []
        for _ in range(max_cycle_count):
            self.step()
            records.append(self.cycle_data.record.copy())
            if stop_condition():
                break
        return np.concatenate(records)

    def run_until_mode(self, mode, max_cycle_count=10_000):
        records = self.run(max_cycle_count, lambda: self.controller.mode is mode)
        assert self.controller.mode is mode, self.controller.cause
        return records

    def run_until_finished(self, max_cycle_count):
        records = self.run(max_cycle_count, lambda: self.loop.is_finished)
        assert self.loop.is_finished, self.controller.mode
        return records

    def start_policy(self, cycle_count=1):
        """Arm automatically, run the policy for `cycle_count` cycles, and return this harness."""
        self.run_until_mode(Mode.POLICY, 8000)
        self.run(cycle_count)
        assert self.controller.mode is Mode.POLICY, self.controller.cause
        return self

    def send_action(self, action):
        """Send `action` for the current state, continuing from the applied action."""
        payload = encode_action(self.cycle_data.stamp, self.controller.applied_stamp, action)
        self.requests.write(MessageType.ACTION, payload)

    def send_request(self, request, **options):
        """Send `request`, run one cycle, and return why the loop refused it, or None."""
        event_count = len(self.reports.events)
        self.requests.write(MessageType.REQUEST, RequestMessage(request, "by test", **options).encode())
        self.step()
        replies = [event for event in self.reports.events[event_count:] if "request" in event]
        return replies[0]["error_message"] if replies else None

    def arm(self):
        """Wait until the loop has measured its timing, request arming, and return why it was refused, or None."""
        self.run(ARMING_DELAY_CYCLES)
        return self.send_request(Request.ARM)

    def assert_faulted(self, expected_code, expected_cause=""):
        """Check the latched fault, and that the supervisor was told of it."""
        self.step()  # A fault in `finish_cycle` may be reported one cycle later.
        event = [event for event in self.reports.events if "mode" in event][-1]
        assert (event["mode"], event["fault_code"]) == (Mode.FAULT, expected_code), event["cause"]
        assert expected_cause in event["cause"]


def load_example_arm(default_pose):
    """Return the arm of examples/arm.urdf, which does not cancel gravity."""
    robot = propose(ROOT / "examples" / "arm.urdf").robot
    assert not robot.cancels_gravity
    return robot.changed(default_pose=default_pose)


def replace_safety(robot, **changes):
    return robot.changed(safety=robot.safety.changed(**changes))


def compute_tilt_rad(records):
    gravity_z = compute_projected_gravity(*records["quaternion"].T)[2]
    return np.arccos(np.clip(-gravity_z, -1, 1))


def is_pure_damping(records):
    """Return, for each record, whether its servo command is damping alone."""
    return ~records["u"].any(axis=1) & ~records["kp"].any(axis=1) & (records["kd"] > 0).all(axis=1)


def save_fast_ramp_policy(policy_name):
    """Save a copy of a shipped policy whose robot reaches the start pose sooner, and return its path."""
    policy = load_policy(policy_name)
    metadata = policy.meta.changed(description=replace_safety(policy.robot, ramp_speed=2.5))
    model = onnx.load_from_string(policy.model)
    onnx.helper.set_model_props(model, {METADATA_KEY: metadata.model_dump_json()})
    onnx.save(model, "fast_ramp.onnx")
    return "fast_ramp.onnx"
