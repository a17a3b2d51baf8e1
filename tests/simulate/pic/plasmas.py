"""Small plasmas, and their particles as plain arrays."""

import numpy as np
from scipy.interpolate import BSpline
from scipy.ndimage import convolve1d

from closures.io.run import Grid, Species
from closures.simulate.pic.loading import load_particles
from closures.simulate.pic.plasma import Plasma, State
from closures.simulate.pic.reconnection import Reconnection
from closures.simulate.pic.shapes import CELL_CENTRES

ELECTRONS = Species("electrons", -1.0, 1.0)
PAIR = (ELECTRONS, Species("positrons", 1.0, 1.0))

TINY = {
    "lx": 6.0,
    "ly": 12.0,
    "nx": 24,
    "ny": 48,
    "dt": 0.125,
    "t_end": 6.0,
    "particles_per_cell": 12,
    "dump_every": 1.0,
    "block": 2,
    "window_times": (2.0, 4.5),
    "window_steps": 4,
}


def make_tiny_problem(**changes):
    return Reconnection(**TINY | changes)


def make_plasma(
    sample,
    *,
    species=PAIR,
    shape=(13, 7),
    spacing=(0.2, 0.3),
    per_cell=11,
    E=0.0,
    B=0.0,
    density=1.0,
    dt=0.1,
    order=2,
    smooth=False,
    threads=1,
):
    grid = Grid(shape, spacing, (0, 0), (True, True))
    bins = load_particles(grid, np.full((*shape, len(species)), per_cell), order, sample)
    state = State(bins, *(np.broadcast_to(field, (3, *shape)) for field in (E, B)))
    settings = {"dt": dt, "order": order, "smooth": smooth, "threads": threads}
    return Plasma(grid, species, state, weight=density / per_cell, **settings)


def make_thermal_sampler(width, seed=0):
    rng = np.random.default_rng(seed)
    return lambda _, x, y: width * rng.standard_normal((3, *x.shape))


def make_uniform_field(*vector):
    return np.reshape(vector, (3, 1, 1))


def advance_steps(plasma, steps):
    for _ in range(steps):
        plasma.advance()


def compute_charge_density(plasma, species):
    """From SciPy's B-splines, so that it shares nothing with the simulator's polynomials."""
    half = (plasma.order + 1) / 2
    spline = BSpline.basis_element(np.arange(-half, half + 1), extrapolate=False)
    rho = 0
    for index, entry in enumerate(species):
        x, y = (
            np.nan_to_num(spline((np.arange(n) - position[:, None] + n / 2) % n - n / 2))
            for position, n in zip(get_particles(plasma, index)[0], plasma.grid.shape, strict=True)
        )
        rho = rho + entry.charge * plasma.weight * x.T @ y
    return rho


def apply_current_filter(values):
    for axis in (0, 1):
        for taps in ([1, 2, 1], [-1, 6, -1]):
            values = convolve1d(values, np.divide(taps, 4), axis, mode="wrap")
    return values


def compute_divergence(field, spacing, side):
    return sum(side * (np.roll(field[k], -side, k) - field[k]) / spacing[k] for k in (0, 1))


def get_particles(plasma, species):
    """Positions in cells from the first node, and momenta."""
    blocks, start, counts = plasma.bins
    cells = []
    for i, j in np.ndindex(plasma.grid.shape):
        b = np.ravel_multi_index((i, j, species), counts.shape)
        values = np.hstack(blocks[start[b] : start[b + 1]], dtype=float)[:, : counts.flat[b]]
        assert np.all(np.abs(values[:2]) <= 0.5)
        values[:2] += np.array([[i], [j]]) + CELL_CENTRES[plasma.order]
        cells.append(values)
    return np.split(np.hstack(cells), [2])
