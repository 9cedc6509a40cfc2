"""The serialisable form of a robot's motion, which a report embeds as JSON."""

from typing import Any, TypedDict


class SceneAnimation(TypedDict):
    """The shapes of a robot and its scene, and their poses over time."""

    frame_s: float
    """The time between two frames."""
    height_m: float
    """The greatest height of any body, which sets the camera's distance."""
    shapes: list[dict[str, Any]]
    """Each shape has a `body` index, an RGB `colour`, and `points` in that body's frame."""
    frames: list[list[list[float]]]
    """The pose of each body in each frame, as [frame][body]: a position and then a quaternion."""
