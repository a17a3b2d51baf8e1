"""`closures map`: recovery and entropy over a grid of initial conditions."""

import sys
from collections.abc import Sequence
from typing import Annotated, Any

from hydra.utils import instantiate
from joblib import cpu_count
from omegaconf import DictConfig
from pydantic import Field

from closures.cli.jobs.output_directory import Job
from closures.cli.settings import parse_settings
from closures.discovery.weak_form.fields import DrawCount, NoiseRatio
from closures.discovery.weak_form.library import Method
from closures.discovery.weak_form.map_report import Contours, Example, RecoveryMap, build_map_report
from closures.discovery.weak_form.recovery_map import (
    Axis,
    MapCell,
    build_cells,
    estimate_total_cost,
    measure_cells,
    read_outcome,
)
from closures.errors import InputError, ParameterError
from closures.report.jobs import JobResult
from closures.runtime.progress import show_progress
from closures.runtime.validation import Count, Seed, validated_dataclass
from closures.simulate.runner import describe_estimate


@validated_dataclass
class MapSettings:
    """The top-level keys of conf/map.yaml and conf/map/."""

    problem: dict[str, Any]
    model: dict[str, Any]
    x: Axis
    y: Axis
    noise: NoiseRatio
    draws: DrawCount
    seed: Seed
    example: Example | None
    contours: Contours | None
    workers: Annotated[Count, Field(le=4096)] | None
    estimate: bool
    size: str
    sizes: dict[str, Any]
    out: Any


def run(config: DictConfig) -> JobResult | None:
    if config.size not in list(config.sizes):
        raise ParameterError.from_value("size", config.size, f"Use {' or '.join(config.sizes)}.")
    if "windowing" not in config.model:
        raise InputError("This model discovers no MHD equations. Use model=wsindy or wsindy_plain.")
    settings = parse_settings(MapSettings, config)
    problem = instantiate(config.problem, _convert_="all")
    # A map uses the model's settings without its LightningModule.
    method = instantiate(config.model, _target_=Method, _convert_="all")
    template = MapCell(problem, method, settings.noise, settings.draws, settings.seed)
    cells, worker_count = (
        build_cells(template, settings.x, settings.y),
        settings.workers or cpu_count(),
    )

    with Job.current(config) as job:
        # Neither changes a result, so a map can be resumed with other values.
        del job.config["workers"], job.config["estimate"]
        if not (settings.estimate or job.acquire_output_directory(results=["cells"])):
            return job.read_result()
        directory = job.work_directory / "cells"
        pending = [cell for cell in cells if not (directory / cell.file_name).exists()]
        _print_cost(
            cells if settings.estimate and job.config["overwrite"] else pending, cells, worker_count
        )
        if settings.estimate:
            return None
        with show_progress("map", job.config["progress"]) as report_progress:
            measure_cells(pending, directory, worker_count, report_progress)
        outcomes = [read_outcome(cell, directory) for cell in cells]
        recovery_map = RecoveryMap(settings.x, settings.y, outcomes, settings.contours)
        job.write_report(build_map_report(recovery_map, settings.example))
        job.commit_results()
        return job.read_result()


def _print_cost(pending: Sequence[MapCell], cells: Sequence[MapCell], worker_count: int) -> None:
    print(
        f"{len(pending)} of {len(cells)} runs are left, with {cells[0].draws} draws each, for "
        f"{min(worker_count, len(pending))} processes.\n"
        + describe_estimate(estimate_total_cost(pending, worker_count)),
        file=sys.stderr,
    )
