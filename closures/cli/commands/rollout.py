"""`closures rollout`: run closures in the fluid solver, beside the PIC run that it starts from."""

from pathlib import Path
from typing import Any

from omegaconf import DictConfig

from closures.cli.jobs.output_directory import Job
from closures.cli.settings import parse_settings
from closures.data.reference import ReferenceOverrides
from closures.data.sources import open_with_records
from closures.errors import InputError, ParameterError, prefix_keys
from closures.io.registry import open_run
from closures.io.run import Run
from closures.models.analytic import MODEL
from closures.models.calibration import Calibration
from closures.report.jobs import JobResult
from closures.rollout.animation import render_side_by_side
from closures.rollout.config import RolloutConfig
from closures.rollout.report import build_rollout_report
from closures.rollout.rollout import Rollout
from closures.rollout.runner import execute_with_baselines
from closures.runtime.progress import show_progress
from closures.runtime.validation import Number, Positive, validated_dataclass
from closures.training.loading import LoadedCheckpoint

_STORE = "rollout.h5"


@validated_dataclass
class RolloutSettings:
    ckpt: str | list[str] | None
    t_start: Number | None
    t_end: Number | None
    out: str | None
    baselines: bool
    device: str
    data: dict[str, Any]
    solver: dict[str, Any]


@validated_dataclass
class _DataSettings:
    """The keys of `data` that are not reader options."""

    path: str | list[str] | None
    p0: Positive | None
    reference: ReferenceOverrides


def run(config: DictConfig) -> JobResult:
    settings = parse_settings(RolloutSettings, config)
    options = {key: value for key, value in settings.data.items() if value not in (None, {})}
    with prefix_keys("data"):
        data = _DataSettings(*(options.pop(key, None) for key in ("path", "p0", "reference")))
    shared = {key: vars(settings)[key] for key in ("t_start", "t_end", "baselines", "device")}
    rollout_config = RolloutConfig(**shared, solver=settings.solver, reference=data.reference)
    with Job.current(config) as job:
        if settings.out and job.sweep:
            raise ParameterError("out", " would be shared by the jobs of a sweep. Leave it unset.")
        paths = [settings.ckpt] if isinstance(settings.ckpt, str) else settings.ckpt or []
        checkpoints = [LoadedCheckpoint.from_file(path) for path in paths]
        for checkpoint in checkpoints:
            job.add_checkpoint(checkpoint.file)
        pic = _open_run(checkpoints, data.path, options)
        rollout = Rollout(pic, [checkpoint.closure for checkpoint in checkpoints], rollout_config)
        external = [Path(settings.out).expanduser().absolute()] if settings.out else []
        if not job.acquire_output_directory(
            runs=rollout.initial.runs, results=[] if external else [_STORE], external_files=external
        ):
            return job.read_result()

        store = job.get_staged_path(external[0]) if external else job.work_directory / _STORE
        with show_progress("Rolling out", job.config["progress"] and not job.sweep) as progress:
            results = execute_with_baselines(rollout, store, overwrite=True, progress=progress)
        calibration = checkpoints[0].closure.calibration if checkpoints else Calibration()
        report = build_rollout_report(results, data.p0 or calibration.p0)
        report.notes += [note for checkpoint in checkpoints for note in checkpoint.notes]
        if results[MODEL].series["time"]:
            fluid = open_run(store, species=pic.species and pic.species.name)
            report.animations["side_by_side"] = render_side_by_side(rollout.compared_run, fluid)
        job.write_report(report)
        divergence = results[MODEL].divergence
        job.commit_results(is_finished=not divergence)
        if divergence:
            raise InputError(
                f"The rollout diverged. {divergence}. The earlier times are in "
                f"{settings.out or job.output_directory / _STORE}. Use another closure, or raise "
                "solver.viscosity."
            )
        return job.read_result()


def _open_run(
    checkpoints: list[LoadedCheckpoint], path: str | list[str] | None, options: dict[str, Any]
) -> Run:
    """Open `path`, by default the run of the first checkpoint, with its reader options."""
    if not (checkpoints or path):
        raise InputError("ckpt is not set. Give a checkpoint, or data.path and solver.moments=10.")
    with prefix_keys("data"):
        runs = open_with_records(
            checkpoints[0].runs if checkpoints else [], path, options, cache=True
        )
    if len(runs) != 1:
        raise InputError(f"A rollout follows one run, not {len(runs)}. Set data.path to it.")
    return runs[0]
