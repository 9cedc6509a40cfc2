"""The `gazebo` driver."""

from jointloop.drivers.interface import ControlLoopConfig
from jointloop.drivers.simulated.mujoco_driver import MujocoDriver
from jointloop.sim.gazebo.plant import GazeboPlant
from jointloop.sim.gazebo.simulator import GazeboSimulator
from jointloop.sim.plant import Plant
from jointloop.utils.arrays import Array


class GazeboDriver(MujocoDriver):
    """Runs Gazebo in the loop's own process, and steps it by one control period per cycle."""

    @classmethod
    def check_config(cls, config: ControlLoopConfig) -> tuple[str, ...]:
        GazeboSimulator.check_support(config.robot, cls.get_scene(config))
        return super().check_config(config)

    def create_plant(self, config: ControlLoopConfig, pose: Array) -> Plant:
        return GazeboPlant(config.robot, pose, config.control_hz)
