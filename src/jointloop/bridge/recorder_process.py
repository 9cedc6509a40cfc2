"""The recorder's own process. It receives every cycle's record through a pipe, where none can be lost unnoticed."""

import json
import threading
import time
from pathlib import Path
from queue import Queue

import numpy as np

from jointloop.control.cycle_data import make_cycle_dtype
from jointloop.recording.deployment_writer import DeploymentBagWriter
from jointloop.utils.ipc import MessageReader, MessageType
from jointloop.utils.processes import connect_to_parent

_FLUSH_PERIOD_S = 0.1
_BACKLOG_DURATION_S = 30.0
"""The pipe holds about one second of records, and a busy disk can stall for longer. A fault may drop the robot."""

type Batch = list[tuple[int, bytes]]
type Backlog = Queue[Batch | None]


def _read_batches(reader: MessageReader, backlog: Backlog) -> None:
    """Empty the pipe into `backlog` until the loop closes it, and then append None."""
    while not reader.closed:
        time.sleep(_FLUSH_PERIOD_S)
        batch: Batch = []
        while messages := reader.read():
            batch += messages
        backlog.put(batch)
    backlog.put(None)


def _write_batches(writer: DeploymentBagWriter, record_dtype: np.dtype[np.void], backlog: Backlog) -> None:
    last_flush_time_s = time.monotonic()
    while (batch := backlog.get()) is not None:
        for message_type, payload in batch:
            if message_type == MessageType.EVENT:
                writer.add_event(json.loads(payload))
        records = b"".join(payload for message_type, payload in batch if message_type == MessageType.FRAME)
        if records:
            writer.add_frames(np.frombuffer(records, record_dtype))
        # With one flush for each batch, a backlog would never shrink.
        if backlog.empty() or time.monotonic() - last_flush_time_s > _FLUSH_PERIOD_S:
            writer.bag.flush()
            last_flush_time_s = time.monotonic()
    writer.bag.close()


def main() -> None:
    settings, _, reports = connect_to_parent()
    joints = tuple(settings["joints"])
    bag_directory = Path(settings["bag_directory"])
    backlog: Backlog = Queue(round(_BACKLOG_DURATION_S / _FLUSH_PERIOD_S))
    reader = MessageReader(settings["records_fd"])
    threading.Thread(target=_read_batches, args=(reader, backlog), daemon=True).start()
    try:
        writer = DeploymentBagWriter(bag_directory, joints, tuple(settings["available_inputs"]), settings["identity"])
        reports.write_event(ready=True)
        _write_batches(writer, make_cycle_dtype(len(joints), settings["command_size"]), backlog)
    except OSError as error:
        reports.write_event(error=f"the recorder cannot write {bag_directory}: {error.strerror}")
        time.sleep(_FLUSH_PERIOD_S)  # This cause must reach the loop before the loop finds the pipe closed.


if __name__ == "__main__":
    main()
