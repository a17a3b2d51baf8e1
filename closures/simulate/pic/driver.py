"""Advance a PIC run from its first step, or from a checkpoint, to a finished store."""

import math
import sys
import time
import warnings
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from closures.io.registry import open_run
from closures.io.run import Units
from closures.io.store.writer import StoreWriter
from closures.runtime.progress import ProgressCallback
from closures.simulate.pic.bins import BLOCK, count_pool_blocks
from closures.simulate.pic.checkpoint import Checkpoint
from closures.simulate.pic.output import Output
from closures.simulate.pic.plasma import STRIP_ROWS, Plasma, State, get_thread_count
from closures.simulate.problem import ResourceEstimate

CHECKPOINT_SECONDS = 30.0
ENERGY_TOLERANCE = 0.02

# Seconds on one core of an AMD EPYC with AVX2.
_PUSH, _CELL, _DEPOSIT, _COMPILE = 6e-9, 190e-9, 70e-9, 9.0
_THIRD_ORDER_COST = 1.6


def estimate_cpu_seconds(cells: int, per_cell: float, steps: int, deposits: float) -> float:
    """Estimate the time of `steps` steps and `deposits` deposits of one species' fluid moments.

    `per_cell` is the mean number of particles in a cell, for each of the two species.
    """
    return cells * (steps * (2 * per_cell * _PUSH + _CELL) + deposits * per_cell * _DEPOSIT)


def estimate_resources(output: Output, per_cell: float) -> ResourceEstimate:
    cells, species = math.prod(output.grid.shape), len(output.species)
    deposits = len(output.dump_steps) * species * (_THIRD_ORDER_COST if output.third_moment else 1)
    deposits += len(output.window_steps) * len(output.window_species) * _THIRD_ORDER_COST
    work = estimate_cpu_seconds(cells, per_cell, output.last_step, deposits)
    threads = min(get_thread_count(), max(output.grid.shape[0] // STRIP_ROWS, 1))
    pool = 4 * BLOCK * count_pool_blocks(cells * species, per_cell)
    # Beside the particles: fields and moments, each thread's lists of movers, and Python.
    movers = 250 * threads * per_cell * output.grid.shape[1]
    memory = pool + (1000 + 3000 * output.third_moment) * cells + movers + 300_000_000
    # Two checkpoints exist while one replaces the other.
    disk = sum(series.nbytes for series in output.series.values()) + 2 * (pool + 80 * cells)
    # The overflow buffers, the unused part of the lists, and each thread's stack and malloc arena.
    reserved = 28 * species * per_cell * cells + 4 * movers + 150_000_000 * threads
    return ResourceEstimate(_COMPILE + work / threads**0.9, int(memory), disk, int(reserved))


def run_to_store(
    load_state: Callable[[], State],
    create_plasma: Callable[[State], Plasma],
    output: Output,
    out: Path,
    *,
    metadata: Mapping[str, Any],
    overwrite: bool,
    progress: ProgressCallback | None,
) -> None:
    """Run to `output.last_step`, from the checkpoint of `out` or else from `load_state()`."""
    checkpoint = Checkpoint(out, metadata)
    resume = checkpoint.path.exists()
    with StoreWriter(
        out,
        output.series,
        units=Units("plasma"),
        species=output.species,
        metadata=metadata,
        overwrite=overwrite,
        resume=resume,
    ) as writer:
        try:
            with create_plasma(checkpoint.load() if resume else load_state()) as plasma:
                _advance_to_end(plasma, output, writer, checkpoint, progress)
            writer.finish()
            checkpoint.path.unlink(missing_ok=True)
        finally:
            checkpoint.temporary.unlink(missing_ok=True)
            if not checkpoint.path.exists():
                writer.partial.unlink(missing_ok=True)
    _check_energy(out)


def _advance_to_end(
    plasma: Plasma,
    output: Output,
    writer: StoreWriter,
    checkpoint: Checkpoint,
    progress: ProgressCallback | None,
) -> None:
    if plasma.step:
        print(f"Resuming from t = {plasma.step * plasma.dt:g}", file=sys.stderr)
    else:
        output.write_due(plasma, writer)
    deadline, last_step = time.monotonic() + CHECKPOINT_SECONDS, output.last_step
    while plasma.step < last_step:
        plasma.advance()
        output.write_due(plasma, writer)
        if (start := time.monotonic()) > deadline:
            checkpoint.save(plasma, writer)
            # However large the state and slow the disk, saving takes about 2% of the run.
            deadline = start + CHECKPOINT_SECONDS * max(1, (time.monotonic() - start) / 0.6)
        if progress is not None:
            progress(plasma.step / last_step)


def _check_energy(store: Path) -> None:
    finished = open_run(store)
    before, after = (finished[index]["energy"].mean(dtype=float) for index in (0, -1))
    if not abs(after / before - 1) < ENERGY_TOLERANCE:
        warnings.warn(
            f"The total energy in {store} changed by {after / before - 1:+.1%}, which is numerical "
            "heating. Use finer cells, more particles, quadratic shapes or the current filter.",
            stacklevel=2,
        )
