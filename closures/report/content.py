"""The results of a job, in a form that the terminal, the page and the loggers can render."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Cell = str | float | int | bool | None


@dataclass(frozen=True)
class Table:
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[Cell]]


@dataclass(frozen=True)
class Formula:
    """An equation, as text and as LaTeX that matplotlib's mathtext can also render."""

    text: str
    latex: str
    label: str = ""


@dataclass
class Report:
    """`metrics` become metrics.json, `figures` figures/NAME.png and `documents` NAME.json.

    `animations` become figures/NAME.gif. `series`, tables too long to print, become NAME.csv.
    """

    metrics: dict[str, float] = field(default_factory=dict)
    tables: list[Table] = field(default_factory=list)
    formulas: list[Formula] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    figures: dict[str, Figure] = field(default_factory=dict)
    animations: dict[str, bytes] = field(default_factory=dict)
    series: dict[str, Table] = field(default_factory=dict)
    documents: dict[str, Any] = field(default_factory=dict)


def select_headline_metrics(names: Iterable[str]) -> list[str]:
    """Return the metrics that summarise a job: the errors of a closure, or else the first four."""
    names = [name for name in names if name != "fit_seconds"]
    prefixes = ("heldout/relative_error_", "heldout/mae_", "velocity_terms_")
    return [name for prefix in prefixes for name in names if name.startswith(prefix)] or names[:4]


def format_cell(value: Cell) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float):
        return f"{value:.0f}" if 100 <= abs(value) < 1e6 else f"{value:.3g}"
    return "" if value is None else str(value)


def format_labels(labels: Mapping[str, str], default: str = "model") -> str:
    """Join a job's `labels` into one name, or return `default` if they are all empty."""
    words = [
        value if key.endswith("experiment") else f"{key}={shorten_number(value)}"
        for key, value in labels.items()
        if value
    ]
    return " ".join(words) or default


def shorten_number(text: str) -> str:
    """Round `text` to 4 digits if it is a long decimal, such as a sampler draws."""
    return f"{float(text):.4g}" if re.fullmatch(r"-?\d+\.\d{10,}(e-?\d+)?", text) else text
