"""Open a vendor's URDF or xacro file, and resolve the packages and meshes that it refers to, with or without ROS."""

import contextlib
import os
import re
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import Any
from unittest import mock
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from jointloop.errors import InputError, join_names
from jointloop.utils import files

MAX_URDF_MB = 8
_MISSING_PACKAGE_PREFIX = "/absent-package/"
"""The directory that `$(find PACKAGE)` gives for an unknown package, so that its includes can be recognised."""
_SEARCH_DEPTH = 4
"""The number of the file's parent directories that are searched for packages and meshes."""


class UrdfSource:
    """The XML of the file at `path`, after xacro expansion with `xacro_arguments`."""

    def __init__(self, path: Path, xacro_arguments: Mapping[str, str]) -> None:
        self.path = path.resolve()
        self.missing_packages: list[str] = []
        """The packages whose includes were skipped. Such includes mostly define unused accessories."""
        data = files.read_bytes(path, MAX_URDF_MB).lstrip()
        try:
            self.document: Element = ElementTree.fromstring(data)
        except (ElementTree.ParseError, LookupError, ValueError) as error:
            raise InputError(f"{path} is not valid XML: {error}") from error
        if self.document.tag != "robot":
            raise InputError(f"{path} is not a URDF: it starts with <{self.document.tag}>, not <robot>")
        if any("xacro" in element.tag or "${" in str(element.attrib) for element in self.document.iter()):
            self.document = self._expand_xacro(xacro_arguments)
        elif xacro_arguments:
            raise InputError(f"{path} uses no xacro, so it takes no --arg")
        if self.document.find("link") is None:
            raise InputError(f"{path} has no links; if it only defines macros, give the file that uses them")

    def find_mesh(self, uri: str) -> Path | None:
        """Return the local file of a mesh, or None. Nothing is downloaded.

        Trailing parts of the path are tried too, which covers a renamed package and a path on the author's machine.
        """
        scheme, _, mesh_path = uri.replace("\\", "/").rpartition("://")
        components = Path(mesh_path).parts
        directories = list(self.path.parents[:_SEARCH_DEPTH])
        if scheme in ("package", "model") and components and components[0] in self._package_directories:
            directories.insert(0, self._package_directories[components[0]])
        for start in range(len(components)):
            if start >= 2 and start == len(components) - 1:  # the bare file name of a long path is ambiguous
                break
            for directory in directories:
                candidate = directory.joinpath(*components[start:])
                if os.path.isfile(candidate):
                    return candidate
        return None

    @cached_property
    def _package_directories(self) -> dict[str, Path]:
        """The packages of a sourced ROS, the file's parent directories, and the packages in those, by name.

        Of several with one name, the nearest to the file takes precedence.
        """
        prefixes = filter(None, os.environ.get("AMENT_PREFIX_PATH", "").split(os.pathsep)[::-1])
        parent_directories = self.path.parents[:_SEARCH_DEPTH][::-1]
        packages = {path.name: path for prefix in prefixes for path in Path(prefix, "share").glob("*")}
        packages |= {directory.name: directory for directory in parent_directories}
        for directory in parent_directories:
            for manifest in (*directory.glob("*/package.xml"), directory / "package.xml"):
                with contextlib.suppress(OSError, ElementTree.ParseError):
                    packages[ElementTree.parse(manifest).findtext("name", "").strip()] = manifest.parent
        return packages

    def _expand_xacro(self, arguments: Mapping[str, str]) -> Element:
        import xacro
        from xacro import substitution_args

        original_parse = xacro.parse

        def find_package(package: str) -> str:
            return str(self._package_directories.get(package, f"{_MISSING_PACKAGE_PREFIX}{package}"))

        def parse_or_skip(text: str | None, filename: str = "") -> Any:
            if filename.startswith(_MISSING_PACKAGE_PREFIX):
                self.missing_packages.append(Path(filename).parts[2])
                return original_parse("<robot/>")
            return original_parse(text, filename)

        try:
            with (  # xacro has no options for these
                mock.patch.object(substitution_args, "_eval_find", find_package),
                mock.patch.dict(substitution_args._eval_dict, find=find_package),
                mock.patch.object(xacro, "parse", parse_or_skip),
            ):
                return ElementTree.fromstring(xacro.process_file(str(self.path), mappings=dict(arguments)).toxml())
        except Exception as error:  # xacro evaluates Python expressions, which may raise anything
            reason = " ".join(str(error).split())
            packages = {*self.missing_packages, *re.findall(rf"{_MISSING_PACKAGE_PREFIX}([^/\s]+)", reason)}
            hint = "give --arg NAME=VALUE"
            if packages:
                hint = f"put the packages {join_names(sorted(packages))} beside it, or {hint}"
            raise InputError(f"xacro cannot expand {self.path}: {reason}; {hint}") from error
