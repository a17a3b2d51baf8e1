"""Print reports, paths and errors in the terminal."""

import sys
from collections.abc import Iterable
from pathlib import Path

from rich import box
from rich.console import Console
from rich.table import Table

from closures.report.content import Report, format_cell


def print_error(message: str) -> None:
    print(f"error: {message}", file=sys.stderr)


def print_report(report: Report) -> None:
    # Markup is off because cells hold users' text. A pipe has no width to wrap at.
    width = None if sys.stdout.isatty() else 240
    console = Console(markup=False, highlight=False, emoji=False, force_jupyter=False, width=width)
    for table in report.tables:
        rendered = Table(box=box.SIMPLE_HEAD, show_edge=False)
        for name in table.header:
            rendered.add_column(name, overflow="fold")
        for row in table.rows:
            rendered.add_row(*map(format_cell, row))
        console.print(f"\n{table.title}", style="bold")
        console.print(rendered)
    print()
    for formula in report.formulas:
        label = f"{formula.label}\n" if formula.label else ""
        print(f"{label}{formula.text}\n  LaTeX: {formula.latex}\n")
    for note in report.notes:
        print(note)


def print_written(directory: Path, files: Iterable[Path]) -> None:
    print(f"\nWrote {_shorten_path(directory)}")
    for file in files:
        print(f"  {_shorten_path(file)}")


def _shorten_path(path: Path) -> Path:
    return path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path
