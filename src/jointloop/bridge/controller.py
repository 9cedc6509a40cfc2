"""Runs the bridge's state machine and computes each cycle's command. All times are on the robot's clock."""

import numpy as np

from jointloop.bridge.action_buffer import ActionBuffer
from jointloop.bridge.collision_guard import make_collision_guard
from jointloop.bridge.command_limiter import CommandLimiter
from jointloop.bridge.faults import Fault, FaultCode
from jointloop.bridge.position_control import STANDSTILL_SPEED_RAD_S, PositionController
from jointloop.bridge.safe_states import make_safe_state_controller
from jointloop.bridge.stand_up import StandUpPlanner
from jointloop.bridge.state_machine import (
    ACTION_REQUIRED_MODES,
    IDLE_MODES,
    MOVING_MODES,
    POLICY_CONTROLLED_MODES,
    RAMPING_MODES,
    TRANSITIONS,
    Event,
)
from jointloop.bridge.trajectory import CommandBlender
from jointloop.control.cycle_data import CycleData, Mode
from jointloop.control.law import compute_pd_torque
from jointloop.drivers.interface import ControlLoopConfig
from jointloop.kinematics.rigid_bodies import RigidBodies
from jointloop.utils.arrays import Array

HOLD_DURATION_S = 0.3
_SETTLED_SPEED_RAD_S = 4 * STANDSTILL_SPEED_RAD_S


