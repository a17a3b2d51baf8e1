"""Runs of test particles in prescribed fields, whose moments obey the two-fluid equations."""

from dataclasses import replace
from functools import cache

import numpy as np
from scipy.ndimage import map_coordinates

from closures.io.run import Grid, Run, Species, Units
from closures.physics.deposit import MomentDeposit

ELECTRONS = Species("electrons", -1.0, 1.0)
DT, ORDER = 0.05, 2


@cache
def make_particle_run(
    shape=(40, 28), species=ELECTRONS, steps=12, particles=12_000, magnetised=True
):
    """Push particles with the Boris scheme, and gather and deposit with the same spline."""
    rng, ndim = np.random.default_rng(0), len(shape)
    grid = Grid(shape, (0.3, 0.25, 0.35)[:ndim], (0,) * ndim, (True,) * ndim)
    cell, kick = np.array(grid.spacing)[:, None], species.charge / species.mass * DT / 2
    waves = rng.integers(-2, 3, (6, 5, ndim)) / shape
    phases = 2 * np.pi * np.einsum("fwa,a...->...fw", waves, np.indices(shape))
    phases += rng.uniform(0, 7, (6, 5))
    frequencies = rng.uniform(-1, 1, (6, 5))

    x = rng.uniform(0, shape, (particles, ndim)).T
    flow = np.sin(2 * np.pi * x[np.arange(3) % ndim] / np.resize(shape, (3, 1)) + [[0], [1], [2]])
    p = 0.3 * flow + rng.normal(0, [[0.2], [0.3], [0.25]], (3, particles))
    weights = np.prod(shape) / particles * (1 + 0.4 * flow[1]) / 2
    frames = []
    for step in range(steps):
        fields = 0.15 * np.moveaxis(np.sin(phases + frequencies * step * DT).sum(-1), -1, 0)
        fields[3] = 0.4 if ndim == 1 else fields[3]
        fields[3:] *= magnetised
        gathered = [
            map_coordinates(f, x, order=ORDER, mode="grid-wrap", prefilter=False) for f in fields
        ]
        later = _push_boris(p, *(kick * np.reshape(gathered, (2, 3, -1))))
        deposit = MomentDeposit(shape, grid.periodic, ORDER)
        for momenta in (p, later):
            deposit.add(x, momenta, weights)
        frames.append(deposit.moments | {"E": fields[:3], "B": fields[3:]})
        p = later
        x = x + DT * p[:ndim] / np.sqrt(1 + (p**2).sum(0)) / cell
    return Run.from_arrays(
        {name: np.array([frame[name] for frame in frames], np.float32) for name in frames[0]},
        times=DT * np.arange(steps),
        grid=grid,
        units=Units("plasma"),
        species=species,
        all_species=(species,),
        metadata={"dt": DT, "particle_shape": ORDER},
    )


def _push_boris(p, electric, magnetic):
    p = p + electric
    t = magnetic / np.sqrt(1 + (p**2).sum(0))
    rotated = np.cross(p + np.cross(p, t, axis=0), 2 * t / (1 + (t**2).sum(0)), axis=0)
    return p + rotated + electric


def transform_run(run, change):
    """Return `run` with each quantity replaced by `change(snapshot, name)`."""
    return replace(run, read=lambda snapshot, name: change(run[snapshot.index], name))


def make_array_run(times, spacing=(0.5,), periodic=None, units="arbitrary", steps=None, **details):
    """Return a run whose quantities are the keyword arguments other than `metadata`."""
    metadata = details.pop("metadata", {})
    ndim = len(spacing)
    shape = next(iter(details.values())).shape[-ndim:]
    grid = Grid(shape, spacing, (0,) * ndim, periodic or (True,) * ndim)
    return Run.from_arrays(
        details, times=times, grid=grid, units=Units(units), steps=steps, metadata=metadata
    )
