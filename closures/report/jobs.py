"""job.json and metrics.json: which job ran in an output directory, and with what result."""

import json
import math
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Self

from closures.runtime.files import write_text

RECORD = "job.json"


@dataclass
class JobRecord:
    """The content of job.json.

    Attributes:
        labels: The experiment and the overrides, which name the job in a comparison.
        identity: Digest of the config and of everything that the job read.
        finished: Whether all results are written.
        error: The message of the last attempt, if it failed.
        files: What the job owns, relative to the output directory.
        external_files: Size and modification time of each result outside the output directory.
        group: `identity` without the seed. Only jobs of one group are averaged.
        optimized_metric: The name of the metric that ranks the job.
        direction: "minimize" or "maximize", for `optimized_metric`.
        is_overwriting: Whether the job is unfinished and was started with overwrite=true.
    """

    labels: dict[str, str]
    identity: str = ""
    finished: bool = False
    error: str = ""
    files: list[str] = field(default_factory=list)
    external_files: dict[str, list[int]] = field(default_factory=dict)
    group: str = ""
    optimized_metric: str | None = None
    direction: str = "minimize"
    is_overwriting: bool = False

    @classmethod
    def read(cls, directory: Path, name: str = RECORD) -> Self | None:
        """Return the record in `directory`, or None if there is no valid one."""
        try:
            return cls(**json.loads((directory / name).read_bytes()))
        except (FileNotFoundError, NotADirectoryError, ValueError, TypeError):
            return None

    def write(self, directory: Path, name: str = RECORD) -> None:
        write_text(directory / name, json.dumps(asdict(self), indent=2, ensure_ascii=False) + "\n")


@dataclass(frozen=True)
class JobResult:
    """What `closures.command` returns.

    Attributes:
        metrics: The content of metrics.json. For a sweep, that of its best job.
        output_directory: The directory of the job, or the root directory of a sweep.
        jobs: The results of a sweep's jobs, best first.
    """

    metrics: dict[str, float]
    output_directory: Path
    jobs: tuple["JobResult", ...] = ()


def read_metrics(directory: Path) -> dict[str, float]:
    """Return the content of metrics.json with NaN for null, or {} if there is no such file."""
    path = directory / "metrics.json"
    values = json.loads(path.read_bytes()) if path.exists() else {}
    return {name: math.nan if value is None else value for name, value in values.items()}
