"""`closures train`: fit the model of an experiment to its data, test it and report."""

from time import perf_counter
from typing import Any

import torch
from hydra.utils import instantiate
from lightning import Trainer
from lightning.pytorch.callbacks import LambdaCallback
from lightning.pytorch.utilities.model_helpers import is_overridden
from omegaconf import DictConfig

from closures.cli.jobs.cluster import acquire_on_all_ranks
from closures.cli.jobs.loggers import log_early_failure, make_logger, open_logger
from closures.cli.jobs.output_directory import Job
from closures.cli.jobs.testing import locate_keys, test_and_report
from closures.cli.jobs.trainer import (
    attach_checkpoint_directory,
    make_trainer,
    mark_checkpoints_finished,
)
from closures.cli.settings import parse_settings
from closures.cli.startup import pause_garbage_collector
from closures.data.datamodule import RunDataModule
from closures.report.content import Report
from closures.report.jobs import JobResult
from closures.runtime.validation import Seed, validated_dataclass
from closures.training.base_module import BaseModule
from closures.training.checkpoint import RECORD_KEY, find_checkpoint_file, read_checkpoint


@validated_dataclass
class TrainSettings:
    seed: Seed
    data: dict[str, Any]
    model: dict[str, Any]
    problem: dict[str, Any]
    report: dict[str, Any]
    trainer: dict[str, Any]
    callbacks: dict[str, Any] | None = None
    logger: dict[str, Any] | None = None


def run(config: DictConfig) -> JobResult:
    settings = parse_settings(TrainSettings, config)
    with Job.current(config) as job, locate_keys(job):
        trainer = make_trainer(job)
        trainer.logger = make_logger(job)
        with log_early_failure(trainer.logger, job):
            # For users' own closures, which may draw from the global generator.
            torch.manual_seed(settings.seed)
            source = settings.data.get("path")
            if source is None:
                source = instantiate(config.problem, _convert_="all")
            else:
                del job.config["problem"]
            make_datamodule = instantiate(config.data, _convert_="all", _partial_=True)
            datamodule: RunDataModule = make_datamodule(path=source, cache=job.sweep is not None)
            with pause_garbage_collector():
                module: BaseModule = instantiate(config.model, _convert_="all")
            reporter = instantiate(config.report, _convert_="all")
            runs = datamodule.list_input_runs()
            if initial := settings.model.get("init_from"):
                job.provenance.add_inputs([find_checkpoint_file(initial)], ())
        if acquire_on_all_ranks(job, trainer, runs):
            with open_logger(trainer.logger, job, datamodule.describe_runs()):
                extra = Report({"fit_seconds": _fit(job, trainer, module, datamodule)})
                test_and_report(job, trainer, module, datamodule, reporter, extra)
        return job.read_result() if trainer.is_global_zero else JobResult({}, job.output_directory)


def _fit(job: Job, trainer: Trainer, module: BaseModule, datamodule: RunDataModule) -> float:
    """Start or resume the fit, and return its duration in seconds."""
    attach_checkpoint_directory(trainer, job)
    if is_overridden("test_step", module):
        # A split with nothing to test on is refused before the fit.
        check = LambdaCallback(on_fit_start=lambda *_: datamodule.test_dataloader())
        trainer.callbacks.append(check)  # type: ignore[attr-defined]
    checkpoint = job.checkpoint if job.checkpoint.exists() else None
    if checkpoint and read_checkpoint(checkpoint)[RECORD_KEY]["finished"]:
        # Only restore it: a fit that was stopped early would otherwise continue.
        trainer.limit_train_batches = 0
    start = perf_counter()
    trainer.fit(module, datamodule=datamodule, ckpt_path=checkpoint, weights_only=True)
    seconds = perf_counter() - start
    mark_checkpoints_finished(trainer, job)
    return seconds
