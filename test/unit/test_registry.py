"""The registry of built-in objects and plug-ins, with real distribution metadata on the import path."""

import math

import pytest

from jointloop.errors import InputError
from jointloop.utils.registry import Registry, RegistryEntry

REGISTRY = Registry("function", {"root": RegistryEntry("math:sqrt", "the square root")}, "jointloop.test_functions")


@pytest.fixture
def install_entry_points(tmp_path, monkeypatch):
    def install(package_name, **targets):
        directory = tmp_path / package_name / f"{package_name}-1.0.dist-info"
        directory.mkdir(parents=True)
        (directory / "METADATA").write_text(f"Name: {package_name}\nVersion: 1.0\n")
        lines = [f"{name} = {target}" for name, target in targets.items()]
        (directory / "entry_points.txt").write_text("\n".join([f"[{REGISTRY.entry_point_group}]", *lines]))
        monkeypatch.syspath_prepend(directory.parent)

    return install


def test_a_plugin_is_listed_and_loaded_but_never_replaces_a_builtin(install_entry_points):
    install_entry_points("first", sine="math:sin", root="math:cbrt")
    assert REGISTRY.list_summaries() == {"root": "the square root", "sine": "math:sin"}
    assert (REGISTRY.load("sine"), REGISTRY.load("root")) == (math.sin, math.sqrt)


def test_an_unknown_name_is_refused_with_the_valid_names(install_entry_points):
    install_entry_points("first", sine="math:sin")
    assert "math:cos" not in REGISTRY
    with pytest.raises(InputError, match="unknown function 'math:cos'; choose from root, sine"):
        REGISTRY.load("math:cos")


def test_a_name_that_two_packages_define_is_refused(install_entry_points):
    install_entry_points("first", wave="math:sin")
    install_entry_points("second", wave="math:cos")
    with pytest.raises(InputError, match=r"several installed packages .* \(math:cos, math:sin\)"):
        REGISTRY.load("wave")


def test_a_broken_plugin_is_named_and_leaves_the_others_usable(install_entry_points):
    install_entry_points("first", broken="math:missing", sine="math:sin")
    with pytest.raises(InputError, match="cannot load the function 'broken' from math:missing: AttributeError"):
        REGISTRY.load("broken")
    assert REGISTRY.load("sine") is math.sin
