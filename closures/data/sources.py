"""Open runs from paths, built-in problems or the record in a checkpoint."""

from collections.abc import Mapping, Sequence
from glob import glob
from os import PathLike
from pathlib import Path
from typing import Any, TypeAlias

from closures.data.provenance import RunRecord
from closures.data.snapshot_cache import with_snapshot_cache
from closures.errors import InputError
from closures.io.registry import open_run
from closures.io.run import Run
from closures.simulate.problem import Problem

RunSource: TypeAlias = "str | PathLike[str] | Run | Problem"


def list_sources(sources: "RunSource | Sequence[RunSource] | None") -> list[RunSource]:
    """Return `sources` as a list, with each path that has a * replaced by its matches."""
    if isinstance(sources, Sequence) and not isinstance(sources, str | Run):
        return [source for entry in sources for source in list_sources(entry)]
    if isinstance(sources, str) and "*" in sources and not Path(sources).exists():
        return [*sorted(glob(str(Path(sources).expanduser())))] or [sources]  # noqa: PTH207
    return [] if sources is None else [sources]


def open_source(source: Any, options: Mapping[str, Any], cache: bool = False) -> list[Run]:
    """Return the runs in `source`: one, unless its file has a trajectory axis.

    A built-in problem is simulated into the user's cache first. `options` are those of
    `open_run`, and `cache` keeps snapshots in memory.
    """
    if isinstance(source, Run):
        if options:
            raise InputError(
                f"{source.source} is already open, so {', '.join(options)} cannot be applied. "
                "Pass reader options to open_run."
            )
        return source.open_trajectories()
    if isinstance(source, Problem):
        # A run on disk needs no simulator, so it is imported late.
        from closures.simulate.cache import ensure_simulated

        source = ensure_simulated(source)
    runs = open_run(source, **options).open_trajectories()
    return [with_snapshot_cache(run) if cache and run.path else run for run in runs]


def open_with_records(
    records: Sequence[RunRecord],
    sources: "RunSource | Sequence[RunSource] | None",
    options: Mapping[str, Any],
    cache: bool = False,
) -> list[Run]:
    """Open `sources`, by default the runs on which the fit with these `records` was scored.

    A recorded path keeps its reader options, which `options` override.
    """
    runs = []
    for source in list_sources(sources):
        path = Path(source).expanduser() if isinstance(source, str | PathLike) else None
        own = [record.options for record in records if path and record.has_path(path)]
        kept = {key: x for key, x in own[0].items() if key != "trajectories"} if own else {}
        runs += open_source(source, {**kept, **options}, cache)
    if runs:
        return runs
    tested = [record for record in records if record.role == "test"]
    scored = tested or [record for record in records if record.role == "training"]
    return [_reopen(record, options, cache) for record in scored]


def _reopen(record: RunRecord, options: Mapping[str, Any], cache: bool) -> Run:
    source: Any = record.path
    if not (source and Path(source).exists()):
        if record.problem is None:
            origin = (
                f"{source}, which no longer exists" if source else "data that it does not locate"
            )
            raise InputError(f"The checkpoint was made from {origin}. Set data.path to the run.")
        from closures.simulate.registry import rebuild_problem

        source = rebuild_problem(**record.problem)
    run = open_source(source, {**record.options, **options}, cache)[0]
    if record.identity and not record.problem and not record.matches(run):
        raise InputError(
            f"{run.source} no longer holds the run that the checkpoint was made from. Restore "
            "that run, or name this one in data.path to use it as another run."
        )
    return run
