"""Size-limited reads of users' files, and atomic writes."""

import contextlib
import os
from io import BytesIO
from pathlib import Path
from typing import Any

from jointloop.errors import InputError, describe_os_error

PACKAGE_DIRECTORY = Path(__file__).parents[1]
"""The directory of the `jointloop` package, which holds its data files."""
_BYTES_PER_MB = 2**20


def read_bytes(path: Path, limit_mb: int) -> bytes:
    """Read a file or a pipe. Raise `InputError` if it is unreadable or larger than `limit_mb` megabytes."""
    try:
        check_size(path, limit_mb)
        with path.open("rb") as file:
            data = file.read(limit_mb * _BYTES_PER_MB + 1)  # `stat` gives no size for a pipe
    except OSError as error:
        raise InputError(f"cannot read {path}: {describe_os_error(error, with_path=False)}") from error
    check_size(path, limit_mb, len(data))
    return data


def check_size(path: Path, limit_mb: int, size_bytes: int | None = None) -> None:
    """Raise `InputError` if `size_bytes`, by default the size of the file, exceeds `limit_mb` megabytes."""
    if size_bytes is None:
        size_bytes = path.stat().st_size
    if size_bytes > limit_mb * _BYTES_PER_MB:
        raise InputError(f"{path} is larger than the limit of {limit_mb} MB")


def read_text(path: Path, limit_mb: int) -> str:
    """Read UTF-8 text, with or without a byte order mark."""
    try:
        return read_bytes(path, limit_mb).decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text") from error


def read_yaml(path: Path) -> dict[str, Any]:
    """Read a YAML 1.2 mapping, in which 1e-3 is a number and a repeated key is an error."""
    from ruamel.yaml import YAML  # deferred: a running policy reads no YAML
    from ruamel.yaml.error import YAMLError

    try:
        content = YAML(typ="safe", pure=True).load(read_bytes(path, limit_mb=1))
    except (YAMLError, RecursionError) as error:
        message, _, _ = str(error).partition("To suppress")  # the rest is advice for ruamel's callers
        raise InputError(f"{path} is not valid YAML: {' '.join(message.split())}") from error
    if not isinstance(content, dict):
        raise InputError(f"{path} must hold `key: value` lines")
    return content


def write_yaml(path: Path, content: dict[str, Any] | list[Any]) -> None:
    """Write `content` atomically as YAML, with the keys in their given order."""
    from ruamel.yaml import YAML

    yaml = YAML(typ="safe", pure=True)
    yaml.representer.sort_base_mapping_type_on_output = False
    buffer = BytesIO()
    yaml.dump(content, buffer)
    write_bytes(path, buffer.getvalue())


def write_bytes(path: Path, data: bytes) -> None:
    """Replace a file atomically, so that a crash leaves either the old content or the new."""
    # The name is unique, so that concurrent writers share no temporary file. `outputs.py` matches its pattern.
    temporary_path = path.parent / f".jointloop-{os.urandom(8).hex()}.partial"
    try:
        with temporary_path.open("xb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        temporary_path.replace(path)
    except OSError as error:
        raise InputError(f"cannot write {path}: {describe_os_error(error, with_path=False)}") from error
    finally:
        with contextlib.suppress(OSError):
            temporary_path.unlink()
