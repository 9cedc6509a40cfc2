"""The pytest plugin for real-time tests: the `realtime` marker, and the retry after a measured host stall.

A test is a real-time test if it is in `test/realtime`, has the marker, or uses the `realtime` fixture, directly or
through another fixture. `scripts/test` runs these tests alone.

A host that stalls for tens of milliseconds makes the bridge fault, as it must. A failed real-time test is therefore
run again, but only if `stall_probe.py` measured such a stall between the start of the test and its failure.
"""

from pathlib import Path

import pytest

from support.stall_probe import StallProbe

MIN_STALL_S = 0.015
"""The shortest stall that justifies a retry. The FR3's controller stops after 20 ms without a command, and the probe
underestimates a stall by up to 4 ms. The bridge's own watchdogs take 40 ms or more."""
MAX_RETRY_COUNT = 2
REALTIME_DIRECTORY = Path(__file__).parents[1] / "realtime"

_PROBE_KEY = pytest.StashKey[StallProbe]()
_HAS_STALLED_KEY = pytest.StashKey[bool]()
_current_test = None


def require_realtime_marker():
    """Fail the running test unless it is a real-time test. Support code calls this before it starts a bridge."""
    if _current_test is not None and not _is_realtime(_current_test):
        pytest.fail("this test starts a bridge: move it to test/realtime, or give it the realtime marker or fixture")


def get_probe(config):
    """Return the session's probe, and start it on the first call."""
    if _PROBE_KEY not in config.stash:
        config.stash[_PROBE_KEY] = StallProbe()
        config.add_cleanup(config.stash[_PROBE_KEY].close)
    return config.stash[_PROBE_KEY]


@pytest.fixture(scope="session")
def realtime():
    """Give the `realtime` marker to every test that depends on this fixture."""


def pytest_configure(config):
    config.addinivalue_line("markers", "realtime: needs the wall clock and an idle host, as every running bridge does")


@pytest.hookimpl(tryfirst=True)  # before `-m` selects the tests
def pytest_collection_modifyitems(items):
    for item in items:
        if item.path.is_relative_to(REALTIME_DIRECTORY) or "realtime" in item.fixturenames:
            item.add_marker(pytest.mark.realtime)
        if _is_realtime(item):
            _enable_retry(item)


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item):
    global _current_test
    _current_test = item
    if _is_realtime(item):
        item.stash[_HAS_STALLED_KEY] = False
        get_probe(item.config).reset()


@pytest.hookimpl(wrapper=True, trylast=True)  # the innermost wrapper, so that pytest-rerunfailures sees the result
def pytest_runtest_makereport(item):
    report = yield
    if report.failed and _is_realtime(item):
        report.host_stall_s = get_probe(item.config).get_longest_stall_s()
        report.sections.append(("stall probe", f"longest host stall: {1000 * report.host_stall_s:.0f} ms"))
        item.stash[_HAS_STALLED_KEY] = item.stash.get(_HAS_STALLED_KEY, False) or report.host_stall_s >= MIN_STALL_S
    return report


def pytest_terminal_summary(terminalreporter):
    reports = [report for report in terminalreporter.stats.get("rerun", []) if hasattr(report, "host_stall_s")]
    if reports:
        terminalreporter.section("retries after a host stall", yellow=True)
    for report in reports:
        failure = getattr(report.longrepr, "reprcrash", None)
        failure_text = failure.message.partition("\n")[0] if failure else "failed"
        terminalreporter.line(f"{report.nodeid}: host stall of {1000 * report.host_stall_s:.0f} ms: {failure_text}")


def _is_realtime(item):
    return item.get_closest_marker("realtime") is not None


def _enable_retry(item):
    """pytest-rerunfailures repeats the test and its fixtures. This plugin only supplies its condition."""
    item.add_marker(
        pytest.mark.flaky(reruns=MAX_RETRY_COUNT, condition=lambda: item.stash.get(_HAS_STALLED_KEY, False))
    )
