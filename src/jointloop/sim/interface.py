"""The interface between a task and a physics engine. Every array has one row per environment, in SI units."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np
from pydantic import PositiveFloat

from jointloop.control.law import JointControlLaw
from jointloop.errors import InputError
from jointloop.model.robot import Robot
from jointloop.sim.scene import EMPTY_SCENE, InitialStates, SceneConfig
from jointloop.utils.arrays import Array
from jointloop.utils.config import FrozenConfig


class Fidelity(FrozenConfig):
    """The time step and the level of detail of a simulation."""

    physics_hz: PositiveFloat
    all_collisions: bool
    """Whether all collision shapes are simulated. Otherwise only the feet collide, and only with the ground."""
    loop_delay: bool = False
    """Whether the law's joint feedback is delayed by `robot.loop_delay_s`, which reproduces the robot's instability."""


FINE_FIDELITY = Fidelity(physics_hz=1000, all_collisions=True)


def make_fine_fidelity(rate_hz: float) -> Fidelity:
    """Return `FINE_FIDELITY` at the smallest multiple of `rate_hz` that is at least 1 kHz."""
    return FINE_FIDELITY.changed(physics_hz=rate_hz * np.ceil(FINE_FIDELITY.physics_hz / rate_hz))


@dataclass(frozen=True)
class DomainParameters:
    """How each environment differs from the robot's description. The values are constant for a simulator's lifetime.

    A per-joint array has the shape [env, joint], or [env, 1] for one value on all joints.
    """

    ground_friction: Array
    """The friction coefficient of the ground, as [env]."""
    restitution: Array
    """The restitution coefficient of the ground, as [env]."""
    payload_kg: Array
    """The mass added to a floating base, as [env]."""
    com_shift_m: Array
    """The offset of a floating base's centre of mass, as [env, 3]."""
    motor_strength: Array
    """The per-joint factor on the law's whole torque."""
    joint_friction: Array
    """The per-joint factor on the dry friction."""
    joint_damping: Array
    """The viscous damping added to each joint's own."""
    armature: Array
    """The per-joint factor on the armature."""
    damper: Array
    """The per-joint factor on the law's `kd` alone."""
    delay_s: Array
    """The time from a policy's observation until its feedforward term `u` takes effect, as [env]."""

    @classmethod
    def make_nominal(cls, num_envs: int) -> Self:
        """Return the parameters of `num_envs` environments that all match the robot's description."""
        return cls(
            ground_friction=np.ones(num_envs),
            restitution=np.zeros(num_envs),
            payload_kg=np.zeros(num_envs),
            com_shift_m=np.zeros((num_envs, 3)),
            motor_strength=np.ones((num_envs, 1)),
            joint_friction=np.ones((num_envs, 1)),
            joint_damping=np.zeros((num_envs, 1)),
            armature=np.ones((num_envs, 1)),
            damper=np.ones((num_envs, 1)),
            delay_s=np.zeros(num_envs),
        )

    @property
    def num_envs(self) -> int:
        return len(self.delay_s)

    def select_envs(self, env_slice: slice) -> Self:
        """Return the parameters of the environments in `env_slice`."""
        return type(self)(**{name: values[env_slice] for name, values in vars(self).items()})


@dataclass(frozen=True)
class BaseState:
    """The state of a floating base at a reset, with one row for each environment that is reset."""

    quaternion: Array
    """The rotation (w, x, y, z) from the base frame to the world frame."""
    position_w: Array | None = None
    """The position. By default the base is above the origin, and the robot's lowest point is on the ground."""
    lin_vel_w: Array | None = None
    """The linear velocity in the world frame. It is zero by default."""
    ang_vel_w: Array | None = None
    """The angular velocity in the world frame. It is zero by default."""


