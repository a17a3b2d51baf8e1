"""Recovery and entropy over initial conditions: figures 8 to 15 of arXiv:2312.05339."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np
from jaxtyping import Float
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy.stats import spearmanr

from closures.discovery.weak_form.recovery_map import Axis, Outcome
from closures.discovery.weak_form.similarity import build_wrong_terms_table, plot_similarity
from closures.errors import ParameterError
from closures.physics import mhd
from closures.report.content import Cell, Report, Table
from closures.runtime.validation import Number, validated_dataclass
from closures.sparse.printing import format_term_latex
from closures.sparse.terms import Term

COUNTS = ("exact", "euler", "true_only", "trusted")
ENTROPIES = ("shannon", "differential")
Layer = Float[np.ndarray, "y x"]


@validated_dataclass
class Contours:
    """Lines on which a product of powers of the map's parameters has the given `levels`."""

    name: str
    powers: Mapping[str, Number]
    levels: Sequence[Number]


@validated_dataclass
class Example:
    """The cell nearest to (x, y) has the wrong terms of `equation` drawn."""

    x: Number
    y: Number
    equation: str

    def __post_init__(self) -> None:
        if self.equation not in mhd.CONSERVED:
            choices = ", ".join(mhd.CONSERVED)
            raise ParameterError.from_value("equation", self.equation, f"Use one of: {choices}.")


