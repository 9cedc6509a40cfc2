"""Child processes that run jointloop's modules, and queries of a process's state."""

import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from jointloop.errors import InputError
from jointloop.utils.files import PACKAGE_DIRECTORY
from jointloop.utils.ipc import MessageReader, MessageWriter, create_pipe
from jointloop.utils.signals import STOP_SIGNALS


def make_python_command(module: str, sdk: bool = False) -> list[str]:
    """Return the command line that runs `module`.

    Set `sdk` if the module imports a vendor's SDK, which may need the interpreter `JOINTLOOP_SDK_PYTHON`.
    The option `-P` keeps a file in the working directory from shadowing a module.
    """
    sdk_python = os.environ.get("JOINTLOOP_SDK_PYTHON")
    if not (sdk and sdk_python):
        return [sys.executable, "-P", "-m", module]
    if not shutil.which(sdk_python):
        raise InputError(f"JOINTLOOP_SDK_PYTHON is {sdk_python!r}, which is not a program")
    return [sdk_python, "-P", str(PACKAGE_DIRECTORY / "_guest.py"), module]


class ChildProcess:
    """A module that runs in its own session, out of reach of the terminal's signals, with a pipe in each direction.

    The child receives `settings` from `connect_to_parent`. It inherits `descriptors`, which are closed in the parent.
    """

    def __init__(
        self, module: str, settings: dict[str, Any], descriptors: tuple[int, ...] = (), sdk: bool = False
    ) -> None:
        command = make_python_command(module, sdk)
        child_read, parent_write = create_pipe()
        parent_read, child_write = create_pipe()
        child_descriptors = (child_read, child_write, *descriptors)
        with tempfile.TemporaryFile("w+") as settings_file:
            json.dump(settings | {"pipes": (child_read, child_write)}, settings_file)
            settings_file.seek(0)
            self.process = subprocess.Popen(
                command,
                stdin=settings_file,
                stdout=subprocess.DEVNULL,  # vendors' libraries print there, which would corrupt the parent's report
                pass_fds=child_descriptors,
                start_new_session=True,
            )
        for descriptor in child_descriptors:
            os.close(descriptor)
        self.reader = MessageReader(parent_read)
        self.writer = MessageWriter(parent_write)

    def close(self, timeout_s: float) -> None:
        """Request the child's exit by closing its pipe, and wait. Kill it after `timeout_s` seconds."""
        self.writer.close()
        try:
            self.process.wait(timeout_s)
        except subprocess.TimeoutExpired:
            self.kill()

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()


def connect_to_parent() -> tuple[dict[str, Any], MessageReader, MessageWriter]:
    """Return the settings and the pipes of this process, which a `ChildProcess` started.

    Stop signals are ignored from here on, so that the child shuts down in order when its pipe closes.
    """
    for signal_number in STOP_SIGNALS:
        signal.signal(signal_number, lambda *_: None)
    settings = json.load(sys.stdin)
    read_descriptor, write_descriptor = settings.pop("pipes")
    return settings, MessageReader(read_descriptor), MessageWriter(write_descriptor)


def read_process_stat(pid: int) -> list[str]:
    """Return the fields of proc_pid_stat(5) from the third (`state`) on, or an empty list if `pid` does not exist."""
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    except OSError:
        return []


def get_descendant_pids(pid: int) -> list[int]:
    """Return the children of a process, their children and so on, in breadth-first order."""
    parent_pids = {}
    for name in filter(str.isdecimal, os.listdir("/proc")):
        if fields := read_process_stat(int(name)):
            parent_pids[int(name)] = int(fields[1])
    pids = [pid]
    for ancestor_pid in pids:  # the list grows while it is iterated
        pids += [child_pid for child_pid, parent_pid in parent_pids.items() if parent_pid == ancestor_pid]
    return pids[1:]


def is_process_suspended(pid: int) -> bool:
    """Return whether a signal such as SIGSTOP has stopped the process."""
    return read_process_stat(pid)[:1] == ["T"]


def is_process_dead(pid: int) -> bool:
    """Return whether the process does not exist or is a zombie."""
    fields = read_process_stat(pid)
    return not fields or fields[0] == "Z"


def describe_exit_status(return_code: int) -> str:
    """Describe a `Popen.returncode`, as the predicate of a sentence about the process."""
    if return_code < 0:
        return f"was killed by {signal.Signals(-return_code).name}"
    return f"exited with status {return_code}"
