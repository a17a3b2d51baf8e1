"""The report of many jobs: rank, mean and spread over seeds."""

import json
from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from closures.report.comparison_figures import ErrorCurves, plot_error_curves, plot_trends
from closures.report.content import (
    Cell,
    Formula,
    Report,
    Table,
    format_labels,
    select_headline_metrics,
    shorten_number,
)
from closures.report.job_groups import (
    VARIANT,
    JobGroup,
    Objective,
    SavedJob,
    get_natural_key,
    merge_names,
)

_MAX_IMAGES = 16


def build_comparison(groups: Sequence[JobGroup], failed: Sequence[SavedJob]) -> Report:
    """Tabulate and plot `groups`, best first, and list the `failed` jobs."""
    report, ranked = Report(), _rank_groups(groups)
    if groups:
        _add_summary(report, ranked)
        _add_baselines(report, groups)
        _add_series(report, groups, ranked)
        _add_figures(report, ranked)
    for group in ranked:
        seeds = f" (first of {len(group.jobs)} seeds)" if len(group.jobs) > 1 else ""
        with suppress(FileNotFoundError, ValueError, LookupError, TypeError):
            entries = json.loads((group.jobs[0].directory / "formulas.json").read_bytes())
            report.formulas += [
                Formula(entry["text"], entry["latex"], "" if index else group.name + seeds)
                for index, entry in enumerate(entries)
            ]
    if groups and VARIANT in groups[0].labels:
        report.notes.append(
            "Some jobs have the same overrides but other data, plugins or YAML files. They are "
            "separate variants, not seeds; see each job's provenance.json and config.yaml."
        )
    if failed:
        rows = [[job.directory.name, job.failure] for job in failed]
        report.tables.append(Table("Failed jobs", ["job", "cause"], rows))
    return report


def select_images(groups: Sequence[JobGroup]) -> dict[str, bytes]:
    """Return the maps of the first job of the best groups, or else its first figure, by caption."""
    paths = {}
    for group in _rank_groups(groups):
        figures = sorted((group.jobs[0].directory / "figures").glob("*.png"))
        for path in [path for path in figures if path.name.startswith("maps")] or figures[:1]:
            paths[f"{group.name}: {path.stem}"] = path
    return {caption: path.read_bytes() for caption, path in list(paths.items())[:_MAX_IMAGES]}


def _get_objective(groups: Sequence[JobGroup]) -> Objective | None:
    return Objective.from_jobs(job for group in groups for job in group.jobs)


def _rank_groups(groups: Sequence[JobGroup]) -> list[JobGroup]:
    if not (objective := _get_objective(groups)):
        return list(groups)
    return sorted(
        groups, key=lambda g: objective.compute_cost(g.compute_statistics(objective.metric)[0])
    )


def _select_metrics(groups: Sequence[JobGroup]) -> list[str]:
    objective = _get_objective(groups)
    headlines = [select_headline_metrics(group.jobs[0].metrics) for group in groups]
    return merge_names([[objective.metric] if objective else [], *headlines])


def _get_rank(group: JobGroup, ranked: Sequence[JobGroup], objective: Objective) -> int | None:
    has_value = objective.metric in group.jobs[0].metrics
    return ranked.index(group) + 1 if has_value else None


def _add_summary(report: Report, ranked: Sequence[JobGroup]) -> None:
    objective, metrics = _get_objective(ranked), _select_metrics(ranked)
    if any("fit_seconds" in group.jobs[0].metrics for group in ranked):
        metrics = merge_names([metrics, ["fit_seconds"]])
    rows: list[list[Cell]] = [
        [
            *([_get_rank(group, ranked, objective)] if objective else []),
            *map(shorten_number, group.labels.values()),
            len(group.jobs),
            *(_format_statistics(*group.compute_statistics(metric)) for metric in metrics),
        ]
        for group in ranked
    ]
    title = "Mean ± standard deviation over seeds"
    title += f", ranked by {objective.metric} ({objective.direction})" if objective else ""
    header = [*["rank"] * bool(objective), *ranked[0].labels, "jobs", *metrics]
    report.tables.append(Table(title, header, rows))


