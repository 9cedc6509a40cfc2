"""The simulator-independent description of what a task places around the robot."""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from jointloop.errors import InputError, join_names
from jointloop.model.robot import Robot
from jointloop.utils.arrays import Array, Vector

InitialStates = dict[str, tuple[Array, Array]]
"""Initial (position, velocity) arrays with one row per environment, by the name of a passive joint or an object.

A joint or a sliding object has one column in each. A free object has a position, optionally followed by a quaternion
(w, x, y, z), and a linear velocity, optionally followed by an angular velocity in its own frame.
"""

_SIZE_LENGTHS = {"box": 3, "sphere": 1}


@dataclass(frozen=True)
class Shape:
    """A collision primitive of a `SceneObject`."""

    size: Vector
    """The three half extents of a box, or the radius of a sphere, in metres."""
    position: Vector = (0.0, 0.0, 0.0)
    """The centre of the shape in the object's frame."""
    kind: Literal["box", "sphere"] = "box"

    def __post_init__(self) -> None:
        if self.kind not in _SIZE_LENGTHS:
            raise InputError(f"Shape.kind is {self.kind!r}; choose from {join_names(_SIZE_LENGTHS)}")
        length = _SIZE_LENGTHS[self.kind]
        if np.shape(self.size) != (length,) or min(self.size) <= 0:
            raise InputError(f"Shape.size of a {self.kind} must hold {length} positive values, not {self.size!r}")
        _check_3d_vector("Shape.position", self.position)


@dataclass(frozen=True)
class SceneObject:
    """A rigid body beside the robot. It is fixed without a mass, and otherwise free unless it slides."""

    name: str
    position: Vector
    """The initial position in the world frame, in metres."""
    shapes: tuple[Shape, ...]
    mass_kg: float = 0.0
    """The total mass, which is divided equally between the shapes."""
    friction: float = 1.0
    """The sliding friction coefficient. That of a fixed object applies to all of its contacts."""
    slide_travel: Vector | None = None
    """The displacement from the start of a prismatic joint's range to its end, as for a drawer."""
    damping: float = 0.0
    """The viscous damping of that prismatic joint, in N s/m."""
    is_soft: bool = False
    """Whether the object yields by millimetres, as cardboard does, in all contacts except with fixed objects."""

    def __post_init__(self) -> None:
        label = f"the scene object {self.name!r}"
        _check_3d_vector(f"position of {label}", self.position)
        if not isinstance(self.shapes, tuple | list) or not self.shapes:
            raise InputError(f"shapes of {label} must be a tuple of at least one Shape, not {self.shapes!r}")
        if not self.mass_kg >= 0:
            raise InputError(f"mass_kg of {label} must be zero or positive, not {self.mass_kg!r}")
        if self.slide_travel is not None:
            _check_3d_vector(f"slide_travel of {label}", self.slide_travel)
            if not self.mass_kg:
                raise InputError(f"{label} has a slide_travel, so it needs a positive mass_kg")


@dataclass(frozen=True)
class SceneConfig:
    """Everything in a simulated environment besides the robot and the ground. No part need be a policy input."""

    objects: tuple[SceneObject, ...] = ()
    contact_links: tuple[str, ...] = ()
    """The links that collide with the objects, besides the feet, when `Fidelity.all_collisions` is off."""
    pinned_feet: Mapping[str, Vector] = field(default_factory=dict)
    """The feet that a ball joint holds, with their anchor points in the world frame."""
    wrench_sensor_links: tuple[str, ...] = ()
    """The links whose force and moment from their parent appear in `State.link_wrenches`."""
    sample_initial_states: Callable[[np.random.Generator, int], InitialStates] | None = None
    """Returns the initial states of objects and passive joints for a given number of environments."""

    def __post_init__(self) -> None:
        name_counts = Counter(scene_object.name for scene_object in self.objects)
        if repeated_names := [name for name, count in name_counts.items() if count > 1]:
            raise InputError(f"SceneConfig.objects must have unique names, but repeats {join_names(repeated_names)}")

    @property
    def movable_object_names(self) -> tuple[str, ...]:
        """The names of the objects that have a mass, in the order of `State.object_pose_w`."""
        return tuple(scene_object.name for scene_object in self.objects if scene_object.mass_kg)

    def check_link_names(self, robot: Robot) -> None:
        """Raise an `InputError` if the scene refers to a link or a foot that `robot` lacks."""
        for field_name, valid_names in (
            ("contact_links", robot.structure.links),
            ("wrench_sensor_links", robot.structure.links),
            ("pinned_feet", robot.feet),
        ):
            if unknown_names := [name for name in getattr(self, field_name) if name not in valid_names]:
                raise InputError(
                    f"SceneConfig.{field_name} names {join_names(unknown_names)}, which {robot.name} lacks; "
                    f"choose from {join_names(valid_names) or 'nothing'}"
                )


EMPTY_SCENE = SceneConfig()


def _check_3d_vector(label: str, vector: Vector) -> None:
    if np.shape(vector) != (3,):
        raise InputError(f"{label} must hold 3 values, not {vector!r}")
