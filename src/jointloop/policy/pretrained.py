"""The trained policies that come with the package."""

import contextlib
from pathlib import Path

from jointloop.utils import files

PRETRAINED_DIRECTORY = files.PACKAGE_DIRECTORY / "policies"
_ONNX_FIRST_BYTE = b"\x08"  # protobuf's tag of `ir_version`; no bag or CSV file starts with it


def list_pretrained_policies() -> list[str]:
    """Return the sorted names of the shipped policies."""
    return sorted(path.stem for path in PRETRAINED_DIRECTORY.glob("*.onnx"))


def is_policy_source(source: str) -> bool:
    """Return whether `source` names a policy, for commands that take either a policy or a recording."""
    path = Path(source)
    with contextlib.suppress(OSError), path.open("rb") as file:
        if file.read(1) == _ONNX_FIRST_BYTE:
            return True
    return source in list_pretrained_policies() or path.suffix.lower() == ".onnx" or (path / "policy.onnx").exists()
