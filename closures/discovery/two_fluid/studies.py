"""Figures 2 to 5, 7 and 8 and the table of Appendix D of arXiv:2506.14048, from repeated fits."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure

from closures.discovery.two_fluid.dataset import VolumeDataset
from closures.discovery.two_fluid.scoring import SeedGroup, compute_std
from closures.errors import InputError
from closures.report.content import Cell, Report, Table
from closures.report.path_figure import draw_path

_COLOURS = {"lab": "C0", "boosted": "C3"}
_ERROR_LABEL = "mean |coefficient - true|"
_MAX_POINTS = 4000


def add_frame_comparison(
    report: Report, groups: Sequence[SeedGroup], dataset: VolumeDataset
) -> None:
    """Add figures 2 and 8 and the table of Appendix D to `report`."""
    lab, boosted = _get_lab_and_boosted(groups)
    panels = {
        "error": ("absolute_error", _ERROR_LABEL),
        "invariance": ("invariance", "non-invariance"),
    }
    for figure_name, (measure, label) in panels.items():
        figure = report.figures[figure_name] = Figure((6.4, 3.8))
        axes = figure.add_axes((0.12, 0.27, 0.86, 0.7), ylabel=label)
        positions = np.arange(len(lab.names))
        for group, offset in ((lab, -0.1), (boosted, 0.1)):
            values = [group.get_scores(measure, name) for name in lab.names]
            _draw_means(axes, positions + offset, values, group.label, "o")
        axes.set_xticks(positions, lab.names, rotation=45, ha="right")
        axes.legend(frameon=False, ncols=2)

    errors = {group.label: float(group.get_scores("error").mean()) for group in (lab, boosted)}
    report.metrics = {
        **{f"{label}/mean_coefficient_error": error for label, error in errors.items()},
        "lab_over_boosted": errors["lab"] / errors["boosted"],
        **report.metrics,
    }
    rows: list[list[Cell]] = []
    for name in lab.names:
        known, found = (
            lab.known[0][name],
            [group.get_coefficients(name) for group in (lab, boosted)],
        )
        for term in {**known, **found[0], **found[1]}:
            values = [terms.get(term, np.zeros(1)) for terms in found]
            cells = [f"{x.mean():.4f} ± {compute_std(x):.4f}" for x in values]
            rows.append([name, str(term), known.get(term, 0.0), *cells])
    header = ["equation", "term", "true", "lab", "boosted"]
    report.tables.append(Table("Coefficients, as mean ± std over seeds", header, rows))


def add_gamma_scan(report: Report, groups: Sequence[SeedGroup], dataset: VolumeDataset) -> None:
    """Add figures 3 and 7, the error against the largest Lorentz factor, to `report`."""
    _require_scores(groups)
    groups = sorted(groups, key=lambda group: group.settings["gamma_max"])
    for name in groups[0].names:
        figure = report.figures[f"gamma_{name}"] = Figure((4.8, 3.4))
        axes = figure.add_axes((0.17, 0.15, 0.8, 0.76), title=name)
        values = [group.get_scores("absolute_error", name) for group in groups]
        _draw_means(axes, [g.settings["gamma_max"] for g in groups], values, "boosted", "o-")
        axes.set(xlabel="largest Lorentz factor", ylabel=_ERROR_LABEL)


def add_sample_scan(report: Report, groups: Sequence[SeedGroup], dataset: VolumeDataset) -> None:
    """Add figure 5, the error against the numbers of samples and rows, to `report`."""
    _require_scores(groups)
    sample_counts, row_counts = (
        sorted({g.settings[key] for g in groups}) for key in ("samples", "rows")
    )
    errors = np.full((len(row_counts), len(sample_counts)), np.nan)
    for group in groups:
        lab, rows = group.settings["samples"], group.settings["rows"]
        error = errors[row_counts.index(rows), sample_counts.index(lab)] = group.get_scores(
            "absolute_error"
        ).mean()
        report.metrics[f"samples_{lab}/rows_{rows}/absolute_error"] = float(error)

    figure = report.figures["samples"] = Figure((6.6, 4.8))
    axes = figure.add_axes((0.12, 0.11, 0.86, 0.83), title=", ".join(groups[0].names))
    norm = LogNorm()
    figure.colorbar(
        axes.imshow(errors, origin="lower", norm=norm, aspect="auto"), label=_ERROR_LABEL
    )
    for row, column in np.argwhere(errors > 0):
        colour = "white" if norm(errors[row, column]) < 0.6 else "black"
        text = f"{errors[row, column]:.2g}"
        axes.text(column, row, text, color=colour, ha="center", va="center", fontsize=7)
    axes.set_xticks(range(len(sample_counts)), map(str, sample_counts))
    axes.set_yticks(range(len(row_counts)), map(str, row_counts))
    axes.set(xlabel="lab samples", ylabel="rows, lab and boosted")


def add_spurious_term(report: Report, groups: Sequence[SeedGroup], dataset: VolumeDataset) -> None:
    """Add figure 4, for the spurious term that correlates most with the lab-frame residual."""
    pair = _get_lab_and_boosted(groups)
    name = pair[0].names[0]
    library = dataset.plan.problems[name].library
    is_true = np.array([term in pair[0].known[0][name] for term in library])
    rows = _collect_rows(pair, name, dataset)
    figure = report.figures["spurious"] = Figure((12, 3.8), layout="constrained")
    *paths, scatter = figure.subplots(1, 3)

    spurious, table = None, []
    for group, axes in zip(pair, paths, strict=True):
        draw_path(axes, group.results[0].curves[name], max_term_count=20)
        axes.axvline(is_true.sum(), color="C2", linestyle="--", linewidth=1, label="true")
        axes.set_title(f"{name}, {group.label}")
        axes.legend(frameon=False)

        columns, target = rows[group.label][:, :-1], rows[group.label][:, -1]
        residual = target - columns[:, is_true] @ np.linalg.lstsq(columns[:, is_true], target)[0]
        terms, residual = _standardize(columns), _standardize(residual)
        correlations = residual @ terms / len(residual)
        table.append(correlations.tolist())
        spurious = np.abs(correlations * ~is_true).argmax() if spurious is None else spurious
        report.metrics[f"{group.label}/spurious_correlation"] = float(correlations[spurious])
        label = f"{group.label}, correlation {correlations[spurious]:.3f}"
        shown = slice(None, None, -(-len(residual) // _MAX_POINTS))
        style: dict[str, Any] = {"ms": 2, "alpha": 0.4, "color": _COLOURS[group.label]}
        scatter.plot(terms[shown, spurious], residual[shown], ".", label=label, **style)
        found = [len(result.equations[name].terms) for result in group.results]
        report.notes.append(f"{name}, {label}; terms chosen: {', '.join(map(str, found))}.")
    assert spurious is not None
    scatter.set(
        xlabel=f"{library[spurious]} (in std)", ylabel="residual of the true terms (in std)"
    )
    scatter.legend(frameon=False, markerscale=4)
    report.series["correlations"] = Table(
        "Pearson correlation with the residual of the true terms",
        ["term", *(group.label for group in pair)],
        list(zip(map(str, library), *table, strict=True)),
    )
    report.notes.append(f"The spurious term is {library[spurious]}.")


def draw_size_curves(curves: Mapping[str, Mapping[str, Any]]) -> Figure:
    """Plot error against model size for each equation, and mark the selected model."""
    figure = Figure((7.2, 4))
    axes = figure.add_axes((0.11, 0.13, 0.66, 0.84), xlabel="terms", ylabel="cross-validated FVU")
    for name, curve in curves.items():
        shown = slice(max(20, curve["chosen"]) + 1)
        fvu = np.maximum(curve["fvu"][shown], np.finfo(float).eps)
        axes.semilogy(curve["size"][shown], fvu, "o-", markevery=[curve["chosen"]], label=name)
    axes.minorticks_off()
    axes.locator_params(axis="x", integer=True)
    if curves:
        axes.legend(frameon=False, loc="upper left", bbox_to_anchor=(1, 1))
    return figure


def _draw_means(
    axes: Axes, positions: Any, values: Sequence[np.ndarray], label: str, style: str
) -> None:
    means, deviations = [x.mean() for x in values], [compute_std(x) for x in values]
    axes.errorbar(
        positions, means, deviations, fmt=style, color=_COLOURS[label], capsize=3, label=label
    )
    axes.set_ylim(0, max(axes.get_ylim()[1], 1.2 * max(np.add(means, deviations))))


def _collect_rows(
    pair: Sequence[SeedGroup], name: str, dataset: VolumeDataset
) -> dict[str, np.ndarray]:
    """Return the lab rows and the boosted rows of the first seed."""
    settings = pair[1].results[0].settings
    parts: dict[str, list[np.ndarray]] = {"lab": [], "boosted": []}
    for rows in dataset.iterate_rows(settings["seed"]):
        is_lab = not rows.fit.boosts.copies and rows.fit.samples == settings["samples"]
        if rows.equation == name and (is_lab or rows.fit.to_dict() == settings):
            parts["lab" if is_lab else "boosted"].append(rows.values)
    return {label: np.concatenate(values) for label, values in parts.items()}


def _standardize(values: np.ndarray) -> np.ndarray:
    std = values.std(axis=0)
    return (values - values.mean(axis=0)) / np.where(std > 0, std, np.inf)


def _require_scores(groups: Sequence[SeedGroup]) -> None:
    equations = [result.equations for group in groups for result in group.results]
    boosted = {name for found in equations for name in found if found[name].details["boosted"]}
    if not groups[0].names or not boosted.issuperset(groups[0].names):
        raise InputError(
            "report.study needs two-fluid equations that can be boosted, so a run with the kinetic "
            "moments. Use such a run, or set report.study=null."
        )


def _get_lab_and_boosted(groups: Sequence[SeedGroup]) -> tuple[SeedGroup, SeedGroup]:
    _require_scores(groups)
    by_label = {group.label: group for group in groups}
    if len(by_label) < 2:
        raise InputError(
            "This report.study needs fits with and without boosts. Add data.vary.copies=[0,1]."
        )
    return by_label["lab"], by_label["boosted"]
