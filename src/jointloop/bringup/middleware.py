"""The environment in which one of our processes creates its DDS participant.

Fast DDS's shared-memory transport sleeps for hundreds of milliseconds on its first send to a peer, while it holds a
lock that publishing needs, and it delivers nothing between different Unix users. Our nodes therefore use UDP only.
rmw_fastrtps adds that transport whenever the discovery range is LOCALHOST, so that range is reproduced in a generated
XML profile. `docs/reference/network.md` lists what each of the user's settings does.
"""

import contextlib
import copy
import os
import re
import socket
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

from jointloop.bringup.participants import PARTICIPANTS_PER_DOMAIN
from jointloop.errors import InputError
from jointloop.utils.ros_environment import get_discovery_environment

RANGE_VARIABLE = "ROS_AUTOMATIC_DISCOVERY_RANGE"
_PROFILE_VARIABLES = ("FASTRTPS_DEFAULT_PROFILES_FILE", "FASTDDS_DEFAULT_PROFILES_FILE")
"""Read by Fast DDS 2 and 3, respectively."""
_DEFAULT_PROFILE_NAME = "DEFAULT_FASTRTPS_PROFILES.xml"
_TRANSPORT_ID = "jointloop_udp"
_LOOPBACK_ADDRESS = "127.0.0.1"
_LOOPBACK_PATTERN = re.compile(r"(UDPv4:)?\[?(localhost|127(\.\d+){3})\]?(:\d+)?")
_SOCKET_BUFFER_BYTES = 8 * 2**20
"""Holds the environment node's largest messages. The kernel limits it to `net.core.rmem_max`."""
_RMW_PEER_RANGE = 32
"""rmw_fastrtps's own `maxInitialPeersRange`."""
_ANNOUNCEMENT_PERIOD_NS = 250_000_000
"""Nodes with default settings announce by multicast only, so they learn of us from our unicast announcements.

The `ros2` commands wait 0.5 s for discovery.
"""

_are_profiles_loaded = False
"""Fast DDS reads its profiles once per process, when the first participant is created."""


@contextlib.contextmanager
def configure_participant(
    rmw_identifier: str, owns_process: bool, isolated_topics: Sequence[str] = ()
) -> Iterator[bool]:
    """Set the environment for the ROS context and the node that are created inside, and restore it afterwards.

    A profile stays in force for all later participants of the process. Without `owns_process` none is loaded, so a
    user's own nodes in the same process are unaffected. `isolated_topics` are passed to `build_profile`.
    Yield whether the participant has our localhost profile with none of the user's settings.
    """
    global _are_profiles_loaded
    variables: dict[str, str | None] = {**get_discovery_environment()}
    variables["FASTDDS_BUILTIN_TRANSPORTS"] = (
        os.environ.get("FASTDDS_BUILTIN_TRANSPORTS") or f"UDPv4?sockets_size={_SOCKET_BUFFER_BYTES}&non_blocking=true"
    )
    is_localhost = variables[RANGE_VARIABLE] == "LOCALHOST" or _is_localhost_only()
    can_load_profile = owns_process and not _are_profiles_loaded and rmw_identifier.startswith("rmw_fastrtps")
    has_peers = _split_variable("ROS_STATIC_PEERS") or _split_variable("ROS_DISCOVERY_SERVER")
    has_user_settings = bool(has_peers or _get_user_profile_paths())
    with contextlib.ExitStack() as stack:
        if can_load_profile and (is_localhost or isolated_topics):
            profile_file = stack.enter_context(tempfile.NamedTemporaryFile(prefix="jointloop-", suffix=".xml"))
            profile_file.write(build_profile(is_localhost, isolated_topics))
            profile_file.flush()
            variables.update(dict.fromkeys(_PROFILE_VARIABLES, profile_file.name))
            variables["SKIP_DEFAULT_XML_FILE"] = "1"  # it is merged into the generated profile
            if is_localhost:
                variables[RANGE_VARIABLE] = "SYSTEM_DEFAULT"
                variables["ROS_LOCALHOST_ONLY"] = None
                # If Fast DDS rejects the profile, the node fails to start instead of joining the subnet.
                variables["FASTDDS_BUILTIN_TRANSPORTS"] = "NONE"
        stack.enter_context(_override_environment(variables))
        _are_profiles_loaded = True
        yield can_load_profile and is_localhost and not has_user_settings


def build_profile(is_localhost: bool, isolated_topics: Sequence[str] = ()) -> bytes:
    """Return the user's Fast DDS profiles with our additions. No element of the user's is changed or removed.

    Subscriptions to the fully qualified `isolated_topics` get a socket and a receiving thread of their own, so that
    their messages never queue behind a flood on another topic.
    """
    root = _merge_user_profiles()
    profiles = _get_or_add(root, "profiles")
    if is_localhost:
        _add_localhost_discovery(profiles)
    for topic in isolated_topics:
        _add_isolated_reader(profiles, topic)
    return ElementTree.tostring(root, encoding="utf-8")


def _add_isolated_reader(profiles: Element, topic: str) -> None:
    """rmw_fastrtps gives a subscription the reader profile that is named after its topic, or else the default one."""
    user_readers = [profile for profile in profiles if profile.tag in ("data_reader", "subscriber")]
    if any(reader.get("profile_name") == topic for reader in user_readers):
        return
    reader = SubElement(profiles, "data_reader", profile_name=topic)
    default_readers = [candidate for candidate in user_readers if candidate.get("is_default_profile") == "true"]
    if default_readers:
        reader.extend(copy.deepcopy(default_readers[-1]))
    if reader.find("unicastLocatorList") is None and reader.find("multicastLocatorList") is None:
        flow_property = SubElement(_get_or_add(reader, "propertiesPolicy/properties"), "property")
        SubElement(flow_property, "name").text = "fastdds.unique_network_flows"
        SubElement(flow_property, "value").text = "true"


