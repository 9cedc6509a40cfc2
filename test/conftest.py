"""The environment, the options and the fixtures of all tests."""

import os

import pytest
from hypothesis import settings

_FIRST_ROS_DOMAIN_ID = 87

pytest.register_assert_rewrite("support")
pytest_plugins = ["pytester", "support.realtime"]
settings.register_profile("quick", derandomize=True, max_examples=40, deadline=None, database=None)
settings.load_profile("quick")


def _get_ros_domain_id():
    """Tests arm robots and publish cmd_vel, so they stay out of the user's domain. Each xdist worker has its own."""
    first_domain_id = int(os.environ.get("JOINTLOOP_TEST_DOMAIN", _FIRST_ROS_DOMAIN_ID))
    worker_index = int(os.environ.get("PYTEST_XDIST_WORKER", "gw0").removeprefix("gw"))
    return first_domain_id + worker_index


os.environ["ROS_DOMAIN_ID"] = str(_get_ros_domain_id())
os.environ["JOINTLOOP_DISCOVERY"] = "LOCALHOST"
os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # some tests import onnxruntime before jointloop
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")


def pytest_addoption(parser):
    parser.addoption(
        "--long", action="store_true", help="Walk the Go1 for 60 s, swing the FR3 for 30 s, and train in full."
    )


@pytest.fixture
def long(request):
    """Whether `--long` was given."""
    return request.config.getoption("--long")


@pytest.fixture(autouse=True)
def _use_temporary_working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
