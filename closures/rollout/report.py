"""The report of a rollout: the fluid run beside the PIC run and the baselines."""

from collections.abc import Mapping
from itertools import zip_longest

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from closures.models.analytic import MODEL
from closures.report.content import Report, Table
from closures.report.figures import BASELINE_STYLES, add_legend_above_curves, draw_baseline
from closures.rollout.metrics import ENERGIES, RolloutResult
from closures.rollout.runner import SIMULATION, TEN_MOMENT

_ERROR_LABELS = {"n": "n", "B": "B", "p_par": "p_par / P0", "p_perp": "p_perp / P0"}
_PANELS = {
    "errors": {f"error_{key}": f"mean |error| of {label}" for key, label in _ERROR_LABELS.items()},
    "reconnection": {"reconnected": "reconnected fraction", "rate": "reconnection rate (Ez)"},
    "energy": {key: f"{key} energy density" for key in ENERGIES},
}
Curves = Mapping[str, np.ndarray]


def build_rollout_report(results: Mapping[str, RolloutResult], p0: float) -> Report:
    """`results` come from `run_rollouts`, and `p0` is the unit of the pressure errors."""
    report = Report()
    names = sorted(results, key=lambda name: name != MODEL)
    metrics = {name: results[name].compute_metrics(p0) for name in names}
    for name in names:
        group = {MODEL: "rollout", SIMULATION: SIMULATION}.get(name, f"baseline/{name}")
        report.metrics.update({f"{group}/{key}": value for key, value in metrics[name].items()})
        report.notes += _describe_result(name, results[name], metrics[name])
    report.metrics["rollout/seconds"] = results[MODEL].seconds
    report.notes += results[MODEL].notes

    relative = {f"relative_error_{key}": key for key in _ERROR_LABELS}
    absolute = {f"mae_{key}": label for key, label in _ERROR_LABELS.items()}
    absolute |= {"reconnected": "reconnected", "peak_rate": "peak rate", "t_reached": "ran to t"}
    tables = {
        "Mean |error| against the PIC run, relative to the mean |value|": relative,
        f"Mean |error| in the run's units with P0 = {p0:g}, and reconnection": absolute,
    }
    for title, columns in tables.items():
        listed = [name for name in names if name != SIMULATION or columns is absolute]
        rows = [[name, *map(metrics[name].get, columns)] for name in listed]
        report.tables.append(Table(title, ["closure", *columns.values()], rows))

    curves = {name: result.compute_curves(p0) for name, result in results.items()}
    report.figures.update({name: _plot_curves(curves, labels) for name, labels in _PANELS.items()})
    report.series["curves"] = _tabulate_curves(curves)
    return report


def _describe_result(name: str, result: RolloutResult, metrics: Mapping[str, float]) -> list[str]:
    notes = [f"{name} diverged. {result.divergence}."] if result.divergence else []
    if active := [
        f"{k.replace('_', ' ')} {x:.2g}" for k, x in result.limiter_fractions.items() if x
    ]:
        notes.append(
            f"{name}: limiters acted in this fraction of cells and steps: {', '.join(active)}."
        )
    if "energy_error" in metrics:
        notes.append(
            f"{name}: the closure changed the total energy by {metrics['closure_energy']:z.2%}, "
            f"and apart from that it was conserved to {metrics['energy_error']:.1e}. Viscosity and "
            f"the filters turned {metrics['dissipated_energy']:z.2%} of it into heat."
        )
    return notes


def _plot_curves(curves: Mapping[str, Curves], labels: Mapping[str, str]) -> Figure:
    row_count = len(labels) // 2
    figure = Figure((10, 3.2 * row_count))
    cells = figure.add_gridspec(
        row_count, 2, left=0.08, right=0.98, top=0.97, bottom=0.15 / row_count, wspace=0.25
    )
    for index, (key, label) in enumerate(labels.items()):
        axes = figure.add_subplot(cells[index], xlabel="time (1/ωp)", ylabel=label)
        for name, curve in curves.items():
            if key in curve:
                _draw_curve(axes, name, curve["time"], curve[key])
        if index == 0 and axes.lines:
            add_legend_above_curves(axes)
    return figure


def _draw_curve(axes: Axes, name: str, times: np.ndarray, values: np.ndarray) -> None:
    if name in BASELINE_STYLES:
        draw_baseline(axes, name, times, values)
    elif name == TEN_MOMENT:
        axes.plot(times, values, color="0.35", linewidth=1, label=name)
    else:
        axes.plot(times, values, color="C3" if name == MODEL else "C0", linewidth=2, label=name)


def _tabulate_curves(curves: Mapping[str, Curves]) -> Table:
    columns = {"time": curves[SIMULATION]["time"].tolist()} | {
        f"{name}/{key}": values.tolist()
        for name, curve in curves.items()
        for key, values in curve.items()
        if key != "time"
    }
    return Table("Rollout against time", list(columns), list(zip_longest(*columns.values())))
