"""`jointloop.api` against its reference page, and against what the built-in tasks need of it."""

import ast
import re
from dataclasses import fields

import pytest

from jointloop import api

from support.helpers import ROOT

REFERENCE = (ROOT / "docs/reference/api.md").read_text()
DOCUMENTED_NAMES = set(re.findall(r"`(\w+)", REFERENCE))
TASK_MODULES = sorted((ROOT / "src/jointloop/tasks").glob("*/*.py"))


def test_every_public_name_can_be_imported_and_is_documented():
    assert all(getattr(api, name) is not None for name in api.__all__)
    assert set(api.__all__) - DOCUMENTED_NAMES == set()


@pytest.mark.parametrize("data_class", [api.Task, api.Step, api.State])
def test_every_public_field_is_documented(data_class):
    field_names = {field.name for field in fields(data_class) if not field.name.startswith("_")}
    assert field_names - DOCUMENTED_NAMES == set()


def test_every_field_of_the_domain_randomisation_is_documented():
    assert set(api.Randomisation.model_fields) - DOCUMENTED_NAMES == set()


def test_the_builtin_tasks_use_only_public_names():
    public_modules = {api.ops.__name__, api.clock.__name__, "jointloop.envs.mdp.rewards"}
    public_names = {*api.__all__, "rewards"}
    assert TASK_MODULES
    for path in TASK_MODULES:
        for node in ast.walk(ast.parse(path.read_bytes())):
            is_core_import = isinstance(node, ast.ImportFrom) and re.match(r"jointloop\.(?!tasks)", node.module)
            if is_core_import and node.module not in public_modules:
                assert {alias.name for alias in node.names} <= public_names, path