def _add_localhost_discovery(profiles: Element) -> None:
    """The transport is bound to loopback, unless the user has named another host as a peer or a discovery server."""
    rtps = _get_or_add(_get_default_participant(profiles), "rtps")
    static_peers = [] if _is_localhost_only() else _split_variable("ROS_STATIC_PEERS")
    profile_hosts = [(address.text or "").strip() for address in rtps.findall("builtin//address")]
    named_hosts = static_peers + _split_variable("ROS_DISCOVERY_SERVER") + profile_hosts
    is_confined = all(_LOOPBACK_PATTERN.fullmatch(host) for host in named_hosts)
    profiles.insert(0, _build_transport(is_confined))

    SubElement(_get_or_add(rtps, "userTransports"), "transport_id").text = _TRANSPORT_ID
    _get_or_add(rtps, "builtin/metatrafficUnicastLocatorList/locator")  # suppresses the default multicast locator
    initial_peers = _get_or_add(rtps, "builtin/initialPeersList")
    for address in dict.fromkeys([_LOOPBACK_ADDRESS, *map(_resolve_peer, static_peers)]):
        _get_or_add(SubElement(initial_peers, "locator"), "udpv4/address").text = address
    discovery_config = _get_or_add(rtps, "builtin/discovery_config")
    if is_confined and discovery_config.find("leaseAnnouncement") is None:
        _get_or_add(discovery_config, "leaseAnnouncement/sec").text = "0"
        _get_or_add(discovery_config, "leaseAnnouncement/nanosec").text = str(_ANNOUNCEMENT_PERIOD_NS)


def _get_user_profile_paths() -> list[Path]:
    """Return the profile files that Fast DDS would load in this environment, in its order."""
    paths = [Path(os.environ[name]) for name in _PROFILE_VARIABLES if os.environ.get(name)][:1]
    default_path = Path(_DEFAULT_PROFILE_NAME)
    if default_path.is_file() and not os.environ.get("SKIP_DEFAULT_XML_FILE", "").startswith("1"):
        paths.append(default_path)
    return list(dict.fromkeys(path.resolve() for path in paths))


def _merge_user_profiles() -> Element:
    """Fast DDS reads only the first `profiles` element of a file, so all profiles go into one."""
    root = Element("dds")
    profiles = SubElement(root, "profiles")
    for path in _get_user_profile_paths():
        try:
            user_root = ElementTree.fromstring(path.read_bytes().strip())
        except (OSError, ElementTree.ParseError) as error:
            reason = error.strerror if isinstance(error, OSError) else error
            raise InputError(f"cannot read the Fast DDS profile {path}: {reason}") from error
        for element in user_root.iter():
            element.tag = element.tag.rpartition("}")[2]  # Fast DDS's parser knows no XML namespaces
        for section in user_root if user_root.tag == "dds" else [user_root]:
            if section.tag == "profiles":
                profiles.extend(section)
            else:
                root.append(section)
    return root


def _build_transport(is_confined: bool) -> Element:
    descriptors = Element("transport_descriptors")
    descriptor = SubElement(descriptors, "transport_descriptor")
    settings = {
        "transport_id": _TRANSPORT_ID,
        "type": "UDPv4",
        "receiveBufferSize": str(_SOCKET_BUFFER_BYTES),
        "non_blocking_send": "true",
        "maxInitialPeersRange": str(PARTICIPANTS_PER_DOMAIN if is_confined else _RMW_PEER_RANGE),
    }
    if is_confined:
        settings["interfaceWhiteList/address"] = _LOOPBACK_ADDRESS
    for path, text in settings.items():
        _get_or_add(descriptor, path).text = text
    return descriptors


def _get_default_participant(profiles: Element) -> Element:
    participants = profiles.findall("participant[@is_default_profile='true']")
    if participants:
        return participants[-1]  # the last one wins in Fast DDS
    return SubElement(profiles, "participant", profile_name="jointloop_participant", is_default_profile="true")


def _get_or_add(parent: Element, path: str) -> Element:
    for tag in path.split("/"):
        child = parent.find(tag)
        parent = SubElement(parent, tag) if child is None else child
    return parent


def _resolve_peer(host: str) -> str:
    try:
        return socket.gethostbyname(host)
    except OSError as error:
        raise InputError(f"ROS_STATIC_PEERS names {host!r}, which has no IPv4 address: {error.strerror}") from error


def _is_localhost_only() -> bool:
    """rcl honours this deprecated variable before the discovery range, and then ignores the static peers."""
    return os.environ.get("ROS_LOCALHOST_ONLY") == "1"


def _split_variable(name: str) -> list[str]:
    return [entry.strip() for entry in os.environ.get(name, "").split(";") if entry.strip()]


@contextlib.contextmanager
def _override_environment(variables: Mapping[str, str | None]) -> Iterator[None]:
    previous_values = {name: os.environ.get(name) for name in variables}
    _set_variables(variables)
    try:
        yield
    finally:
        _set_variables(previous_values)


def _set_variables(variables: Mapping[str, str | None]) -> None:
    """A value of None removes the variable."""
    for name, value in variables.items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value
