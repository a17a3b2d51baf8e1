"""Find the jobs below a directory, group them into seeds of one setting, and rank them."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np

from closures.report.content import format_labels
from closures.report.jobs import RECORD, JobRecord, read_metrics

VARIANT = "variant"


@dataclass(frozen=True)
class SavedJob:
    directory: Path
    record: JobRecord

    @cached_property
    def metrics(self) -> dict[str, float]:
        """The content of metrics.json, or {} if that is missing or damaged."""
        try:
            return read_metrics(self.directory)
        except (ValueError, AttributeError):
            return {}

    @property
    def failure(self) -> str:
        """Why the job has no results to compare, or "" if it has."""
        if self.record.error or not self.record.finished:
            return self.record.error or "It has not finished."
        return "" if self.metrics else "Its metrics.json is missing or damaged."


@dataclass(frozen=True)
class JobGroup:
    """Jobs that differ in their seed alone. `labels` are those in which the groups differ."""

    labels: dict[str, str]
    jobs: list[SavedJob]

    @property
    def name(self) -> str:
        return format_labels(self.labels)

    def compute_statistics(self, metric: str) -> tuple[float | None, float | None]:
        """Return the mean and the sample standard deviation of `metric`, where they exist."""
        values = [job.metrics[metric] for job in self.jobs if metric in job.metrics]
        mean = float(np.mean(values)) if values else None
        return mean, float(np.std(values, ddof=1)) if len(values) > 1 else None


@dataclass(frozen=True)
class Objective:
    """The metric that ranks jobs, and whether to "minimize" or "maximize" it."""

    metric: str
    direction: str

    @classmethod
    def from_jobs(cls, jobs: Iterable[SavedJob]) -> Self | None:
        """Return the objective that most of `jobs` have, or None if none has one."""
        counts = Counter(
            (job.record.optimized_metric, job.record.direction)
            for job in jobs
            if job.record.optimized_metric in job.metrics
        )
        return cls(*max(counts, key=counts.__getitem__)) if counts else None

    def compute_cost(self, value: float | None) -> float:
        """Return a sort key that puts the best value first, and a missing one last."""
        if value is None or np.isnan(value):
            return np.inf
        return -value if self.direction == "maximize" else value


def find_jobs(root: Path) -> list[SavedJob]:
    """Return the jobs below `root`, ordered by their labels."""
    directories = sorted(path.parent for path in root.glob(f"*/**/{RECORD}"))
    # Staging directories are hidden.
    visible = [directory for directory in directories if not directory.name.startswith(".")]
    jobs = [SavedJob(path, record) for path in visible if (record := JobRecord.read(path))]
    return sorted(jobs, key=lambda job: list(map(get_natural_key, job.record.labels.values())))


def group_jobs(jobs: Sequence[SavedJob]) -> list[JobGroup]:
    """Group the finished `jobs` by their labels and by `JobRecord.group`.

    Groups with equal labels differ in their data, plugins or YAML files, and get a `VARIANT` label.
    """
    finished = [job for job in jobs if not job.failure]
    keys = [
        key
        for key in merge_names(job.record.labels for job in finished)
        if key != "seed"
        and (key == "experiment" or len({job.record.labels.get(key) for job in finished}) > 1)
    ]
    members: dict[tuple[str, ...], dict[str, list[SavedJob]]] = {}
    for job in finished:
        values = tuple(job.record.labels.get(key, "") for key in keys)
        members.setdefault(values, {}).setdefault(job.record.group, []).append(job)
    has_variants = any(len(variants) > 1 for variants in members.values())
    return [
        JobGroup(
            dict(zip(keys, values, strict=True))
            | ({VARIANT: digest[:6] or "0.2.0"} if has_variants else {}),
            seeds,
        )
        for values, variants in members.items()
        for digest, seeds in variants.items()
    ]


def rank_jobs(jobs: Sequence[SavedJob]) -> list[SavedJob]:
    """Return the finished `jobs`, best first."""
    finished = [job for job in jobs if not job.failure]
    if objective := Objective.from_jobs(finished):
        finished.sort(key=lambda job: objective.compute_cost(job.metrics.get(objective.metric)))
    return finished


def merge_names(collections: Iterable[Iterable[str]]) -> list[str]:
    """Return the distinct names of all `collections`, in order of first appearance."""
    return list(dict.fromkeys(name for names in collections for name in names))


def get_natural_key(value: str) -> tuple[float, str]:
    """Return a key that sorts numbers by size and before text."""
    try:
        return (float(value), "") if np.isfinite(float(value)) else (np.inf, value)
    except ValueError:
        return np.inf, value or " "
