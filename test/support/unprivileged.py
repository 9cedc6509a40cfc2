"""Run a command without root's capabilities or on a small file system. The test is skipped where that is denied."""

import os
import subprocess
from pathlib import Path

import pytest


def _run_with_prefix(prefix, command):
    if subprocess.run([*prefix, "true"], capture_output=True).returncode:
        pytest.skip(f"{prefix[0]} is not permitted here")
    return subprocess.run([*prefix, *map(str, command)], capture_output=True, text=True, timeout=200)


def run_without_privileges(command):
    """Run `command` without the capabilities that let root ignore file permissions."""
    prefix = ["setpriv", "--bounding-set=-all", "--inh-caps=-all"] if os.geteuid() == 0 else ["env"]
    return _run_with_prefix(prefix, command)


def run_on_small_disk(command, size_kb):
    """Run `command` with a private tmpfs of `size_kb` kilobytes mounted at ./disk."""
    Path("disk").mkdir(exist_ok=True)
    namespaces = ["--mount"] if os.geteuid() == 0 else ["--mount", "--map-root-user"]
    script = f'mount -t tmpfs -o size={size_kb}k tmpfs disk && exec "$@"'
    return _run_with_prefix(["unshare", *namespaces, "sh", "-c", script, "sh"], command)
