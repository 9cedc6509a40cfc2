"""A loop harness whose sensors and motors a test can distort."""

from collections import deque

import numpy as np

from support.loop_harness import LoopHarness


class DefectiveRobot(LoopHarness):
    """`sensor_model(data)` and then `sensor_defect(data)` edit each state. `motor_model(torque)` returns what acts."""

    def __init__(self, policy, sensor_model=None):
        super().__init__(policy)
        self.sensor_model = sensor_model or (lambda data: None)
        self.sensor_defect = lambda data: None
        self.motor_model = lambda torque: torque
        self._true_records = []
        self._read_driver = self.driver.read
        self.driver.read = self._read_with_defects
        step_plant = self.plant.step
        self.plant.step = lambda torque: step_plant(self.motor_model(torque))

    def run(self, *arguments):
        """Run as `LoopHarness.run` does, and keep the undistorted states for `get_true_records`."""
        self._true_records.clear()
        return super().run(*arguments)

    def get_true_records(self):
        """Return the undistorted states of the last run."""
        return np.concatenate(self._true_records)

    def _read_with_defects(self):
        has_new_state = self._read_driver()
        data = self.driver.frame
        self.plant.read_sensors(data)  # The driver reports zero velocities while the robot is on its brakes.
        self._true_records.append(data.record.copy())
        self.sensor_model(data)
        self.sensor_defect(data)
        return has_new_state


class RealisticSensors:
    """Noise, a quantised encoder, a low-pass filter on the velocities, and an IMU that is biased, late and slow."""

    def __init__(self, seed, encoder_step=4e-4, position_noise=3e-4, velocity_noise=0.05, filter_s=0.004, imu_period=4):
        self._rng = np.random.default_rng(seed)
        self._encoder_step = encoder_step
        self._position_noise = position_noise
        self._velocity_noise = velocity_noise
        self._filter_weight = 0.001 / (0.001 + filter_s)
        self._filtered_velocity = 0.0
        self._gyro_bias = self._rng.uniform(-0.02, 0.02, 3)
        self._imu_period = imu_period
        self._imu_sample = None
        self._sample_count = 0
        self._orientations = deque(maxlen=5)

    def __call__(self, data):
        rng = self._rng
        joint_count = len(data.q)
        noisy_position = data.q + rng.normal(0, self._position_noise, joint_count)
        data.q[:] = np.round(noisy_position / self._encoder_step) * self._encoder_step
        self._filtered_velocity += self._filter_weight * (data.dq - self._filtered_velocity)
        data.dq[:] = self._filtered_velocity + rng.normal(0, self._velocity_noise, joint_count)
        data.torque += rng.normal(0, 0.05, joint_count)
        self._orientations.append(data.quaternion.copy())
        if self._sample_count % self._imu_period == 0:
            quaternion = self._orientations[0] + rng.normal(0, 5e-4, 4)
            gyro = data.gyro + self._gyro_bias + rng.normal(0, 0.01, 3)
            self._imu_sample = quaternion / np.linalg.norm(quaternion), gyro, data.accel + rng.normal(0, 0.3, 3)
        data.quaternion[:], data.gyro[:], data.accel[:] = self._imu_sample
        self._sample_count += 1


def scale_signal(field, factor):
    def apply_defect(data):
        getattr(data, field)[:] *= factor

    return apply_defect


def offset_signal(field, offset):
    def apply_defect(data):
        getattr(data, field)[:] += offset

    return apply_defect


def freeze_signals(*fields):
    frozen_values = {}

    def apply_defect(data):
        for field in fields:
            getattr(data, field)[:] = frozen_values.setdefault(field, getattr(data, field).copy())

    return apply_defect
