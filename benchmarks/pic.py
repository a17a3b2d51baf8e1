"""Particle-steps a second of the PIC step, beside OSIRIS if its 2D binary is given.

    python benchmarks/pic.py --osiris PATH/osiris-2D.e

Both codes advance the same magnetised, thermal pair plasma with a filtered current and no output.
Start-up is left out of both.
"""

import argparse
import os
import subprocess
import tempfile
import time
from pathlib import Path
from statistics import median

import numpy as np

from closures.io.run import Grid, Species
from closures.simulate.pic.loading import load_particles
from closures.simulate.pic.plasma import Plasma, State
from closures.simulate.pic.populations import Population, sample_momenta

DX, DT, THERMAL, BX = 0.2, 2 / 15, 0.112, 0.5
WARM_UP = 25
PAIR = (Species("electrons", -1, 1), Species("positrons", 1, 1))


def measure_builtin(options: argparse.Namespace, threads: int) -> float:
    cells, per_cell, order = options.cells, options.side**2, options.order
    grid = Grid((cells, cells), (DX, DX), (0, 0), (True, True))
    rng = np.random.default_rng(0)

    def sample(_: int, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        return sample_momenta(
            rng, [Population(np.ones_like(x), np.zeros((3, *x.shape)), THERMAL**2)]
        )

    E, B = np.zeros((2, 3, cells, cells))
    B[0] = BX
    state = State(load_particles(grid, np.full((cells, cells, 2), per_cell), order, sample), E, B)
    settings = {"weight": 1 / per_cell, "dt": DT, "order": order, "smooth": True}
    with Plasma(grid, PAIR, state, threads=threads, **settings) as plasma:
        for _ in range(WARM_UP):
            plasma.advance()
        start = time.perf_counter()
        for _ in range(options.steps):
            plasma.advance()
        return time.perf_counter() - start


def make_deck(options: argparse.Namespace, steps: int) -> str:
    cells, side, length = options.cells, options.side, options.cells * DX
    sections = [
        "node_conf { node_number(1:2) = 1, 1, if_periodic(1:2) = .true., .true., }",
        f"grid {{ nx_p(1:2) = {cells}, {cells}, }}",
        f"time_step {{ dt = {DT}, ndump = 0, }}",
        f"space {{ xmin(1:2) = 0.0, 0.0, xmax(1:2) = {length}, {length}, }}",
        f"time {{ tmin = 0.0, tmax = {(steps - 0.5) * DT}, }}",
        f'el_mag_fld {{ type_init_b(1) = "uniform", init_b0(1) = {BX}, }}',
        "emf_bound { }",
        f'particles {{ interpolation = "{("linear", "quadratic")[options.order - 1]}", '
        "num_species = 2, }",
    ]
    for species in PAIR:
        sections += [
            f'species {{ name = "{species.name}", rqm = {species.charge / species.mass}, '
            f"num_par_x(1:2) = {side}, {side}, }}",
            f"udist {{ uth(1:3) = {THERMAL}, {THERMAL}, {THERMAL}, }}",
            "profile { density = 1.0, }",
            "spe_bound { }",
        ]
    sections.append('smooth { type(1:2) = "compensated", "compensated", order(1:2) = 2, 2, }')
    return "\n".join(sections).replace("{", "\n{\n").replace("}", "\n}") + "\n"


def run_osiris(options: argparse.Namespace, steps: int) -> float:
    with tempfile.TemporaryDirectory() as directory:
        Path(directory, "os-stdin").write_text(make_deck(options, steps))
        start = time.perf_counter()
        subprocess.run(
            [options.osiris.resolve()],
            cwd=directory,
            env=os.environ | {"OMP_NUM_THREADS": "1"},
            stdout=subprocess.DEVNULL,
            check=True,
        )
        return time.perf_counter() - start


def measure_osiris(options: argparse.Namespace) -> float:
    """The difference between a long run and a short one."""
    return run_osiris(options, WARM_UP + options.steps) - run_osiris(options, WARM_UP)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--osiris", type=Path, help="a 2D OSIRIS binary")
    parser.add_argument("--cells", type=int, default=128, help="along each axis")
    parser.add_argument("--side", type=int, default=6, help="root of the particles per cell")
    parser.add_argument("--order", type=int, default=2, choices=(1, 2))
    parser.add_argument("--steps", type=int, default=200)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()

    runners = {
        f"closures, {n} thread(s)": lambda o, n=n: measure_builtin(o, n)
        for n in (1, options.threads)
    }
    if options.osiris:
        runners["OSIRIS, 1 core"] = measure_osiris
    rounds = [[run(options) for run in runners.values()] for _ in range(options.repeats)]
    work = len(PAIR) * (options.cells * options.side) ** 2 * options.steps
    rates = [work / median(times) / 1e6 for times in zip(*rounds, strict=True)]
    for name, rate in zip(runners, rates, strict=True):
        peer = f"  {rate / rates[-1]:.2f} x OSIRIS" if options.osiris else ""
        print(f"{name:24}{rate:6.1f} million a second  {rate / rates[0]:.2f} x one thread{peer}")


if __name__ == "__main__":
    main()
