"""Figures of a closure's pressures and errors."""

from collections.abc import Mapping
from math import ceil
from typing import Any, Literal

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.image import AxesImage
from matplotlib.ticker import MaxNLocator

from closures.io.run import Grid

BASELINE_STYLES = {"isothermal": ":", "cgl": "--", "le": "-."}


def draw_baseline(axes: Axes, name: str, times: np.ndarray, errors: np.ndarray) -> None:
    axes.plot(times, errors, BASELINE_STYLES[name], color="0.35", linewidth=1, label=name)


def label_error_axes(axes: Axes, pressure: str, t_max: float) -> None:
    """Label a plot of error against time, and shade the times up to `t_max`."""
    start, _ = axes.dataLim.intervalx
    axes.axvspan(start, max(t_max, start), color="0.92", zorder=0, label="training times")
    axes.set(xlabel="time (1/ωp)", ylabel=f"mean |error| of {pressure} / P0")
    axes.margins(x=0)


def add_legend_above_curves(axes: Axes) -> None:
    rows = ceil(len(axes.get_legend_handles_labels()[1]) / 3)
    axes.set_ylim(0, axes.get_ylim()[1] * (1 + 0.1 * rows))
    axes.legend(loc="upper left", ncols=3, frameon=False, fontsize=9)


def plot_errors_against_time(
    times: np.ndarray, errors: Mapping[str, np.ndarray], pressure: str, t_max: float
) -> Figure:
    """Figures 6 and 9 of arXiv:2506.14048. The model comes first in `errors`."""
    figure = Figure((6.4, 3.8))
    axes = figure.add_axes((0.12, 0.13, 0.85, 0.83))
    (label, model), *baselines = errors.items()
    axes.plot(times, model, color="C3", linewidth=2, label=label)
    for name, curve in baselines:
        draw_baseline(axes, name, times, curve)
    label_error_axes(axes, pressure, t_max)
    add_legend_above_curves(axes)
    return figure


def plot_pressure_maps(
    truth: np.ndarray, predictions: Mapping[str, np.ndarray], grid: Grid, title: str
) -> Figure:
    """Figure 10 of arXiv:2506.14048 in the upper row, and figure 11 in the lower.

    A 3D run is cut at its middle z; a 1D run is drawn as curves.
    """
    errors = {name: values - truth for name, values in predictions.items()}
    top = float(np.percentile(truth, 99.8))
    rows = (
        ({"simulation": truth, **predictions}, "inferno", (0.0, top)),
        ({f"{name} - simulation": e for name, e in errors.items()}, "RdBu_r", (-top / 2, top / 2)),
    )
    figure = Figure((11, 5.6))
    figure.suptitle(title, fontsize=11)
    count = len(predictions) + 1
    cells = figure.add_gridspec(2, count, left=0.05, right=0.92, bottom=0.06, top=0.89, wspace=0.08)
    for row, (panels, colours, (low, high)) in enumerate(rows):
        if grid.ndim == 1:
            axes = figure.add_subplot(cells[row, :])
            for name, values in panels.items():
                axes.plot(grid.get_coordinates(0), values, linewidth=1, label=name)
            axes.legend(fontsize=8)
            continue
        for column, (name, values) in enumerate(panels.items(), count - len(panels)):
            axes = figure.add_subplot(cells[row, column])
            image = draw_plane(axes, values, grid, cmap=colours, vmin=low, vmax=high)
            # Ticks are most of a small panel's drawing time, and one panel's serve for all.
            if row or column:
                axes.set(xticks=[], yticks=[])
            axes.set_title(name, fontsize=9, y=1.0)
        figure.colorbar(image, axes.inset_axes((1.05, 0, 0.06, 1)), ticks=MaxNLocator(4))
    return figure


def draw_plane(axes: Axes, values: np.ndarray, grid: Grid, **style: Any) -> AxesImage:
    """Show the x-y plane, at the middle z if there is one."""
    plane = values[..., values.shape[2] // 2] if grid.ndim == 3 else values
    (left, right), (bottom, top) = (
        grid.origin[axis] + grid.spacing[axis] * np.array([-0.5, grid.shape[axis] - 0.5])
        for axis in (0, 1)
    )
    height_ratio = (top - bottom) / (right - left)
    aspect: Literal["equal", "auto"] = "equal" if 0.25 < height_ratio < 4 else "auto"
    extent = (left, right, bottom, top)
    return axes.imshow(plane.T, origin="lower", extent=extent, aspect=aspect, **style)
