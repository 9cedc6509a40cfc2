"""Write a rosbag2 that is valid after every flush, so that a killed process loses only later messages.

The writers of rosbag2 and rosbags leave a file without a footer and without metadata.yaml until they are closed.
"""

import json
import os
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mcap.data_stream import RecordBuilder
from mcap.records import DataEnd, Footer
from mcap.writer import MCAP0_MAGIC, Writer

from jointloop.recording.messages import TYPESTORE

METADATA_FILE_NAME = "metadata.yaml"
METADATA_ROOT_KEY = "rosbag2_bagfile_information"
_MAX_FILE_DURATION_NS = 120 * 10**9
"""A long bag is split, because the index of a storage file stays in memory until that file is closed."""


class _FooterTerminatedStream:
    """A buffered stream whose file always ends in an MCAP footer. Each flush overwrites the previous footer."""

    def __init__(self, path: Path) -> None:
        self._descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o666)
        self._buffer = bytearray()
        self._flushed_size = 0
        builder = RecordBuilder()
        DataEnd(0).write(builder)
        Footer(0, 0, 0).write(builder)
        self._footer = bytes(builder.end() + MCAP0_MAGIC)

    def write(self, data: bytes) -> None:
        self._buffer += data

    def tell(self) -> int:
        return self._flushed_size + len(self._buffer)

    def flush(self) -> None:
        self._write_buffer(self._footer)

    def close(self) -> None:
        """Write the buffer, which must end in the final footer, and close the file."""
        self._write_buffer(b"")
        os.close(self._descriptor)

    def _write_buffer(self, suffix: bytes) -> None:
        data = self._buffer + suffix
        written_size = 0
        try:
            while written_size < len(data):
                written_size += os.pwrite(self._descriptor, data[written_size:], self._flushed_size + written_size)
        except OSError:
            # A full disk still has space for the footer at its previous offset.
            footer_size = os.pwrite(self._descriptor, self._footer, self._flushed_size)
            os.ftruncate(self._descriptor, self._flushed_size + footer_size)
            raise
        self._flushed_size = self.tell()
        self._buffer = bytearray()


@dataclass
class _StorageFile:
    name: str
    first_stamp_ns: int = 2**63
    last_stamp_ns: int = 0
    message_count: int = 0


class BagWriter:
    """Writes into the existing `directory`. After an `OSError`, the bag has all messages that were flushed before."""

    def __init__(self, directory: Path) -> None:
        self._directory = directory
        self._storage_files: list[_StorageFile] = []
        self._topic_metadata: dict[str, dict[str, Any]] = {}
        self._message_counts: Counter[str] = Counter()
        self._open_storage_file()
        self.flush()

    def add_message(self, topic: str, stamp_ns: int, message: Any) -> None:
        """Buffer `message`, with `stamp_ns` as its receive time."""
        if stamp_ns - self._storage_files[-1].first_stamp_ns > _MAX_FILE_DURATION_NS:
            self._close_storage_file()
            self._open_storage_file()
        message_type = message.__msgtype__
        if topic not in self._channel_ids:
            self._register_topic(topic, message_type)
        data = bytes(TYPESTORE.serialize_cdr(message, message_type))
        self._writer.add_message(self._channel_ids[topic], stamp_ns, data, stamp_ns)

        self._message_counts[topic] += 1
        file = self._storage_files[-1]
        file.first_stamp_ns = min(file.first_stamp_ns, stamp_ns)
        file.last_stamp_ns = max(file.last_stamp_ns, stamp_ns)
        file.message_count += 1

    def flush(self) -> None:
        self._writer.flush()
        self._write_metadata()

    def close(self) -> None:
        self.flush()
        self._close_storage_file()

    def _register_topic(self, topic: str, message_type: str) -> None:
        definition = TYPESTORE.generate_msgdef(message_type, ros_version=2)[0].encode()
        schema_id = self._writer.register_schema(message_type, "ros2msg", definition)
        channel_metadata = {"offered_qos_profiles": "[]"}
        self._channel_ids[topic] = self._writer.register_channel(topic, "cdr", schema_id, channel_metadata)
        self._topic_metadata[topic] = {
            "name": topic,
            "type": message_type,
            "serialization_format": "cdr",
            "offered_qos_profiles": [],
            "type_description_hash": TYPESTORE.hash_rihs01(message_type),
        }

    def _open_storage_file(self) -> None:
        file = _StorageFile(f"bag_{len(self._storage_files)}.mcap")
        self._storage_files.append(file)
        self._stream = _FooterTerminatedStream(self._directory / file.name)
        self._writer = Writer(self._stream, chunk_size=2**30)  # type: ignore[arg-type]
        self._writer.start("ros2", "jointloop")
        self._writer.flush()
        self._channel_ids: dict[str, int] = {}

    def _close_storage_file(self) -> None:
        """Append the index, with which readers can seek, and the final footer."""
        self._writer.finish()
        self._stream.close()

    def _write_metadata(self) -> None:
        storage_files = self._storage_files
        metadata = _summarize_files(storage_files) | {
            "version": 9,
            "storage_identifier": "mcap",
            "ros_distro": "jazzy",
            "compression_format": "",
            "compression_mode": "",
            "custom_data": None,
            "relative_file_paths": [file.name for file in storage_files],
            "files": [{"path": file.name} | _summarize_files([file]) for file in storage_files],
            "topics_with_message_count": [
                {"topic_metadata": topic_metadata, "message_count": self._message_counts[topic]}
                for topic, topic_metadata in self._topic_metadata.items()
            ],
        }
        # JSON is valid YAML, and a hundred times faster to write. An fsync could stall the recorder for seconds.
        temporary_path = self._directory / ".metadata.partial"
        temporary_path.write_text(json.dumps({METADATA_ROOT_KEY: metadata}, indent=1))
        temporary_path.replace(self._directory / METADATA_FILE_NAME)


def _summarize_files(storage_files: list[_StorageFile]) -> dict[str, Any]:
    """Return the start, duration and message count of consecutive `storage_files`, under rosbag2's keys."""
    end_ns = max(file.last_stamp_ns for file in storage_files)
    start_ns = min(storage_files[0].first_stamp_ns, end_ns)  # 0 while there is no message
    return {
        "starting_time": {"nanoseconds_since_epoch": start_ns},
        "duration": {"nanoseconds": end_ns - start_ns},
        "message_count": sum(file.message_count for file in storage_files),
    }
