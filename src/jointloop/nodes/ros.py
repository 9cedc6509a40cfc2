"""What all nodes share: creation, QoS profiles, parameters and spinning."""

import contextlib
import gc
import os
import sys
import threading
from collections.abc import Callable, Collection, Iterator
from pathlib import Path
from typing import Any

import rclpy
from rclpy.clock import Clock, ClockType
from rclpy.executors import SingleThreadedExecutor
from rclpy.impl.implementation_singleton import rclpy_implementation
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy
from rclpy.signals import SignalHandlerOptions
from rclpy.utilities import get_rmw_implementation_identifier

from jointloop.bringup.middleware import configure_participant
from jointloop.bringup.participants import mark_own_participant
from jointloop.errors import JointloopError, exit_on_error
from jointloop.nodes.executor import RateLimitedExecutor
from jointloop.utils.scheduling import get_thread_ids, set_realtime_priority

BEST_EFFORT_QOS = QoSProfile(depth=10, reliability=ReliabilityPolicy.BEST_EFFORT)
"""For subscriptions. It matches every publisher and never blocks one."""
LATEST_ONLY_QOS = QoSProfile(depth=1, reliability=ReliabilityPolicy.BEST_EFFORT)
LATCHED_QOS = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
DEFAULT_ROS_ARGUMENTS = ["--ros-args", "--disable-external-lib-logs"]
"""The arguments for a node in a process whose own command line is not meant for ROS."""
NODE_PRIORITY = 50
"""The real-time priority of a node's threads, which is below that of the control loop."""
STEADY_CLOCK = Clock(clock_type=ClockType.STEADY_TIME)
"""The clock for timers. The default is the system clock, and a backward step of it would suspend them."""
SAMPLE_TOPICS = ("joint_states", "imu", "base_velocity")
"""The topics on which the bridge publishes a sample for the policy node."""
CONTROL_TOPICS = (*SAMPLE_TOPICS, "actions")
"""The topics of the control loop between the bridge and the policy node."""
SPIN_TIMEOUT_S = 0.02
_WAKE_PERIOD_S = 0.1
_BUILT_IN_PARAMETERS = ("use_sim_time", "start_type_description_service")


@contextlib.contextmanager
def open_node(
    name: str,
    namespace: str | None = None,
    arguments: list[str] | None = None,
    is_realtime: bool = False,
    owns_process: bool = True,
) -> Iterator[Node]:
    """Yield a node in a ROS context of its own.

    rclpy's signal handlers are not installed, since they would end the node while the robot still moves.
    With `is_realtime`, the middleware's threads, through which all messages pass, get real-time priority, and each of
    the `CONTROL_TOPICS` is received on a socket of its own.
    Clear `owns_process` in a process that may have other ROS nodes, such as a user's program.
    """
    context = rclpy.Context()
    existing_thread_ids = get_thread_ids()
    isolated_topics = []
    if is_realtime:
        prefix = _get_namespace(namespace, arguments).rstrip("/")
        isolated_topics = [f"{prefix}/{topic}" for topic in CONTROL_TOPICS]

    with configure_participant(get_rmw_implementation_identifier(), owns_process, isolated_topics) as has_own_profile:
        rclpy.init(args=arguments, context=context, signal_handler_options=SignalHandlerOptions.NO)
        node = _create_node(name, namespace, context)
    if is_realtime:
        for thread_id in get_thread_ids() - existing_thread_ids:
            set_realtime_priority(NODE_PRIORITY, thread_id)

    try:
        with mark_own_participant() if has_own_profile else contextlib.nullcontext():
            yield node
    finally:
        if is_realtime:  # the interpreter's exit would occupy a core for tens of milliseconds while the robot moves
            os.sched_setscheduler(0, os.SCHED_OTHER | os.SCHED_RESET_ON_FORK, os.sched_param(0))
        node.destroy_node()
        context.shutdown()


def get_parameters(node: Node) -> dict[str, Any]:
    """Return the parameters that `node` was started with, without those that rclpy declares itself."""
    parameters = node.get_parameters_by_prefix("")
    return {name: parameter.value for name, parameter in parameters.items() if name not in _BUILT_IN_PARAMETERS}


def spin(
    node: Node,
    is_done: Callable[[], bool],
    timeout_s: float = SPIN_TIMEOUT_S,
    control_topics: Collection[str] | None = None,
) -> None:
    """Execute the node's callbacks until `is_done()`, which is called after each of them and every `timeout_s`.

    With `control_topics`, all other subscriptions and all services are rate-limited, so that no flood can delay these.
    """
    if control_topics is None:
        executor = SingleThreadedExecutor(context=node.context)
    else:
        executor = RateLimitedExecutor(node.context, control_topics)
    executor.add_node(node)
    _prioritize_receiving_threads()
    gc.freeze()  # a full collection of all imported objects would stall the node for tens of milliseconds
    try:
        with _wake_periodically(executor):
            while not is_done():
                executor.spin_once(timeout_sec=timeout_s)
    finally:
        executor.shutdown()


def run_main(main: Callable[[], None]) -> None:
    """Run a node's `main`, and turn its errors into one message and an exit status."""
    with exit_on_error():
        main()


def _create_node(name: str, namespace: str | None, context: rclpy.Context) -> Node:
    try:
        return Node(
            name,
            context=context,
            namespace=namespace,
            start_parameter_services=False,  # parameters are read once, at start-up
            automatically_declare_parameters_from_overrides=True,
        )
    except rclpy_implementation.RCLError as error:
        context.shutdown()
        raise JointloopError(f"the middleware could not create the node {name}: {error}") from error


def _get_namespace(namespace: str | None, arguments: list[str] | None) -> str:
    """Return the namespace that a node will have. rcl resolves it only when the node is created."""
    for argument in sys.argv if arguments is None else arguments:
        _, is_rule, remapped_namespace = argument.partition("__ns:=")
        if is_rule:
            return remapped_namespace
    return namespace or ""


def _prioritize_receiving_threads() -> None:
    """If this thread has real-time priority, give a higher one to Fast DDS's receiving threads that have none.

    The thread of a subscription with a socket of its own starts only with that subscription.
    """
    priority = os.sched_getparam(0).sched_priority
    if not priority:
        return
    for thread_id in get_thread_ids():
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):  # the thread has ended
            is_receiving = Path(f"/proc/self/task/{thread_id}/comm").read_text().startswith("dds.udp")
            if is_receiving and not os.sched_getparam(thread_id).sched_priority:
                set_realtime_priority(priority + 1, thread_id)


@contextlib.contextmanager
def _wake_periodically(executor: SingleThreadedExecutor) -> Iterator[None]:
    """Some builds of Fast DDS time a wait on the system clock, so a backward step extends the wait by its size."""
    is_finished = threading.Event()

    def wake_until_finished() -> None:
        while not is_finished.wait(_WAKE_PERIOD_S):
            executor.wake()

    thread = threading.Thread(target=wake_until_finished, daemon=True)
    thread.start()
    try:
        yield
    finally:
        is_finished.set()
        thread.join()
