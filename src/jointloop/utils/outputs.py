"""Reservation of a command's output file or directory, before the command starts its work.

A reservation is an exclusive `flock`. It is atomic, and the kernel releases it if the process is killed. It is not
reentrant: a second reservation of one path fails in the same process too.
"""

import contextlib
import fcntl
import hashlib
import itertools
import os
import shutil
import stat
from collections.abc import Iterator
from pathlib import Path

from jointloop.errors import InputError, describe_os_error

STAGING_NAME = ".jointloop-staging"
_COMPLETE_NAME = ".jointloop-complete"
"""The name of the staging directory while its entries move to the output directory."""
_LOCK_FILE_NAME = ".jointloop-{}.lock"
_TEMPORARY_FILE_PATTERN = ".jointloop-*.partial"
"""Matches the temporary file that `files.write_bytes` leaves if its process is killed."""
_DIRECTORY_HINT = "choose another directory"
_MAX_LOCK_ATTEMPTS = 20


@contextlib.contextmanager
def reserve_file(path: Path) -> Iterator[None]:
    """Reserve the name of a new file, and create its missing parent directories.

    Write the file with `files.write_bytes` before the context ends. That write is atomic, so a failed attempt
    leaves no file.
    """
    _require_absent(path)
    # A digest, because `path.name` may already have the maximum length.
    name_digest = hashlib.sha256(os.fsencode(path.name)).hexdigest()[:16]
    lock_path = path.parent / _LOCK_FILE_NAME.format(name_digest)
    with _lock_output(path, lock_path):
        _require_absent(path)
        yield


@contextlib.contextmanager
def reserve_directory(path: Path, hint: str = _DIRECTORY_HINT, resume: bool = False) -> Iterator[None]:
    """Reserve a directory that is written in place, such as a training run or a bag.

    The directory must be absent or empty, unless `resume` is set. If it was created here and is still empty when the
    context ends, it is removed. `hint` ends the error message for a directory that is not empty.
    """
    if _is_non_directory(path):
        raise InputError(f"{path} exists, is not a directory and is never overwritten; {hint}")
    with _lock_output(path, lock_path=path):
        with _translate_os_errors(path):
            _publish_complete_result(path)
        if not resume:
            require_empty_directory(path, hint)
        with _translate_os_errors(path):
            if _remove_temporary_entries(path) and not resume:
                raise InputError(f"another command is working in {path}")
            staging_directory = path / STAGING_NAME
            staging_directory.mkdir()  # proves that the directory is writable
            staging_directory.rmdir()
        yield


@contextlib.contextmanager
def stage_directory(path: Path, hint: str = _DIRECTORY_HINT) -> Iterator[Path]:
    """Reserve a directory for a result that is useful only when complete, and yield the directory to write into.

    Its entries move to `path` when the context ends without an exception. Otherwise they are deleted.
    """
    with reserve_directory(path, hint):
        staging_directory = path / STAGING_NAME
        try:
            with _translate_os_errors(path):
                staging_directory.mkdir()
            yield staging_directory
            with _translate_os_errors(path):
                staging_directory.rename(path / _COMPLETE_NAME)
                _publish_complete_result(path)
        finally:
            shutil.rmtree(staging_directory, ignore_errors=True)
            with contextlib.suppress(OSError):
                _publish_complete_result(path)  # has work to do only if Ctrl-C interrupted the call above


def rename_failed_output(path: Path) -> Path | None:
    """Rename the directory of a failed attempt to `<name>.failed-<number>`, so that `path` is free for a retry.

    Use it for data that cannot be made again, such as a recording. Return the directory that now has the data, or None
    if there was no data. That is `path` itself if no directory can be created beside it.
    """
    if not path.is_dir() or not any(path.iterdir()):
        return None
    path = Path(os.path.abspath(path))
    for number in itertools.count(1):
        destination = path.parent / f"{path.name}.failed-{number}"
        try:
            destination.mkdir()
            break
        except FileExistsError:
            continue
        except OSError:  # the caller is already handling the error that the user must see
            return path
    for entry in list(path.iterdir()):  # `path` itself may be a mount point or the working directory
        shutil.move(entry, destination)
    return destination


def require_empty_directory(path: Path, hint: str = _DIRECTORY_HINT) -> None:
    """Raise `InputError` if `path` holds data. Temporary entries of a killed command are no data.

    This reserves nothing. Use it in a dry run, or under `reserve_directory(resume=True)`.
    """
    with _translate_os_errors(path), contextlib.suppress(FileNotFoundError):
        if not all(_is_temporary(entry) for entry in path.iterdir()):
            raise InputError(f"{path} is not empty and is never overwritten; {hint}")


