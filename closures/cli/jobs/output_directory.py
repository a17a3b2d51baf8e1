"""A job and its output directory: locking, provenance, resuming and committing results."""

import json
import shutil
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from hydra.core.hydra_config import HydraConfig
from omegaconf import DictConfig, OmegaConf

from closures.cli.console import print_report, print_written
from closures.cli.jobs import staging
from closures.cli.jobs.provenance import Provenance
from closures.cli.jobs.sweep import get_job_labels, get_sweep_root
from closures.cli.overrides import format_job_command
from closures.cli.settings import JobSettings, resolve_config
from closures.errors import InputError
from closures.report.content import Report, format_cell, select_headline_metrics
from closures.report.jobs import RECORD, JobRecord, JobResult, read_metrics
from closures.report.writer import render_report
from closures.runtime.files import (
    commit_file,
    refuse_overwrite,
    refuse_replacing_inputs,
    write_bytes,
    write_text,
)
from closures.runtime.hashing import compute_file_signatures
from closures.runtime.locks import lock_output

if TYPE_CHECKING:
    from closures.io.run import Run

CHECKPOINT = "checkpoints/last.ckpt"
_INPUT_RECORDS = ("config.yaml", "provenance.json")
_WORK_FILES = (*_INPUT_RECORDS, CHECKPOINT, "checkpoints/best.ckpt")
# Checked before any work. Every other name is checked before the commit.
_COMMON_REPORT_FILES = (
    "metrics.json",
    "report.html",
    "equations.json",
    "formulas.json",
    "errors.csv",
    "curves.csv",
    "map.csv",
)