@dataclass(frozen=True)
class State:
    """The true state of all environments. The suffix `_b` means the base frame, and `_w` the world frame.

    The values of feet, objects and link wrenches may be one physics step old.
    """

    q: Array
    """The joint positions, as [env, joint] in the order of `robot.joints`."""
    dq: Array
    """The joint velocities, as [env, joint]."""
    peak_dq: Array
    """The highest joint speeds in the last policy step if the law is computed in each cycle, and otherwise `|dq|`."""
    torque: Array
    """The motor torques in the last physics step, as [env, joint]."""
    position_w: Array
    """The position of the base, as [env, 3]."""
    quaternion: Array
    """The rotation (w, x, y, z) from the base frame to the world frame, as [env, 4]."""
    gravity_b: Array
    """The unit vector of gravity, as [env, 3]."""
    lin_vel_b: Array
    """The linear velocity of the base, as [env, 3]."""
    ang_vel_b: Array
    """The angular velocity of the base, as [env, 3]."""
    foot_position_w: Array
    """The centre of each foot, as [env, foot, 3] in the order of `robot.feet`."""
    foot_velocity_w: Array
    """The linear velocity of each foot, as [env, foot, 3]."""
    foot_height: Array
    """The height of each sole above the ground, as [env, foot]."""
    foot_force: Array
    """The normal contact force on each foot, as [env, foot]."""
    passive_q: Array
    """The positions of the joints in `robot.passive`, as [env, passive joint]."""
    passive_dq: Array
    """The velocities of the joints in `robot.passive`, as [env, passive joint]."""
    object_pose_w: Array
    """The position and quaternion of each movable scene object, as [env, object, 7]."""
    object_velocity_w: Array
    """The linear velocity of each movable scene object, as [env, object, 3]."""
    link_wrenches: Array
    """The force and moment on each of the scene's `wrench_sensor_links` in its own frame, as [env, link, 6]."""
    qpos: Array
    """MuJoCo's generalised coordinates, which the viewer draws. Another simulator may leave out all columns."""

    @classmethod
    def from_joint_state(
        cls, robot: Robot, q: Array, dq: Array, torque: Array, scene: SceneConfig = EMPTY_SCENE
    ) -> Self:
        """Return a state with copies of these joint values, a level base at rest at the origin, and zeros elsewhere.

        A simulator that computes more sets the other fields with `dataclasses.replace`.
        """
        shapes = get_state_shapes(robot, scene, len(q))
        arrays = {name: np.zeros(shape, np.float32) for name, shape in shapes.items()}
        for name, values in (("q", q), ("dq", dq), ("peak_dq", np.abs(dq)), ("torque", torque)):
            arrays[name] = np.array(values, np.float32)
        arrays["quaternion"][:, 0] = 1.0
        arrays["gravity_b"][:, 2] = -1.0
        return cls(**arrays, qpos=np.zeros((len(q), 0), np.float32))


def get_state_shapes(robot: Robot, scene: SceneConfig, num_envs: int) -> dict[str, tuple[int, ...]]:
    """Return the shape of every field of `State` except `qpos`."""
    foot_count = len(robot.feet)
    object_count = len(scene.movable_object_names)
    return {
        **dict.fromkeys(("q", "dq", "peak_dq", "torque"), (num_envs, len(robot.joints))),
        **dict.fromkeys(("position_w", "gravity_b", "lin_vel_b", "ang_vel_b"), (num_envs, 3)),
        "quaternion": (num_envs, 4),
        **dict.fromkeys(("foot_position_w", "foot_velocity_w"), (num_envs, foot_count, 3)),
        **dict.fromkeys(("foot_height", "foot_force"), (num_envs, foot_count)),
        **dict.fromkeys(("passive_q", "passive_dq"), (num_envs, len(robot.passive))),
        "object_pose_w": (num_envs, object_count, 7),
        "object_velocity_w": (num_envs, object_count, 3),
        "link_wrenches": (num_envs, len(scene.wrench_sensor_links), 6),
    }


