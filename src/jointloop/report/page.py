"""Rendering of a Jinja template to one self-contained HTML file."""

from pathlib import Path
from typing import Any

import jinja2

from jointloop.utils import files

_ENVIRONMENT = jinja2.Environment(
    loader=jinja2.PackageLoader("jointloop.report"), autoescape=True, undefined=jinja2.StrictUndefined
)


def write_page(path: Path, template_name: str, **variables: Any) -> None:
    """Render `templates/<template_name>` to `path`. Every variable that is not `Markup` is escaped."""
    page = _ENVIRONMENT.get_template(template_name).render(variables)
    files.write_bytes(path, page.encode())