@dataclass
class Job:
    """One execution of a verb that has an output directory.

    ::

        with Job.current(config) as job:
            if job.acquire_output_directory(runs=[run]):
                ...  # write only below job.work_directory
                job.write_report(report)
                job.commit_results()
            return job.read_result()

    Attributes:
        config: The resolved config. Remove keys that change no result before acquiring.
        labels: The experiment and the overrides.
        sweep: The root directory of the job's sweep, if it has one.
        work_directory: Where checkpoints and other results are written: `output_directory`, or
            a staging directory while that holds earlier results.
    """

    output_directory: Path
    config: dict[str, Any]
    labels: dict[str, str]
    sweep: Path | None
    provenance: Provenance

    work_directory: Path = field(init=False)
    _record: JobRecord = field(init=False)
    _report: Report = field(init=False, default_factory=Report)
    _external_files: list[Path] = field(init=False, default_factory=list)
    _cleanup: ExitStack = field(init=False, default_factory=ExitStack)

    def __post_init__(self) -> None:
        self.work_directory = self.output_directory

    @classmethod
    def current(cls, config: DictConfig) -> Self:
        """Describe the job that Hydra is running. Nothing is locked or written yet."""
        resolved = resolve_config(config)
        JobSettings.from_config(resolved)
        directory = Path(HydraConfig.get().runtime.output_dir)
        return cls(directory, resolved, get_job_labels(), get_sweep_root(), Provenance(config))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    @property
    def checkpoint(self) -> Path:
        """The path of last.ckpt in `work_directory`."""
        return self.work_directory / CHECKPOINT

    @property
    def title(self) -> str:
        return self.labels.get("experiment") or HydraConfig.get().job.config_name or ""

    def add_checkpoint(self, file: Path) -> None:
        """Record the input checkpoint `file`, and take over the labels of its training job.

        A comparison then averages over checkpoints whose training differs in the seed alone.
        """
        training = JobRecord.read(file.absolute().parent.parent)
        self.provenance.add_checkpoint(file, training.group if training else "")
        if training:
            kept = ("experiment", "seed")
            labels = {k if k in kept else f"trained {k}": x for k, x in training.labels.items()}
            self.labels = labels | {key: x for key, x in self.labels.items() if key != "ckpt"}

    def acquire_output_directory(
        self,
        files: Iterable[Path] = (),
        *,
        runs: Iterable["Run"] = (),
        results: Sequence[str] = (),
        external_files: Sequence[Path] = (),
    ) -> bool:
        """Lock `output_directory`. Return False if it holds this job's finished results.

        An unfinished job with the same config and inputs continues in `work_directory`. Results
        of any other job are refused unless overwrite=true, and then stay until `commit_results`.

        Args:
            files: Input files besides those of `runs`, checkpoints and plugins.
            runs: Every run that the job reads.
            results: Names of the files and directories that the verb itself writes into
                `work_directory`, besides checkpoints.
            external_files: Results at paths that the user chose; see `get_staged_path`.
        """
        directory = self.output_directory
        self.provenance.add_inputs(files, runs)
        self._external_files = list(external_files)
        self._cleanup.enter_context(lock_output(directory))
        staging.complete_commit(directory)
        identity, group = self.provenance.compute_digests(self.config)
        self._record = JobRecord(
            self.labels,
            identity,
            files=[*_WORK_FILES, *results],
            group=group,
            optimized_metric=self.config.get("optimized_metric"),
            direction=self.config.get("direction", "minimize"),
        )
        earlier = self._read_earlier_record()
        existing = self._check_names([*self._record.files, *_COMMON_REPORT_FILES], earlier)
        for path in external_files:
            self._acquire_external_file(path, earlier)
        if not self.config["overwrite"]:
            if self._reuse_results(earlier):
                print(f"{directory} is already finished. To redo it, pass overwrite=true.")
                return False
            # A job that failed before its first result has left nothing to protect.
            if earlier.identity != identity and existing - set(_INPUT_RECORDS):
                raise InputError(
                    f"{directory} holds results of other settings or other data"
                    f"{self.provenance.describe_changes(directory, self.config)}. "
                    "Choose another hydra.run.dir or hydra.sweep.dir, or pass overwrite=true."
                )
        self._prepare_work_directory(earlier, existing)
        return True

    def _read_earlier_record(self) -> JobRecord:
        earlier = JobRecord.read(self.output_directory) or JobRecord({})
        if earlier.identity and not earlier.group:
            # Version 0.2.0 recorded no group, and did not list these files.
            earlier.files += ["config.yaml", CHECKPOINT, "rollout.h5", "cells"]
        return earlier

    def _check_names(self, names: Iterable[str], earlier: JobRecord) -> set[str]:
        """Return the existing files of `names` and of `earlier`. Raise if one must be kept."""
        directory = self.output_directory
        owned = set(staging.list_files(directory, earlier.files))
        names = [*names, *[RECORD] * (JobRecord.read(directory) is None)]
        foreign = [name for name in staging.list_files(directory, names) if name not in owned]
        refuse_replacing_inputs([directory / x for x in (*owned, *foreign)], self.provenance.files)
        if foreign and not self.config["overwrite"]:
            raise InputError(
                f"{directory / foreign[0]} exists and no job wrote it. Move it, choose another "
                "hydra.run.dir, or pass overwrite=true."
            )
        return {*owned, *foreign}

    def _acquire_external_file(self, path: Path, earlier: JobRecord) -> None:
        refuse_overwrite(path, True, self.provenance.files)
        self._cleanup.enter_context(lock_output(path))
        is_owned = earlier.identity == self._record.identity and _is_unchanged(path, earlier)
        refuse_overwrite(path, self.config["overwrite"] or is_owned)
        self.get_staged_path(path).unlink(missing_ok=True)
        self._cleanup.callback(self.get_staged_path(path).unlink, missing_ok=True)

    def _reuse_results(self, earlier: JobRecord) -> bool:
        """Return whether `earlier` is this job, finished and with all its files."""
        if not (
            earlier.identity == self._record.identity
            and earlier.finished
            and all((self.output_directory / name).exists() for name in earlier.files)
            and all(_is_unchanged(path, earlier) for path in self._external_files)
        ):
            return False
        # This clears the error of a refused attempt, and takes over a new optimized_metric.
        record = replace(
            self._record, finished=True, files=earlier.files, external_files=earlier.external_files
        )
        if record != earlier:
            record.write(self.output_directory)
        return True

    def _prepare_work_directory(self, earlier: JobRecord, existing: set[str]) -> None:
        directory, record = self.output_directory, self._record
        staging_directory = directory / staging.STAGING
        is_same, overwrite = earlier.identity == record.identity, self.config["overwrite"]
        # A requeued job repeats overwrite=true, and must not start again.
        is_replacing = overwrite and existing and not (is_same and earlier.is_overwriting)
        # Resuming from last.ckpt would not rebuild a deleted best.ckpt.
        is_incomplete = (
            is_same and earlier.finished and {*earlier.files} & {*record.files} - existing
        )
        is_staged, staged = is_replacing or is_incomplete, JobRecord.read(staging_directory)
        if not (is_staged and staged and staged.identity == record.identity):
            shutil.rmtree(staging_directory, ignore_errors=True)
        if is_staged:
            self.work_directory = staging_directory
        else:
            files, external = sorted({*record.files, *existing}), earlier.external_files
            record = replace(record, files=files, external_files=external, is_overwriting=overwrite)
        record.write(self.work_directory)
        write_text(self.work_directory / "config.yaml", OmegaConf.to_yaml(self.config))
        write_text(self.work_directory / "provenance.json", json.dumps(self.provenance.describe()))

    def join_output_directory(self) -> None:
        """Set `work_directory` on a DDP rank other than 0, after rank 0 has acquired it."""
        if JobRecord.read(self.output_directory / staging.STAGING):
            self.work_directory = self.output_directory / staging.STAGING

    @staticmethod
    def get_staged_path(external_file: Path) -> Path:
        """Return where to write one of `external_files`. `commit_results` renames it."""
        return external_file.with_name(f".staged-{external_file.name}")

    def write_report(self, report: Report) -> list[Path]:
        """Stage the files of `report`. The returned files exist until `commit_results`."""
        config = OmegaConf.to_yaml(self.config)
        contents = render_report(report, self.title, format_job_command(), config)
        files = [self.output_directory / staging.STAGING / name for name in contents]
        for file, content in zip(files, contents.values(), strict=True):
            write_bytes(file, content)
        self._report = report
        return files

    def commit_results(self, is_finished: bool = True) -> None:
        """Put all results in place, delete those of the earlier job, and print the report.

        With `is_finished=False` the results are kept, and the same command runs the job again.
        """
        directory, provenance = (
            self.output_directory,
            self.provenance.describe(with_identities=True),
        )
        write_text(self.work_directory / "provenance.json", json.dumps(provenance, indent=1))
        staged = staging.list_staged_files(directory)
        earlier = self._read_earlier_record()
        self._check_names(staged, earlier)
        is_in_place = self.work_directory == directory
        kept = staging.list_files(directory, self._record.files) if is_in_place else []
        external = [path for path in self._external_files if self.get_staged_path(path).exists()]
        signatures = compute_file_signatures(map(self.get_staged_path, external)).values()
        self._record = replace(
            self._record,
            finished=is_finished,
            files=sorted({*kept, *staged}),
            external_files={
                str(p.absolute()): x for p, x in zip(external, signatures, strict=True)
            },
        )
        if earlier.identity:
            earlier.write(directory)
        staging.commit_staged_files(directory, self._record)
        self.work_directory = directory
        for path in external:
            commit_file(self.get_staged_path(path), path)
        self._print_results(external)

    def _print_results(self, external_files: list[Path]) -> None:
        directory, metrics = self.output_directory, self._report.metrics
        if self.sweep:
            keys = [self._record.optimized_metric or "", *select_headline_metrics(metrics)]
            headline = {
                f"{key} {format_cell(metrics[key])}": None for key in keys if key in metrics
            }
            print(f"{directory.name}: {', '.join(headline)}")
            return
        print_report(self._report)
        # A directory of results, such as the cells of a map, is listed as one entry.
        names = [
            x if x.startswith(("checkpoints/", "figures/")) else x.partition("/")[0]
            for x in self._record.files
        ]
        print_written(directory, [*(directory / x for x in dict.fromkeys(names)), *external_files])

    def read_result(self) -> JobResult:
        """Return the committed metrics and the output directory."""
        return JobResult(read_metrics(self.output_directory), self.output_directory)


def _is_unchanged(external_file: Path, record: JobRecord) -> bool:
    return compute_file_signatures([external_file]).items() <= record.external_files.items()
