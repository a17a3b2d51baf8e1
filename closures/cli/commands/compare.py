"""`closures compare`: summarise the jobs below a directory in tables and one page."""

import json
import shlex
from contextlib import suppress
from pathlib import Path

from omegaconf import DictConfig

from closures.cli.console import print_report, print_written
from closures.cli.jobs.staging import list_files
from closures.cli.settings import parse_settings
from closures.errors import InputError
from closures.report.comparison import build_comparison, select_images
from closures.report.job_groups import find_jobs, group_jobs, rank_jobs
from closures.report.jobs import JobResult
from closures.report.writer import format_json, render_report
from closures.runtime.files import refuse_overwrite, write_bytes, write_text
from closures.runtime.locks import lock_output
from closures.runtime.validation import validated_dataclass

# Holds the sweep's command, and lists the files that a later comparison may replace.
_SWEEP_RECORD = "sweep.json"


@validated_dataclass
class CompareSettings:
    path: str | None
    overwrite: bool


def run(config: DictConfig) -> JobResult:
    settings = parse_settings(CompareSettings, config)
    if not settings.path:
        raise InputError("path is not set. Give a sweep's directory: closures compare DIR")
    return compare_jobs(Path(settings.path).expanduser().absolute(), None, settings.overwrite)


def compare_jobs(root: Path, command: str | None, overwrite: bool = False) -> JobResult:
    """Write the comparison of the jobs below `root` into `root`.

    `command` heads the page; None keeps that of the earlier comparison.
    """
    if not find_jobs(root):
        raise InputError(f"{root} has no jobs below it. Give the directory of a sweep.")
    # The tasks of a farm may share a root, and the last of them must see all jobs.
    with lock_output(root / _SWEEP_RECORD, wait=True):
        earlier_command, owned = _read_record(root)
        command = command or earlier_command or shlex.join(["closures", "compare", str(root)])
        jobs = find_jobs(root)
        groups = group_jobs(jobs)
        report = build_comparison(groups, [job for job in jobs if job.failure])
        contents = render_report(report, root.name, command, images=select_images(groups))
        for name in {_SWEEP_RECORD, *contents} - owned:
            if (root / name).exists() and not overwrite:
                raise InputError(
                    f"{root / name} exists. Move it, or run closures compare with overwrite=true."
                )
            refuse_overwrite(root / name, overwrite)
        _write_record(root, command, {*owned, *contents})
        for name, content in contents.items():
            write_bytes(root / name, content)
        for name in list_files(root, owned - {_SWEEP_RECORD, *contents}):
            (root / name).unlink()
        _write_record(root, command, set(contents))
    print_report(report)
    print_written(root, [root / name for name in contents])
    results = tuple(JobResult(job.metrics, job.directory) for job in rank_jobs(jobs))
    return JobResult(results[0].metrics if results else {}, root, results)


def _read_record(root: Path) -> tuple[str | None, set[str]]:
    """Return the command and the files of the earlier comparison in `root`."""
    with suppress(FileNotFoundError, ValueError, LookupError, TypeError):
        record = json.loads((root / _SWEEP_RECORD).read_bytes())
        command = record["command"]
        # Version 0.2.0 did not list its files.
        figures = [
            f"figures/{p.name}" for x in ("error", "trend") for p in root.glob(f"figures/{x}_*")
        ]
        unlisted = ["report.html", "summary.csv", "runs.csv", "formulas.json", *figures]
        return command, {_SWEEP_RECORD, *record.get("files", unlisted)}
    return None, set()


def _write_record(root: Path, command: str, files: set[str]) -> None:
    write_text(root / _SWEEP_RECORD, format_json({"command": command, "files": sorted(files)}))
