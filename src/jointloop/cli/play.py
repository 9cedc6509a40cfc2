"""`jointloop play`."""

import contextlib
import math
import sys
import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from jointloop.cli.options import JsonOption, SeedOption, StateTopicOption, TargetTopicOption, TaskOption, parse_numbers
from jointloop.cli.terminal import print_result, print_status
from jointloop.errors import InputError
from jointloop.utils.signals import StopSignals

if TYPE_CHECKING:
    from jointloop.model.robot import Robot
    from jointloop.viewer.frame_source import FrameSource


def play_policy(
    policy_source: Annotated[
        str, Argument(metavar="POLICY", help="A policy. With --bag or --follow, it may be a robot instead.")
    ],
    bag: Annotated[Path | None, Option(help="Replay this bag.")] = None,
    follow: Annotated[bool, Option("--follow", help="View a running deployment. Nothing is published to it.")] = False,
    namespace: Annotated[str, Option(help="The ROS namespace of the deployment that --follow views.")] = "",
    video_path: Annotated[
        Path | None, Option("--video", help="Write this .mp4 or .gif file instead of opening the viewer.")
    ] = None,
    duration_s: Annotated[
        float | None, Option("--seconds", help="The video's duration, or the time after which the viewer closes.")
    ] = None,
    command: Annotated[str | None, Option(metavar="VX,VY,YAW", help="The initial command, one value per axis.")] = None,
    goal: Annotated[str | None, Option(help="The initial goal, as joint positions or x,y,z.")] = None,
    task_argument: TaskOption = None,
    state_topic: StateTopicOption = None,
    target_topic: TargetTopicOption = None,
    port: Annotated[
        int, Option(min=1024, max=64000, help="The port on 127.0.0.1. If it is in use, the next free one is taken.")
    ] = 8080,
    browser: Annotated[bool, Option(help="Open the viewer in the default browser, when run from a terminal.")] = True,
    seed: SeedOption = 0,
    as_json: JsonOption = False,
) -> None:
    """View and control a simulated policy in the browser, view a deployment, replay a bag, or export a video."""
    from jointloop.utils.outputs import reserve_file
    from jointloop.viewer.video import check_video_options, write_video

    if follow and (bag or video_path):
        raise InputError("--follow takes neither --bag nor --video; for a video, record with `deploy --bag` first")
    if (follow or bag) and (command or goal or task_argument):
        raise InputError("--command, --goal and --task are for a simulation, not for --bag or --follow")

    with contextlib.ExitStack() as stack:
        if video_path:
            check_video_options(video_path, duration_s)
            stack.enter_context(reserve_file(video_path))

        source: FrameSource
        if follow:
            from jointloop.nodes.viewer_subscriber import ViewerSubscriber

            source = ViewerSubscriber(_load_robot_argument(policy_source), namespace)
        elif bag:
            from jointloop.viewer.bag_source import BagSource

            source = BagSource(_load_robot_argument(policy_source), bag, state_topic, target_topic)
        else:
            source = _make_simulation_source(policy_source, task_argument, command, goal, seed)
        stack.callback(source.close)

        if video_path:
            frame_count = write_video(source, video_path, duration_s)
            print_result({"video": str(video_path), "frames": frame_count}, as_json)
        else:
            opens_browser = browser and sys.stderr.isatty()
            _serve_viewer(source, policy_source, port, duration_s or math.inf, opens_browser, as_json)


def _load_robot_argument(argument: str) -> "Robot":
    """Load the robot that `argument` names, or the robot of the policy that it names."""
    from jointloop.model.robot import load_robot
    from jointloop.policy.file import load_policy
    from jointloop.policy.pretrained import is_policy_source

    return load_policy(argument).robot if is_policy_source(argument) else load_robot(argument)


def _make_simulation_source(
    policy_source: str, task_argument: str | None, command: str | None, goal: str | None, seed: int
) -> "FrameSource":
    from jointloop.evaluation.runtime import get_policy_task
    from jointloop.policy.file import load_policy
    from jointloop.viewer.simulation_source import SimulationSource

    initial_command = parse_numbers("--command", command) or ()
    initial_goal = parse_numbers("--goal", goal) or ()
    policy = load_policy(policy_source)
    return SimulationSource(policy, get_policy_task(policy, task_argument), initial_command, initial_goal, seed)


def _serve_viewer(
    source: "FrameSource", title: str, port: int, duration_s: float, opens_browser: bool, as_json: bool
) -> None:
    """Print the viewer's URL, and run the viewer until a stop signal or the end of `duration_s`."""
    import webbrowser

    from jointloop.viewer.browser import Viewer
    from jointloop.viewer.server import HOST, open_server

    with StopSignals() as should_stop, open_server(port) as server:
        viewer = Viewer(server, source, title)
        url = f"http://{HOST}:{server.get_port()}"
        print_result({"url": url}, as_json)
        print(end="", flush=True)  # unlike `sys.stdout.flush()`, this works with descriptor 1 closed
        print_status("Ctrl-C closes the viewer")
        if opens_browser:
            webbrowser.open(url)
        deadline = time.monotonic() + duration_s
        viewer.run(lambda: should_stop() or time.monotonic() > deadline)
