"""Build the first state of a run: particles on lattices, and fields that obey Gauss's laws."""

from collections.abc import Callable, Sequence
from functools import cache
from math import gcd

import numpy as np
from jaxtyping import Float, Int64

from closures.io.run import Grid
from closures.simulate.pic.bins import Bins, allocate_bins
from closures.simulate.pic.shapes import CELL_CENTRES, SHAPES
from closures.simulate.pic.simd import WIDTH

MomentumSampler = Callable[[int, np.ndarray, np.ndarray], Float[np.ndarray, "3 particle"]]
"""Maps a species index and the x and y of some particles to their momenta gamma v."""


def round_counts(expected: Float[np.ndarray, "x y"]) -> Int64[np.ndarray, "x y"]:
    """Round particle counts, carrying each error to the next cell so that sums are preserved."""
    totals = np.rint(np.cumsum(expected)).astype(np.int64)
    return np.diff(totals, prepend=0).reshape(expected.shape)


def load_particles(
    grid: Grid, counts: Int64[np.ndarray, "x y species"], order: int, sample: MomentumSampler
) -> Bins:
    """Place `counts` particles on a lattice in each cell. Equal counts give equal positions."""
    bins = allocate_bins(counts)
    starts, (dx, dy) = bins.start[:-1].reshape(counts.shape), grid.spacing
    for i, node in enumerate(grid.get_coordinates(0)):
        for species, row in enumerate(counts[i].T):
            offsets = np.hstack([_make_lattice(count) for count in row.tolist()])
            x = node + dx * (CELL_CENTRES[order] + offsets[0])
            y = grid.get_coordinates(1).repeat(row) + dy * (CELL_CENTRES[order] + offsets[1])
            slots = np.arange(row.sum()) - (row.cumsum() - row).repeat(row)
            blocks = starts[i, :, species].repeat(row) + slots // WIDTH
            bins.blocks[blocks, :, slots % WIDTH] = np.vstack([offsets, sample(species, x, y)]).T
    return bins


@cache
def _make_lattice(count: int) -> Float[np.ndarray, "2 count"]:
    """Return offsets that cover a cell evenly: a lattice with a near-golden stride."""
    strides = (k for k in range(1, count + 1) if gcd(k, count) == 1)
    stride = min(strides, key=lambda k: abs(k / count - (5**0.5 - 1) / 2), default=1)
    k = np.arange(count)
    return (np.array([k, k * stride % count]) + 0.5) / count - 0.5


def deposit_lattices(counts: Int64[np.ndarray, "x y"], order: int) -> Float[np.ndarray, "x y"]:
    """Return the sum of the shapes at each node, for particles placed by `load_particles`."""
    distinct, inverse = np.unique(counts, return_inverse=True)
    powers = (_make_lattice(count)[:, None] ** np.c_[:3] for count in distinct.tolist())
    weights = np.array([x @ y.T for x, y in (SHAPES[order] @ power for power in powers)])
    cells = inverse.reshape(counts.shape)
    shifted = [np.roll(weights[cells, a, b], (a - 1, b - 1), (0, 1)) for a, b in np.ndindex(3, 3)]
    return np.sum(shifted, 0)


def correct_divergence(
    field: Float[np.ndarray, "3 x y"],
    target: Float[np.ndarray, "x y"] | float,
    spacing: Sequence[float],
    side: int,
) -> None:
    """Add to `field` the gradient that makes its divergence on the Yee mesh equal to `target`.

    `side` is 1 for forward differences, as for B, and -1 for backward ones, as for E.
    """
    shape = field.shape[1:]
    divergence = sum(side * (np.roll(field[k], -side, k) - field[k]) / spacing[k] for k in (0, 1))
    cycles = np.fft.fftfreq(shape[0])[:, None], np.fft.rfftfreq(shape[1])
    symbols = [side * np.expm1(2j * np.pi * side * cycles[k]) / spacing[k] for k in (0, 1)]
    norm = abs(symbols[0]) ** 2 + abs(symbols[1]) ** 2
    norm[0, 0] = np.inf
    potential = np.fft.rfft2(target - divergence) / norm
    field[:2] += [np.fft.irfft2(symbol.conj() * potential, shape) for symbol in symbols]
