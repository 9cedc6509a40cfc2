"""Run a task in many environments. The runtime takes the law's actions, and returns raw inputs and rewards."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from jointloop.control.law import JointControlLaw
from jointloop.envs.collisions import CollisionDetector, build_task_collision_model
from jointloop.envs.mdp.events import Event, EventTerm, InitialState, build_event_terms
from jointloop.envs.mdp.randomization import SensorErrorModel, sample_domain_parameters
from jointloop.envs.step import Step
from jointloop.envs.task import Task
from jointloop.envs.term_checks import STATE_FIELDS, check_inputs, check_terms
from jointloop.errors import InputError
from jointloop.model.robot import Robot
from jointloop.policy.context import ArrayContext, TermScope, call_term, index_terms
from jointloop.policy.inputs import SENSOR_INPUTS
from jointloop.policy.observations import COMMON_OBSERVATIONS, apply_low_pass_filter
from jointloop.sim.interface import State
from jointloop.sim.mujoco.kinematics import compute_stance
from jointloop.sim.registry import DEFAULT_SIMULATOR, create_simulator
from jointloop.sim.scene import InitialStates
from jointloop.utils.arrays import Array


@dataclass(frozen=True)
class StepResult:
    """The rewards and episode ends of one step, with one value for each environment."""

    reward: Array
    score: Array
    """The reward without shaping."""
    terminated: Array
    truncated: Array
    reset_env_ids: Array
    """The indices of the environments whose episode had ended, and which spent this step on a reset."""


class TaskRuntime:
    """A simulator with a task's terms. As in Gymnasium, an episode that ends is reset by the following step."""

    state: State
    inputs: dict[str, Array]
    """The policy's inputs for the next step, with sensor errors."""
    context: ArrayContext
    """The observation terms on the current true state."""
    last_step: Step

    def __init__(
        self,
        task: Task,
        robot: Robot,
        law: JointControlLaw,
        num_envs: int,
        seed: int | None,
        control_hz: float | None = None,
        sim: str = DEFAULT_SIMULATOR,
    ) -> None:
        self.task = task
        self.robot = robot
        self.law = law
        self.num_envs = num_envs
        self.rng = np.random.default_rng(seed)
        self.joint_limits = {kind: robot.limit(kind) for kind in ("lower", "upper", "effort", "velocity")}
        self.on_step: Callable[[Step], None] | None = None
        self.diverged_count = 0

        self.max_episode_steps = round(task.episode_s * task.rate_hz)
        self.episode_steps = np.zeros(num_envs, int)
        self._step_limits = np.full(num_envs, self.max_episode_steps)
        self._ended_env_ids: Array = np.zeros(0, int)
        self.levels = {term.name: np.full(num_envs, float(term.initial_level)) for term in task.curriculum}

        # Terms read commands by column, so these arrays are column-major.
        self.command = np.zeros((num_envs, task.commands.size), np.float32, order="F")
        self.command_override: Array | None = None
        """A command that replaces the sampled ones, from the next step or reset on."""
        self._filtered_command = self.command.copy(order="F")
        self._rest_command = task.commands.get_rest_values()

        joint_shape = (num_envs, len(robot.joints))
        self._integrator = np.zeros(joint_shape)
        self._last_action = np.zeros(joint_shape, np.float32)
        self._joint_loads = np.zeros(joint_shape, np.float32)
        self._has_new_joint_loads = False
        self.collided = np.zeros(num_envs, bool)
        """Which environments collided in the last step. It needs `enable_collision_termination`."""
        self._collision_detector: CollisionDetector | None = None

        self._prepare_terms()
        self.domain_parameters = sample_domain_parameters(task.randomisation, num_envs, len(robot.joints), self.rng)
        for term in self._event_terms:
            if term.mode == "startup":
                self._apply_event(term, Event(self, np.arange(num_envs)))
        self.sim = create_simulator(
            sim,
            robot,
            law,
            task.fidelity,
            self.domain_parameters,
            task.rate_hz,
            control_hz or robot.control_hz,
            task.scene,
        )
        try:
            self._start()
        except BaseException:
            self.close()
            raise

    def _prepare_terms(self) -> None:
        task = self.task
        self._stance = compute_stance(self.robot)
        self._q0 = self.law.q0.astype(np.float32)
        self._input_specs = (*SENSOR_INPUTS.values(), *task.inputs)
        self._cache: dict[Callable[..., Any], Any] = {}

        observation_terms = index_terms([*COMMON_OBSERVATIONS, *task.all_observation_terms])
        self._scope = TermScope(
            self.robot, self.law, task.rate_hz, task.action_limit, observation_terms, task.parameters
        )
        self._term_states: dict[str, Array] = {}

        self._event_terms = build_event_terms(task)
        self._reset_terms = [term for term in self._event_terms if term.mode == "reset"]
        self._episode_terms = [term for term in self._event_terms if term.mode in ("interval", "step")]
        self._interval_term_count = sum(term.mode == "interval" for term in self._episode_terms)

        self._score_terms = [term for term in task.all_reward_terms if not term.is_shaping]
        self._shaping_terms = [term for term in task.all_reward_terms if term.is_shaping]
        rate_hz = np.float32(task.rate_hz)
        self._score_weights = np.array([term.weight for term in self._score_terms], np.float32) / rate_hz
        self._shaping_weights = np.array([term.weight for term in self._shaping_terms], np.float32) / rate_hz

    def _start(self) -> None:
        """Start the first episodes, and check every term once."""
        input_sizes = {spec.name: spec.get_size(len(self.robot.joints)) for spec in self._input_specs}
        self._sensor_errors = SensorErrorModel(self.task.randomisation, input_sizes, self.num_envs, self.rng)
        env_ids = np.arange(self.num_envs)
        self._reset_envs(env_ids)
        check_inputs(self.task, self.sim.get_state(), len(self.robot.joints))
        self._compute_observations(env_ids)
        self.last_step = self._make_step(self.state, self.command.copy(), self._joint_loads, self._last_action)
        check_terms(self.task, self.last_step)

    def reset(self, env_ids: Array | None = None) -> None:
        """Start new episodes now, in the given environments or in all."""
        if env_ids is None:
            env_ids = np.arange(self.num_envs)
        self._reset_envs(env_ids)
        self._compute_observations(env_ids)
        self._ended_env_ids = np.setdiff1d(self._ended_env_ids, env_ids, assume_unique=True)

    def reset_to_state(self, q: Array, dq: Array, scene_states: InitialStates) -> None:
        """Start new episodes in all environments, from the given joint and scene states."""
        env_ids = np.arange(self.num_envs)
        self._reset_envs(env_ids, InitialState(q, dq, scene_states))
        self._compute_observations(env_ids)

    def step(self, action: Array, extra_torque: Array | None = None) -> StepResult:
        """Advance all environments by one policy step. `extra_torque` is added to the law's torque."""
        reset_env_ids = self._ended_env_ids
        if self._has_new_joint_loads:
            self.sim.set_external_torque(self._joint_loads * self.joint_limits["effort"])
            self._has_new_joint_loads = False
        feedforward = self.compute_feedforward(action)
        has_diverged = self.sim.step(feedforward if extra_torque is None else feedforward + extra_torque)
        has_diverged[reset_env_ids] = False
        self.diverged_count += int(has_diverged.sum())

        if self.law.is_multi_step:
            self._integrator = self.law.advance(self._integrator, action)
        self._term_states = self.context.compute_next_states()
        self.episode_steps += 1
        command = self._filter_command()
        joint_loads = self._joint_loads
        action_change = action - self._last_action
        self._last_action = np.array(action, np.float32)

        self._apply_episode_events()
        if reset_env_ids.size:
            self._reset_envs(reset_env_ids)
        previous_state = self.state
        self._compute_observations(reset_env_ids)
        self.last_step = self._make_step(previous_state, command, joint_loads, action_change)
        if self.on_step:
            self.on_step(self.last_step)

        reward, score = self._compute_rewards(self.last_step)
        for values in (reward, score):
            values[reset_env_ids] = 0
            values[has_diverged] = 0
        terminated = self._compute_terminations(self.last_step) | has_diverged
        terminated[reset_env_ids] = False
        truncated = (self.episode_steps >= self._step_limits) & ~terminated
        self._ended_env_ids = np.flatnonzero(terminated | truncated)
        if self._ended_env_ids.size:
            self._update_levels(self.last_step, self._ended_env_ids)
        return StepResult(reward, score, terminated, truncated, reset_env_ids)

    def close(self) -> None:
        """End the simulator's processes."""
        self.sim.close()

    def get_cached[T](self, function: "Callable[[TaskRuntime], T]") -> T:
        """Return `function(self)`, computed once. Events and commands keep what they precompute here."""
        if function not in self._cache:
            self._cache[function] = function(self)
        return self._cache[function]

    def get_privileged_observation(self, name: str) -> Array:
        """Return a field of the true state, or an observation term that is computed from it."""
        return getattr(self.state, name) if name in STATE_FIELDS else self.context.get(name)

    def compute_feedforward(self, action: Array) -> Array:
        """Return the law's `u` for `action` and the current inputs."""
        return self.law.drive(self.inputs["joint_pos"], self.inputs["joint_vel"], action, self._integrator)

    def compute_success(self) -> Array:
        """Return where the task's `success` term holds at the last step."""
        assert self.task.success
        return self.task.success(self.last_step) > 0

    @property
    def commanded_torque(self) -> Array:
        """The torque of the last physics step, without the motor strength and damping that a fit has identified."""
        calibration = self.robot.calibration
        if calibration is None:
            return self.state.torque
        return (self.state.torque + calibration.damping * self.state.dq) / calibration.strength

    def set_joint_loads(self, env_ids: Array, fractions: Array) -> None:
        """Apply external torques to the joints of `env_ids` from the next step on, as fractions of their limits."""
        self._joint_loads = self._joint_loads.copy()  # the last `Step` holds the previous array
        self._joint_loads[env_ids] = fractions
        self._has_new_joint_loads = True

    def load_levels(self, levels: Mapping[str, Array]) -> None:
        """Set the curriculum's levels from stored ones, which are repeated or cut to the number of environments."""
        for term in self.task.curriculum:
            if term.name in levels:
                self.levels[term.name] = np.resize(levels[term.name], self.num_envs).clip(0.0, term.max_level)

    def randomize_episode_lengths(self) -> None:
        """Cut the running episodes to random lengths, so that a batch holds every stage of an episode."""
        self._step_limits = self.rng.integers(1, self.max_episode_steps + 1, self.num_envs)

    def enable_collision_termination(self) -> None:
        """From now on, end an episode when an arm collides with its table or with itself."""
        collision_model = build_task_collision_model(self.task, self.robot)
        if collision_model:
            self._collision_detector = CollisionDetector(collision_model, self.num_envs)

    def _apply_event(self, term: EventTerm, event: Event) -> None:
        call_term(f"the event term {term.name!r}", term.function, event)

    def _apply_episode_events(self) -> None:
        random_rows = iter(self.rng.random((self._interval_term_count, self.num_envs)) * self.task.rate_hz)
        for term in self._episode_terms:
            if term.interval_s is None:
                env_ids: Array = np.arange(self.num_envs)
            else:
                env_ids = np.flatnonzero(next(random_rows) < 1 / term.interval_s)
            if env_ids.size:
                self._apply_event(term, Event(self, env_ids))

    def _sample_initial_state(self, env_ids: Array) -> InitialState:
        shape = (len(env_ids), len(self.law.q0))
        event = Event(self, env_ids, InitialState(np.broadcast_to(self.law.q0, shape), np.zeros(shape)))
        for term in self._reset_terms:
            self._apply_event(term, event)
            if self.task.events and term in self.task.events:
                try:
                    event.initial_state.validate(shape)
                except InputError as error:
                    raise InputError(f"after the event term {term.name!r}, {error}") from error
        return event.initial_state

    def _reset_envs(self, env_ids: Array, state_override: InitialState | None = None) -> None:
        sampled_state = self._sample_initial_state(env_ids)
        state = state_override or sampled_state
        law = self.law
        if self.robot.cancels_gravity:
            # Such an arm is handed over without torque. Its slew limit would take long to undo a stiff law's.
            feedforward = law.kp * state.q + law.kd * state.dq
        else:
            feedforward = law.drive(state.q, state.dq, np.zeros_like(state.q), law.start(state.q, state.dq))
        self.sim.reset(env_ids, state.q, state.dq, feedforward, state.scene, state.base)

        self.episode_steps[env_ids] = 0
        self._step_limits[env_ids] = self.max_episode_steps
        self._filtered_command[env_ids] = self._rest_command
        self._last_action[env_ids] = 0
        self._term_states = {name: values.copy() for name, values in self._term_states.items()}
        for values in self._term_states.values():
            values[env_ids] = 0

    def _filter_command(self) -> Array:
        """Advance the command's low-pass filter, and return a copy of its output that no reset changes."""
        task = self.task
        filtered = apply_low_pass_filter(self._filtered_command, self.command, task.rate_hz, task.commands.ease_s)
        self._filtered_command = np.array(filtered, order="F")
        return self._filtered_command.copy(order="F")

    def _compute_observations(self, reset_env_ids: Array) -> None:
        commands = self.task.commands
        if self.command_override is not None:
            self.command[:] = self.command_override
        self.state = self.sim.get_state()
        self._true_inputs = {spec.name: spec.read(self.state) for spec in self._input_specs if spec.read}
        self.inputs = self._sensor_errors.add_errors(self._true_inputs)
        command = self.command.copy()
        if commands.size:
            self.inputs[commands.input_name] = command
        self.context = self._make_context(self._filtered_command if commands.ease_s else command)
        if reset_env_ids.size and self.law.is_multi_step:
            q = self.inputs["joint_pos"][reset_env_ids]
            dq = self.inputs["joint_vel"][reset_env_ids]
            self._integrator[reset_env_ids] = self.law.start(q, dq)

    def _make_context(self, command: Array) -> ArrayContext:
        inputs = self._true_inputs | {self.task.commands.input_name: command}
        return ArrayContext(self._scope, inputs, self._term_states)

    def _make_step(self, previous_state: State, command: Array, joint_loads: Array, action_change: Array) -> Step:
        return Step(
            now=self.state,
            before=previous_state,
            command=command,
            dt=1 / self.task.rate_hz,
            q0=self._q0,
            limits=self.joint_limits,
            stance=self._stance,
            load=joint_loads,
            action_change=action_change,
            episode_steps=self.episode_steps.copy(),
            levels=dict(self.levels),
            context=self._make_context(command),
        )

    def _compute_rewards(self, step: Step) -> tuple[Array, Array]:
        """Return the reward with and without shaping."""
        score = self._score_weights @ np.array([term(step) for term in self._score_terms])
        if self.task.floored:
            np.maximum(score, 0, out=score)
        if not self._shaping_terms:
            return score, score
        return score + self._shaping_weights @ np.array([term(step) for term in self._shaping_terms]), score

    def _compute_terminations(self, step: Step) -> Array:
        terminated = np.zeros(self.num_envs, bool)
        for term in self.task.terminations:
            terminated |= term(step)
        if self._collision_detector:
            self.collided = self._collision_detector.detect_collisions(self.state.q)
            terminated |= self.collided
        return terminated

    def _update_levels(self, step: Step, env_ids: Array) -> None:
        for term in self.task.curriculum:
            levels = self.levels[term.name].copy()
            new_levels = call_term(f"the curriculum term {term.name!r}", term.function, step, levels.copy())
            levels[env_ids] = np.clip(new_levels, 0.0, term.max_level)[env_ids]
            self.levels[term.name] = levels
