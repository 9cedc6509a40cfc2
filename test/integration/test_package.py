"""The package outside the checkout: built by colcon, and installed from a wheel and from a Git URL."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from support.helpers import ROOT, require_dependency


def run_command(*command, **options):
    """Run `command`, assert that it succeeds, and return its standard output."""
    result = subprocess.run([str(argument) for argument in command], capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@pytest.fixture
def checkout():
    """Return a new repository in a colcon workspace, with every file of this checkout that Git does not ignore."""
    require_dependency("a git checkout", present=(ROOT / ".git").exists())
    directory = Path("src/jointloop").resolve()
    for name in run_command("git", "-C", ROOT, "ls-files", "--cached", "--others", "--exclude-standard").splitlines():
        if os.path.lexists(ROOT / name):  # the index also lists deleted files
            (directory / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, directory / name, follow_symlinks=False)
    for arguments in ("init", "add --all", "-c user.name=test -c user.email=test@invalid commit --message=test"):
        run_command("git", "-C", directory, *arguments.split())
    return directory


def run_installed_json(prefix, *arguments):
    """Run the `jointloop` that is installed under `prefix` with `--json`, and return the parsed output."""
    site_directory = next(prefix.rglob("jointloop/__init__.py")).parents[1]
    environment = os.environ | {"PYTHONPATH": str(site_directory)}
    imported_path = run_command(sys.executable, "-c", "import jointloop; print(jointloop.__file__)", env=environment)
    assert str(site_directory) in imported_path
    return json.loads(run_command(sys.executable, "-m", "jointloop", *arguments, "--json", env=environment))


def assert_ament_package(prefix):
    assert (prefix / "share/ament_index/resource_index/packages/jointloop").exists()
    assert (prefix / "share/jointloop/launch/deploy.launch.py").exists()
    assert os.access(prefix / "lib/jointloop/bridge_node", os.X_OK)


def build_wheel(checkout):
    """Build an sdist and then a wheel from it, and return the wheel's path."""
    run_command(sys.executable, "-m", "build", "--no-isolation", "--outdir", "dist", checkout)
    return next(Path("dist").glob("*.whl"))


@pytest.mark.usefixtures("checkout")
def test_colcon_builds_an_ament_package():
    require_dependency("colcon_ros")
    run_command(sys.executable, "-m", "colcon", "build")
    assert_ament_package(Path("install/jointloop"))
    assert run_installed_json(Path("install").resolve(), "inspect", "go1-walk")["robot"] == "go1"


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_installed_package_trains_and_evaluates(checkout, source):
    requirement = build_wheel(checkout) if source == "wheel" else f"git+file://{checkout}"
    prefix = Path("prefix").resolve()
    options = ("--no-index", "--no-deps", "--no-build-isolation", "--ignore-installed", "--prefix", prefix)
    run_command(sys.executable, "-m", "pip", "install", *options, requirement)
    shutil.rmtree(checkout)

    assert_ament_package(prefix)
    assert run_installed_json(prefix, "train", "go1-walk", "--out", "run", "--steps", 3072)["steps"] == 3072
    assert Path("run/report.html").exists()  # it needs the templates, which are package data
    assert 0 <= run_installed_json(prefix, "eval", "run", "--episodes", 2, "--seconds", 2)["falls"] <= 1
    metrics = run_installed_json(prefix, "eval", "go1-walk", "--episodes", 2, "--seconds", 2)
    assert metrics["falls"] == 0
    assert metrics["speed_error"] < 0.2
