"""Directory names, outcomes and the summary of a sweep's jobs."""

import json
import math
import re
import traceback
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from difflib import get_close_matches
from pathlib import Path

from hydra.core.hydra_config import HydraConfig
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf

from closures.cli.console import print_error
from closures.cli.overrides import INCIDENTAL_KEYS, PATH_KEYS, unquote_path
from closures.errors import InputError, ParameterError
from closures.report.jobs import RECORD, JobRecord, JobResult
from closures.runtime.files import write_text
from closures.runtime.hashing import compute_digest
from closures.runtime.locks import LockedError, lock_output

_MAX_NAME_LENGTH = 80


@dataclass(frozen=True)
class Outcome:
    """How one job of a sweep ended. `error` is empty if it succeeded."""

    output_directory: str
    error: str


def register_directory_resolvers(verb: str, arguments: Iterable[str]) -> None:
    """Define `${sweep_name:}` and `${job_name:}`, which depend on the overrides alone.

    A repeated sweep therefore finds its finished jobs.
    """
    name = build_directory_name(x for x in arguments if "=" in x and not x.startswith("hydra"))
    OmegaConf.register_new_resolver("sweep_name", lambda: f"{verb}-{name}", replace=True)
    OmegaConf.register_new_resolver("job_name", build_directory_name, replace=True)


def build_directory_name(overrides: Iterable[str]) -> str:
    """Return a readable summary of `overrides`, and a digest that makes it unique."""
    labels = _parse_labels(overrides)
    summary = "-".join(filter(None, (_abbreviate(key, value) for key, value in labels.items())))
    summary = re.sub(r"[^\w.-]+", "_", summary)[:_MAX_NAME_LENGTH].lstrip(".")
    return "-".join(filter(None, [summary, compute_digest(labels)[:6]]))


def _abbreviate(key: str, value: str) -> str:
    if key == "ckpt" and "," not in value:
        return Path(re.sub(r"checkpoints/\w+\.ckpt$", "", value)).name
    if key in PATH_KEYS:
        return ""
    value = re.sub(r"(\.0*\d{4})\d+", r"\1", value)
    return value if key in ("experiment", "sweep") else f"{key.rpartition('.')[2]}_{value}"


def get_sweep_root() -> Path | None:
    """Return the root directory of the current job's sweep, or None for a single job."""
    hydra = HydraConfig.get()
    return Path(hydra.sweep.dir).absolute() if hydra.mode == RunMode.MULTIRUN else None


def get_job_labels() -> dict[str, str]:
    """Return the current job's experiment and overrides, except those that change no result."""
    hydra = HydraConfig.get()
    experiment = hydra.runtime.choices.get("experiment")
    return ({"experiment": experiment} if experiment else {}) | _parse_labels(hydra.overrides.task)


def _parse_labels(overrides: Iterable[str]) -> dict[str, str]:
    pairs = (unquote_path(word).lstrip("+").partition("=")[::2] for word in overrides)
    return {key: value for key, value in pairs if key.partition(".")[0] not in INCIDENTAL_KEYS}


def require_optimized_metric(name: str | None, result: JobResult) -> None:
    """Raise `ParameterError` if the user or a sweeper relies on a metric that `result` lacks."""
    hydra = HydraConfig.get()
    is_search = hydra.mode == RunMode.MULTIRUN and hydra.runtime.choices["hydra/sweeper"] != "basic"
    is_typed = name and any(
        x.lstrip("+") == f"optimized_metric={name}" for x in hydra.overrides.task
    )
    if (is_search or is_typed) and result.metrics and name not in result.metrics:
        similar = get_close_matches(str(name), result.metrics, n=3, cutoff=0)
        reason = f"Choose a key of the job's metrics.json, such as {', '.join(similar)}."
        raise ParameterError.from_value("optimized_metric", name, reason)


def get_objective(config: DictConfig, metrics: Mapping[str, float]) -> float:
    """Return `optimized_metric`, or the worst possible value if it is missing or NaN."""
    settings = OmegaConf.masked_copy(config, ["optimized_metric", "direction"])
    value = metrics.get(str(settings.get("optimized_metric")), math.nan)
    worst = -math.inf if settings.get("direction") == "maximize" else math.inf
    return worst if math.isnan(value) else value


def record_outcome(token: str, error: Exception | None) -> None:
    """Save how the current job ended, for the process that launched the sweep `token`."""
    hydra, message = HydraConfig.get(), ""
    directory = Path(hydra.runtime.output_dir)
    if error is not None:
        message = str(error)
        if not isinstance(error, InputError):
            traceback.print_exception(error)
            message = f"{type(error).__name__}: {error}"
        print_error(f"{build_directory_name(hydra.overrides.task)}: {message}")
        # The jobs of verbs such as simulate have no directory of their own.
        if hydra.sweep.subdir != "." and not isinstance(error, LockedError):
            _record_failure(directory, message)
    outcome = json.dumps(asdict(Outcome(str(directory), message)))
    write_text(Path(hydra.sweep.dir) / f".outcome-{token}-{int(hydra.job.num):06}.json", outcome)


def _record_failure(directory: Path, message: str) -> None:
    with suppress(LockedError, OSError), lock_output(directory):
        record = JobRecord.read(directory)
        if record or not (directory / RECORD).exists():
            record = record or JobRecord(get_job_labels())
            record.error = message
            record.write(directory)


def collect_outcomes(root: Path, token: str) -> list[Outcome]:
    """Read and delete the files that `record_outcome` wrote for the sweep `token`."""
    files = sorted(root.glob(f".outcome-{token}-*.json"))
    outcomes = [Outcome(**json.loads(file.read_bytes())) for file in files]
    for file in files:
        file.unlink()
    return outcomes


def summarize_sweep(root: Path, command: str, outcomes: Sequence[Outcome]) -> JobResult:
    """Write the sweep's page, then raise `InputError` if any of `outcomes` is a failure."""
    result = JobResult({}, root)
    if any(JobRecord.read(Path(outcome.output_directory)) for outcome in outcomes):
        from closures.cli.commands.compare import compare_jobs

        result = compare_jobs(root, command)
    if errors := [outcome.error for outcome in outcomes if outcome.error]:
        raise InputError(f"{len(errors)} of the sweep's jobs failed. The first: {errors[0]}")
    return result
