"""The policy file: its contract under plain onnxruntime, and the refusal of a file whose parts disagree."""

import json

import numpy as np
import onnx
import onnxruntime
import pytest

from jointloop.errors import InputError
from jointloop.policy.command_sources import CommandBuffer
from jointloop.policy.file import Policy, load_policy
from jointloop.policy.importer import import_policy

from support.helpers import ROOT, require_shared_file

WALK = load_policy("go1-walk")
PLAYGROUND = ROOT / "config/imports/playground_go1.yaml"


def edit_policy(edit):
    model = onnx.load_from_string(WALK.model)
    meta = json.loads(model.metadata_props[0].value)
    edit(model, meta)
    model.metadata_props[0].value = json.dumps(meta)
    return model.SerializeToString()


def rescale_weights(model, _):
    weights = max(model.graph.initializer, key=lambda tensor: len(tensor.raw_data))
    weights.raw_data = (1.1 * np.frombuffer(weights.raw_data, np.float32)).tobytes()


def test_the_file_keeps_its_contract_under_plain_onnxruntime():
    session = onnxruntime.InferenceSession(WALK.model)
    meta = json.loads(session.get_modelmeta().custom_metadata_map["jointloop"])
    assert (meta["format"], meta["robot"], meta["task"], meta["rate_hz"]) == (1, "go1", "go1-walk", 50)
    assert list(meta["law"]) == ["c1", "c2", "c3", "c4", "kp", "kd", "q0", "h_min", "h_max", "torque_limit"]
    feed = {port.name: np.zeros((3, port.shape[1]), np.float32) for port in session.get_inputs()}
    assert set(feed) == {"joint_pos", "joint_vel", "gravity", "ang_vel", "command", "memory"}
    action, memory = session.run(["action", "next_memory"], feed)
    assert (action.shape, memory.shape) == ((3, 12), feed["memory"].shape)


@pytest.mark.parametrize(
    ("edit", "expected_message"),
    [
        (rescale_weights, "differ from its test vectors"),
        (lambda _, meta: meta.update(format=2), "upgrade jointloop"),
        (lambda _, meta: meta["law"].pop("kd"), "exactly the keys"),
        (lambda _, meta: meta["law"]["kp"].pop(), "one finite number per joint"),
        (lambda _, meta: meta["joints"].reverse(), "differs from description.joints"),
        (lambda _, meta: meta["replay"]["inputs"].pop("gravity"), "gravity"),
    ],
)
def test_a_changed_file_is_refused(edit, expected_message):
    with pytest.raises(InputError, match=expected_message):
        Policy(edit_policy(edit))


@pytest.mark.parametrize("fraction", [0, 0.01, 0.5, 0.99])
def test_a_truncated_file_is_refused(fraction):
    with pytest.raises(InputError):
        Policy(WALK.model[: int(fraction * len(WALK.model))])


def test_a_velocity_command_expires_to_zero_and_stays_in_the_trained_range():
    buffer = CommandBuffer(WALK, (0.5, 0, 0))
    assert buffer.get_command(1e6).tolist() == [0.5, 0, 0]
    buffer.set_command(np.array([9.0, -9.0, 0.2]), now=0)
    assert buffer.get_command(0.4).tolist() == [1, -0.5, 0.2]
    assert not buffer.get_command(0.6).any()
    buffer.set_command(np.array([np.nan, 0.3, 0]), now=1)
    assert not buffer.get_command(1).any()


def test_an_imported_network_gives_its_known_answers():
    policy = import_policy(require_shared_file("go1_policy.onnx"), PLAYGROUND)
    for pair in json.loads(require_shared_file("go1_policy_known_answers.json").read_text()):
        blocks = np.split(np.array([pair["obs"]]), [3, 6, 9, 21, 33, 45], axis=1)
        lin_vel, ang_vel, gravity, q, dq, last_action, command = blocks
        inputs = {"lin_vel": lin_vel, "ang_vel": ang_vel, "gravity": gravity, "command": command}
        action, _ = policy(inputs | {"joint_pos": q + policy.law.q0, "joint_vel": dq}, last_action)
        assert action[0] == pytest.approx(pair["action"], abs=1e-4)


def test_a_description_that_does_not_fit_its_network_is_refused(tmp_path):
    (tmp_path / "short.yaml").write_text(PLAYGROUND.read_text().replace("  - source: lin_vel\n", ""))
    with pytest.raises(InputError, match=r"maps 48 inputs .* describes 45"):
        import_policy(require_shared_file("go1_policy.onnx"), "short.yaml")
