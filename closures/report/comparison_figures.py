"""Figures that compare the jobs of a sweep."""

import csv
import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from closures.report.content import format_labels
from closures.report.figures import BASELINE_STYLES, draw_baseline, label_error_axes
from closures.report.job_groups import VARIANT, get_natural_key

_MAX_PANELS = 12
# One for each colour of matplotlib's cycle, except its grey. Further lines share a pale grey.
_COLORS = [f"C{index}" for index in range(10) if index != 7]
_OTHERS = "other settings"
_DATA_KEYS = ("path", "t_max", "t_end", "p0", "species", VARIANT)


@dataclass(frozen=True)
class ErrorCurves:
    """The columns of errors.csv for one group of jobs, each as [job, time]."""

    labels: dict[str, str]
    columns: dict[str, np.ndarray]

    @classmethod
    def from_files(cls, labels: dict[str, str], files: Sequence[Path]) -> Self:
        tables = [list(csv.reader(file.read_text("utf-8").splitlines())) for file in files]
        columns = np.array([rows[1:] for rows in tables], float).transpose(2, 0, 1)
        return cls(labels, dict(zip(tables[0][0], columns, strict=True)))

    @property
    def pressures(self) -> list[str]:
        return [name.removeprefix("model/") for name in self.columns if name.startswith("model/")]

    @property
    def times(self) -> np.ndarray:
        return self.columns["time"][0]

    @property
    def t_max(self) -> float:
        return float(self.times[self.columns["held_out"][0] == 0].max(initial=self.times[0]))

    @property
    def data_labels(self) -> dict[str, str]:
        """The labels that change the data or its held-out times, and so select the panel."""
        return {
            k: x
            for k, x in self.labels.items()
            if k.endswith(_DATA_KEYS) or k.startswith("problem")
        }

    @property
    def name(self) -> str:
        return format_labels({k: x for k, x in self.labels.items() if k not in self.data_labels})


def plot_error_curves(curves: Sequence[ErrorCurves], pressure: str) -> Figure:
    """Plot mean and spread over seeds against time: figures 6, 9 and 12 of arXiv:2506.14048.

    The first of `curves` get the colours, and the panels if there are too many.
    """
    panels: dict[str, list[ErrorCurves]] = {}
    for entry in curves:
        panels.setdefault(format_labels(entry.data_labels, ""), []).append(entry)
    titles = sorted(
        list(panels)[:_MAX_PANELS],
        key=lambda title: list(map(get_natural_key, panels[title][0].data_labels.values())),
    )
    flux = next((entry for entry in curves if "reconnected" in entry.columns), None)
    figure, all_axes = _create_panels(len(titles) + bool(flux))
    names = [entry.name for entry in curves if entry.name not in BASELINE_STYLES]
    colors = dict(zip(dict.fromkeys(names), _COLORS, strict=False))
    for axes, title in zip(all_axes, titles, strict=False):
        for entry in panels[title]:
            errors = entry.columns[f"model/{pressure}"]
            mean, spread = errors.mean(axis=0), errors.std(axis=0, ddof=len(errors) > 1)
            if color := colors.get(entry.name):
                axes.plot(entry.times, mean, color=color, label=entry.name)
                axes.fill_between(entry.times, mean - spread, mean + spread, color=color, alpha=0.2)
            elif entry.name not in BASELINE_STYLES:
                axes.plot(entry.times, mean, color="0.8", linewidth=0.7, zorder=1, label=_OTHERS)
        first = panels[title][0]
        for name in BASELINE_STYLES:
            if f"{name}/{pressure}" in first.columns:
                draw_baseline(axes, name, first.times, first.columns[f"{name}/{pressure}"][0])
        label_error_axes(axes, pressure, first.t_max)
        axes.set_ylim(bottom=0)
        axes.set_title(_escape_label(title), fontsize=10)
    if flux:
        all_axes[-1].plot(flux.times, flux.columns["reconnected"][0], color="k")
        for t_max in {entry.t_max for entry in curves}:
            all_axes[-1].axvline(t_max, color="0.5", linestyle=":")
        all_axes[-1].set(xlabel="time (1/ωp)", ylabel="reconnected fraction")
    if len(titles) < len(panels):
        figure.suptitle(f"{len(titles)} of {len(panels)} data settings", fontsize=10)
    _add_shared_legend(figure)
    return figure


def plot_trends(key: str, points: Mapping[str, Mapping[str, np.ndarray]]) -> Figure:
    """Plot metrics against the swept `key`. `points[metric][line]` has rows (x, mean, spread).

    The points of a line named "" are not joined.
    """
    figure, all_axes = _create_panels(len(points))
    for axes, (metric, lines) in zip(all_axes, points.items(), strict=True):
        colors = dict(zip(lines, _COLORS, strict=False))
        for name, rows in lines.items():
            x, mean, spread = rows[rows[:, 0].argsort()].T
            label, color = (name, colors[name]) if name in colors else (_OTHERS, "0.8")
            axes.errorbar(
                x,
                mean,
                np.nan_to_num(spread),
                fmt="o-" if name else "o",
                color=color,
                label=label or "jobs",
            )
        x = np.concatenate([rows[:, 0] for rows in lines.values()])
        scale = "log" if 0 < 30 * x.min() < x.max() else "linear"
        axes.set(xlabel=_escape_label(key), ylabel=_escape_label(metric), xscale=scale)
    _add_shared_legend(figure)
    return figure


def _create_panels(count: int) -> tuple[Figure, list[Axes]]:
    column_count = min(count, 2)
    row_count = -(-count // column_count)
    figure = Figure((6.4 if count == 1 else 11.2, 3.7 * row_count), layout="constrained")
    return figure, [figure.add_subplot(row_count, column_count, n + 1) for n in range(count)]


def _add_shared_legend(figure: Figure) -> None:
    """Put one legend below the panels, and make the figure taller by its height."""
    handles = {
        _escape_label(label): handle
        for axes in figure.axes
        for handle, label in zip(*axes.get_legend_handles_labels(), strict=True)
    }
    # In inches, at 9 points: 0.07 for each character and 0.6 for the handle.
    entry_width = 0.6 + 0.07 * max(len(line) for label in handles for line in label.splitlines())
    column_count = max(1, int(figure.get_figwidth() / entry_width))
    legend = figure.legend(
        handles.values(),
        handles,
        loc="outside lower center",
        ncols=column_count,
        frameon=False,
        fontsize=9,
    )
    figure.set_figheight(figure.get_figheight() + legend.get_window_extent().height / figure.dpi)


def _escape_label(text: str) -> str:
    """Shorten and wrap users' text, and keep matplotlib from parsing it as mathtext."""
    words = [word if len(word) < 60 else f"...{word[-56:]}" for word in text.split()]
    return textwrap.fill(" ".join(words), 62, max_lines=3).replace("$", r"\$")
