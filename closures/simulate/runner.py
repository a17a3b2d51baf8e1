"""Run a problem with an estimate of its cost and a progress display."""

import sys
from pathlib import Path

from rich.filesize import decimal

from closures.io.registry import open_run
from closures.runtime.files import refuse_overwrite
from closures.runtime.progress import show_progress
from closures.simulate.problem import Problem, ResourceEstimate


def run_simulation(
    problem: Problem,
    out: Path,
    *,
    overwrite: bool = False,
    progress: bool = True,
    device: str = "cpu",
) -> None:
    """Print the estimated cost of `problem` to stderr, and write its store to `out`."""
    refuse_overwrite(out, overwrite)
    estimate = describe_estimate(problem.cost())
    if device != "cpu":
        estimate += " The time is that without the GPU."
    print(f"Simulating {problem.name} into {out}\n{estimate}", file=sys.stderr)
    with show_progress(problem.name, progress) as report_progress:
        problem.simulate(out, overwrite=overwrite, progress=report_progress, device=device)


def is_simulated(problem: Problem, out: Path) -> bool:
    """Return whether `out` is the store of `problem`, and not a reduced copy of it."""
    if not problem.has_written(out):
        return False
    run, layout = open_run(out), problem.series[None]
    return (len(run), run.grid) == (layout.length, layout.grid)


def describe_estimate(cost: ResourceEstimate) -> str:
    units = [("days", 86400), ("hours", 3600), ("minutes", 60)]
    unit, length = next((u for u in units if cost.seconds >= 2 * u[1]), ("s", 1))
    return (
        f"It needs about {max(cost.seconds / length, 1):.0f} {unit}, "
        f"{decimal(cost.memory_bytes)} of memory and {decimal(cost.disk_bytes)} of disk."
    )
