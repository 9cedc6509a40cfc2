"""Read the messages of a rosbag2 or a ROS 1 bag. A bag is read completely, or `InputError` is raised.

Each storage file is opened separately. If it opens a directory, rosbags silently skips the topics whose entry in
metadata.yaml differs from that in the storage file.
"""

import contextlib
import re
import shutil
import sys
import tempfile
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import Any, Self

from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores, get_typestore

from jointloop.errors import InputError, JointloopError
from jointloop.recording.bag_schema import normalize_topic
from jointloop.recording.bag_writer import METADATA_FILE_NAME, METADATA_ROOT_KEY
from jointloop.recording.messages import TYPESTORE
from jointloop.utils import files

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

_STORAGE_FILE_PATTERN = re.compile(r".*\.(mcap|db3|bag)(\.zstd)?", re.IGNORECASE)
_ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"
_RECOVERY_HINTS = {".mcap": "; if it was truncated, try `mcap recover`", ".bag": "; try `rosbag reindex`"}


class BagReader:
    """A context manager that opens all storage files of the bag at `path`."""

    topic_types: dict[str, str]
    """The message type of each topic that has messages. Topic names start with a slash."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._storage_files, self._declared_counts = _find_storage_files(path)
        self._readers: dict[Path, Any] = {}

    def __enter__(self) -> Self:
        with contextlib.ExitStack() as stack:
            for file in self._storage_files:
                with _convert_read_errors(file):
                    _check_write_ahead_log(file)
                    decompressed_file = _decompress_file(file, stack)
                    reader_class = rosbag1.Reader if decompressed_file.suffix == ".bag" else rosbag2.Reader
                    self._readers[file] = stack.enter_context(reader_class(decompressed_file))
            self.topic_types = {
                normalize_topic(connection.topic): connection.msgtype
                for reader in self._readers.values()
                for connection in reader.connections
                if connection.msgcount
            }
            if not self.topic_types:
                raise InputError(f"{self.path} is empty: it has no messages")
            self._exit_stack = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._exit_stack.close()

    def read_messages(
        self, topics: Collection[str], min_intervals_ns: Mapping[str, int] = {}
    ) -> Iterator[tuple[str, int, Any]]:
        """Yield the topic, the receive time in nanoseconds and the message, for every message on `topics`.

        A topic in `min_intervals_ns` is downsampled to at most one message per interval, before deserialisation.
        """
        message_counts: Counter[str] = Counter()
        next_times_ns: dict[str, int] = {}
        for file, reader in self._readers.items():
            connections = [
                connection for connection in reader.connections if normalize_topic(connection.topic) in topics
            ]
            if not connections:  # rosbags would read all topics
                continue
            is_ros1 = isinstance(reader, rosbag1.Reader)
            deserialize = get_typestore(Stores.ROS1_NOETIC).deserialize_ros1 if is_ros1 else TYPESTORE.deserialize_cdr
            with _convert_read_errors(file):
                for connection, time_ns, data in reader.messages(connections):
                    topic = normalize_topic(connection.topic)
                    message_counts[topic] += 1
                    if topic in min_intervals_ns:
                        if time_ns < next_times_ns.get(topic, time_ns):
                            continue
                        next_times_ns[topic] = time_ns + min_intervals_ns[topic]
                    if not is_ros1 and data[:4] == _ZSTD_MAGIC:
                        data = zstd.decompress(data)
                    yield topic, time_ns, deserialize(data, connection.msgtype)
        for topic in topics:
            if message_counts[topic] < self._declared_counts[topic]:
                raise InputError(
                    f"{self.path} is incomplete: its {METADATA_FILE_NAME} declares {self._declared_counts[topic]} "
                    f"messages on {topic}, but its storage files have {message_counts[topic]}"
                )


def is_bag(path: Path) -> bool:
    """Return whether `path` names a bag by its directory, a storage file or its metadata file."""
    return path.is_dir() or bool(_STORAGE_FILE_PATTERN.fullmatch(path.name)) or path.name == METADATA_FILE_NAME


def _find_storage_files(path: Path) -> tuple[list[Path], Counter[str]]:
    """Return the storage files in the order of recording, and the message count that is declared for each topic."""
    declared_counts: Counter[str] = Counter()
    if path.name == METADATA_FILE_NAME:
        path = path.parent
    if not path.is_dir():
        return [path], declared_counts
    matches = [file for file in path.iterdir() if _STORAGE_FILE_PATTERN.fullmatch(file.name)]
    storage_files = [file for file in matches if file.suffix != ".zstd" or file.with_suffix("") not in matches]
    if not storage_files:
        raise InputError(f"{path} is not a recording: it has no .mcap, .db3 or .bag file")
    metadata_path = path / METADATA_FILE_NAME
    if metadata_path.exists():
        with _convert_read_errors(metadata_path):
            metadata = files.read_yaml(metadata_path)[METADATA_ROOT_KEY]
            for entry in metadata["topics_with_message_count"] or ():
                declared_counts[normalize_topic(entry["topic_metadata"]["name"])] += entry["message_count"]
    return sorted(storage_files, key=_get_natural_sort_key), declared_counts


def _get_natural_sort_key(file: Path) -> str:
    """Return a key that sorts bag_2 before bag_10."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(12), file.name)


def _check_write_ahead_log(file: Path) -> None:
    log_path = file.with_name(f"{file.name}-wal")
    if log_path.exists() and log_path.stat().st_size:
        raise InputError(
            f"{file} was not closed, and some of its messages are in {log_path.name}; run `sqlite3 {file} vacuum`"
        )


def _decompress_file(file: Path, stack: contextlib.ExitStack) -> Path:
    """Return `file` if it is not compressed, and otherwise a decompressed copy that `stack` deletes."""
    if file.suffix != ".zstd":
        return file
    decompressed_file = Path(stack.enter_context(tempfile.TemporaryDirectory()), file.stem)
    with zstd.open(file) as source, decompressed_file.open("wb") as destination:
        shutil.copyfileobj(source, destination)
    return decompressed_file


@contextlib.contextmanager
def _convert_read_errors(file: Path) -> Iterator[None]:
    try:
        yield
    except JointloopError:
        raise
    except Exception as error:  # the errors of rosbags, sqlite and zstd have no narrower base class
        hint = _RECOVERY_HINTS.get(file.suffix, "")
        raise InputError(f"cannot read {file}: {str(error).rstrip('.')}{hint}") from error