class BridgeController:
    """Turns events into modes, and the mode into a limited servo command in `cycle_data`.

    With `has_fixed_gains`, the robot's servos run the gains of the joint control law in every mode.
    """

    def __init__(
        self, config: ControlLoopConfig, cycle_data: CycleData, cycle_hz: float, has_fixed_gains: bool = False
    ) -> None:
        robot = config.robot
        law = config.law
        if has_fixed_gains:
            hold_kp, hold_kd, damping_kd = law.kp, law.kd, law.kd
        else:
            hold_kp = np.array(robot.safety.hold_kp or robot.kp)
            hold_kd = np.array(robot.safety.hold_kd or robot.kd)
            damping_kd = robot.safe_kd

        self._cycle_data = cycle_data
        self._rest_pose = np.array(robot.safety.rest_pose) if robot.safety.rest_pose else None
        self._start_bounds = np.array(config.start_ranges).T if config.start_ranges else (law.q0, law.q0)
        self._wait_cause = ", or ".join(f"no {name}" for name in config.awaited_inputs or ("goal",))
        self.collision_guard = make_collision_guard(config, cycle_data, cycle_hz, hold_kd)
        self.rigid_bodies = self.collision_guard.model.bodies if self.collision_guard else RigidBodies(robot)
        """The dynamics model that all parts of the control loop share."""
        self.actions = ActionBuffer(config, cycle_data)
        self._position = PositionController(robot, cycle_data, self.rigid_bodies, hold_kp, hold_kd)
        self._safe_state = make_safe_state_controller(robot, cycle_data, cycle_hz, self._position, damping_kd)
        self._stand_up_planner = StandUpPlanner(robot)
        self._blender = CommandBlender(robot, cycle_data)
        self._limiter = CommandLimiter(robot, law.torque_limit, cycle_data, cycle_hz)

        self.mode = Mode.PASSIVE
        self.cause = ""
        """The reason for the current mode, as users see it."""
        self.fault_code: FaultCode | None = None
        self.is_state_invalid = False
        """Whether the measurements cannot be trusted, so that only damping in the robot's own servos is safe."""
        self.is_lowering_after_fault = False
        self._phase_start_stamp = 0
        self._halt_start_stamp = 0

    @property
    def applied_stamp(self) -> int:
        """The stamp of the sample whose action is applied, or 0."""
        return self.actions.applied_stamp

    @property
    def elapsed_s(self) -> float:
        """The time since the start of the current phase: a mode, or one ramp segment within it."""
        return (self._cycle_data.stamp - self._phase_start_stamp) * 1e-9

    @property
    def has_action_timed_out(self) -> bool:
        """Whether the applied action, or the last one received if the mode applies none, is too old."""
        actions = self.actions
        if self.mode in POLICY_CONTROLLED_MODES:
            return self._cycle_data.stamp > actions.applied_stamp + actions.timeout_ns
        return self._cycle_data.stamp > actions.action_deadline

    @property
    def is_settled(self) -> bool:
        """Whether the passive or safe state is fully reached and the robot has stopped moving."""
        is_in_transition = self._blender.is_active or self._position.is_braking or self.is_lowering_after_fault
        if is_in_transition or self.mode not in IDLE_MODES:
            return False
        return bool(np.abs(self._cycle_data.dq).max() < _SETTLED_SPEED_RAD_S)

    @property
    def is_balancing(self) -> bool:
        return self._safe_state.is_balancing

    @property
    def time_at_rest_s(self) -> float:
        """How long a balanced robot has stood still since its stop or fault."""
        return self._safe_state.time_at_rest_s if self.mode in (Mode.LOWER, Mode.FAULT) else 0.0

    @property
    def is_carrying_weight(self) -> bool:
        """Whether the safe state holds the robot against gravity, so that it would drop if the torques ended."""
        return self.mode is Mode.FAULT and self._position.gravity_compensator.is_enabled and not self.is_state_invalid

    def get_arming_error(self) -> str | None:
        """Return why the ramp from the measured pose is not safe, if it is not."""
        return self.collision_guard.get_ramp_error(self._get_start_pose()) if self.collision_guard else None

    def arm(self) -> None:
        """Start the ramp from the measured pose to the policy's start pose."""
        if not self._change_mode(Event.ARM):
            return
        data = self._cycle_data
        self._safe_state.on_arm()
        self.actions.restart_timeout()  # No sample was sent while the driver took control.
        if self._position.gravity_compensator.is_enabled:
            # The first blend must start from a command that already carries the weight.
            self._position.hold_pose(data.q.copy())
            data.servo_command[:] = self._position.compute_command()
        self._start_ramp(self._stand_up_planner.plan_waypoints(data.q, self._get_start_pose()))

    def hold_start_pose(self) -> None:
        """Skip the ramp and wait for the first action, as an offline replay does."""
        if self._change_mode(Event.SKIP_RAMP):
            self._safe_state.on_arm()
            self._position.hold_pose(self._get_start_pose())
            self._start_phase(blend=False)
            self.step()

    def stop(self, cause: str) -> None:
        """Halt the robot, lower it, and become passive."""
        if not self._change_mode(Event.STOP, cause):
            return
        if self.mode is Mode.HALT:  # The applied action and any blend carry over, so no new phase starts.
            self._halt_start_stamp = self._cycle_data.stamp
        else:
            self._start_lowering()

    def stop_balancing(self) -> None:
        self._safe_state.is_balancing = False

    def latch_fault(self, cause: str, code: FaultCode = FaultCode.REQUESTED, is_state_invalid: bool = False) -> None:
        """Enter the safe state. A later fault keeps the first `cause` and `code`, but may invalidate the state."""
        if is_state_invalid:
            self.is_state_invalid = True
            self.is_lowering_after_fault = False
            self._blender.cancel()
            self.stop_balancing()
        was_armed = self.mode is not Mode.PASSIVE
        if not self._change_mode(Event.FAULT, cause):
            return
        self.fault_code = code
        self._position.is_braking = False
        if was_armed and self._safe_state.brakes_to_standstill:
            self._position.start_braking()
        self._position.hold_pose(self._cycle_data.q.copy())
        self._start_phase(blend=False)

    def reset(self) -> None:
        """Clear a latched fault."""
        if not self._change_mode(Event.RESET):
            return
        self.fault_code = None
        self.is_state_invalid = False
        self.is_lowering_after_fault = False
        self._position.is_braking = False
        self._position.load_torque = np.zeros_like(self._position.load_torque)
        self._start_phase(blend=False)

    def lower_after_fault(self) -> bool:
        """Move a robot that the safe state holds against gravity to its rest pose. The fault stays latched.

        Return False if the robot stays where it is, as it does if no path to that pose is clear.
        """
        if self.is_carrying_weight and self._start_ramp_to_rest_pose():
            self._position.is_braking = False
            self.is_lowering_after_fault = True
        return self.is_lowering_after_fault

    def stop_lowering(self) -> None:
        """Interrupt `lower_after_fault`, and hold the robot where it comes to a standstill."""
        if self.is_lowering_after_fault:
            self.is_lowering_after_fault = False
            self._position.start_braking()
            self._start_phase(blend=False)

    def store_sample(self) -> None:
        """Store the current state, for the action that the policy computes from it."""
        self.actions.store_sample()

    def store_sample_if_due(self) -> bool:
        """Return whether the policy must compute an action from the current state, and store that state if so."""
        return self.actions.store_sample_if_due()

    def submit_action(self, stamp: int, parent_stamp: int, action: Array) -> None:
        """Receive the action for the sample `stamp`, computed with the memory left by the action for `parent_stamp`.

        A `parent_stamp` of 0 stands for the initial memory. An empty `action` means that a policy input is missing.
        """
        actions = self.actions
        if not np.isfinite(action).all():
            cause = "the policy gave an action that is not finite (NaN or infinity)"
            self.latch_fault(cause, FaultCode.ACTION_NOT_FINITE)
        elif stamp == actions.last_action_stamp and self.mode in ACTION_REQUIRED_MODES:
            cause = "another control client: two actions arrived for one sample"
            self.latch_fault(cause, FaultCode.OTHER_CONTROL_CLIENT)
        elif actions.acknowledge_action(stamp):
            self._handle_action(stamp, parent_stamp, action)
        elif self.mode in POLICY_CONTROLLED_MODES:
            actions.dropped_count += 1

    def step(self) -> None:
        """Write this cycle's servo command and limited torque into `cycle_data`."""
        data = self._cycle_data
        actions = self.actions
        command = actions.servo_command
        if self.mode is not Mode.POLICY:
            self._advance_phase()
            if self.mode not in POLICY_CONTROLLED_MODES:
                command = self._compute_safe_state_command()
        if self._blender.is_active:
            command = self._blender.blend(command, self.elapsed_s)
        data.servo_command[:] = command
        if actions.gripper_index is not None:
            data.servo_command[:, actions.gripper_index] = actions.gripper_command
        if self.is_state_invalid:
            data.commanded[:] = 0.0
            return

        torque = desired_torque = compute_pd_torque(data.u, data.kp, data.kd, data.q, data.dq)
        if self.collision_guard and self.collision_guard.brake_fraction:
            torque = self.collision_guard.apply_braking(torque)
        torque, fault = self._limiter.limit_torque(torque)
        if fault:
            self.latch_fault(fault.cause, fault.code)
        data.commanded[:] = torque
        # Servos that close the loop themselves receive the limits through u. Pure damping stays pure.
        if torque is not desired_torque and command is not self._safe_state.damping_command:
            data.u += torque - desired_torque

    def check_collisions(self) -> None:
        """Update the collision guard for the next command. Call it once in each cycle, after the command is sent."""
        guard = self.collision_guard
        if guard is None:
            return
        is_moving = self.mode in MOVING_MODES or self.is_lowering_after_fault
        if self._position.is_braking or not is_moving:
            guard.end_motion()
        elif fault := guard.check_motion():
            self._position.load_torque = guard.load_torque
            guard.end_motion()
            self.stop_lowering()
            self.latch_fault(fault.cause, fault.code)

    def _change_mode(self, event: Event, cause: str = "") -> bool:
        """Follow the transition table. Return False if the current mode ignores `event`."""
        next_mode = TRANSITIONS[self.mode].get(event)
        if next_mode is None:
            return False
        self.mode = next_mode
        self.cause = cause
        return True

    def _start_phase(self, blend: bool) -> None:
        self._phase_start_stamp = self._cycle_data.stamp
        self.actions.applied_stamp = 0
        if blend and self._safe_state.allows_blending:
            self._blender.start()
        else:
            self._blender.cancel()
        self._safe_state.on_mode_entered(self.mode)

    def _handle_action(self, stamp: int, parent_stamp: int, action: Array) -> None:
        if self.mode is Mode.HOLD and self.elapsed_s < HOLD_DURATION_S:
            return
        if not action.size:
            was_moving = self.mode is Mode.POLICY
            if self._change_mode(Event.INPUT_MISSING, self._wait_cause):
                if was_moving and self._safe_state.uses_position_control:
                    self._position.start_braking()
                self._start_phase(blend=False)
            return
        if parent_stamp == 0 and self._change_mode(Event.FIRST_ACTION):
            self._position.is_braking = False
            self._start_phase(blend=True)
            self.actions.initialize_integrator(stamp)
        if self.mode in POLICY_CONTROLLED_MODES:
            self.actions.apply_action(stamp, parent_stamp, action)

    def _advance_phase(self) -> None:
        """Start the next phase if the current one has run for its duration."""
        if self.mode is Mode.HALT:
            if self._cycle_data.stamp - self._halt_start_stamp >= self._safe_state.halt_duration_s * 1e9:
                self._change_mode(Event.HALT_FINISHED, self.cause)
                self._start_lowering()
            return
        ramp = self._position.ramp
        is_ramping = self.mode in RAMPING_MODES or self.is_lowering_after_fault
        if not is_ramping or self.elapsed_s < ramp.duration_s:
            return
        if ramp.has_waypoints:
            self._start_ramp_segment()
        elif self.is_lowering_after_fault:
            self.is_lowering_after_fault = False
        elif self.mode is Mode.RAMP:
            self._change_mode(Event.RAMP_FINISHED)
            self._start_phase(blend=False)
        elif not (self._position.is_braking or self.is_balancing):
            self._change_mode(Event.LOWERING_FINISHED, self.cause)
            self._start_phase(blend=not self._safe_state.brakes_to_standstill)

    def _compute_safe_state_command(self) -> Array:
        mode = self.mode  # A blocked path to the rest pose changes the mode, which takes effect in the next cycle.
        position = self._position
        if self._safe_state.uses_position_control and mode is not Mode.PASSIVE and not self.is_state_invalid:
            if position.is_braking:
                position.update_braking(self.elapsed_s)
                if mode is Mode.LOWER and not position.is_braking:
                    self._start_ramp_to_rest_pose()
            position.update_target(mode in RAMPING_MODES or self.is_lowering_after_fault, self.elapsed_s)
        return self._safe_state.compute_command(mode, self.is_state_invalid)

    def _get_start_pose(self) -> Array:
        """Return the pose within the policy's start ranges that is nearest to the measured one."""
        lower, upper = self._start_bounds
        return self._cycle_data.q.clip(lower, upper)

    def _start_lowering(self) -> None:
        self._start_ramp([self._cycle_data.q.copy()])
        if self._safe_state.brakes_to_standstill:
            self._position.start_braking()
            self._blender.cancel()
        else:
            self._start_ramp_to_rest_pose()

    def _start_ramp_to_rest_pose(self) -> bool:
        """Return whether the ramp has started. It needs a rest pose, and a blocked path to it is a fault."""
        if self._rest_pose is None:
            return False
        plan = self.collision_guard.plan_lowering(self._rest_pose) if self.collision_guard else [self._rest_pose]
        if isinstance(plan, Fault):
            self.latch_fault(plan.cause, plan.code)
            return False
        self._start_ramp(plan)
        return True

    def _start_ramp(self, waypoints: list[Array]) -> None:
        self._position.ramp.set_waypoints(waypoints)
        self._start_ramp_segment()

    def _start_ramp_segment(self) -> None:
        self._start_phase(blend=True)
        self._position.ramp.start_next_segment(self._cycle_data.q)
