"""The `mujoco` driver."""

from collections import deque
from typing import Any

import numpy as np

from jointloop.control.cycle_data import CycleData
from jointloop.drivers.interface import ControlLoopConfig, Driver
from jointloop.model.robot import SENSORS
from jointloop.sim.mujoco.plant import MujocoPlant
from jointloop.sim.plant import Plant
from jointloop.sim.scene import EMPTY_SCENE, SceneConfig
from jointloop.tasks.registry import TASKS, find_task
from jointloop.utils.arrays import Array

_POSE_SUFFIX = "_pose"


class MujocoDriver(Driver):
    """Simulates the policy's robot in its task's scene. A subclass can override `create_plant`.

    Simulated time advances by one control period per cycle, so a late cycle does not change the robot's motion.
    """

    is_hardware = False
    watchdog_timeout_s = 1.0

    def __init__(self, config: ControlLoopConfig, frame: CycleData) -> None:
        super().__init__(config, frame)
        robot = config.robot
        self.plant: Any = self.create_plant(config, np.array(robot.safety.rest_pose or robot.default_pose))
        self._cycle_count = 0
        self._is_active = False
        self._rests_on_ground = robot.base == "floating" and robot.safe_state != "balance"
        delay_cycles = round(robot.target_delay_s * config.control_hz)
        self._target_history: deque[Array] | None = deque(maxlen=delay_cycles + 1) if delay_cycles else None

    @classmethod
    def check_config(cls, config: ControlLoopConfig) -> tuple[str, ...]:
        inputs = SENSORS if config.robot.base == "floating" else ("joint_pos", "joint_vel")
        if object_name := _select_tracked_object(config, cls.get_scene(config)):
            return (*inputs, f"{object_name}{_POSE_SUFFIX}")
        return inputs

    @classmethod
    def get_scene(cls, config: ControlLoopConfig) -> SceneConfig:
        """Return the scene of the policy's task, or an empty one if that task is not built in or installed."""
        return find_task(config.task, config.robot).scene if config.task in TASKS else EMPTY_SCENE

    def create_plant(self, config: ControlLoopConfig, pose: Array) -> Plant:
        """Return the simulated robot, at the joint positions `pose`."""
        scene = self.get_scene(config)
        tracked_object = _select_tracked_object(config, scene)
        return MujocoPlant(config.robot, pose, config.control_hz, scene=scene, tracked_object=tracked_object)

    def read(self) -> bool:
        self._cycle_count += 1
        self.plant.read_sensors(self.frame)
        if self._is_held:
            self.frame.dq[:] = 0.0
        self.frame.stamp = round(self._cycle_count * 1e9 / self.rate_hz)
        return True

    def write(self) -> None:
        frame = self.frame
        torque = frame.commanded
        if self._target_history is not None:
            self._target_history.append(np.divide(frame.u, frame.kp, out=frame.q.copy(), where=frame.kp > 0))
            torque = torque + frame.kp * (self._target_history[0] - self._target_history[-1])
        if not self._is_held:
            self.plant.step(torque)

    def activate(self) -> None:
        self._is_active = True

    def deactivate(self) -> None:
        self._is_active = False

    @property
    def _is_held(self) -> bool:
        """Whether the robot is inactive and held still: an arm by its brakes, or a balancing robot by its operator."""
        return not (self._is_active or self._rests_on_ground)


def _select_tracked_object(config: ControlLoopConfig, scene: SceneConfig) -> str | None:
    """Return the movable object whose pose the policy takes, or else the first one, so that bags record its pose."""
    object_names = scene.movable_object_names
    input_object_name = config.pose.removesuffix(_POSE_SUFFIX)
    if input_object_name in object_names:
        return input_object_name
    return object_names[0] if object_names else None