def _require_absent(path: Path) -> None:
    with _translate_os_errors(path), contextlib.suppress(FileNotFoundError):
        path.lstat()
        raise InputError(f"{path} exists and is never overwritten; choose another name")


def _is_non_directory(path: Path) -> bool:
    """Return whether `path` exists and leads to no directory.

    One `lstat` decides, because another command may remove its empty directory between two calls.
    """
    try:
        mode = path.lstat().st_mode
    except OSError:
        return False
    return not os.path.isdir(path) if stat.S_ISLNK(mode) else not stat.S_ISDIR(mode)


def _is_temporary(entry: Path) -> bool:
    patterns = (STAGING_NAME, _TEMPORARY_FILE_PATTERN, _LOCK_FILE_NAME.format("*"))
    return any(entry.match(pattern) for pattern in patterns)


def _remove_temporary_entries(directory: Path) -> bool:
    """Remove what killed commands left in the locked `directory`. Return whether a live command reserves a file."""
    with contextlib.suppress(FileNotFoundError):
        shutil.rmtree(directory / STAGING_NAME)
    for lock_path in directory.glob(_LOCK_FILE_NAME.format("*")):
        try:
            descriptor = _acquire_lock(lock_path, os.O_RDWR)
        except BlockingIOError:
            return True
        except FileNotFoundError:
            continue
        lock_path.unlink()
        os.close(descriptor)
    for temporary_path in directory.glob(_TEMPORARY_FILE_PATTERN):
        temporary_path.unlink(missing_ok=True)
    return False


def _publish_complete_result(directory: Path) -> None:
    """Move a complete staged result into `directory`. This also finishes the move of a process that was killed."""
    complete_directory = directory / _COMPLETE_NAME
    if complete_directory.is_dir():
        for entry in sorted(complete_directory.iterdir()):
            entry.rename(directory / entry.name)
        complete_directory.rmdir()


@contextlib.contextmanager
def _translate_os_errors(output: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"cannot write {output}: {describe_os_error(error, with_path=False)}") from error


@contextlib.contextmanager
def _lock_output(output: Path, lock_path: Path) -> Iterator[None]:
    """Hold the lock on `lock_path`, which is the directory `output` itself, or a lock file beside the file `output`.

    Missing directories are created. Those that are still empty at the end are removed before the lock is released.
    """
    is_directory = lock_path == output
    directory = output if is_directory else output.parent
    flags = os.O_RDONLY | os.O_DIRECTORY if is_directory else os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW
    new_directories = [candidate for candidate in (directory, *directory.parents) if not os.path.lexists(candidate)]
    with _translate_os_errors(output):
        try:
            descriptor = _create_and_lock(directory, lock_path, flags)
        except BlockingIOError:
            raise InputError(f"another command is working in {output}") from None
        except OSError:
            _remove_empty_directories(new_directories)
            raise
    try:
        yield
    finally:
        if not is_directory:
            with contextlib.suppress(OSError):
                lock_path.unlink()
        _remove_empty_directories(new_directories)
        os.close(descriptor)


def _create_and_lock(directory: Path, lock_path: Path, flags: int) -> int:
    """Create `directory` and lock `lock_path`. Retry if a command that is ending removes either one meanwhile."""
    for _ in range(_MAX_LOCK_ATTEMPTS - 1):
        with contextlib.suppress(FileNotFoundError, FileExistsError):
            directory.mkdir(parents=True, exist_ok=True)
            return _acquire_lock(lock_path, flags)
    directory.mkdir(parents=True, exist_ok=True)
    return _acquire_lock(lock_path, flags)


def _acquire_lock(path: Path, flags: int) -> int:
    """Return a descriptor that holds the lock on `path`. Raise `BlockingIOError` if another descriptor holds it."""
    descriptor = os.open(path, flags, 0o666)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        # The previous holder may have removed `path` between `open` and `flock`, and a third process recreated it.
        if not os.path.samestat(os.fstat(descriptor), path.stat()):
            raise BlockingIOError
    except BaseException:
        os.close(descriptor)
        raise
    return descriptor


def _remove_empty_directories(directories: list[Path]) -> None:
    for directory in directories:
        with contextlib.suppress(OSError):
            directory.rmdir()
