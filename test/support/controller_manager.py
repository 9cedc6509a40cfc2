"""A stand-in for ros2_control's controller manager on real rclpy, after its Jazzy sources.

A controller is a lifecycle node without lifecycle services (`controller_interface_base.cpp`). It subscribes when it is
configured. The manager reports `<controller>.state` on `/diagnostics` (`controller_manager.cpp`).
"""

from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus, KeyValue
from rclpy.lifecycle import LifecycleNode
from rclpy.node import Node
from std_srvs.srv import Trigger


class Controller(LifecycleNode):
    @property
    def state(self):
        return self._state_machine.current_state[1]

    def configure(self, message_type, topic, callback=lambda _: None):
        self.create_subscription(message_type, topic, callback, 1)
        self.trigger_configure()

    def destroy_node(self):
        """rclpy leaves the state machine's publisher, and with it the DDS participant, to the garbage collector."""
        self._state_machine.destroy_when_not_in_use()
        super().destroy_node()


class ControllerManager:
    def __init__(self, context=None, namespace=None, report_period_s=1.0, use_fqn=False):
        self._options = {"context": context, "namespace": namespace}
        self.node = Node("controller_manager", **self._options)
        self.controllers = []
        self._name = self.node.get_fully_qualified_name() if use_fqn else self.node.get_name()
        # The wheels lack the type of this service. Only its name is used.
        self.node.create_service(Trigger, "~/list_controllers", lambda _, response: response)
        self._diagnostics = self.node.create_publisher(DiagnosticArray, "/diagnostics", 1)
        self.node.create_timer(report_period_s, self._publish_report)

    def load_controller(self, name, **options):
        options |= {"enable_communication_interface": False, "automatically_declare_parameters_from_overrides": True}
        self.controllers.append(Controller(name, **self._options, **options))
        return self.controllers[-1]

    def _publish_report(self):
        values = [KeyValue(key=f"{node.get_name()}.state", value=node.state) for node in self.controllers]
        status = DiagnosticStatus(name=f"{self._name}: Controllers Activity", hardware_id="ros2_control", values=values)
        self._diagnostics.publish(DiagnosticArray(status=[status]))
