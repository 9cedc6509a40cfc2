"""Records a robot and fits its model, and publishes the progress and the result."""

from collections.abc import Callable
from pathlib import Path

from rclpy.node import Node
from std_msgs.msg import String
from std_srvs.srv import Trigger

from jointloop.errors import JointloopError
from jointloop.model.fit import Fit
from jointloop.nodes import ros
from jointloop.nodes.excitation_recorder import record_plan
from jointloop.sysid.fit import read_gain_settings, write_fits
from jointloop.sysid.plan import RecordingPlan
from jointloop.sysid.record_output import open_grid, reserve_recording
from jointloop.utils import outputs
from jointloop.utils.signals import StopSignals


class SysidNode:
    """Writes the recording to `OUT/bag` and the fit to `OUT/fit`. On hardware it first waits for `~/start`."""

    def __init__(self, node: Node, should_stop: Callable[[], bool]) -> None:
        self._node = node
        self._should_stop = should_stop
        self._progress_publisher = node.create_publisher(String, "~/progress", ros.LATCHED_QOS)
        self._result_publisher = node.create_publisher(String, "~/result", ros.LATCHED_QOS)
        plan = RecordingPlan.parse(ros.get_parameters(node) | {"namespace": node.get_namespace()}, "sysid_node")
        self._plan = plan.changed(out=str(Path(plan.out, "bag")))
        self._fit_directory = Path(plan.out, "fit")
        self._is_started = plan.arm or not plan.is_hardware

    def run(self) -> None:
        try:
            fit = self._record_and_fit()
        except JointloopError as error:
            self._progress_publisher.publish(String(data=f"failed: {error}"))
            raise
        if fit is None:
            return
        self._result_publisher.publish(String(data=fit.model_dump_json()))
        self._report_progress(f"done: {self._fit_directory / 'fit.json'}")
        ros.spin(self._node, self._should_stop)  # so that the result stays on its topic

    def _record_and_fit(self) -> Fit | None:
        """Return None if the recording was stopped."""
        plan = self._plan
        with (
            outputs.stage_directory(self._fit_directory) as staging_directory,
            reserve_recording(Path(plan.out), self._report_progress),
        ):
            runs = plan.build_runs()
            open_grid(plan, runs)  # refuses the output of another plan before the robot moves
            self._wait_for_start()
            if not record_plan(plan, runs, self._node, self._report_progress, self._should_stop):
                self._report_progress("stopped")
                return None
            return self._fit_recording(staging_directory)

    def _wait_for_start(self) -> None:
        self._node.create_service(Trigger, "~/start", self._on_start)
        if not self._is_started:
            service_name = f"{self._node.get_fully_qualified_name()}/start"
            self._report_progress(f"the checks pass; nothing moves until {service_name} is called")
            ros.spin(self._node, lambda: self._should_stop() or self._is_started)

    def _fit_recording(self, output_directory: Path) -> Fit:
        """If the fit fails, the recording is renamed, so that the same launch can be repeated."""
        robot = self._plan.description
        try:
            gain_settings = read_gain_settings(robot, [self._plan.out])
            return write_fits(robot, gain_settings, output_directory, on_status=self._report_progress)
        except BaseException:
            renamed_directory = outputs.rename_failed_output(Path(self._plan.out))
            self._report_progress(f"the recording is kept in {renamed_directory}, for `jointloop fit`")
            raise

    def _on_start(self, _: Trigger.Request, response: Trigger.Response) -> Trigger.Response:
        response.success = not self._is_started
        self._is_started = True
        return response

    def _report_progress(self, text: str) -> None:
        self._node.get_logger().info(text)
        self._progress_publisher.publish(String(data=text))


def run_sysid_node() -> None:
    with StopSignals() as should_stop, ros.open_node("sysid_node") as node:
        SysidNode(node, should_stop).run()


def main() -> None:
    ros.run_main(run_sysid_node)


if __name__ == "__main__":
    main()
