"""A script for the SDK's interpreter that runs franka-sim on loopback, with its communication and motion checks."""

import contextlib
import os
import sys

from franka_sim.franka_sim_server import FrankaSimServer

# Its physics skips late steps while its clock advances, and a real arm is never delayed by the nodes.
with contextlib.suppress(PermissionError):
    os.sched_setscheduler(0, os.SCHED_FIFO, os.sched_param(70))

FrankaSimServer(
    host="127.0.0.1",
    enable_gripper="hand" in sys.argv,
    gripper_object_width=0.04,
    enforce_comm_constraints=True,
    enforce_motion_limits=True,
).start()
