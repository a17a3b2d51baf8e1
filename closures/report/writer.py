"""Render a report as files."""

import csv
import json
import math
from collections.abc import Mapping
from dataclasses import asdict
from io import BytesIO, StringIO
from typing import Any

from closures.report.content import Cell, Report, Table
from closures.report.html import render_page


def render_report(
    report: Report,
    title: str,
    command: str,
    config: str = "",
    images: Mapping[str, bytes] | None = None,
) -> dict[str, bytes]:
    """Return the content of each file of `report`, by its path within the output directory.

    The page shows `title`, `command` and `config`, and after the figures the PNG files `images`.
    """
    figures = {f"{name}.gif": gif for name, gif in report.animations.items()}
    for name, figure in report.figures.items():
        buffer = BytesIO()
        figure.savefig(buffer, format="png", dpi=100, pil_kwargs={"compress_level": 3})
        figures[f"{name}.png"] = buffer.getvalue()
    texts = {f"{name}.csv": format_csv(table) for name, table in report.series.items()}
    texts.update({f"{name}.json": format_json(value) for name, value in report.documents.items()})
    if report.formulas:
        texts["formulas.json"] = format_json([asdict(formula) for formula in report.formulas])
    texts["report.html"] = render_page(
        report, {**figures, **(images or {})}, title, command, config
    )
    if report.metrics:
        texts["metrics.json"] = format_json(report.metrics)
    contents = {f"figures/{name}": content for name, content in figures.items()}
    return contents | {name: text.encode(errors="backslashreplace") for name, text in texts.items()}


def format_json(value: Any) -> str:
    """Return `value` as JSON, with null for NaN and infinity."""
    return json.dumps(_replace_non_finite(value), indent=2, ensure_ascii=False) + "\n"


def format_csv(table: Table) -> str:
    text = StringIO()
    rows = [[_escape_formula(cell) for cell in row] for row in (table.header, *table.rows)]
    csv.writer(text, lineterminator="\n").writerows(rows)
    return text.getvalue()


def _escape_formula(cell: Cell) -> Cell:
    """Put an apostrophe before text that a spreadsheet would evaluate."""
    if not isinstance(cell, str) or not cell.startswith(("=", "+", "-", "@", "\t", "\r")):
        return cell
    return f"'{cell}"


def _replace_non_finite(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: _replace_non_finite(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_replace_non_finite(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
