"""The index of a grid, which is a directory with one bag for each gain setting."""

from pathlib import Path
from typing import Any, Literal

from jointloop.utils import files
from jointloop.utils.config import FrozenConfig

GRID_FILE_NAME = "grid.json"


class Grid(FrozenConfig):
    """The content of `GRID_FILE_NAME`. The field names are its keys."""

    format: Literal[1] = 1
    plan: dict[str, Any]
    """The values that must be equal for `record` to resume this grid."""
    bags: tuple[str, ...]
    """The name of each setting's subdirectory."""
    done: tuple[str, ...] = ()
    """The entries of `bags` that were recorded completely."""

    def save(self, directory: Path) -> None:
        files.write_bytes(directory / GRID_FILE_NAME, self.model_dump_json(indent=1).encode())


def load_grid(directory: Path) -> Grid | None:
    """Return the index in `directory`, or None if it is not a grid."""
    path = directory / GRID_FILE_NAME
    return Grid.parse(files.read_text(path, limit_mb=8), path) if path.exists() else None
