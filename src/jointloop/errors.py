"""The errors that users see as one message, without a traceback."""

import contextlib
import os
import sys
from collections.abc import Iterable, Iterator, Mapping

INTERRUPTED_EXIT_STATUS = 130
"""The exit status after Ctrl-C."""


class JointloopError(Exception):
    """The base class of jointloop's errors: an operation could not be completed."""

    exit_status = 1
    """The exit status of a command that ends with this error."""


class InputError(JointloopError):
    """A file, name or option that the user gave is invalid."""

    exit_status = 2


class WorkerLostError(JointloopError):
    """A worker process has died, timed out or lost synchronisation with its parent."""


def lookup_name[T](kind: str, name: str, options: Mapping[str, T]) -> T:
    """Return `options[name]`, or raise an `InputError` that lists the valid names of this `kind`."""
    if name not in options:
        raise InputError(f"unknown {kind} {name!r}; choose from {join_names(options)}")
    return options[name]


def join_names(names: Iterable[str]) -> str:
    """Return a comma-separated list for a message."""
    return ", ".join(names)


def describe_os_error(error: OSError, with_path: bool = True) -> str:
    """Return the cause of `error` in one line, after the path that it concerns if it has one and `with_path` is set."""
    cause = error.strerror or " ".join(str(error).split()) or type(error).__name__
    if isinstance(error, FileNotFoundError):
        try:
            os.getcwd()
        except FileNotFoundError:
            cause += " (the working directory no longer exists)"
    if with_path and isinstance(error.filename, str | bytes | os.PathLike):
        return f"{os.fsdecode(error.filename)}: {cause}"
    return cause


@contextlib.contextmanager
def convert_os_errors() -> Iterator[None]:
    """Raise `JointloopError` in place of an `OSError` or a `MemoryError`. It also works as a decorator."""
    try:
        yield
    except OSError as error:
        raise JointloopError(describe_os_error(error)) from error
    except MemoryError as error:
        raise JointloopError(f"out of memory: {str(error) or 'an allocation failed'}") from error


@contextlib.contextmanager
def exit_on_error() -> Iterator[None]:
    """End the process with one message and no traceback on a `JointloopError` or an operating-system error.

    Ctrl-C ends it with the status `INTERRUPTED`. Use this around the main function of every process.
    """
    try:
        with convert_os_errors():
            try:
                yield
            except SystemExit:
                _flush_stdout()
                raise
            _flush_stdout()
    except JointloopError as error:
        with contextlib.suppress(JointloopError):
            _flush_stdout()
        with contextlib.suppress(OSError):
            print(f"error: {error}", file=sys.stderr)
        sys.exit(error.exit_status)
    except KeyboardInterrupt:
        sys.exit(INTERRUPTED_EXIT_STATUS)


def _flush_stdout() -> None:
    """Flush now, because the interpreter reports a failed flush at its exit as an ignored exception."""
    if sys.stdout is None:  # the process was started with descriptor 1 closed
        return
    try:
        sys.stdout.flush()
    except OSError as error:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # discards the data that is still buffered
        raise JointloopError(f"cannot write to standard output: {describe_os_error(error)}") from error