def _add_baselines(report: Report, groups: Sequence[JobGroup]) -> None:
    """Tabulate the analytic closures, once for each set of held-out data."""
    errors = [
        name.removeprefix("heldout/")
        for name in _select_metrics(groups)
        if name.startswith("heldout/")
    ]
    rows: dict[tuple[str, ...], list[JobGroup]] = {}
    for group in groups:
        metrics = group.jobs[0].metrics
        for name in merge_names(
            [key.split("/")[1]] for key in metrics if key.startswith("baseline/")
        ):
            cells = [_format_statistics(metrics.get(f"baseline/{name}/{x}"), None) for x in errors]
            if any(cells):
                rows.setdefault((name, *cells), []).append(group)
    # Show the labels that determine a row, such as data.t_max.
    keys = [
        key
        for key in groups[0].labels
        if len({group.labels[key] for group in groups}) > 1
        and all(len({group.labels[key] for group in shared}) == 1 for shared in rows.values())
    ]
    table = [[*(shared[0].labels[key] for key in keys), *row] for row, shared in rows.items()]
    if table:
        header = [*keys, "baseline", *(f"heldout/{name}" for name in errors)]
        report.tables.append(Table("Baselines on the same held-out data", header, table))


def _add_series(report: Report, groups: Sequence[JobGroup], ranked: Sequence[JobGroup]) -> None:
    jobs, objective = [job for group in groups for job in group.jobs], _get_objective(groups)
    metrics = merge_names(job.metrics for job in jobs)
    statistics = [f"{name} {part}" for name in metrics for part in ("mean", "sd")]
    report.series["summary"] = Table(
        "Summary",
        [*groups[0].labels, "runs", *statistics, "rank"],
        [
            [
                *group.labels.values(),
                len(group.jobs),
                *(value for metric in metrics for value in group.compute_statistics(metric)),
                _get_rank(group, ranked, objective) if objective else None,
            ]
            for group in groups
        ],
    )
    labels = merge_names(job.record.labels for job in jobs)
    report.series["runs"] = Table(
        "Jobs",
        ["folder", *labels, *metrics],
        [
            [
                job.directory.name,
                *map(job.record.labels.get, labels),
                *map(job.metrics.get, metrics),
            ]
            for job in jobs
        ],
    )


def _add_figures(report: Report, ranked: Sequence[JobGroup]) -> None:
    curves = []
    for group in ranked:
        with suppress(FileNotFoundError, ValueError, IndexError):
            files = [job.directory / "errors.csv" for job in group.jobs]
            curves.append(ErrorCurves.from_files(group.labels, files))
    for pressure in merge_names(entry.pressures for entry in curves):
        selected = [entry for entry in curves if pressure in entry.pressures]
        report.figures[f"error_{pressure}"] = plot_error_curves(selected, pressure)
    for index, key in enumerate(ranked[0].labels):
        values = {get_natural_key(group.labels[key]) for group in ranked}
        if key == VARIANT or len(values) < 3 or any(text for _, text in values):
            continue
        lines: dict[str, list[JobGroup]] = {}
        for group in ranked:
            name = format_labels({k: x for k, x in group.labels.items() if k != key})
            lines.setdefault(name, []).append(group)
        if len(lines) == len(ranked):
            # In a search, no two jobs agree in their other keys.
            lines = {"": list(ranked)}
        points = {
            metric: {
                name: np.array(
                    [(float(g.labels[key]), *g.compute_statistics(metric)) for g in line], float
                )
                for name, line in lines.items()
            }
            for metric in _select_metrics(ranked)[:4]
        }
        report.figures[f"trend_{index}"] = plot_trends(key, points)


def _format_statistics(mean: float | None, deviation: float | None) -> str:
    if mean is None:
        return ""
    return f"{mean:.3g}" + ("" if deviation is None else f" ± {deviation:.2g}")
