"""A software renderer for convex meshes, which needs neither a display nor a GPU."""

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from jointloop.sim.mujoco.visual_model import VisualModel
from jointloop.symbolic.rotations import quat_apply
from jointloop.utils.arrays import Array
from jointloop.viewer.camera import GRID_SPACING_M, compute_camera_placement, compute_follow_offset
from jointloop.viewer.frame_source import ViewerFrame

IMAGE_SIZE = (640, 360)
_SUPERSAMPLING = 2
"""The image is rendered this many times larger and then reduced, for anti-aliasing."""
_FOCAL_LENGTH = 1.6
"""The focal length, in image heights."""
_NEAR_PLANE_M = 1e-3
_MAX_FACE_COUNT = 255
"""The largest number of visible faces per mesh. Face numbers are stored in an 8-bit image, where 0 is no face."""
_LIGHT_DIRECTION = np.array([0.35, -0.45, 0.82])
_MIN_COLOUR_VALUE = 55
"""Darker colour channels are raised to this value, so that the shading of a black link is visible."""
_BACKGROUND_COLOUR = "#f6f8fa"
_GRID_COLOUR = "#d5dbe3"
_SHADOW_COLOUR = "#c9d0d9"
_TEXT_COLOUR = "#59636e"


class Renderer:
    """A pinhole camera that is placed for the first frame's `poses`, and then follows a floating base."""

    def __init__(self, visual_model: VisualModel, poses: Array) -> None:
        self._visual_model = visual_model
        self._font = ImageFont.load_default(15)
        self._size_px = np.multiply(IMAGE_SIZE, _SUPERSAMPLING)
        self._focal_length_px = _FOCAL_LENGTH * self._size_px[1]

        target, self._camera_position = compute_camera_placement(visual_model, poses)
        view_vector = target - self._camera_position
        forward = view_vector / np.linalg.norm(view_vector)
        right = np.cross(forward, (0, 0, 1)) / np.hypot(*forward[:2])
        self._world_to_camera = np.array([right, np.cross(forward, right), forward])
        self._grid_half_width_m = 0.75 * np.hypot(*self._camera_position[:2])

        point_counts = [len(mesh.points) for mesh in visual_model.meshes]
        mesh_ends = np.cumsum(point_counts, dtype=int)
        self._mesh_slices = [slice(end - count, end) for count, end in zip(point_counts, mesh_ends, strict=True)]

    def render(self, frame: ViewerFrame) -> Image.Image:
        """Return an RGB image of `IMAGE_SIZE` with the ground grid, shadows, meshes and status text of `frame`."""
        follow_offset = compute_follow_offset(self._visual_model, frame.poses)
        all_points = self._visual_model.compute_world_points(frame.poses) - follow_offset
        points_by_mesh = [all_points[mesh_slice] for mesh_slice in self._mesh_slices]

        image = Image.new("RGB", tuple(self._size_px), _BACKGROUND_COLOUR)
        self._draw_grid(image, follow_offset)
        self._draw_shadows(image, points_by_mesh)
        self._draw_meshes(image, points_by_mesh, frame.poses)
        image = image.reduce(_SUPERSAMPLING)
        ImageDraw.Draw(image).text((12, 10), frame.status, _TEXT_COLOUR, self._font)
        return image

    def _project_points(self, points: Array) -> Array:
        """Return the pixel column, pixel row and depth of each of `points`, of shape [point, 3]."""
        projected = (points - self._camera_position) @ self._world_to_camera.T
        pixels_per_metre = self._focal_length_px / projected[:, 2:].clip(_NEAR_PLANE_M)
        projected[:, :2] = self._size_px / 2 + projected[:, :2] * pixels_per_metre
        return projected

    def _draw_grid(self, image: Image.Image, follow_offset: Array) -> None:
        draw = ImageDraw.Draw(image)
        half_width_m = self._grid_half_width_m
        for axis in (0, 1):
            line_positions = np.arange(-40, 41) * GRID_SPACING_M - follow_offset[axis] % GRID_SPACING_M
            line_positions = line_positions[np.abs(line_positions) < half_width_m]
            endpoints = np.zeros((len(line_positions), 2, 3))
            endpoints[:, :, axis] = line_positions[:, None]
            endpoints[:, :, 1 - axis] = (-half_width_m, half_width_m)
            endpoints_px = self._project_points(endpoints.reshape(-1, 3))[:, :2]
            for line in endpoints_px.reshape(-1, 4).tolist():
                draw.line(line, _GRID_COLOUR, _SUPERSAMPLING)

    def _draw_shadows(self, image: Image.Image, points_by_mesh: list[Array]) -> None:
        from scipy.spatial import ConvexHull  # imported here because only the worker processes render

        draw = ImageDraw.Draw(image)
        for points in points_by_mesh:
            shadow_px = self._project_points(points * (1, 1, 0))[:, :2]
            outline = shadow_px[ConvexHull(shadow_px, qhull_options="QJ").vertices]
            draw.polygon(outline.ravel().tolist(), _SHADOW_COLOUR)

    def _draw_meshes(self, image: Image.Image, points_by_mesh: list[Array], poses: Array) -> None:
        inverse_depth_buffer = np.zeros(self._size_px[::-1], np.float32)
        quaternion_components = poses[:, 3:, None].swapaxes(0, 1)
        # Row i of a body's matrix is its axis i in the world frame.
        body_axes = np.transpose(quat_apply(*quaternion_components, *np.eye(3)), (1, 2, 0))
        for mesh, points in zip(self._visual_model.meshes, points_by_mesh, strict=True):
            triangles, body_normals = mesh.faces
            normals = body_normals @ body_axes[mesh.body]
            brightness = 0.62 + 0.38 * normals @ _LIGHT_DIRECTION
            face_colours = np.outer(brightness, np.maximum(mesh.colour, _MIN_COLOUR_VALUE)).astype(np.uint8)
            self._rasterize_mesh(image, inverse_depth_buffer, points, triangles, normals, face_colours)

    def _rasterize_mesh(
        self,
        image: Image.Image,
        inverse_depth_buffer: Array,
        points: Array,
        triangles: Array,
        normals: Array,
        face_colours: Array,
    ) -> None:
        """Draw those pixels of one convex mesh that are nearer than `inverse_depth_buffer`, and update the buffer."""
        projected = self._project_points(points)
        points_px = projected[:, :2]
        min_depth_m = projected[:, 2].min()
        box_start = np.clip(points_px.min(0), 0, self._size_px).astype(int)
        box_end = np.clip(points_px.max(0) + 2, 0, self._size_px).astype(int)
        if (box_start >= box_end).any() or min_depth_m < _NEAR_PLANE_M:
            return

        # The front faces of a convex mesh do not overlap, so Pillow can fill each with its number in any order.
        plane_offsets = ((points[triangles[:, 0]] - self._camera_position) * normals).sum(1)
        front_faces = np.flatnonzero(plane_offsets < -1e-6)[:_MAX_FACE_COUNT]
        face_image = Image.new("L", tuple(box_end - box_start))
        draw = ImageDraw.Draw(face_image)
        corners_px = (points_px[triangles[front_faces]] - box_start).reshape(-1, 6)
        for face_number, corners in enumerate(corners_px.tolist(), 1):
            draw.polygon(corners, face_number)

        planes = normals[front_faces] @ self._world_to_camera.T / plane_offsets[front_faces, None]
        inverse_depth = self._compute_inverse_depth(np.asarray(face_image), planes, box_start, box_end)
        # At the edge of a face that is seen edge-on, its plane can be nearer than any point of the mesh.
        np.minimum(inverse_depth, np.float32(1 / min_depth_m), out=inverse_depth)
        buffer_region = inverse_depth_buffer[box_start[1] : box_end[1], box_start[0] : box_end[0]]
        is_visible = inverse_depth > buffer_region
        np.maximum(buffer_region, inverse_depth, out=buffer_region)

        face_image.putpalette(bytes(3) + face_colours[front_faces].tobytes())
        image.paste(face_image, tuple(box_start), Image.fromarray(is_visible))

    def _compute_inverse_depth(self, face_numbers: Array, planes: Array, box_start: Array, box_end: Array) -> Array:
        """Return 1 / depth for each pixel of a box, and 0 where `face_numbers` is 0.

        Within a face, 1 / depth is linear in the normalised image coordinates. Each row of `planes` has the
        coefficients (x, y, constant) of one face.
        """
        coefficients = np.vstack([np.zeros(3), planes]).astype(np.float32)
        centre_px = (self._size_px / 2).astype(np.float32)
        focal_length_px = np.float32(self._focal_length_px)
        x = (np.arange(box_start[0], box_end[0], dtype=np.float32) - centre_px[0]) / focal_length_px
        y = (np.arange(box_start[1], box_end[1], dtype=np.float32) - centre_px[1]) / focal_length_px
        return (
            coefficients[:, 0].take(face_numbers) * x
            + coefficients[:, 1].take(face_numbers) * y[:, None]
            + coefficients[:, 2].take(face_numbers)
        )
