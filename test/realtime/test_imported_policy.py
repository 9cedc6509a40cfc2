"""A third party's Go1 network, imported and deployed."""

import pytest

from support.helpers import ROOT, require_dependency, require_shared_file, run_cli, run_expecting_error, run_json


def test_an_imported_network_tracks_in_mujoco_and_a_go1_refuses_it():
    require_dependency("rclpy")
    description = ROOT / "config/imports/playground_go1.yaml"
    run_cli("import", require_shared_file("go1_policy.onnx"), description, "--out", "imported.onnx")
    summary = run_json("deploy", "imported.onnx", "--driver", "mujoco", "--command", "0.5,0,0", "--seconds", 5)
    assert summary["velocity"][0] == pytest.approx(0.5, abs=0.05)
    message = run_expecting_error("deploy", "imported.onnx", "--driver", "go1", "--address", "127.0.0.1")
    assert "needs lin_vel" in message
