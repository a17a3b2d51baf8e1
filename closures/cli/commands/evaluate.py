"""`closures evaluate`: score a checkpoint on held-out times, or on another run."""

from typing import Any

from hydra.utils import instantiate
from omegaconf import DictConfig

from closures.cli.jobs.cluster import acquire_on_all_ranks
from closures.cli.jobs.loggers import make_logger, open_logger
from closures.cli.jobs.output_directory import Job
from closures.cli.jobs.testing import locate_keys, test_and_report
from closures.cli.jobs.trainer import attach_checkpoint_directory, make_trainer
from closures.cli.settings import parse_settings
from closures.data.closure_datamodule import ClosureDataModule
from closures.errors import prefix_keys
from closures.report.content import Report
from closures.report.jobs import JobResult
from closures.runtime.validation import validated_dataclass
from closures.training.closure_module import ClosureModule
from closures.training.loading import LoadedCheckpoint


@validated_dataclass
class EvaluateSettings:
    ckpt: str | None
    data: dict[str, Any]
    report: dict[str, Any]
    trainer: dict[str, Any]
    callbacks: dict[str, Any] | None = None
    logger: dict[str, Any] | None = None


def run(config: DictConfig) -> JobResult:
    settings = parse_settings(EvaluateSettings, config)
    with Job.current(config) as job, locate_keys(job):
        trainer = make_trainer(job)
        trainer.logger = make_logger(job)
        reporter = instantiate(config.report, _convert_="all")
        loaded = LoadedCheckpoint.from_file(settings.ckpt)
        job.add_checkpoint(loaded.file)
        module = ClosureModule(loaded.closure)
        module.details = loaded.record["details"]
        module.validation_metrics = loaded.record.get("validation", {})

        options = dict(settings.data)
        scoring = {key: options.pop(key) for key in ("t_max", "t_end", "p0", "reference")}
        with prefix_keys("data"):
            runs = loaded.open_runs(options.pop("path"), options, cache=job.sweep is not None)
            datamodule = ClosureDataModule(runs, **scoring)
            datamodule.configure(loaded.closure, is_fit=False)
            datamodule.test_dataloader()
        if acquire_on_all_ranks(job, trainer, runs):
            attach_checkpoint_directory(trainer, job)
            with open_logger(trainer.logger, job, datamodule.describe_runs()):
                extra = Report(notes=loaded.notes)
                test_and_report(job, trainer, module, datamodule, reporter, extra)
        return job.read_result() if trainer.is_global_zero else JobResult({}, job.output_directory)
