"""In-memory replacements for the control loop's clock and pipes. The Python of the vendors' SDKs can import them."""


class SimulatedClock:
    """A `Clock` that advances only when a test or the loop calls `sleep`."""

    def __init__(self):
        self._time_s = 1000.0

    def monotonic(self):
        return self._time_s

    def time_ns(self):
        return 1_800_000_000 * 10**9 + round(self._time_s * 1e9)

    def sleep(self, duration_s):
        self._time_s += duration_s


class MessageQueue:
    """Both ends of a pipe. Events are kept apart from the other messages, and are never removed."""

    def __init__(self):
        self.messages = []
        self.events = []
        self.closed = False

    def write(self, message_type, payload=b""):
        if not self.closed:
            self.messages.append((message_type, payload))
        return not self.closed

    def write_event(self, **content):
        self.events.append(content)

    def read(self):
        messages = self.messages
        self.messages = []
        return messages

    def close(self):
        self.closed = True
