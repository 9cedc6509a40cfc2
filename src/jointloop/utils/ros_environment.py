"""The environment variables that select the ROS 2 domain and discovery range. This module imports no ROS."""

import os

from jointloop.errors import InputError


def get_discovery_environment() -> dict[str, str]:
    """Return the variables that give jointloop's nodes the discovery range `JOINTLOOP_DISCOVERY`.

    The inherited `ROS_AUTOMATIC_DISCOVERY_RANGE` is not the user's choice: sourcing Jazzy sets it to SUBNET.
    """
    discovery_range = os.environ.get("JOINTLOOP_DISCOVERY", "").upper() or "LOCALHOST"
    if discovery_range not in ("LOCALHOST", "SUBNET", "SYSTEM_DEFAULT"):
        raise InputError(f"JOINTLOOP_DISCOVERY must be LOCALHOST, SUBNET or SYSTEM_DEFAULT, not {discovery_range!r}")
    return {"ROS_AUTOMATIC_DISCOVERY_RANGE": discovery_range}


def get_ros_domain_id() -> str:
    """Return `ROS_DOMAIN_ID` without leading zeros, or "0" if it is unset."""
    return os.environ.get("ROS_DOMAIN_ID", "").lstrip("0") or "0"
