"""`jointloop demo`, which trains a policy and deploys it through the bridge."""

import re
from pathlib import Path

from support.helpers import require_dependency, run_json


def test_demo_trains_a_walking_policy_and_steers_it_through_ros():
    require_dependency("rclpy")
    summary = run_json("demo", "--out", "demo")
    assert summary["eval"]["walks"], summary
    assert summary["ros"]["speed_error"] <= 0.15
    assert summary["ros"]["yaw_error"] <= 0.20
    report = Path(summary["report"]).read_text()
    assert report.count("<svg") == 4
    assert not re.search(r"""(src|href)=["']?(https?:)?//""", report)
