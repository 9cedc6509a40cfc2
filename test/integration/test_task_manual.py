"""The examples of docs/extend/tasks.md, as the one file that they form."""

import re
from pathlib import Path

import numpy as np
import pytest

from jointloop.utils import files

from support.helpers import ROOT, run_cli, run_json


def test_the_manuals_task_trains_resumes_its_curriculum_and_is_evaluated():
    code_blocks = re.findall(r"```python\n(.*?)```", (ROOT / "docs/extend/tasks.md").read_text(), re.DOTALL)
    Path("crouch.py").write_text("\n\n".join(code_blocks))

    run_cli("train", "crouch.py", "--steps", 1, "--worlds", 64, "--reward", "height_error=-40", "--out", "run")
    config = files.read_yaml(Path("run/config.yaml"))
    assert config["rewards"]["height_error"] == -40
    assert config["observations"]["filtered_gyro"] == 2

    arrays = dict(np.load("run/checkpoint.npz"))
    arrays["curriculum/roll"] += 0.5
    np.savez("run/checkpoint.npz", **arrays)
    run_cli("train", "crouch.py", "--resume", "--steps", 1000, "--out", "run")
    assert np.median(np.load("run/checkpoint.npz")["curriculum/roll"]) == pytest.approx(0.5)

    assert run_json("inspect", "run")["inputs"]["command"] == 4
    metrics = run_json("eval", "run", "--task", "crouch.py", "--episodes", 4)
    assert metrics["roll_level"] == 1
    assert metrics["meets_criteria"] == (metrics["falls"] <= 0.02 and metrics["gyro_magnitude"] <= 1)