@dataclass(frozen=True)
class RecoveryMap:
    """`outcomes` run row by row, with x fastest."""

    x: Axis
    y: Axis
    outcomes: Sequence[Outcome]
    contours: Contours | None = None

    @property
    def names(self) -> list[str]:
        return [n for n in mhd.CONSERVED if any(n in cell["equations"] for cell in self.outcomes)]

    def get_layer(self, name: str, key: str) -> Layer:
        """NaN where the data lack the equation. Counts become fractions of the fitted draws."""
        entries = [outcome["equations"].get(name, {}) for outcome in self.outcomes]
        values = np.array([entry.get(key, np.nan) for entry in entries], float)
        if key in COUNTS:
            values /= [entry.get("draws", np.nan) for entry in entries]
        return values.reshape(self.y.count, self.x.count)

    def get_parameters(self, index: int) -> tuple[float, float]:
        row, column = divmod(index, self.x.count)
        return self.x.values[column], self.y.values[row]

    def format_label(self, index: int) -> str:
        x, y = self.get_parameters(index)
        return f"{self.x.key} = {x:g}, {self.y.key} = {y:g}"

    def plot_layers(
        self, layers: Mapping[str, Layer], title: str, is_fraction: bool = True
    ) -> Figure:
        columns = min(3, len(layers))
        rows = -(-len(layers) // columns)
        figure = Figure((3.7 * columns, 2.9 * rows + 0.3), layout="constrained")
        figure.suptitle(title, fontsize=11)
        for index, (name, values) in enumerate(layers.items(), start=1):
            axes = figure.add_subplot(rows, columns, index, facecolor="0.85")
            style: dict[str, Any] = {"vmin": 0, "vmax": 1} if is_fraction else {"cmap": "magma"}
            extent = (*_compute_edges(self.x), *_compute_edges(self.y))
            image = axes.imshow(values, origin="lower", extent=extent, aspect="auto", **style)
            figure.colorbar(image)
            axes.set(title=name, xlabel=self.x.key, ylabel=self.y.key)
            self._draw_contours(axes)
        return figure

    def _draw_contours(self, axes: Axes) -> None:
        lines = self.contours
        if lines is None or set(lines.powers) != {self.x.key, self.y.key}:
            return
        x, y = np.meshgrid(np.linspace(*axes.get_xlim(), 80), np.linspace(*axes.get_ylim(), 80))
        positive = {
            self.x.key: np.ma.masked_less_equal(x, 0),
            self.y.key: np.ma.masked_less_equal(y, 0),
        }
        values = prod(positive[key] ** power for key, power in lines.powers.items())
        drawn = axes.contour(x, y, values, sorted(lines.levels), colors=["red", "white"])
        axes.clabel(drawn, fmt=lambda level: f"{lines.name} = {level:g}", fontsize=8)


def build_map_report(grid: RecoveryMap, example: Example | None = None) -> Report:
    report = Report(series={"map": _build_cell_table(grid)})
    report.tables.append(_build_summary_table(grid, report.metrics))
    report.metrics["cpu_seconds"] = sum(outcome["seconds"] for outcome in grid.outcomes)
    remarks = [
        [grid.format_label(i), r] for i, cell in enumerate(grid.outcomes) for r in cell["remarks"]
    ]
    if remarks:
        report.series["remarks"] = Table("Remarks", ["cell", "remark"], remarks)
        report.notes.append(f"remarks.csv has {len(remarks)} remarks. At {': '.join(remarks[0])}")
    if not grid.names:
        return report

    def get_layers(key: str) -> dict[str, Layer]:
        return {_format_title(name): grid.get_layer(name, key) for name in grid.names}

    energy = {"ideal MHD": grid.get_layer("E", "exact"), "Euler": grid.get_layer("E", "euler")}
    report.figures = {
        "recovery": grid.plot_layers(
            get_layers("exact"), "Fraction of draws with exactly the true terms"
        ),
        "entropy": grid.plot_layers(get_layers("shannon"), "Shannon entropy", is_fraction=False),
        "euler": grid.plot_layers(energy, "Fraction of draws with exactly this energy equation"),
        "true_only": grid.plot_layers(
            get_layers("true_only"),
            "Fraction of draws that keep all terms of a library of the true ones",
        ),
    }
    if example:
        _add_example(grid, example, report)
    return report


def _build_summary_table(grid: RecoveryMap, metrics: dict[str, float]) -> Table:
    rows: list[list[Cell]] = []
    for name in grid.names:
        exact, entropy = grid.get_layer(name, "exact"), grid.get_layer(name, "shannon")
        fitted = np.isfinite(exact) & np.isfinite(entropy)
        if fitted.any():
            means = [float(grid.get_layer(name, key)[fitted].mean()) for key in COUNTS]
            varied = np.ptp(exact[fitted]) and np.ptp(entropy[fitted])
            rank = float(spearmanr(exact[fitted], entropy[fitted])[0]) if varied else None
            rows.append([name, int(fitted.sum()), *means, rank])
            metrics[f"{name}/exact_share"] = means[0]
    header = ["equation", "runs", "exact", "Euler form", "true terms only", "trusted"]
    return Table("Mean fraction of the draws", [*header, "rank correlation with entropy"], rows)


def _build_cell_table(grid: RecoveryMap) -> Table:
    keys = ("draws", *COUNTS, *ENTROPIES)
    rows = [
        [*grid.get_parameters(index), name, *map(entry.get, keys)]
        for index, outcome in enumerate(grid.outcomes)
        for name, entry in outcome["equations"].items()
    ]
    return Table("Cells", [grid.x.key, grid.y.key, "equation", *keys], rows)


def _add_example(grid: RecoveryMap, example: Example, report: Report) -> None:
    column = int(np.abs(np.subtract(grid.x.values, example.x)).argmin())
    index = column + grid.x.count * int(np.abs(np.subtract(grid.y.values, example.y)).argmin())
    similarity = grid.outcomes[index]["equations"].get(example.equation, {}).get("similarity")
    where = f"{example.equation} at {grid.format_label(index)}"
    if similarity and similarity["wrong"]:
        report.figures["likeness"] = plot_similarity(similarity, f"Wrong terms for {where}")
        report.tables.append(build_wrong_terms_table({where: similarity}))
    else:
        report.notes.append(f"No wrong term was chosen for {where}.")


def _compute_edges(axis: Axis) -> tuple[float, float]:
    first, last = axis.values[0], axis.values[-1]
    half = (last - first) / (axis.count - 1) / 2 if axis.count > 1 else abs(first) / 10 or 0.1
    return first - half, last + half


def _format_title(name: str) -> str:
    return f"${format_term_latex(Term.of(*mhd.CONSERVED[name]), mhd.SYMBOLS)}$"
