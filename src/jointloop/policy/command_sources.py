"""The values of a policy's commands, goals and topic inputs at deployment: their validation and their expiry."""

import re
from collections.abc import Mapping

import numpy as np

from jointloop.errors import InputError, join_names
from jointloop.policy.file import Policy
from jointloop.policy.goal_check import GoalChecker
from jointloop.policy.inputs import COMMAND_TIMEOUTS_S, InputSpec
from jointloop.policy.metadata import VELOCITY_COMMAND, Ranges
from jointloop.utils.arrays import Array, Vector

_STICK_DEAD_ZONE = 0.08
_QUATERNION_NORM_TOLERANCE = 0.02
_TOPIC_NAME_PATTERN = re.compile(r"[A-Za-z](_?[A-Za-z0-9])*")
_RESERVED_TOPICS = frozenset(
    {"actions", "base_velocity", "clock", "imu", "joint_states", "joint_targets"}
    | {"cmd_vel", "command_axes", "command_in_use", "emergency_stop", "goal_in_use", "joy"}
)
"""The topics that the nodes of a deployment use themselves."""


def check_fixed_inputs(policy: Policy, command: Vector, goal: Vector, is_simulated: bool = False) -> None:
    """Raise `InputError` unless `policy` was trained for the fixed `command` and `goal`. Either may be empty.

    With `is_simulated`, the robot's initial pose is known, so the path to the goal is checked for collisions too.
    """
    _check_fixed_values(policy, "command", command, policy.meta.command_ranges)
    _check_fixed_values(policy, "goal", goal, policy.meta.goal_ranges)
    if not goal:
        return
    checker = GoalChecker(policy)
    checker.check_goal(np.array(goal))
    if is_simulated:
        initial_pose = np.array(policy.robot.safety.rest_pose or policy.robot.default_pose)
        checker.check_path(checker.get_ramp_end(initial_pose), np.array(goal))


def check_topic_inputs(policy: Policy) -> None:
    """Raise `InputError` if a deployment cannot read one of the policy's "topic" inputs from the topic of its name."""
    for name, spec in policy.input_specs.items():
        if spec.source != "topic":
            continue
        if name in _RESERVED_TOPICS or not _TOPIC_NAME_PATTERN.fullmatch(name):
            raise InputError(
                f"the input {name!r} of {policy.source} cannot be the name of its topic; use letters, digits and "
                f"single underscores, and none of {join_names(sorted(_RESERVED_TOPICS))}"
            )
        if not spec.is_pose and policy.robot.base != "fixed":
            raise InputError(
                f"{policy.source} reads its input {name!r} from a topic, which needs a fixed base: the bridge holds "
                f"the joints still while the input is absent, and {policy.robot.name} could fall"
            )


def convert_sticks(policy: Policy, sticks: Array) -> Array:
    """Map three stick positions in [-1, 1] to a velocity command. Full travel is the end of the trained range."""
    axis_count = len(VELOCITY_COMMAND)
    if not policy.has_velocity_command:
        return np.zeros(axis_count)
    travel = ((np.abs(sticks) - _STICK_DEAD_ZONE) / (1 - _STICK_DEAD_ZONE)).clip(0, 1)
    limits = np.where(sticks > 0, policy.command_high[:axis_count], policy.command_low[:axis_count])
    return np.asarray(travel * limits)


class CommandBuffer:
    """The current value of each axis of a policy's `command`.

    An axis keeps its `fixed` value until it is first set. A value that is set is clipped to the trained range. After
    the command timeout it expires to `policy.command_rest`, and the fixed value never returns.
    """

    def __init__(self, policy: Policy, fixed: Vector = ()) -> None:
        self._policy = policy
        self._axes = tuple(policy.meta.command_ranges)
        self._command = policy.command_rest
        self._expiry_times = np.full(len(self._axes), np.inf)
        self._next_expiry_time = np.inf
        if fixed:
            _check_size("command", len(fixed), policy.meta.command_ranges, policy.source)
            self._set_axes(list(range(len(fixed))), np.array(fixed), np.inf)

    def set_command(self, command: Array, now: float) -> None:
        """Set the first `len(command)` axes, such as the three of a velocity, at the monotonic time `now`."""
        self._set_axes(list(range(len(command))), command, now)

    def set_named_axes(self, values: Mapping[str, float], now: float) -> None:
        """Set some axes by name. Raise `InputError`, and set nothing, if a name is unknown."""
        for name in values:
            if name not in self._axes:
                raise InputError(f"unknown axis {name!r}; choose from {join_names(self._axes)}")
        self._set_axes([self._axes.index(name) for name in values], np.array(list(values.values())), now)

    def get_command(self, now: float) -> Array:
        """Return the command at the monotonic time `now`. It is the same array until an axis is set or expires."""
        if now >= self._next_expiry_time:
            is_expired = now >= self._expiry_times
            self._command = np.where(is_expired, self._policy.command_rest, self._command)
            self._expiry_times[is_expired] = np.inf
            self._next_expiry_time = self._expiry_times.min()
        return self._command

    def _set_axes(self, indices: list[int], values: Array, now: float) -> None:
        """If any value is not finite, all the axes at `indices` take their rest values."""
        policy = self._policy
        command = self._command.copy()
        command[indices] = values if np.isfinite(values).all() else policy.command_rest[indices]
        self._command = command.clip(policy.command_low, policy.command_high)
        self._expiry_times[indices] = now + COMMAND_TIMEOUTS_S["command"]
        self._next_expiry_time = self._expiry_times.min()


