"""The last stage of `train` and `evaluate`: test a module, and write and log its report."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from lightning import Trainer
from lightning.pytorch.utilities.model_helpers import is_overridden

from closures.cli.jobs.loggers import log_report
from closures.cli.jobs.output_directory import Job
from closures.data.datamodule import RunDataModule
from closures.errors import ParameterError
from closures.report.content import Report
from closures.training.base_module import BaseModule

Reporter = Callable[[BaseModule, RunDataModule], Report]


def test_and_report(
    job: Job,
    trainer: Trainer,
    module: BaseModule,
    datamodule: RunDataModule,
    reporter: Reporter,
    extra: Report,
) -> None:
    """Commit the report of `reporter`, with the metrics and notes of `extra` added."""
    if is_overridden("test_step", module):
        trainer.test(module, datamodule=datamodule, verbose=False)
    if trainer.is_global_zero:
        report = reporter(module, datamodule)
        report.metrics.update(extra.metrics)
        report.notes.extend(extra.notes)
        log_report(trainer.logger, job, report, job.write_report(report))
        job.commit_results()


@contextmanager
def locate_keys(job: Job) -> Iterator[None]:
    """Add its config group to a `ParameterError` that is raised after instantiation."""
    try:
        yield
    except ParameterError as error:
        name = error.key.partition(".")[0]
        groups = [x for x in ("data", "model", "report") if name in job.config.get(x, ())]
        raise error.add_prefix(groups[0] if groups else "") from None
