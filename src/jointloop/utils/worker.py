"""Remote method calls on an object in a worker process, which never outlives its parent."""

import os
import signal
import subprocess
import sys
import tempfile
import threading
import time
import weakref
from importlib import import_module
from multiprocessing.connection import Connection, Pipe
from typing import Any

from jointloop.errors import JointloopError, WorkerLostError, convert_os_errors
from jointloop.utils.processes import describe_exit_status, make_python_command

_PARENT_POLL_INTERVAL_S = 0.2
_MAX_QUOTED_OUTPUT_LENGTH = 300


class WorkerProcess:
    """A process that constructs `factory(*arguments)` and serves calls of its methods.

    `factory` has the form `module:name`, and `name` is the subject of error messages. Each `send` is answered by one
    `receive`, and the first `receive` answers the construction. Values are pickled, between these two processes only.
    """

    def __init__(self, name: str, factory: str, *arguments: Any) -> None:
        self.name = name
        self.connection, child_connection = Pipe()
        self._output = tempfile.TemporaryFile("w+", errors="replace")  # noqa: SIM115
        self._output_size_at_last_reply = 0
        """What the process printed before its last reply does not explain its death."""
        with child_connection:
            self.process = subprocess.Popen(
                [*make_python_command(__name__), str(child_connection.fileno()), str(os.getpid())],
                stdin=subprocess.DEVNULL,
                stdout=self._output,
                stderr=self._output,
                pass_fds=(child_connection.fileno(),),
                env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},
                start_new_session=True,  # Ctrl-C reaches only the parent, which shuts the job down in order
            )
        self.close = weakref.finalize(self, _kill_and_close, self.process, self.connection, self._output)
        self.send(factory, *arguments)

    def send(self, method: str, *arguments: Any) -> None:
        """Start a call of `method` without waiting for its result."""
        try:
            self.connection.send((method, arguments))
        except OSError:
            raise self._close_lost_worker() from None

    def receive(self, timeout_s: float | None = None) -> Any:
        """Return the result of the oldest unanswered call, or raise the `JointloopError` that it raised."""
        try:
            if not self.connection.poll(timeout_s):
                self.close()
                raise WorkerLostError(f"{self.name} has hung: no answer for {timeout_s:.0f} s")
            reply = self.connection.recv()
        except (EOFError, OSError):
            raise self._close_lost_worker() from None
        self._output_size_at_last_reply = os.fstat(self._output.fileno()).st_size
        if isinstance(reply, JointloopError):
            raise reply
        return reply

    def _close_lost_worker(self) -> WorkerLostError:
        """Release the process, and return an error with its exit status and its last line of output."""
        if not self.close.alive:
            return WorkerLostError(f"{self.name} has ended")
        return_code = self.process.wait()
        self._output.seek(self._output_size_at_last_reply)
        output_lines = [line.strip() for line in self._output if line.strip()]
        self.close()
        message = f"{self.name} {describe_exit_status(return_code)}"
        if output_lines and return_code != -signal.SIGKILL:
            message += f": {output_lines[-1][:_MAX_QUOTED_OUTPUT_LENGTH]}"
        return WorkerLostError(message)


def import_object(path: str) -> Any:
    """Import and return the object that a path of the form `module:name` refers to."""
    module, _, name = path.partition(":")
    return getattr(import_module(module), name)


def _kill_and_close(process: "subprocess.Popen[bytes]", *files: Any) -> None:
    process.kill()
    process.wait()
    for file in files:
        file.close()


def _exit_with_parent(parent_pid: int) -> None:
    while os.getppid() == parent_pid:
        time.sleep(_PARENT_POLL_INTERVAL_S)
    os._exit(1)


def _serve_calls(connection: Connection) -> None:
    """Answer calls until the connection closes. The first one names the factory in place of a method."""
    instance = None
    while True:
        method, arguments = connection.recv()
        reply = None
        try:
            with convert_os_errors():
                if instance is None:
                    instance = import_object(method)(*arguments)
                else:
                    reply = getattr(instance, method)(*arguments)
        except JointloopError as error:
            reply = error
        connection.send(reply)


if __name__ == "__main__":
    threading.Thread(target=_exit_with_parent, args=(int(sys.argv[2]),), daemon=True).start()
    try:
        _serve_calls(Connection(int(sys.argv[1])))
    except (EOFError, ConnectionError):
        os._exit(0)
