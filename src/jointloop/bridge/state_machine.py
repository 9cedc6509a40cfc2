"""The transition table of the bridge's modes."""

from collections.abc import Mapping
from enum import Enum, auto
from types import MappingProxyType

from jointloop.control.cycle_data import Mode


class Event(Enum):
    ARM = auto()
    SKIP_RAMP = auto()
    """Start at the end of the ramp. Only an offline replay does this."""
    RAMP_FINISHED = auto()
    FIRST_ACTION = auto()
    """The policy sent an action that it computed from its initial memory."""
    INPUT_MISSING = auto()
    """The policy sent an empty action because one of its inputs is missing."""
    STOP = auto()
    HALT_FINISHED = auto()
    LOWERING_FINISHED = auto()
    FAULT = auto()
    RESET = auto()


TRANSITIONS: Mapping[Mode, Mapping[Event, Mode]] = MappingProxyType(
    {
        Mode.PASSIVE: {
            Event.ARM: Mode.RAMP,
            Event.SKIP_RAMP: Mode.WAIT,
            Event.FAULT: Mode.FAULT,
        },
        Mode.RAMP: {
            Event.RAMP_FINISHED: Mode.HOLD,
            Event.STOP: Mode.LOWER,
            Event.FAULT: Mode.FAULT,
        },
        Mode.HOLD: {
            Event.FIRST_ACTION: Mode.POLICY,
            Event.INPUT_MISSING: Mode.WAIT,
            Event.STOP: Mode.LOWER,
            Event.FAULT: Mode.FAULT,
        },
        Mode.WAIT: {
            Event.FIRST_ACTION: Mode.POLICY,
            Event.STOP: Mode.LOWER,
            Event.FAULT: Mode.FAULT,
        },
        Mode.POLICY: {
            Event.INPUT_MISSING: Mode.WAIT,
            Event.STOP: Mode.HALT,
            Event.FAULT: Mode.FAULT,
        },
        Mode.HALT: {
            Event.HALT_FINISHED: Mode.LOWER,
            Event.FAULT: Mode.FAULT,
        },
        Mode.LOWER: {
            Event.LOWERING_FINISHED: Mode.PASSIVE,
            Event.FAULT: Mode.FAULT,
        },
        Mode.FAULT: {
            Event.RESET: Mode.PASSIVE,
        },
    }
)
"""The next mode, by mode and event. An event that a mode does not list is ignored in that mode."""

ACTION_REQUIRED_MODES = frozenset({Mode.RAMP, Mode.HOLD, Mode.WAIT, Mode.POLICY, Mode.HALT})
"""The modes in which the policy node must keep sending actions."""
POLICY_CONTROLLED_MODES = frozenset({Mode.POLICY, Mode.HALT})
"""The modes in which the policy's actions are applied."""
RAMPING_MODES = frozenset({Mode.RAMP, Mode.LOWER})
"""The modes in which the position target moves along a ramp."""
MOVING_MODES = POLICY_CONTROLLED_MODES | RAMPING_MODES
IDLE_MODES = frozenset({Mode.PASSIVE, Mode.FAULT})
"""The modes that only a request can leave, and in which the bridge may exit."""
