"""Compare the CUDA step with the CPU step: rates, conservation and moments.

    python benchmarks/pic_cuda.py [--steps 200]

Both devices advance the default run of each problem from the same state, with no output.
"""

import argparse
import time

import numpy as np
from scipy.ndimage import convolve1d

from closures.simulate.pic.cuda_plasma import CudaPlasma
from closures.simulate.pic.diagnostics import compute_field_energy, deposit_moments
from closures.simulate.pic.harris import Harris
from closures.simulate.pic.maxwell import FILTERS
from closures.simulate.pic.plasma import Plasma
from closures.simulate.pic.problem import PICProblem
from closures.simulate.pic.reconnection import Reconnection
from closures.simulate.pic.turbulence import Turbulence


def measure_rate(plasma: Plasma, steps: int) -> float:
    """Advance by `steps`, and return the particle-steps a second, with one copy to the host."""
    start = time.perf_counter()
    for _ in range(steps):
        plasma.advance()
    plasma.synchronize()
    return plasma.bins.counts.sum() * steps / (time.perf_counter() - start)


def diagnose(problem: PICProblem, plasma: Plasma) -> tuple[float, float, np.ndarray]:
    """Return the total energy, the largest error of Gauss's law, and the electrons' n <vx px>."""
    moments = [deposit_moments(plasma, index, third_order=False) for index in (0, 1)]
    energy = compute_field_energy(plasma).mean()
    for species, sums in zip(problem.species, moments, strict=True):
        energy += species.mass * (sums["n_gamma"] - sums["n"]).mean()
    charge = moments[1]["n"] - moments[0]["n"]
    for axis in (0, 1):
        charge = convolve1d(charge, FILTERS[problem.smooth_current], axis, mode="wrap")
    E, spacing = plasma.E, problem.grid.spacing
    divergence = sum((E[k] - np.roll(E[k], 1, k)) / spacing[k] for k in (0, 1))
    return energy, np.abs(divergence - charge).max(), moments[0]["n_vx_px"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--steps", type=int, default=200, help="before the comparison")
    steps = parser.parse_args().steps
    for problem in (Reconnection(), Harris(), Turbulence()):
        with (
            problem.create_plasma(problem.load_state(), threads=1) as cpu,
            problem.create_plasma(problem.load_state(), plasma_class=CudaPlasma) as gpu,
        ):
            for plasma in (cpu, gpu):
                measure_rate(plasma, 1)
            cpu_rate, _ = (measure_rate(plasma, steps) for plasma in (cpu, gpu))
            energies, errors, stresses = zip(
                *(diagnose(problem, p) for p in (cpu, gpu)), strict=True
            )
            gpu_rate = measure_rate(gpu, 10 * steps)
        difference = np.std(stresses[1] - stresses[0]) / stresses[0].mean()
        print(
            f"{problem.name}: {gpu_rate:.2e} a second, {gpu_rate / cpu_rate:.0f} x one thread. "
            f"Relative differences: energy {energies[1] / energies[0] - 1:.0e}, stress "
            f"{difference:.0e}. Gauss's law: CPU {errors[0]:.0e}, GPU {errors[1]:.0e}",
            flush=True,
        )


if __name__ == "__main__":
    main()
