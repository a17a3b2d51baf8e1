"""Particles kept sorted by cell and species, in bins with spare capacity."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float32, Int64
from numba import njit

from closures.simulate.pic.simd import WIDTH

COORDINATES = 5
"""x and y in cells from the cell's centre, then the momentum per unit mass, gamma v."""
BLOCK = COORDINATES * WIDTH


class Bins(NamedTuple):
    """Bin b owns the blocks from `start[b]` to `start[b + 1]`, and fills them from the front.

    Bins are numbered in the C order of `counts`, which holds the number of particles in each.
    """

    blocks: Float32[np.ndarray, "block coordinate lane"]
    start: Int64[np.ndarray, " bin_edge"]
    counts: Int64[np.ndarray, "x y species"]


def allocate_aligned(*shape: int) -> Float32[np.ndarray, "..."]:
    """Return zeros that start on a cache line, so that no vector straddles two."""
    size = int(np.prod(shape))
    raw = np.zeros(size + 16, np.float32)
    skip = -raw.ctypes.data % 64 // raw.itemsize
    return raw[skip : skip + size].reshape(shape)


def compute_capacity(mean: float | np.ndarray) -> np.ndarray:
    """Return a bin's slot count: the local `mean`, 10% for compression and five sigma of noise."""
    return np.asarray(1.1 * mean + 5 * np.sqrt(mean) + 4)


def count_pool_blocks(bin_count: int, mean: float) -> int:
    """Return a block count that suffices for any smooth density, as the capacity is concave."""
    return int(bin_count * (compute_capacity(mean) / WIDTH + 1))


def allocate_bins(counts: Int64[np.ndarray, "x y species"]) -> Bins:
    """Return bins for `counts` particles, whose coordinates are zero."""
    start = np.r_[0, np.cumsum(np.ceil(compute_capacity(counts) / WIDTH), dtype=np.int64)]
    block_count = count_pool_blocks(counts.size, counts.mean())
    return Bins(allocate_aligned(block_count, COORDINATES, WIDTH), start, counts)


def insert_overflow(
    bins: Bins, indices: Int64[np.ndarray, " new"], particles: Float32[np.ndarray, "new coordinate"]
) -> Bins:
    """Redistribute the capacity in place, and insert `particles` in the full bins `indices`."""
    # Threads report them in any order, and the result must not depend on it.
    order = np.lexsort((*particles.T, indices))
    indices, particles = indices[order], particles[order]
    count = bins.counts.reshape(-1)
    mean = bins.counts.astype(float)
    for axis in (0, 1, 0, 1):
        mean = (np.roll(mean, 1, axis) + mean + np.roll(mean, -1, axis)) / 3
    grown = count + np.bincount(indices, minlength=count.size)
    sizes = np.ceil(np.maximum(compute_capacity(mean).ravel(), grown + 2) / WIDTH).astype(np.int64)
    start = np.concatenate([[0], np.cumsum(sizes)])
    blocks = bins.blocks
    if start[-1] > len(blocks):
        blocks = allocate_aligned(start[-1], COORDINATES, WIDTH)
        blocks[: len(bins.blocks)] = bins.blocks
    _move_bins(blocks.reshape(-1), bins.start, start, count)
    slots = count[indices] + np.arange(len(indices)) - np.searchsorted(indices, indices)
    blocks[start[indices] + slots // WIDTH, :, slots % WIDTH] = particles
    count[:] = grown
    return Bins(blocks, start, bins.counts)


@njit(cache=True)
def _move_bins(values: np.ndarray, old: np.ndarray, new: np.ndarray, count: np.ndarray) -> None:
    # Each bin is copied in the direction of its move, so none is overwritten before it has moved.
    for b in range(len(count)):
        if new[b] < old[b]:
            for k in range((count[b] + WIDTH - 1) // WIDTH * BLOCK):
                values[new[b] * BLOCK + k] = values[old[b] * BLOCK + k]
    for b in range(len(count) - 1, -1, -1):
        if new[b] > old[b]:
            for k in range((count[b] + WIDTH - 1) // WIDTH * BLOCK - 1, -1, -1):
                values[new[b] * BLOCK + k] = values[old[b] * BLOCK + k]
