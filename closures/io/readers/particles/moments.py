"""Deposit one dump on the points of a run."""

from collections.abc import Sequence
from functools import reduce
from math import comb, factorial

import numpy as np
from jaxtyping import Bool, Float

from closures.errors import InputError
from closures.io.operations.resample import compute_block_mean, compute_weighted_block_mean
from closures.io.readers.particles.dumps import ParticleDumps
from closures.io.readers.particles.push import push_momenta
from closures.io.run import FIELDS, Grid, Snapshot
from closures.physics.deposit import MomentDeposit
from closures.physics.heat_flux import compute_heat_flux
from closures.physics.moments import MOMENTS, compute_fluid_state


def deposit_dump(
    dumps: ParticleDumps, snapshot: Snapshot, block: Sequence[int]
) -> tuple[dict[str, np.ndarray], int]:
    """Return the 30 moments, v, P and q, and the number of particles.

    A point of the snapshot's grid is the mean of `block` cells of the simulation.
    """
    grid, species = snapshot.run.grid, snapshot.run.species
    assert species is not None
    cell = np.divide(grid.spacing, block)
    first = grid.origin - (np.array(block) - 1) / 2 * cell
    # The kernel clamps indices to the edge, so non-periodic axes get margins.
    margin = np.where(grid.periodic, 0, dumps.order + 1)
    shape = np.multiply(grid.shape, block)
    deposit = MomentDeposit((shape + 2 * margin).tolist(), grid.periodic, dumps.order)
    kicks = _compute_kicks(snapshot, dumps.lags[snapshot.step] * species.charge / species.mass)
    # As in the simulator, a particle counts half with its momentum on each side of the step.
    scale = (1.0 if kicks is None else 0.5) / (np.prod(cell) * (dumps.fraction or 1))

    count = 0
    for positions, momenta, weights in dumps.read_batches(snapshot.step):
        if not all(np.isfinite(part).all() for part in (positions, momenta, weights)):
            raise InputError(
                f"{dumps.files[snapshot.step]} has particles with NaN or infinite values. "
                "Repair or remove that dump."
            )
        inside = _mask_inside_box(dumps, snapshot, positions)
        if not inside.all():
            positions, momenta, weights = positions[:, inside], momenta[:, inside], weights[inside]
        momenta = np.array(momenta, np.float64, order="C")
        cell_positions = _convert_to_cells(positions, first - margin * cell, cell)
        deposit.add(cell_positions, momenta, weights * scale)
        if kicks is not None:
            field_positions = _convert_to_cells(positions, grid.origin, grid.spacing)
            push_momenta(
                momenta, field_positions, kicks, *map(np.array, (grid.shape, grid.periodic))
            )
            deposit.add(cell_positions, momenta, weights * scale)
        count += len(weights)

    sums = deposit.sums[:, *map(slice, margin, margin + shape)]
    sums /= _compute_inside_fraction(
        dumps, Grid(tuple(shape), tuple(cell), tuple(first), grid.periodic)
    )
    moments = dict(zip(MOMENTS, sums, strict=True))
    # P and q are formed before averaging, or shear within a block would count as heat.
    state = compute_fluid_state(moments, species.mass)
    means = {name: compute_block_mean(values, block) for name, values in moments.items()}
    means["v"] = compute_weighted_block_mean(state["v"], state["n"], block)
    means["P"] = compute_block_mean(state["P"], block)
    means["q"] = compute_block_mean(compute_heat_flux(moments, species.mass), block)
    return {name: np.ascontiguousarray(x, np.float32) for name, x in means.items()}, count


def _compute_kicks(snapshot: Snapshot, factor: float) -> Float[np.ndarray, "cell 6"] | None:
    if not factor or not all(name in snapshot for name in FIELDS):
        return None
    fields = np.concatenate([snapshot.get_finite(name) for name in FIELDS])
    return np.ascontiguousarray(factor * fields.reshape(6, -1).T, np.float64)


def _convert_to_cells(
    positions: np.ndarray, first: Sequence[float] | np.ndarray, cell: Sequence[float] | np.ndarray
) -> Float[np.ndarray, "axis particle"]:
    return np.ascontiguousarray((positions - np.c_[np.array(first)]) / np.c_[np.array(cell)])


def _mask_inside_box(
    dumps: ParticleDumps, snapshot: Snapshot, positions: np.ndarray
) -> Bool[np.ndarray, " particle"]:
    """Return which particles are in the box of the grids, which may be part of the domain."""
    grid, inside = snapshot.run.grid, np.ones(positions.shape[1], bool)
    for line, low, high, step, is_periodic in zip(
        positions, dumps.low, dumps.high, grid.spacing, grid.periodic, strict=True
    ):
        if not is_periodic:
            inside &= (line >= low) & (line <= high)
        elif len(line) and (line.min() < low - step or line.max() > high + step):
            raise InputError(
                f"{dumps.files[snapshot.step]} has particles outside the grid along an axis that "
                "is taken as periodic. If the grids are a part of the box, set data.periodic."
            )
    return inside


def _compute_inside_fraction(dumps: ParticleDumps, grid: Grid) -> Float[np.ndarray, "*grid"]:
    """Return the fraction of each point's shape in the box, which normalises the edge points."""
    lines = []
    for axis, is_periodic in enumerate(grid.periodic):
        points, step = grid.get_coordinates(axis), grid.spacing[axis]
        below, above = (
            _integrate_spline((edge[axis] - points) / step, dumps.order)
            for edge in (dumps.low, dumps.high)
        )
        lines.append(np.ones(len(points)) if is_periodic else np.maximum(above - below, 1e-12))
    return reduce(np.multiply.outer, lines)


def _integrate_spline(x: np.ndarray, order: int) -> np.ndarray:
    """Return the integral of the centred B-spline up to x, which is the Irwin-Hall distribution."""
    n = order + 1
    x = np.clip(x + n / 2, 0, n)
    terms = [(-1) ** k * comb(n, k) * np.maximum(x - k, 0) ** n for k in range(n)]
    return np.sum(terms, axis=0) / factorial(n)
