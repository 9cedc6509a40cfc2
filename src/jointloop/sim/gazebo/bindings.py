"""Access to Gazebo's Python modules, under the names of Gazebo 10 or Harmonic, and to its `gz` command."""

import functools
import os
import shutil
import subprocess
import sys
import tempfile
from importlib import import_module
from importlib.util import find_spec
from types import SimpleNamespace

from jointloop.errors import InputError

_MODULE_NAMES_BY_RELEASE = (
    {"math": "gz.math", "sim": "gz.sim"},  # Gazebo 10
    {"math": "gz.math7", "sim": "gz.sim8"},  # Harmonic
)


def find_release() -> dict[str, str]:
    """Return the names of the installed release's `math` and `sim` modules, or raise an `InputError`."""
    if find_spec("gz"):
        for module_names in _MODULE_NAMES_BY_RELEASE:
            if all(map(find_spec, module_names.values())):
                return module_names
    raise InputError("this needs the Python bindings of Gazebo 10 or Harmonic; docs/install.md says how to get them")


def import_modules() -> SimpleNamespace:
    """Return the installed release's modules as the attributes `math` and `sim`."""
    return SimpleNamespace(**{key: import_module(name) for key, name in find_release().items()})


@functools.lru_cache(8)
def convert_urdf_to_sdf(urdf: str) -> subprocess.CompletedProcess[str]:
    """Run `gz sdf` on the text `urdf`. The result's `stdout` is the SDF text."""
    find_release()
    environment = os.environ | {"PATH": os.pathsep.join([os.path.dirname(sys.executable), *os.get_exec_path()])}
    if not shutil.which("gz", path=environment["PATH"]):
        raise InputError("this needs Gazebo's `gz` command on the PATH; docs/install.md says how to get it")
    with tempfile.NamedTemporaryFile("w", suffix=".urdf", encoding="utf-8") as file:
        print(urdf, file=file, flush=True)
        return subprocess.run(["gz", "sdf", "--print", file.name], capture_output=True, text=True, env=environment)


def get_private_transport_environment() -> dict[str, str]:
    """Return the environment variables that keep a server on loopback, in a partition apart from the user's."""
    return {"GZ_IP": "127.0.0.1", "GZ_RELAY": "", "GZ_PARTITION": f"jointloop_{os.getpid()}"}
