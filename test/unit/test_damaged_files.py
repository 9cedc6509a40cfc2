"""Every file reader raises `InputError` for a file that is truncated, corrupted, of another type or too large."""

import os
import shutil
from pathlib import Path

import numpy as np
import pytest

from jointloop import api
from jointloop.learn.checkpoint import load_checkpoint
from jointloop.recording.loader import read_recordings
from jointloop.viewer.bag_source import BagSource

from support.helpers import ROOT
from support.plants import write_csv

STORED_DIRECTORY = ROOT / "test/data/format1"
BAG_FILE = next(STORED_DIRECTORY.glob("bag/*.mcap")).relative_to(STORED_DIRECTORY)
ROBOT = api.load_robot(STORED_DIRECTORY / "robot.yaml")
READERS = {
    "robot.yaml": api.load_robot,
    "pendulum.urdf": api.propose,
    "fit.json": api.load_fit,
    "policy.onnx": api.load_policy,
    "checkpoint.npz": lambda _: load_checkpoint(Path()),
    "table.csv": lambda path: read_recordings(path, ROBOT.joints),
    str(BAG_FILE): lambda _: BagSource(ROBOT, Path("bag")),
}


@pytest.fixture(params=READERS)
def path(request):
    """The path of one valid file, in a working directory that has a valid file for every reader."""
    shutil.copytree(STORED_DIRECTORY, ".", dirs_exist_ok=True)
    Path("robot.yaml").write_text(Path("robot.yaml").read_text().replace("../../..", str(ROOT)))
    shutil.copy(ROOT / "examples/pendulum.urdf", ".")
    q = np.tile(ROBOT.default_pose, (300, 1))
    write_csv(Path("table.csv"), ROBOT.joints, np.arange(300) / 100, position=q, target=q)
    assert READERS[request.param](request.param)
    return Path(request.param)


def is_content_refused(path, content):
    """Write `content` to `path` and read it. Any exception other than `InputError` fails the test."""
    path.write_bytes(content)
    try:
        READERS[str(path)](str(path))
    except api.InputError:
        return True
    return False


def test_truncated_file_is_refused(path):
    """YAML and CSV have no end marker, so a truncation between two values may leave a valid file."""
    content = path.read_bytes()
    sizes = np.linspace(0, 0.95 * len(content), 20, dtype=int)
    refused_fraction = np.mean([is_content_refused(path, content[:size]) for size in sizes])
    assert refused_fraction >= (0.5 if path.suffix in (".yaml", ".csv") else 1)


def test_corrupted_file_raises_only_input_error(path):
    content = path.read_bytes()
    generator = np.random.default_rng(0)
    refusals = [
        is_content_refused(path, content[:offset] + generator.bytes(8) + content[offset + 8 :])
        for offset in generator.integers(len(content), size=25)
    ]
    assert any(refusals)


def test_file_of_another_type_or_with_deep_nesting_is_refused(path):
    other_files = [Path(name).read_bytes() for name in READERS if name != str(path)]
    deeply_nested = b"[" * 100_000, b"<robot>" + b"<a>" * 100_000 + b"</a>" * 100_000 + b"</robot>"
    assert all(is_content_refused(path, content) for content in (*other_files, *deeply_nested))


def test_oversized_file_is_refused_without_being_read(path):
    os.truncate(path, 0)
    os.truncate(path, 2**40)  # a sparse file
    with pytest.raises(api.InputError):
        READERS[str(path)](str(path))
    path.unlink()
