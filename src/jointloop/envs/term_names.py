"""The names by which `config.yaml`, checkpoints, `--reward`, the curves and the metrics identify a term."""

import functools
import itertools
from collections.abc import Callable, Collection, Iterable
from typing import Any

RESERVED_METRIC_NAMES = frozenset({
    "best_return", "collisions", "falls", "falls_per_minute", "features", "privileged", "return", "reward", "score",
    "seconds", "standing_falls", "std", "steps", "success", "terminated", "top_speed_share", "truncated",
})  # fmt: skip
"""The keys of the built-in metrics, the curves and an environment's `info`, which a task's metric would overwrite."""

_NAME_ATTRIBUTE = "term_name"


def named_term[F: Callable[..., Any]](name: str) -> Callable[[F], F]:
    """Return a decorator that declares a function's term name, so that renaming the function changes no stored file."""

    def set_name(function: F) -> F:
        setattr(function, _NAME_ATTRIBUTE, name)
        return function

    return set_name


def get_term_name(term: Callable[..., Any]) -> str:
    """Return the declared name of a term, or else the name of its function or of its class."""
    for attribute in (_NAME_ATTRIBUTE, "__name__"):
        if hasattr(term, attribute):
            return str(getattr(term, attribute))
    if isinstance(term, functools.partial):
        return get_term_name(term.func)
    return type(term).__name__


def assign_unique_names(terms: Iterable[Callable[..., Any]], reserved_names: Collection[str] = ()) -> list[str]:
    """Return a name for each of `terms`. A term that is listed twice gets one name.

    Of several terms with one name the last keeps it, and the others get the suffixes `_1`, `_2` and so on. A name in
    `reserved_names` always gets a suffix.
    """
    terms = list(terms)
    owners = {get_term_name(term): term for term in terms}
    used_names = {*owners, *reserved_names}
    names_by_id: dict[int, str] = {}  # by id, since a callable need not be hashable
    for term in terms:
        if id(term) in names_by_id:
            continue
        name = get_term_name(term)
        if owners[name] is not term or name in reserved_names:
            candidates = [f"{name}_{number}" for number in range(1, len(used_names) + 1)]
            name = next(itertools.filterfalse(used_names.__contains__, candidates))
            used_names.add(name)
        names_by_id[id(term)] = name
    return [names_by_id[id(term)] for term in terms]
