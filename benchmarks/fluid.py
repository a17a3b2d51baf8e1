"""Time the fluid solver beside the built-in PIC code, and against the size of the grid.

OMP_NUM_THREADS=1 NUMBA_NUM_THREADS=1 python benchmarks/fluid.py [--device cuda]

Times are CPU seconds on the CPU, and elapsed seconds on a GPU.
"""

import argparse
import tempfile
import time
from dataclasses import replace
from math import ceil, prod
from pathlib import Path

import numpy as np

import closures
from closures.io.run import Run
from closures.models.analytic import CGL
from closures.rollout.config import RolloutConfig
from closures.rollout.rollout import Rollout
from closures.simulate.pic.reconnection import Reconnection

DURATION = 40.0


def create_rollout(run: Run, moments: int, device: str) -> Rollout:
    config = RolloutConfig(solver={"moments": moments}, baselines=False, device=device)
    return Rollout(run, CGL() if moments == 5 else (), config)


def measure_step_seconds(rollout: Rollout, step_count: int) -> tuple[float, float]:
    """Return the seconds per step, and the length of a step."""
    solver, clock = (
        rollout.solver,
        time.process_time if rollout.grid.k.is_cpu else time.perf_counter,
    )
    dt = solver.settings.cfl * solver.compute_time_step(rollout.state.compute_fields(solver.grid))
    list(solver.evolve(rollout.state, [0.0, dt / 2]))
    start = clock()
    list(solver.evolve(rollout.state, [0.0, dt * (step_count - 0.01)]))
    return (clock() - start) / step_count, dt


def compare_with_pic(directory: Path, mass_ratio: float, device: str) -> None:
    """Both codes run the demo problem. Loading and compilation are left out of both."""
    problem, seconds = Reconnection(mass_ratio=mass_ratio, window_times=[]), []
    for duration in (10.0, 10.0, 10.0 + DURATION):
        start = time.process_time()
        replace(problem, t_end=duration).simulate(directory / "pic.h5", overwrite=True)
        seconds.append(time.process_time() - start)
    pic = seconds[2] - seconds[1]
    for moments in (5, 10):
        rollout = create_rollout(closures.open_run(directory / "pic.h5"), moments, device)
        per_step, dt = measure_step_seconds(rollout, 70)
        fluid = per_step * DURATION / dt
        print(
            f"mass ratio {mass_ratio:2g}, {moments:2} moments: {fluid:5.2f} s for {DURATION:g}/wp, "
            f"PIC {pic:5.2f} s, ratio {pic / fluid:.1f}"
        )


def measure_scaling(directory: Path, device: str) -> None:
    """Tile a 64 x 64 snapshot, so that every grid holds the same plasma."""
    problem = Reconnection(lx=51.2, ly=51.2, nx=192, ny=192, t_end=10.0, window_times=[])
    problem.simulate(directory / "tile.h5")
    tile = closures.open_run(directory / "tile.h5")
    for count in (1, 2, 4, 8):
        arrays = {k: np.tile([x[k] for x in tile], (count, count)) for k in "nvEBP"}
        grid = replace(tile.grid, shape=(64 * count,) * 2)
        run = Run.from_arrays(
            arrays, times=tile.times, grid=grid, units=tile.units, species=tile.species
        )
        for moments in (5, 10):
            rollout = create_rollout(run, moments, device)
            per_step, _ = measure_step_seconds(rollout, max(ceil(100 / count**2), 4))
            per_cell = 1e6 * per_step / prod(rollout.grid.shape)
            print(f"{rollout.grid.shape}, {moments:2} moments: {per_cell:.3g} us per cell and step")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu")
    device = parser.parse_args().device
    with tempfile.TemporaryDirectory() as directory:
        measure_scaling(Path(directory), device)
        for mass_ratio in (1.0, 25.0):
            compare_with_pic(Path(directory), mass_ratio, device)


if __name__ == "__main__":
    main()
