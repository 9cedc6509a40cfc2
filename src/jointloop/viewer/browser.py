"""The browser viewer: a 3D view of a frame source, its controls, and plots of one joint."""

import html
import time
from collections import deque
from collections.abc import Callable
from functools import partial
from queue import SimpleQueue
from typing import Any

import numpy as np
import viser

from jointloop.viewer.camera import GRID_SPACING_M, compute_camera_placement, compute_follow_offset
from jointloop.viewer.frame_source import FrameSource

_SCENE_PERIOD_S = 1 / 30
_PANEL_PERIOD_S = 0.1
_PLOT_DURATION_S = 4.0
_MAX_LAG_S = 0.1
"""A source that falls further behind real time than this does not catch up."""
_GRID_SECTION_M = 4 * GRID_SPACING_M
_SLIDER_STEP = 0.01
_MEASURED_COLOUR = "#0969da"
_TARGET_COLOUR = "#d1740f"
_POSITION, _VELOCITY, _TORQUE = range(3)
"""The rows of `ViewerFrame.state` and `ViewerFrame.targets`."""
_TRACKING_PLOT_TITLES = {_POSITION: "position, rad or m", _VELOCITY: "velocity, rad/s or m/s"}


class Viewer:
    """Displays `source` on a viser server.

    viser delivers GUI events on its own thread. They are queued, so that only the thread in `run` accesses the source.
    """

    def __init__(self, server: viser.ViserServer, source: FrameSource, title: str) -> None:
        self._server = server
        self._source = source
        self._pending_callbacks = SimpleQueue[Callable[[], Any]]()
        self._frames = deque([source.read_frame()], maxlen=max(2, round(_PLOT_DURATION_S / source.step_s)))
        self._is_paused = False
        server.gui.configure_theme(
            control_layout="fixed", control_width="large", show_logo=False, show_share_button=False
        )
        server.gui.set_panel_label(title)
        self._add_scene()
        self._add_controls()
        self._add_plots()
        self._update_scene()
        self._update_panel()

    def run(self, should_stop: Callable[[], bool]) -> None:
        """Step the source in real time, or as fast as it can if it is slower, until `should_stop` returns true."""
        next_step_time = last_scene_time = last_panel_time = time.monotonic()
        while not should_stop():
            while not self._pending_callbacks.empty():
                callback = self._pending_callbacks.get()
                callback()
            if not self._is_paused:
                self._read_frame()
            now = time.monotonic()
            if now - last_scene_time >= _SCENE_PERIOD_S:
                last_scene_time = max(last_scene_time + _SCENE_PERIOD_S, now - _SCENE_PERIOD_S)
                self._update_scene()
            if now - last_panel_time >= _PANEL_PERIOD_S:
                last_panel_time = now
                self._update_panel()
            next_step_time = max(next_step_time + self._source.step_s, now - _MAX_LAG_S)
            time.sleep(max(0.0, next_step_time - time.monotonic()))

    def _read_frame(self) -> None:
        frame = self._source.read_frame()
        is_continuous = 0 < frame.time_s - self._frames[-1].time_s < 1
        if not is_continuous:  # after a seek, the plots start anew
            self._frames.clear()
        self._frames.append(frame)

    def _add_scene(self) -> None:
        scene = self._server.scene
        visual_model = self._source.visual_model
        camera = self._server.initial_camera
        camera.look_at, camera.position = compute_camera_placement(visual_model, self._frames[-1].poses)
        camera.fov = np.radians(55)
        self._ground = scene.add_grid(
            "/ground", 20, 20, cell_size=GRID_SPACING_M, section_size=_GRID_SECTION_M, shadow_opacity=0.25
        )
        bodies = sorted({mesh.body for mesh in visual_model.meshes})
        self._body_nodes = {body: scene.add_frame(f"/body{body}", show_axes=False) for body in bodies}
        for index, mesh in enumerate(visual_model.meshes):
            red, green, blue = mesh.colour
            triangles, _ = mesh.faces
            name = f"/body{mesh.body}/mesh{index}"
            scene.add_mesh_simple(name, mesh.points, triangles, color=(red, green, blue), flat_shading=True)

    def _add_controls(self) -> None:
        gui = self._server.gui
        source = self._source
        self._status = gui.add_html("")
        self._sliders = {label: self._add_slider(label) for label in source.slider_ranges}
        if source.buttons:
            button_group = gui.add_button_group("", list(source.buttons))
            self._register_callback(button_group.on_click, lambda label: source.buttons[label]())
        if source.pausable:
            self._register_callback(gui.add_checkbox("pause", False).on_update, self._set_paused)

    def _add_slider(self, label: str) -> viser.GuiSliderHandle[float]:
        """Add a slider whose range is the source's, rounded inwards to a multiple of the slider's step."""
        low, high = self._source.slider_ranges[label]
        low = float(np.ceil(low * 100 - 1e-6) / 100)
        high = float(np.floor(high * 100 + 1e-6) / 100)
        initial_value = min(max(round(self._source.slider_values[label], 2), low), high)
        slider = self._server.gui.add_slider(label, low, high, _SLIDER_STEP, float(initial_value))
        self._register_callback(slider.on_update, partial(self._handle_slider, label))
        return slider

    def _add_plots(self) -> None:
        gui = self._server.gui
        placeholder = np.zeros(2)
        series: Any = (
            {"label": "s"},
            {"label": "measured", "stroke": _MEASURED_COLOUR},
            {"label": "target", "stroke": _TARGET_COLOUR},
        )
        style: Any = {"scales": {"x": {"time": False, "range": (-_PLOT_DURATION_S, 0.0)}}, "height": 170}
        self._joint_dropdown = gui.add_dropdown("joint", self._source.robot.joints)
        self._tracking_plot = gui.add_uplot((placeholder,) * 3, series, title="position", **style)
        self._torque_plot = gui.add_uplot((placeholder,) * 2, series[:2], title="torque, N m", **style)

    def _register_callback(self, register_handler: Callable[[Any], Any], callback: Callable[[Any], Any]) -> None:
        """Queue a call of `callback` with the widget's value whenever a user changes the widget."""

        async def handle_event(event: Any) -> None:
            if event.client:  # an event without a client comes from `_update_panel`
                self._pending_callbacks.put(partial(callback, event.target.value))

        register_handler(handle_event)

    def _set_paused(self, is_paused: bool) -> None:
        self._is_paused = is_paused

    def _handle_slider(self, label: str, value: float) -> None:
        if np.isfinite(value):
            self._source.set_slider(label, value)
        if self._is_paused:  # one step makes the slider's effect visible
            self._read_frame()

    def _update_scene(self) -> None:
        """Update the body poses. A floating base stays above the origin, and the ground grid moves instead."""
        poses = self._frames[-1].poses
        follow_offset = compute_follow_offset(self._source.visual_model, poses)
        with self._server.atomic():
            self._ground.position = -(follow_offset % _GRID_SECTION_M)
            for body, node in self._body_nodes.items():
                is_world_body = body == 0
                node.position = poses[body, :3] if is_world_body else poses[body, :3] - follow_offset
                node.wxyz = poses[body, 3:]

    def _update_panel(self) -> None:
        status = html.escape(self._frames[-1].status)
        self._status.content = f'<p id="status" style="margin: 0.4em 0.8em">{status}</p>'
        for label, slider in self._sliders.items():
            value = self._source.slider_values[label]
            # A pending callback may hold a newer value from the user, which must not be overwritten.
            if abs(slider.value - value) > 2 * _SLIDER_STEP and self._pending_callbacks.empty():
                slider.value = round(value, 2)  # type: ignore[misc]
        self._update_plots()

    def _update_plots(self) -> None:
        """Plot the selected joint's torque, and its position or, under velocity control, its velocity."""
        joint_index = self._source.robot.joints.index(self._joint_dropdown.value)
        time_s = np.array([frame.time_s for frame in self._frames]) - self._frames[-1].time_s
        state = np.array([frame.state[:, joint_index] for frame in self._frames]).T
        targets = np.array([frame.targets[:, joint_index] for frame in self._frames]).T

        is_commanded = np.nan_to_num(targets).any(1)  # a row is zero if the joint control law does not use it
        row = _VELOCITY if is_commanded[_VELOCITY] and not is_commanded[_POSITION] else _POSITION
        is_torque_controlled = is_commanded[_TORQUE] and not is_commanded[row]
        plotted_target = np.full_like(time_s, np.nan) if is_torque_controlled else targets[row]
        self._tracking_plot.title = _TRACKING_PLOT_TITLES[row]
        self._tracking_plot.data = (time_s, state[row], plotted_target)
        self._torque_plot.data = (time_s, state[_TORQUE])
