"""The arguments and options that several commands share, and the parsing of their values."""

from typing import Annotated, Literal

from typer import Argument, Option

from jointloop.drivers.registry import DRIVERS
from jointloop.errors import InputError
from jointloop.sim.registry import DEFAULT_SIMULATOR, SIMULATORS
from jointloop.utils.registry import Registry

TASK_FORMS_HELP = "a name from `jointloop list`, or your own task as FILE.py, FILE.py:NAME or module:NAME"


def describe_registry_choices(registry: Registry) -> str:
    """Return the help text for a name from a registry. Plug-ins are not scanned, which would slow every start-up."""
    return f"{', '.join(registry.builtin_entries)}, or an installed plug-in (see `jointloop list`)"


SIMULATOR_CHOICES_HELP = describe_registry_choices(SIMULATORS)

JsonOption = Annotated[bool, Option("--json", help="Print the result as one JSON object.")]
SeedOption = Annotated[int, Option("--seed", min=0, help="The random seed.")]
PolicyArgument = Annotated[
    str, Argument(metavar="POLICY", help="A policy file, a run directory, or the name of a pretrained policy.")
]
TaskOption = Annotated[
    str | None,
    Option(
        "--task",
        metavar="TASK",
        help=f"The task, if the policy's is not installed or you want another: {TASK_FORMS_HELP}.",
    ),
]
SimulatorOption = Annotated[
    str | None,
    Option(
        "--sim", metavar="SIMULATOR", help=f"The simulator: {SIMULATOR_CHOICES_HELP}. Default: {DEFAULT_SIMULATOR}."
    ),
]
DriverOption = Annotated[
    str, Option("--driver", metavar="DRIVER", help=f"The driver: {describe_registry_choices(DRIVERS)}.")
]
AddressOption = Annotated[
    str,
    Option("--address", help="The driver's address: the robot's IP address, or the YAML file of the topics driver."),
]
ArmOption = Annotated[
    bool, Option("--arm", help="Move the robot as soon as the checks pass. A simulated robot always moves.")
]
NamespaceOption = Annotated[str, Option("--namespace", help="The ROS namespace of the nodes.")]
StateTopicOption = Annotated[str | None, Option("--state-topic", help="The bag's topic with the measured JointState.")]
TargetTopicOption = Annotated[str | None, Option("--target-topic", help="The bag's topic with the joint targets.")]
TimeSourceOption = Annotated[
    Literal["header", "receive"] | None,
    Option("--time-source", help="The timestamps to use. Default: the header stamps, if they come from one clock."),
]


def parse_numbers(option_name: str, text: str | None) -> tuple[float, ...] | None:
    """Parse the comma-separated value of an option. An option that was not given stays None."""
    if text is None:
        return None
    try:
        return tuple(float(item) for item in text.split(","))
    except ValueError:
        raise InputError(f"{option_name} takes numbers separated by commas, not {text!r}") from None
