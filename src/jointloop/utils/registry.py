"""A mapping from names to lazily imported objects, which installed packages can extend through entry points."""

import pkgutil
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from jointloop.errors import InputError, join_names, lookup_name


@dataclass(frozen=True)
class RegistryEntry:
    """A registered object, described without importing it."""

    target: str
    """The object's location, as `module:attribute`."""
    summary: str
    """The one-line description that `jointloop list` prints."""


class Registry:
    """The built-in objects of one `kind`, and those that installed packages declare in `entry_point_group`.

    A plug-in never replaces a built-in object. Entry points are scanned only for a name that is not built in.
    """

    def __init__(
        self, kind: str, builtin_entries: Mapping[str, RegistryEntry], entry_point_group: str | None = None
    ) -> None:
        self.kind = kind
        self.builtin_entries = builtin_entries
        self.entry_point_group = entry_point_group

    def __contains__(self, name: object) -> bool:
        return name in self.builtin_entries or name in self._scan_entry_points()

    def list_summaries(self) -> dict[str, str]:
        """Return the summary of every name. The summary of a plug-in is its `module:attribute`."""
        summaries = {name: entry.summary for name, entry in self.builtin_entries.items()}
        for name, targets in self._scan_entry_points().items():
            summaries[name] = join_names(targets)
        return summaries

    def get_target(self, name: str) -> str:
        """Return the `module:attribute` of `name`, or raise an `InputError` that lists the valid names."""
        if name in self.builtin_entries:
            return self.builtin_entries[name].target
        builtin_targets = {builtin_name: [entry.target] for builtin_name, entry in self.builtin_entries.items()}
        targets = lookup_name(self.kind, name, builtin_targets | self._scan_entry_points())
        if len(targets) > 1:
            raise InputError(
                f"several installed packages define the {self.kind} {name!r} ({join_names(targets)}); "
                "uninstall all but one"
            )
        return targets[0]

    def load(self, name: str) -> Any:
        """Import and return the object of `name`. A plug-in that cannot be imported raises an `InputError`."""
        target = self.get_target(name)
        if name in self.builtin_entries:
            return pkgutil.resolve_name(target)
        try:
            return pkgutil.resolve_name(target)
        except Exception as error:  # importing runs the plug-in's code
            raise InputError(
                f"cannot load the {self.kind} {name!r} from {target}: {type(error).__name__}: {error}"
            ) from error

    def _scan_entry_points(self) -> dict[str, list[str]]:
        """Return the targets that installed packages declare for each name that is not built in."""
        if self.entry_point_group is None:
            return {}
        from importlib.metadata import entry_points  # imported here because it slows every command's start

        targets: dict[str, set[str]] = {}
        for entry_point in entry_points(group=self.entry_point_group):
            if entry_point.name not in self.builtin_entries:
                targets.setdefault(entry_point.name, set()).add(entry_point.value)
        return {name: sorted(values) for name, values in targets.items()}
