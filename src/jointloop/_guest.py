"""Run a module of this copy of jointloop in another interpreter: `PYTHON _guest.py MODULE [ARGUMENTS]`.

That interpreter may have another version installed, and both ends of a pipe must use the same message layout.
"""

import runpy
import sys
from importlib.machinery import PathFinder
from importlib.util import module_from_spec
from pathlib import Path

if __name__ == "__main__":
    spec = PathFinder.find_spec("jointloop", [str(Path(__file__).parents[1])])
    assert spec and spec.loader  # noqa: PT018
    sys.modules["jointloop"] = module_from_spec(spec)
    spec.loader.exec_module(sys.modules["jointloop"])
    runpy.run_module(sys.argv.pop(1), run_name="__main__", alter_sys=True)
