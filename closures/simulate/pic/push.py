"""Advance all particles by one step, sum their currents, and keep them sorted by cell.

The grid is divided into strips of rows (a row is one x), which threads claim one by one. A particle
that leaves its cell is buffered until the rows on both sides have been pushed. The strips do
not depend on the number of threads, so neither does the result.
"""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float32, Int64

from closures.simulate.pic.bins import BLOCK, COORDINATES, Bins
from closures.simulate.pic.maxwell import Currents, collect_current
from closures.simulate.pic.motion import compute_path_terms
from closures.simulate.pic.row import MOVER, PushParameters, locate_particle, push_row
from closures.simulate.pic.simd import (
    WIDTH,
    Pointer,
    fetch_clear,
    fetch_increment,
    get_pointer,
    helper,
    inlined,
    kernel,
    load,
    pack,
    store,
)

LISTS_PER_THREAD = 7
"""Three rows in progress, and the pending rows at both ends of its strip and of unclaimed ones."""


class MigrationBuffers(NamedTuple):
    """Shared buffers for particles that change cell. The last five are zero before each step.

    `lists` holds the movers of the rows in progress, and `overflow` those whose new bin is full.
    """

    strips: Int64[np.ndarray, " strip_edge"]
    lists: Float32[np.ndarray, "list mover field"]
    list_of_row: Int64[np.ndarray, " x"]
    mover_counts: Int64[np.ndarray, " x"]
    overflow: Float32[np.ndarray, "particle coordinate"]
    overflow_bins: Int64[np.ndarray, " particle"]
    overflow_count: Int64[np.ndarray, " 1"]
    list_claims: Int64[np.ndarray, " list"]
    strip_claims: Int64[np.ndarray, " strip"]
    boundary_arrivals: Int64[np.ndarray, " strip"]
    finished_boundaries: Int64[np.ndarray, " strip"]


@kernel
def push_particles(
    bins: Bins,
    parameters: PushParameters,
    buffers: MigrationBuffers,
    currents: Currents,
    first: int,
) -> None:
    """Push every strip that no other thread has claimed, cyclically from strip `first`."""
    sums, edges, strips = currents.sums, buffers.strips, len(buffers.strips) - 1
    for offset in range(strips):
        strip = (first + offset) % strips
        if fetch_increment(get_pointer(buffers.strip_claims, strip)) > 0:
            continue
        for i in range(edges[strip], edges[strip + 1]):
            free = first * len(buffers.lists) // strips
            while fetch_increment(get_pointer(buffers.list_claims, free)) > 0:
                free = (free + 1) % len(buffers.lists)
            buffers.list_of_row[i] = free
            buffers.mover_counts[i] = push_row(bins, parameters, sums, i, _get_movers(buffers, i))
            if i - 1 > edges[strip]:
                _insert_movers(bins, parameters, buffers, sums, i - 1)
        # Of the two strips at a boundary, the later one to finish inserts the movers there.
        for above in (strip, (strip + 1) % strips):
            if fetch_increment(get_pointer(buffers.boundary_arrivals, above)) == 1:
                below = (above + strips - 1) % strips
                for i in (edges[below + 1] - 1, edges[above]):
                    _insert_movers(bins, parameters, buffers, sums, i)
                # With both boundaries done, a strip's sums are final and still in the CPU cache.
                for side in (below, above):
                    if fetch_increment(get_pointer(buffers.finished_boundaries, side)) == 1:
                        collect_current(currents, edges[side], edges[side + 1])


@inlined
def _get_movers(buffers: MigrationBuffers, i: int) -> Pointer:
    return get_pointer(buffers.lists, buffers.list_of_row[i] * buffers.lists.shape[1] * MOVER)


@helper
def _insert_movers(
    bins: Bins, parameters: PushParameters, buffers: MigrationBuffers, sums: np.ndarray, i: int
) -> None:
    """Insert the movers of row `i` in their new bins, and deposit the rest of their paths."""
    nx, ny, species = bins.counts.shape
    start, count = get_pointer(bins.start, 0), get_pointer(bins.counts, 0)
    movers = _get_movers(buffers, i)
    for m in range(buffers.mover_counts[i]):
        mover = get_pointer(movers, m * MOVER)
        di = int(mover[0] > 0.5) - int(mover[0] < -0.5)
        dj = int(mover[1] > 0.5) - int(mover[1] < -0.5)
        cell, s = _wrap_index(i + di, nx) * ny + _wrap_index(int(mover[8]) + dj, ny), int(mover[9])
        shift_x, shift_y = np.float32(di), np.float32(dj)
        x, y = mover[0] - shift_x, mover[1] - shift_y
        charge = get_pointer(parameters.charges, 0)[s]
        scalars, mean, mean_square = compute_path_terms(
            mover[5] - shift_x, mover[6] - shift_y, x, y, charge, charge * mover[7]
        )
        terms, total = pack(scalars), get_pointer(sums, cell * 3 * WIDTH)
        store(total, 0, load(total, 0) + terms)
        store(total, 1, load(total, 1) + terms * mean)
        store(total, 2, load(total, 2) + terms * mean_square)

        b = cell * species + s
        if count[b] < (start[b + 1] - start[b]) * WIDTH:
            target = locate_particle(get_pointer(bins.blocks, start[b] * BLOCK), count[b])
            count[b] += 1
            stride = WIDTH
        else:
            slot = fetch_increment(get_pointer(buffers.overflow_count, 0))
            buffers.overflow_bins[slot] = b
            target, stride = get_pointer(buffers.overflow, slot * COORDINATES), 1
        target[0], target[stride] = x, y
        target[2 * stride], target[3 * stride], target[4 * stride] = mover[2], mover[3], mover[4]
    fetch_clear(get_pointer(buffers.list_claims, buffers.list_of_row[i]))


@inlined
def _wrap_index(index: int, size: int) -> int:
    return size - 1 if index < 0 else 0 if index == size else index
