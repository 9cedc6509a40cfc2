"""The `realtime` marker, and the retry of a failed real-time test after a measured host stall."""

import re

import pytest

from support.helpers import ROOT
from support.realtime import MAX_RETRY_COUNT

STALL_S = 0.4
PRELUDE = f"""
import signal, time
import pytest
from support import realtime

realtime.MIN_STALL_S = {STALL_S / 2}  # so that a real stall of this host does not change the result
attempts = []

def stall_probe(config):
    process = realtime.get_probe(config).process
    process.send_signal(signal.SIGSTOP)
    time.sleep({STALL_S})
    process.send_signal(signal.SIGCONT)
"""
"""To the probe, being suspended is the same as a stall of the host."""


@pytest.fixture
def run_tests(pytester, monkeypatch):
    """Return a function that runs test code in a pytest process with the plugin."""
    monkeypatch.setenv("PYTHONPATH", str(ROOT / "test"))
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")

    def run_code(code, *arguments):
        pytester.makepyfile(test_example=PRELUDE + code)
        return pytester.runpytest_subprocess("-p", "pytest_rerunfailures", "-p", "support.realtime", *arguments)

    return run_code


def test_directory_applies_the_marker(request):
    assert request.node.get_closest_marker("realtime")


def test_failure_during_a_stall_is_retried_and_reported_with_the_stall_length(run_tests):
    result = run_tests("""
@pytest.mark.realtime
def test_fails_once(pytestconfig):
    attempts.append(1)
    if len(attempts) == 1:
        stall_probe(pytestconfig)
        raise RuntimeError("any cause")
""")
    assert result.parseoutcomes() == {"passed": 1, "rerun": 1}
    match = re.search(r"test_fails_once: host stall of (\d+) ms: RuntimeError: any cause", result.stdout.str())
    assert 0.9 * STALL_S < int(match[1]) / 1000 < 3 * STALL_S


def test_failure_without_a_stall_in_the_same_attempt_is_not_retried(run_tests):
    result = run_tests("""
@pytest.mark.realtime
def test_passes_during_a_stall(pytestconfig):
    stall_probe(pytestconfig)

@pytest.mark.realtime
def test_fails_with_the_message_of_a_watchdog():
    raise AssertionError("fault: the loop missed its deadline; the robot is silent")

@pytest.mark.realtime
def test_blocks_its_own_process():
    time.sleep(0.4)
    assert False

def test_has_no_marker(pytestconfig):
    stall_probe(pytestconfig)
    assert False
""")
    assert result.parseoutcomes() == {"passed": 1, "failed": 3}


@pytest.mark.parametrize(("stall_count", "expected_retry_count"), [(1, 1), (10, MAX_RETRY_COUNT)])
def test_each_retry_needs_its_own_stall_and_retries_are_limited(run_tests, stall_count, expected_retry_count):
    result = run_tests(f"""
@pytest.mark.realtime
def test_always_fails(pytestconfig):
    attempts.append(1)
    if len(attempts) <= {stall_count}:
        stall_probe(pytestconfig)
    assert False
""")
    assert result.parseoutcomes() == {"failed": 1, "rerun": expected_retry_count}


def test_fixture_applies_the_marker_and_an_unmarked_test_cannot_start_a_bridge(run_tests):
    code = """
from support.realtime import require_realtime_marker

@pytest.fixture
def bridge(realtime):
    require_realtime_marker()

def test_with_fixture(bridge):
    pass

def test_without_marker():
    require_realtime_marker()
"""
    assert run_tests(code, "-m", "realtime").parseoutcomes() == {"passed": 1, "deselected": 1}
    result = run_tests(code, "-m", "not realtime")
    assert result.parseoutcomes() == {"failed": 1, "deselected": 1}
    assert "this test starts a bridge" in result.stdout.str()
