"""Loop harnesses for arms, which are armed by request and track the collision guard's braking."""

import numpy as np

from jointloop.control.cycle_data import Mode

from support.helpers import make_wave_policy
from support.loop_harness import LoopHarness

STANDSTILL_SPEED_RAD_S = 0.02
STANDSTILL_CYCLE_COUNT = 300


class ArmHarness(LoopHarness):
    def __init__(self, policy, start_pose=None, **options):
        super().__init__(policy, auto_arm=False, **options)
        self.max_brake_fraction = 0.0
        if start_pose is not None:
            self.plant.set_joint_state(np.array(start_pose, float), np.zeros(len(start_pose)))

    def step(self):
        super().step()
        if guard := self.controller.collision_guard:
            self.max_brake_fraction = max(self.max_brake_fraction, guard.brake_fraction)

    def run_until_standstill(self, max_cycle_count):
        """Run through the ramp, and on until the policy or a fault has brought the arm to rest."""
        slow_cycle_count = 0

        def is_at_standstill():
            nonlocal slow_cycle_count
            is_slow = np.abs(self.cycle_data.dq).max() < STANDSTILL_SPEED_RAD_S
            has_finished_ramp = self.controller.mode in (Mode.POLICY, Mode.FAULT)
            slow_cycle_count = slow_cycle_count + 1 if is_slow and has_finished_ramp else 0
            return slow_cycle_count > STANDSTILL_CYCLE_COUNT

        return self.run(max_cycle_count, is_at_standstill)


class ScriptedArmHarness(ArmHarness):
    """In place of a network, moves the position target from the default pose to `target_pose` at `speed_rad_s`."""

    def __init__(self, robot, target_pose, speed_rad_s, **options):
        super().__init__(make_wave_policy(robot, 0.0, 1.0), **options)
        self._displacement = np.subtract(target_pose, robot.default_pose)
        self._speed_rad_s = speed_rad_s
        self.policy_node.compute_action = self._compute_action

    def _compute_action(self, _record):
        policy_time_s = self.controller.elapsed_s if self.controller.mode is Mode.POLICY else 0.0
        distance_rad = max(np.abs(self._displacement).max(), 1e-9)
        fraction = min(1.0, self._speed_rad_s * policy_time_s / distance_rad)
        return fraction * self._displacement / self.policy.law.action_scale