class Simulator(ABC):
    """Parallel environments of one robot, whose motors apply `tau = u - kp q - kd dq` within the physics step.

    The task supplies the feedforward term `u` once per policy step. The gains and the torque limit are those of `law`.
    The class attributes declare the simulator's capabilities, and `check_support` refuses whatever they exclude.
    """

    supports_floating_base: ClassVar[bool] = False
    """Whether it simulates a floating base on the ground. It must then implement `add_base_velocity`."""
    supports_passive_joints: ClassVar[bool] = False
    """Whether it simulates the joints in `robot.passive`."""
    supports_scenes: ClassVar[bool] = False
    """Whether it simulates a `SceneConfig` other than the empty one."""
    min_physics_hz: ClassVar[float] = 0.0
    """The lowest physics rate that training uses, unless the user sets the rate."""
    max_num_envs: ClassVar[int | None] = None
    """The largest number of environments in one instance, if there is a limit."""
    starts_quickly: ClassVar[bool] = True
    """Whether a new instance is cheap. If so, each reset of a single `Env` makes one, with new domain parameters."""

    def __init__(
        self,
        robot: Robot,
        law: JointControlLaw,
        fidelity: Fidelity,
        domain_parameters: DomainParameters,
        rate_hz: float,
        control_hz: float,
        scene: SceneConfig = EMPTY_SCENE,
    ) -> None:
        """Store the arguments as attributes of the same names. A subclass then builds `num_envs` environments.

        `rate_hz` is the policy's rate, and `control_hz` the rate at which the real robot evaluates the law.
        """
        self.check_support(robot, scene, domain_parameters.num_envs)
        self.robot = robot
        self.law = law
        self.fidelity = fidelity
        self.domain_parameters = domain_parameters
        self.rate_hz = rate_hz
        self.control_hz = control_hz
        self.scene = scene
        self.num_envs = domain_parameters.num_envs

    @classmethod
    def check_support(cls, robot: Robot, scene: SceneConfig = EMPTY_SCENE, num_envs: int = 1) -> None:
        """Raise an `InputError` if this simulator cannot run `robot` in `scene`. It must not start anything.

        Extend it to check that the physics engine is installed.
        """
        for is_needed, is_supported, feature in (
            (robot.base == "floating", cls.supports_floating_base, f"the floating base of {robot.name}"),
            (bool(robot.passive), cls.supports_passive_joints, f"the passive joints of {robot.name}"),
            (scene != EMPTY_SCENE, cls.supports_scenes, "a task's scene"),
        ):
            if is_needed and not is_supported:
                raise InputError(f"{cls.__name__} does not simulate {feature}; use the simulator mujoco")
        if cls.max_num_envs is not None and num_envs > cls.max_num_envs:
            raise InputError(f"{cls.__name__} takes up to {cls.max_num_envs} worlds, not {num_envs}")
        scene.check_link_names(robot)

    @abstractmethod
    def reset(
        self,
        env_ids: Array,
        q: Array,
        dq: Array,
        u: Array,
        initial_states: InitialStates | None = None,
        base: BaseState | None = None,
    ) -> None:
        """Restart the environments `env_ids` and leave the others unchanged. Each argument has one row per id.

        `q` and `dq` are the joint state, and `u` acts until the next step's value has passed the actuator delay.
        `initial_states` sets passive joints and scene objects. Without `base`, a floating base is level and at rest
        above the origin, with its lowest foot on the ground.
        """

    @abstractmethod
    def step(self, u: Array) -> Array:
        """Advance by `1 / rate_hz` seconds with the feedforward term `u`, of shape [env, joint].

        Return a boolean array [env] that marks the environments that diverged, which includes a `u` that is not
        finite. Their state must remain finite. The caller resets them.
        """

    @abstractmethod
    def get_state(self) -> State:
        """Return the current state, in arrays that later calls do not modify."""

    @abstractmethod
    def set_external_torque(self, torque: Array) -> None:
        """Apply `torque`, of shape [env, joint], in addition to the motors' torque. A reset may clear its row."""

    def add_base_velocity(self, env_ids: Array, velocity_w: Array) -> None:
        """Add `velocity_w`, of shape [id, 3], to the linear velocity of the base. A fixed base ignores it."""

    def close(self) -> None:
        """Release the processes and other resources of the simulator. It may be called more than once."""
