"""The policy file that plays an excitation signal through the bridge."""

import numpy as np
import onnx

from jointloop.control.law import JointControlLaw
from jointloop.model.robot import Robot
from jointloop.policy.clock import make_phase_term
from jointloop.policy.exporter import export_policy
from jointloop.policy.file import Policy
from jointloop.policy.observations import Feature
from jointloop.policy.pipeline import PolicyPipeline
from jointloop.symbolic.graph import Symbol
from jointloop.sysid.excitation import RATE_HZ
from jointloop.utils.arrays import Array

_TASK_NAME = "excitation"
_CLOCK_PERIOD_STEPS = 2**22
"""This is a power of two, so that the graph's float32 phase counts steps exactly."""


def build_excitation_policy(robot: Robot, law: JointControlLaw, offsets: Array) -> Policy:
    """Return a policy whose actions are the rows of the [step, joint] `offsets`. After the last row it holds."""
    last_row = len(offsets) - 1

    def look_up_in_graph(phase: Symbol) -> Symbol:
        row = (phase * _CLOCK_PERIOD_STEPS).clip(0, last_row).apply_operator("Cast", to=onnx.TensorProto.INT64)
        table = Symbol(phase.graph, phase.graph.add_constant(offsets), 0)
        return table.apply_operator("GatherND", row, width=offsets.shape[1])

    def look_up_in_array(phase: Array) -> Array:
        return offsets[np.rint(phase[:, 0] * _CLOCK_PERIOD_STEPS).astype(int).clip(0, last_row)]

    phase_term = make_phase_term(RATE_HZ / _CLOCK_PERIOD_STEPS)
    pipeline = PolicyPipeline((Feature(phase_term),), robot, law, RATE_HZ)
    return export_policy(
        pipeline, look_up_in_graph, look_up_in_array, task=_TASK_NAME, control_hz=robot.control_hz, provenance={}
    )
