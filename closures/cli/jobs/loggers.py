"""Send a job's config, metrics, tables, figures and checkpoint to its logger."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from hydra.utils import instantiate
from lightning.pytorch.loggers import Logger, TensorBoardLogger, WandbLogger
from lightning.pytorch.utilities import rank_zero_only

from closures.cli.jobs.output_directory import Job
from closures.errors import ParameterError, make_missing_extra_error
from closures.report.content import Report


def make_logger(job: Job) -> Logger | None:
    """Return the logger of the `logger` config group. It writes nothing until it is used."""
    settings = job.config.get("logger")
    if not settings:
        return None
    target = str(settings.get("_target_"))
    if target.endswith("TensorBoardLogger") and not find_spec("tensorboard"):
        raise make_missing_extra_error("logger=tensorboard", "tensorboard")
    if target.endswith("WandbLogger"):
        os.environ.setdefault("WANDB_ERROR_REPORTING", "false")
        os.environ.setdefault("WANDB_SILENT", "true")
        # The jobs of a sweep share one directory, so that one command shows or uploads them all.
        name = job.output_directory.name
        defaults = {
            "save_dir": str(job.sweep or job.output_directory),
            "group": job.sweep and job.sweep.name,
            "name": name if job.sweep else f"{job.title}-{name}",
        }
        settings = settings | {key: x for key, x in defaults.items() if settings.get(key) is None}
    logger = instantiate({"logger": settings}, _convert_="all")["logger"]
    if not isinstance(logger, Logger):
        raise ParameterError("logger", " is not a Lightning logger. Give it a _target_.")
    return logger


@contextmanager
def open_logger(logger: Logger | None, job: Job, run: Mapping[str, Any]) -> Iterator[None]:
    """Log the config and `run`, a description of the data. Close `logger` with the job's status."""
    if logger is None:
        yield
        return
    has_failed = True
    try:
        logger.log_hyperparams({"experiment": job.title, **job.config, "run": run})
        yield
        has_failed = False
    finally:
        logger.finalize("failed" if has_failed else "success")
        # An open wandb run would absorb the next job of the sweep, and show as a success.
        if isinstance(logger, WandbLogger) and rank_zero_only.rank == 0:  # type: ignore[attr-defined]
            logger.experiment.finish(exit_code=int(has_failed))


@contextmanager
def log_early_failure(logger: Logger | None, job: Job) -> Iterator[None]:
    """Show on the dashboard a job of a sweep that fails before `open_logger`."""
    try:
        yield
    except Exception:
        with open_logger(logger if job.sweep else None, job, {}):
            raise


def log_report(logger: Logger | None, job: Job, report: Report, files: Sequence[Path]) -> None:
    if logger is None:
        return
    logger.log_metrics(report.metrics)
    images = [file for file in files if file.suffix == ".png"]
    if isinstance(logger, WandbLogger):
        for name, table in report.series.items():
            logger.log_table(name, list(table.header), [list(row) for row in table.rows])
        for image in images:
            logger.log_image(f"figures/{image.stem}", [str(image)])
        if job.checkpoint.exists():
            name = f"checkpoint-{logger.experiment.id}"
            logger.experiment.log_artifact(str(job.checkpoint), name=name, type="model")
    elif isinstance(logger, TensorBoardLogger):
        from matplotlib.image import imread

        for image in images:
            logger.experiment.add_image(image.stem, imread(image)[..., :3], dataformats="HWC")
        for formula in report.formulas:
            # The indent makes it a code block, which TensorBoard shows as plain text.
            logger.experiment.add_text("formulas", f"    {formula.text}")
