"""The report of a study."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from markupsafe import Markup

from jointloop.report.formatting import format_metrics, format_table
from jointloop.report.page import write_page


@dataclass(frozen=True)
class ReportSection:
    """A heading, a caption and one plot."""

    title: str
    text: str
    figure: Markup
    """The plot as inline SVG, from a function of `report.plots`."""


def write_study_report(
    path: Path, summary: Mapping[str, Any], options: Mapping[str, Any], sections: Sequence[ReportSection]
) -> None:
    """Write the report of a study to `path`. `summary` is the study's result, with the additional key `simulated`."""
    nonempty_options = {name: value for name, value in options.items() if value or value is False}
    write_page(
        path,
        "study.html",
        summary=summary,
        options=format_metrics(nonempty_options),
        findings=format_metrics(summary["findings"]),
        table=format_table(summary["table"]),
        sections=sections,
    )