class InputBuffer:
    """The latest valid value of a goal or of a "topic" input. Without one, the bridge enters `wait`.

    A value expires after `spec.timeout_s`. A `fixed` value stays until the first one is set.
    """

    def __init__(self, spec: InputSpec, ranges: Ranges, fixed: Vector = ()) -> None:
        """`ranges` has the accepted ranges of the first `len(ranges)` columns."""
        self.spec = spec
        self._ranges = ranges
        self._timeout_s = spec.timeout_s or np.inf
        self._value: Array | None = None
        self._expiry_time = np.inf
        if fixed:
            self.set_value(np.array(fixed), np.inf)

    @property
    def is_fixed(self) -> bool:
        """Whether no value has been set since the buffer was created."""
        return self._expiry_time == np.inf

    def set_value(self, value: Array, now: float) -> None:
        """An invalid value raises `InputError` and clears the buffer. Clipping it would move to an unrequested goal."""
        self.clear()
        self._check_value(value)
        self._value = value
        self._expiry_time = now + self._timeout_s

    def get_value(self, now: float) -> Array | None:
        return self._value if now < self._expiry_time else None

    def clear(self) -> None:
        self._value = None

    def _check_value(self, value: Array) -> None:
        if len(value) != self.spec.size:
            raise InputError(f"it has {len(value)} values, and the input {self.spec.name!r} needs {self.spec.size}")
        is_finite = np.isfinite(value).all()
        if self.spec.is_pose and not (is_finite and abs(np.linalg.norm(value[3:]) - 1) < _QUATERNION_NORM_TOLERANCE):
            raise InputError("it is not a position and a unit quaternion")
        for (name, (low, high)), number in zip(self._ranges.items(), value, strict=False):
            if not low <= number <= high:
                raise InputError(f"{name} is {number:g}, outside the trained range of {low:.3g} to {high:.3g}")
        if not is_finite:
            raise InputError("it has a value that is not finite")


def make_input_buffers(policy: Policy, fixed_goal: Vector = ()) -> dict[str, InputBuffer]:
    """Return a buffer for the policy's goal and for each of its "topic" inputs, by input name."""
    check_topic_inputs(policy)
    if fixed_goal:
        _check_size("goal", len(fixed_goal), policy.meta.goal_ranges, policy.source)
    buffers = {}
    for name, spec in policy.input_specs.items():
        if name == "goal":
            buffers[name] = InputBuffer(spec, policy.meta.goal_ranges, fixed_goal)
        elif spec.source == "topic":
            ranges = policy.meta.object_ranges if name == policy.object_pose_input else {}
            buffers[name] = InputBuffer(spec, ranges)
    return buffers


def _check_fixed_values(policy: Policy, input_name: str, values: Vector, ranges: Ranges) -> None:
    if not values:
        return
    _check_size(input_name, len(values), ranges, policy.source)
    for (axis, (low, high)), value in zip(ranges.items(), values, strict=True):
        if not low <= value <= high:
            raise InputError(f"{policy.source} was trained for {axis} from {low:g} to {high:g}, not for {value:g}")


def _check_size(input_name: str, value_count: int, ranges: Ranges, policy_source: str) -> None:
    if value_count != len(ranges):
        axes = join_names(ranges) or "nothing"
        raise InputError(f"the {input_name} of {policy_source} is {axes}, not {value_count} numbers")
