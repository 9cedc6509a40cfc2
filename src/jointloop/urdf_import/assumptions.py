"""The log of what the importer estimated or changed, which the user must review."""

from collections import defaultdict


class AssumptionLog:
    """Messages in the order of their first occurrence, each with the joints or links that it applies to."""

    def __init__(self) -> None:
        self._names_by_message: dict[str, dict[str, None]] = defaultdict(dict)  # the values are ordered sets

    def add(self, message: str, *names: str) -> None:
        self._names_by_message[message] |= dict.fromkeys(names)

    def format_lines(self) -> list[str]:
        """Return one line per message, in the form `MESSAGE: NAME, NAME`."""
        return [
            f"{message}: {', '.join(names)}" if names else message for message, names in self._names_by_message.items()
        ]
