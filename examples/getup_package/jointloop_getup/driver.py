"""The driver `fallen-robot`: a simulated legged robot that lies on its side when the bridge connects."""

import numpy as np

from jointloop import api
from jointloop_getup.scene import SCENE

_SIDE_QUATERNION = (np.cos(np.pi / 4), np.sin(np.pi / 4), 0.0, 0.0)
_SETTLING_S = 1.0


class FallenRobotDriver(api.Driver):
    """A driver for hardware has the same methods, and calls the vendor's SDK in place of the simulated plant."""

    is_hardware = False
    watchdog_timeout_s = 1.0

    @classmethod
    def check_config(cls, config: api.ControlLoopConfig) -> tuple[str, ...]:
        """Refuse a fixed base, and return the policy inputs that this driver supplies."""
        robot = config.robot
        if robot.base != "floating":
            raise api.InputError(f"the fallen-robot driver needs a floating base, and that of {robot.name} is fixed")
        return ("joint_pos", "joint_vel", "gravity", "ang_vel")

    def __init__(self, config: api.ControlLoopConfig, frame: api.CycleData) -> None:
        super().__init__(config, frame)
        self._cycle_count = 0
        pose = np.array(config.robot.safety.rest_pose or config.robot.default_pose)  # folded legs keep it on its side
        self._plant = api.MujocoPlant(config.robot, pose, config.control_hz, scene=SCENE)
        self._plant.data.qpos[3:7] = _SIDE_QUATERNION
        self._plant.set_joint_state(pose, np.zeros_like(pose))
        self._settle(np.array(config.robot.kd))

    def read(self) -> bool:
        """Write the joint state and the IMU into the frame, stamped with the simulated time."""
        self._plant.read_sensors(self.frame)
        self._cycle_count += 1
        self.frame.stamp = round(self._cycle_count * 1e9 / self.rate_hz)
        return True

    def write(self) -> None:
        """Apply the bridge's torque for one control period."""
        self._plant.step(self.frame.commanded)

    def _settle(self, kd: api.Array) -> None:
        """Let the robot come to rest with damped joints."""
        for _ in range(round(_SETTLING_S * self.rate_hz)):
            self._plant.read_sensors(self.frame)
            self._plant.step(-kd * self.frame.dq)
