"""The control loop's reports must fit one atomic pipe write, or a full pipe could tear a message apart."""

import select
from types import SimpleNamespace

from jointloop.bridge.preflight import MAX_COMMAND_SIZE, MAX_JOINT_COUNT
from jointloop.bridge.reporter import CycleReporter
from jointloop.control.cycle_data import CycleData
from jointloop.utils.ipc import MessageReader, MessageWriter, create_pipe

MESSAGE_HEADER_SIZE = 3


def test_the_largest_report_fits_an_atomic_pipe_write():
    read_descriptor, write_descriptor = create_pipe()
    reader, writer = MessageReader(read_descriptor), MessageWriter(write_descriptor)
    controller = SimpleNamespace(actions=SimpleNamespace(dropped_count=0))
    reporter = CycleReporter(CycleData(MAX_JOINT_COUNT, MAX_COMMAND_SIZE), controller, writer, None)
    for cycle_index in range(100):
        reporter.report_cycle(is_policy_sample=False, send_time_s=cycle_index * 1e-4, work_s=0.0)
    message_sizes = [MESSAGE_HEADER_SIZE + len(payload) for _, payload in reader.read()]
    reader.close()
    writer.close()
    assert max(message_sizes) <= select.PIPE_BUF
