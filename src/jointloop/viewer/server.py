"""A viser server that accepts only the viewer's own page, in a browser on this machine."""

import contextlib
import io
import re
import socket
from collections.abc import Iterator
from functools import partial
from unittest import mock

import viser
import websockets.asyncio.server

from jointloop.errors import JointloopError, describe_os_error

HOST = "127.0.0.1"
_STARTUP_DESCRIPTOR_COUNT = 8
"""The number of descriptors that viser needs to start: its event loop, its listening socket and a few files."""
_ALLOWED_ORIGIN = re.compile(r"http://(127\.0\.0\.1|localhost):\d+")


class _LocalViserServer(viser.ViserServer):
    def request_share_url(self, verbose: bool = True) -> None:
        """Do nothing. The base class opens a tunnel to a public host for any client that requests it."""


@contextlib.contextmanager
def open_server(port: int) -> Iterator[viser.ViserServer]:
    """Serve on `port`, or on the next free port if it is in use."""
    _check_can_listen()
    # viser has no option to check the origin. Without the check, any site in the same browser could connect.
    serve_allowed_origin = partial(websockets.asyncio.server.serve, origins=[_ALLOWED_ORIGIN])
    with (
        mock.patch.object(websockets.asyncio.server, "serve", serve_allowed_origin),
        contextlib.redirect_stdout(io.StringIO()),
    ):
        server = _LocalViserServer(HOST, port, verbose=False)
    try:
        yield server
    finally:
        with contextlib.redirect_stdout(io.StringIO()):
            server.stop()


def _check_can_listen() -> None:
    """Raise an error if sockets cannot be opened. viser would wait for its failed server thread without a timeout."""
    try:
        with contextlib.ExitStack() as stack:
            for _ in range(_STARTUP_DESCRIPTOR_COUNT):
                stack.enter_context(socket.socket()).bind((HOST, 0))
    except OSError as error:
        raise JointloopError(f"the viewer cannot listen on {HOST}: {describe_os_error(error)}") from error
