"""The go1 driver as a worker object, which a test steps manually in the interpreter that has the SDK."""

from jointloop.control.cycle_data import CycleData
from jointloop.drivers.interface import ControlLoopConfig, RobotFault
from jointloop.drivers.unitree_go1.driver import Go1Driver


class Go1DriverWorker:
    def __init__(self, config_fields):
        config = ControlLoopConfig.parse(config_fields, "the test's config")
        self._driver = Go1Driver(config, CycleData(len(config.robot.joints)))

    def send_command(self, servo_command):
        """Send the rows u, kp and kd, and return whether the driver accepted them."""
        self._driver.frame.servo_command[:] = servo_command
        try:
            self._driver.write()
        except RobotFault:
            return False
        self._driver.send()
        return True

    def read_state(self):
        """Return the joint positions and the quaternion, or None if there is no new state."""
        if not self._driver.read():
            return None
        return self._driver.frame.q.tolist(), self._driver.frame.quaternion.tolist()
