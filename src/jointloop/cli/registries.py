"""`jointloop list`."""

from jointloop.cli.options import JsonOption
from jointloop.cli.terminal import print_result

_NAME_COLUMN_WIDTH = 25
_TITLES_BY_KEY = {"action_spaces": "action spaces", "learners": "algorithms", "policies": "pretrained policies"}


def list_names(as_json: JsonOption = False) -> None:
    """List the robots, tasks, action spaces, algorithms, simulators, drivers, studies and pretrained policies.

    The list includes what installed plug-ins provide.
    """
    from jointloop.control.registry import ACTION_SPACES
    from jointloop.drivers.registry import DRIVERS
    from jointloop.learn.registry import ALGORITHMS
    from jointloop.model.registry import ROBOTS
    from jointloop.policy.pretrained import list_pretrained_policies
    from jointloop.sim.registry import SIMULATORS
    from jointloop.studies.registry import STUDIES
    from jointloop.tasks.registry import TASKS

    summaries_by_group = {
        "robots": ROBOTS,
        "tasks": TASKS.list_summaries(),
        "action_spaces": {name: space.summary for name, space in ACTION_SPACES.items()},
        "learners": ALGORITHMS.list_summaries(),
        "simulators": SIMULATORS.list_summaries(),
        "drivers": DRIVERS.list_summaries(),
        "studies": STUDIES.list_summaries(),
        "policies": dict.fromkeys(list_pretrained_policies(), "included in the package"),
    }
    if as_json:
        print_result({key: list(summaries) for key, summaries in summaries_by_group.items()}, as_json)
        return
    for key, summaries in summaries_by_group.items():
        print(_TITLES_BY_KEY.get(key, key))
        for name, summary in summaries.items():
            print(f"  {name:{_NAME_COLUMN_WIDTH - 1}} {summary}")
