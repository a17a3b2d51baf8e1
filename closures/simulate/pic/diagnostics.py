"""Moments and fields at the nodes, all at the time of the current step."""

import numpy as np
from jaxtyping import Float

from closures.physics.deposit import MomentDeposit
from closures.physics.moments import FLUID_MOMENTS, MOMENTS
from closures.simulate.pic.bins import BLOCK, COORDINATES, Bins
from closures.simulate.pic.motion import POLYNOMIAL, expand_fields, gather_fields, push_boris
from closures.simulate.pic.plasma import Plasma
from closures.simulate.pic.row import PushParameters
from closures.simulate.pic.shapes import CELL_CENTRES
from closures.simulate.pic.simd import WIDTH, allocate_stack, get_pointer, kernel, load, store

_BATCH = 1 << 16


def get_node_fields(plasma: Plasma) -> dict[str, Float[np.ndarray, "3 x y"]]:
    """Return E and B as the particles gather them."""
    nodes = np.moveaxis(plasma.parameters.nodes[1:-1, 1:-1], -1, 0)
    return {"E": nodes[:3].copy(), "B": nodes[3:6].copy()}


def compute_field_energy(plasma: Plasma) -> Float[np.ndarray, "x y"]:
    """Return the energy density of the staggered fields, which averaging would reduce."""
    return 0.5 * (plasma.E**2 + plasma.B**2).sum(0)


def deposit_moments(
    plasma: Plasma, species: int, third_order: bool
) -> dict[str, Float[np.ndarray, "x y"]]:
    """Return the moments of one species, deposited with the shape that gathers the fields.

    Each particle counts half with its momentum half a step earlier, and half with that half a step
    later. Such moments obey the leapfrog's own balance of momentum. One averaged momentum would
    lose (w_c dt)^2 / 4 of the perpendicular pressure.
    """
    nx, ny = plasma.grid.shape
    counts = plasma.bins.counts[..., species].sum(1)
    rows = max(1, int(_BATCH // max(counts.mean(), 1)))

    def deposit_rows(first: int) -> np.ndarray:
        stop = min(first + rows, nx)
        total = counts[first:stop].sum()
        particles = np.empty((COORDINATES + 3, total + WIDTH), np.float32)
        _extract_particles(plasma.bins, plasma.parameters, species, first, stop, particles)
        corner = np.array([[1], [0]]) + CELL_CENTRES[plasma.order]
        patch = MomentDeposit((stop - first + 2, ny), (False, True), plasma.order, third_order)
        positions, earlier, later = np.split(particles[:, :total], [2, COORDINATES])
        patch.add(positions + corner, earlier, plasma.weight, later)
        return patch.sums

    names = MOMENTS if third_order else FLUID_MOMENTS
    sums = np.zeros((len(names), nx + 2, ny))
    starts = range(0, nx, rows)
    for first, patch in zip(starts, plasma.pool.map(deposit_rows, starts), strict=True):
        sums[:, first : first + patch.shape[1]] += patch
    sums[:, 1] += sums[:, -1]
    sums[:, -2] += sums[:, 0]
    return dict(zip(names, sums[:, 1:-1], strict=True))


@kernel
def _extract_particles(
    bins: Bins, parameters: PushParameters, s: int, first: int, stop: int, out: np.ndarray
) -> None:
    """Write positions, in cells from row `first`, then the momenta before and after the push."""
    ny, length = bins.counts.shape[1], out.shape[1]
    polynomial, fields = allocate_stack(POLYNOMIAL), allocate_stack(POLYNOMIAL)
    written = 0
    for i in range(first, stop):
        for j in range(ny):
            expand_fields(parameters.nodes, i, j, get_pointer(parameters.shape, 0), polynomial)
            start = bins.start[(i * ny + j) * len(parameters.kicks) + s]
            for k in range((bins.counts[i, j, s] + WIDTH - 1) // WIDTH):
                block = get_pointer(bins.blocks, (start + k) * BLOCK)
                target = get_pointer(out, written + k * WIDTH)
                gather_fields(polynomial, block, fields)
                later = push_boris(block, fields, parameters.kicks[s])
                store(target, 0, load(block, 0) + (i - first))
                store(get_pointer(target, length), 0, load(block, 1) + j)
                for c in range(2, COORDINATES):
                    store(get_pointer(target, c * length), 0, load(block, c))
                    store(get_pointer(target, (c + 3) * length), 0, later[c - 2])
            written += bins.counts[i, j, s]
