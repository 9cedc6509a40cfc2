"""Named locks between the processes of one machine, held as abstract Unix sockets."""

import hashlib
import socket
from pathlib import Path

from jointloop.errors import InputError


def acquire_named_lock(name: str, error_message: str) -> socket.socket:
    """Hold the lock `name` until the returned socket is closed or its process dies.

    Raise `InputError(error_message)` if the lock is already held.
    """
    lock_socket = socket.socket(socket.AF_UNIX)
    try:
        lock_socket.bind(f"\0{_get_socket_name(name)}")
    except OSError:
        lock_socket.close()
        raise InputError(error_message) from None
    return lock_socket


def is_named_lock_held(name: str) -> bool:
    """Return whether any process holds `name`. Unlike a trial acquisition, this cannot make another process fail."""
    return f"@{_get_socket_name(name)}".encode() in Path("/proc/net/unix").read_bytes()


def _get_socket_name(name: str) -> str:
    return f"jointloop {hashlib.sha256(name.encode()).hexdigest()}"
