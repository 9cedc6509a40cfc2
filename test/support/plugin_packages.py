"""Makes a plug-in visible through an entry point, as an installed package would."""

import importlib
import os
import re
import sys
from pathlib import Path

from support.helpers import ROOT

_MODULE_NAME = "jointloop_test_plugin"


def read_documented_example(page):
    """Return the first Python code block of `docs/extend/<page>.md`."""
    return re.search(r"```python\n(.*?)```", (ROOT / f"docs/extend/{page}.md").read_text(), re.DOTALL)[1]


def install_plugin(monkeypatch, group, name, source, class_name):
    """Register `class_name` of the module text `source` as `name` in `group`, for this process and its children."""
    directory = Path("site-packages").resolve()
    metadata_directory = directory / f"{_MODULE_NAME}-1.0.dist-info"
    metadata_directory.mkdir(parents=True)
    (metadata_directory / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {_MODULE_NAME}\nVersion: 1.0\n")
    (metadata_directory / "entry_points.txt").write_text(f"[{group}]\n{name} = {_MODULE_NAME}:{class_name}\n")
    (directory / f"{_MODULE_NAME}.py").write_text(source)
    monkeypatch.syspath_prepend(directory)
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join(filter(None, [str(directory), os.environ.get("PYTHONPATH")])))
    sys.modules.pop(_MODULE_NAME, None)  # that of an earlier test
    importlib.invalidate_caches()


def replace_once(source, old_text, new_text):
    """Return `source` with a mistake inserted in place of `old_text`, which must occur exactly once."""
    assert source.count(old_text) == 1
    return source.replace(old_text, new_text)
