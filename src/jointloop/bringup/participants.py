"""How long a new node must wait until it has discovered every participant that already exists.

Fast DDS sends its first announcement before it accepts messages, so it often drops a participant's only reply. It then
learns of that participant from the next periodic announcement: after 0.25 s for ours, and 3 s for a stock node.
"""

import contextlib
import os
import secrets
import socket
from collections.abc import Iterator
from pathlib import Path

from jointloop.utils.ros_environment import get_ros_domain_id

PARTICIPANTS_PER_DOMAIN = 120
"""The number of participants on one host whose ports fit into a domain's range of 250 ports."""
OWN_DISCOVERY_S = 1.0
STOCK_DISCOVERY_S = 3.5
_FIRST_DISCOVERY_PORT = 7410
"""This and the next two values are the default port mapping of the RTPS specification."""
_PORTS_PER_DOMAIN = 250
_PORTS_PER_PARTICIPANT = 2


@contextlib.contextmanager
def mark_own_participant() -> Iterator[None]:
    """Tell all processes that this one has a participant on loopback's default ports, which announces quickly."""
    with socket.socket(socket.AF_UNIX) as marker:
        marker.bind(f"\0{_get_marker_prefix()}{os.getpid()}-{secrets.token_hex(8)}")
        yield


def get_discovery_time_s() -> float:
    """Return `OWN_DISCOVERY_S` if only participants of ours can reach this process, and else `STOCK_DISCOVERY_S`."""
    socket_names = Path("/proc/net/unix").read_text(errors="replace")
    marker_prefix = f"@{_get_marker_prefix()}"
    is_marked = f"{marker_prefix}{os.getpid()}-" in socket_names
    if is_marked and socket_names.count(marker_prefix) >= _count_participants():
        return OWN_DISCOVERY_S
    return STOCK_DISCOVERY_S


def _count_participants() -> int:
    """Count the discovery ports of this domain that are bound in this network namespace."""
    first_port = _FIRST_DISCOVERY_PORT + _PORTS_PER_DOMAIN * int(get_ros_domain_id())
    end_port = first_port + _PORTS_PER_PARTICIPANT * PARTICIPANTS_PER_DOMAIN
    local_addresses = [line.split()[1] for line in Path("/proc/net/udp").read_text().splitlines()[1:]]
    bound_ports = {int(address.partition(":")[2], 16) for address in local_addresses}
    return len(bound_ports.intersection(range(first_port, end_port, _PORTS_PER_PARTICIPANT)))


def _get_marker_prefix() -> str:
    return f"jointloop-participant-{get_ros_domain_id()}-"
