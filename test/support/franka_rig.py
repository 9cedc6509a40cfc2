"""Runs the independent franka-sim server on a model that is generated from a robot's description."""

import contextlib
import os
import subprocess
from pathlib import Path
from xml.etree import ElementTree

from jointloop.model.robot import load_robot
from jointloop.sim.mujoco.model import build_robot_spec

from support.helpers import SDK_PYTHON, require_sdks, wait_until

_LISTENING_SOCKET_ENTRY = "0100007F:0539 00000000:0000 0A"  # 127.0.0.1:1337, as /proc/net/tcp shows it


@contextlib.contextmanager
def run_franka_sim(robot=None, hand=False):
    """Yield the server's process once it listens. `robot` is the FR3 by default, and `hand` adds the Franka Hand."""
    require_sdks()
    model_path = Path("fr3.xml").resolve()
    log_path = Path("franka-sim.log")
    _write_model(robot or load_robot("fr3"), model_path)
    command = [SDK_PYTHON, Path(__file__).with_name("franka_server.py")]
    if hand:
        command.append("hand")
    environment = {"FR3_MJCF": str(model_path), "PATH": os.environ["PATH"], "OPENBLAS_NUM_THREADS": "1"}
    with log_path.open("w") as log_file:
        server = subprocess.Popen(command, env=environment, stdout=log_file, stderr=log_file)
    try:
        wait_until(lambda: server.poll() is not None or _LISTENING_SOCKET_ENTRY in Path("/proc/net/tcp").read_text())
        assert server.poll() is None, log_path.read_text()
        yield server
    finally:
        server.kill()
        server.wait()
        print(log_path.read_text()[-3000:])


def _write_model(robot, path):
    """Write an MJCF file without collision shapes, and with the position actuators that franka-sim expects."""
    spec = build_robot_spec(robot.changed(cancels_gravity=False))
    spec.compiler.fusestatic = False
    for geom in list(spec.geoms):
        spec.delete(geom)
    spec.compile()
    model = ElementTree.fromstring(spec.to_xml())
    actuators = ElementTree.SubElement(model, "actuator")
    for name in robot.joints:
        ElementTree.SubElement(actuators, "position", name=name, joint=name, kp="1000")
    ElementTree.ElementTree(model).write(path)
