"""An interactive simulation of a policy in its task, on the model that evaluation uses."""

from functools import partial

import numpy as np

from jointloop.control.law import compute_pd_targets
from jointloop.envs.task import Task
from jointloop.evaluation.preview import COMMAND_SEQUENCE, get_sequence_command
from jointloop.evaluation.runtime import make_eval_runtime
from jointloop.policy.command_sources import check_fixed_inputs
from jointloop.policy.file import Policy
from jointloop.utils.arrays import Array, Vector
from jointloop.viewer.frame_source import FrameSource, ViewerFrame

_ENV_IDS = np.zeros(1, int)
_UNLIMITED_EPISODE_S = 1e7
_SEGMENT_S = 2.0
"""The duration of each command of `COMMAND_SEQUENCE` in a video."""
_PUSH_SLIDER = "push, m/s"
_PUSH_DIRECTIONS = {"forward": (1, 0), "back": (-1, 0), "left": (0, 1), "right": (0, -1)}
_JOINT_DISTURBANCE_S = 0.15
_JOINT_DISTURBANCE_FRACTION = 0.3
"""The largest disturbance torque, as a fraction of each joint's effort limit."""


class SimulationSource(FrameSource):
    """One simulated environment, with a slider for each command axis and buttons for disturbances.

    The sliders start at `command` or `goal`. Without either, the robot holds still, and a video scripts the commands.
    """

    def __init__(self, policy: Policy, task: Task, command: Vector = (), goal: Vector = (), seed: int = 0) -> None:
        super().__init__(policy.robot, task.scene)
        self._policy = policy
        self._seed = seed
        self._evaluator = task.get_evaluator()
        self._has_initial_command = bool(command or goal)
        self._command_ranges = policy.meta.command_ranges | policy.meta.goal_ranges
        episode_s = _UNLIMITED_EPISODE_S if self._evaluator.tracks_commands else task.episode_s
        self._runtime = make_eval_runtime(policy, 1, episode_s, seed, task=task)
        check_fixed_inputs(policy, command, goal)

        self.step_s = 1 / policy.meta.rate_hz
        if task.has_velocity_command:
            self.duration_s = _SEGMENT_S * len(COMMAND_SEQUENCE)
        elif not self._evaluator.tracks_commands:
            self.duration_s = task.episode_s
        self._set_command_sliders(command or goal or self._get_rest_command())
        self._add_controls()

        self._memory = policy.memory()
        self._step_count = 0
        self._fall_count = 0
        self._disturbance_end_step = 0
        self._reset_episode()

    def read_frame(self) -> ViewerFrame:
        runtime = self._runtime
        law = self._policy.law
        self._apply_command_sliders()
        action, self._memory = self._policy(runtime.inputs, self._memory)
        targets = np.array(compute_pd_targets(runtime.compute_feedforward(action)[0], law.kp, law.kd))
        result = runtime.step(action)
        self._memory[result.reset_env_ids] = 0
        self._step_count += 1
        self._fall_count += int(result.terminated[0])
        if self._step_count == self._disturbance_end_step:
            runtime.set_joint_loads(_ENV_IDS, np.zeros(len(self.robot.joints)))

        state = runtime.state
        time_s = self._step_count * self.step_s
        poses = self.visual_model.compute_body_poses(state.qpos[0])
        joint_state = np.array([state.q[0], state.dq[0], state.torque[0]])
        return ViewerFrame(time_s, poses, joint_state, targets, self._format_status(time_s))

    def apply_scripted_input(self, time_s: float) -> None:
        """Cycle through `COMMAND_SEQUENCE`, or sample a new goal after each evaluation episode's duration."""
        if self._has_initial_command or not self._evaluator.tracks_commands:
            return
        task = self._runtime.task
        if task.has_velocity_command:
            segment = (time_s / _SEGMENT_S + 0.5) % len(COMMAND_SEQUENCE)
            self._set_command_sliders(get_sequence_command(self._policy, segment))
            return
        steps_per_goal = round(self._evaluator.get_episode_s(task, self.robot) / self.step_s)
        if self._step_count % steps_per_goal == 0:
            goals = self._evaluator.sample_commands(self._runtime, 1, self._seed + self._step_count)
            self._set_command_sliders(goals[0])

    def close(self) -> None:
        self._runtime.close()

    def _get_rest_command(self) -> Array:
        """Return the command under which the robot holds still, or the sampled one if the task tracks no command."""
        if self._runtime.task.has_velocity_command:
            return np.array(self._policy.command_rest)
        command = self._runtime.command[0].astype(float)
        if self._evaluator.tracks_commands:
            current_values = self._evaluator.get_tracked_values(self._runtime)[0]
            command[: len(current_values)] = current_values
        return command

    def _add_controls(self) -> None:
        self.slider_ranges = {axis: (low, high) for axis, (low, high) in self._command_ranges.items() if low < high}
        if self.robot.base == "floating":
            self.slider_ranges[_PUSH_SLIDER] = (0.0, 3.0)
            self.slider_values[_PUSH_SLIDER] = 0.7
            for name, direction in _PUSH_DIRECTIONS.items():
                self.buttons[f"Push {name}"] = partial(self._push_base, *direction)
        else:
            self.buttons["Disturb joints"] = self._disturb_joints
        self.buttons["Reset"] = self._reset_episode

    def _set_command_sliders(self, command: Vector | Array) -> None:
        """Set the value of every command axis, including those whose range is one point and that have no slider."""
        for (axis, (low, high)), value in zip(self._command_ranges.items(), command, strict=True):
            self.slider_values[axis] = min(max(float(value), low), high)

    def _apply_command_sliders(self) -> None:
        self._runtime.command_override = np.array([self.slider_values[axis] for axis in self._command_ranges])

    def _format_status(self, time_s: float) -> str:
        task = self._runtime.task
        fields = [f"{time_s:.1f} s"]
        for name, term in task.metric_terms.items():
            fields.append(f"{name.replace('_', ' ')} {term(self._runtime.last_step)[0]:.2f}")
        if task.termination_terms:
            fields.append(f"{self._fall_count} falls")
        return ", ".join(fields)

    def _push_base(self, forward: float, left: float) -> None:
        """Add a horizontal velocity to the base, in a direction that is relative to its heading."""
        w, _, _, z = self._runtime.state.quaternion[0]
        yaw = 2 * np.arctan2(z, w)
        velocity_w = complex(forward, left) * np.exp(1j * yaw) * self.slider_values[_PUSH_SLIDER]
        self._runtime.sim.add_base_velocity(_ENV_IDS, np.array([[velocity_w.real, velocity_w.imag, 0.0]]))

    def _disturb_joints(self) -> None:
        """Apply a random torque to every joint for `_JOINT_DISTURBANCE_S`."""
        fractions = _JOINT_DISTURBANCE_FRACTION * self._runtime.rng.uniform(-1, 1, len(self.robot.joints))
        self._runtime.set_joint_loads(_ENV_IDS, fractions)
        self._disturbance_end_step = self._step_count + max(1, round(_JOINT_DISTURBANCE_S / self.step_s))

    def _reset_episode(self) -> None:
        self._apply_command_sliders()
        self._runtime.reset()
        self._memory = self._policy.memory()
