"""Push the particles of one row of cells, and remove those that leave their cell."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float32

from closures.simulate.pic.bins import BLOCK, COORDINATES, Bins
from closures.simulate.pic.motion import (
    POLYNOMIAL,
    compute_path_terms,
    expand_fields,
    gather_fields,
    push_boris,
    split_path,
)
from closures.simulate.pic.simd import (
    WIDTH,
    Pointer,
    allocate_stack,
    find_highest_bit,
    get_bitmask,
    get_lane_indices,
    get_pointer,
    inlined,
    load,
    prefetch,
    reduce_vectors,
    splat,
    sqrt,
    store,
    where,
)

MOVER = 10
"""Floats of a mover, a particle that has left its cell: x, y, the three components of u, x and y of
the exit point, vz times the fraction of the step after the exit, the cell index j, the species."""

# Blocks are pushed in groups whose movers fit the bits of one integer.
_GROUP = 7
_STAGE = 8 * WIDTH
_STAGES = _GROUP * _STAGE
_SUMS = 24 * WIDTH


class PushParameters(NamedTuple):
    """The inputs of the push, apart from the particles.

    `nodes` holds E and B at the nodes and `shape` is an entry of `shapes.SHAPES`. `kicks` is
    q dt / 2m, `charges` is q times the particle weight, and `courant` is (dt/dx, dt/dy).
    """

    nodes: Float32[np.ndarray, "x_padded y_padded component"]
    shape: Float32[np.ndarray, "node power"]
    kicks: Float32[np.ndarray, " species"]
    charges: Float32[np.ndarray, " species"]
    courant: Float32[np.ndarray, " axis"]


@inlined
def push_row(
    bins: Bins, parameters: PushParameters, sums: np.ndarray, i: int, movers: Pointer
) -> int:
    """Push row `i`, write its movers to `movers`, and return their count."""
    _, ny, species = bins.counts.shape
    start, count = get_pointer(bins.start, 0), get_pointer(bins.counts, 0)
    courant_x, courant_y = parameters.courant[0], parameters.courant[1]
    polynomial = allocate_stack(POLYNOMIAL)
    stages = allocate_stack(_STAGES)
    lane_sums = allocate_stack(_SUMS)
    mover_count = 0
    for j in range(ny):
        expand_fields(parameters.nodes, i, j, get_pointer(parameters.shape, 0), polynomial)
        for k in range(24):
            store(lane_sums, k, splat(0))
        for s in range(species):
            b = (i * ny + j) * species + s
            blocks = get_pointer(bins.blocks, start[b] * BLOCK)
            kick = get_pointer(parameters.kicks, 0)[s]
            charge = get_pointer(parameters.charges, 0)[s]
            next_bin = min(b + 2, bins.counts.size - 1)
            next_offset = start[next_bin] * BLOCK + _get_group_start(count[next_bin]) * COORDINATES
            next_group = get_pointer(bins.blocks, next_offset)
            remaining = count[b]
            top = remaining
            # In descending order, a vacated slot is always refilled with a pushed particle.
            while top > 0:
                bottom = _get_group_start(top)
                group = get_pointer(blocks, bottom * COORDINATES)
                upcoming = get_pointer(group, -_GROUP * BLOCK) if bottom else next_group
                mover_mask = _push_group(
                    group,
                    upcoming,
                    top - bottom,
                    polynomial,
                    kick,
                    charge,
                    courant_x,
                    courant_y,
                    stages,
                    lane_sums,
                )
                while mover_mask:
                    k = find_highest_bit(mover_mask)
                    mover_mask ^= 1 << k
                    vacated = locate_particle(group, k)
                    stage = get_pointer(stages, (k >> 3) * _STAGE + (k & 7))
                    mover = get_pointer(movers, mover_count * MOVER)
                    mover[0], mover[1] = stage[0], stage[8]
                    mover[2], mover[3], mover[4] = vacated[16], vacated[24], vacated[32]
                    mover[5], mover[6], mover[7] = stage[16], stage[24], stage[32]
                    mover[8], mover[9] = j, s
                    mover_count += 1
                    remaining -= 1
                    last = locate_particle(blocks, remaining)
                    for c in range(0, BLOCK, WIDTH):
                        vacated[c] = last[c]
                top = bottom
            count[b] = remaining
        cell_sums = get_pointer(sums, (i * ny + j) * 3 * WIDTH)
        for power in range(3):
            store(cell_sums, power, _reduce_sums(get_pointer(lane_sums, 64 * power)))
    return mover_count


@inlined
def _get_group_start(top: int) -> int:
    return max(((top + WIDTH - 1) >> 3) - _GROUP, 0) * WIDTH


@inlined
def locate_particle(blocks: Pointer, k: int) -> Pointer:
    return get_pointer(blocks, (k >> 3) * BLOCK + (k & 7))


@inlined
def _reduce_sums(v: Pointer) -> Pointer:
    low = (load(v, 0), load(v, 1), load(v, 2), load(v, 3))
    return reduce_vectors((*low, load(v, 4), load(v, 5), load(v, 6), load(v, 7)))


@inlined
def _push_group(
    group: Pointer,
    upcoming: Pointer,
    particle_count: int,
    polynomial: Pointer,
    kick: float,
    charge: float,
    courant_x: float,
    courant_y: float,
    stages: Pointer,
    lane_sums: Pointer,
) -> int:
    """Push up to `_GROUP` blocks of one bin, and return a bit for each particle that left the cell.

    Short loops let the CPU overlap the long chains of arithmetic of successive blocks.
    """
    blocks = (particle_count + WIDTH - 1) >> 3
    for k in range(blocks):
        gather_fields(polynomial, get_pointer(group, k * BLOCK), get_pointer(stages, k * _STAGE))
    for k in range(blocks):
        block, stage = get_pointer(group, k * BLOCK), get_pointer(stages, k * _STAGE)
        for line in (0, 16, 32):
            prefetch(get_pointer(upcoming, k * BLOCK + line))
        ux, uy, uz = push_boris(block, stage, kick)
        store(block, 2, ux)
        store(block, 3, uy)
        store(block, 4, uz)
    for k in range(blocks):
        block, stage = get_pointer(group, k * BLOCK), get_pointer(stages, k * _STAGE)
        ux, uy, uz = load(block, 2), load(block, 3), load(block, 4)
        # Unused lanes get zero velocity, so they add no current and no mover.
        is_used = where(get_lane_indices() < particle_count - k * WIDTH, 1, 0)
        store(stage, 0, is_used / sqrt(1 + ux * ux + uy * uy + uz * uz))
    mover_mask = 0
    for k in range(blocks):
        block, stage = get_pointer(group, k * BLOCK), get_pointer(stages, k * _STAGE)
        ux, uy, uz, inverse_gamma = load(block, 2), load(block, 3), load(block, 4), load(stage, 0)
        dx = courant_x * ux * inverse_gamma
        dy = courant_y * uy * inverse_gamma
        vz = uz * inverse_gamma
        x, y = load(block, 0) + dx, load(block, 1) + dy
        exit_x, exit_y, outside = split_path(x, y, dx, dy)
        mover_mask |= get_bitmask(outside > 0) << (k * WIDTH)
        store(stage, 0, x)
        store(stage, 1, y)
        store(stage, 2, exit_x)
        store(stage, 3, exit_y)
        store(stage, 4, vz * outside)
        store(stage, 5, vz - vz * outside)
    for k in range(blocks):
        block, stage = get_pointer(group, k * BLOCK), get_pointer(stages, k * _STAGE)
        exit_x, exit_y, flow_z = load(stage, 2), load(stage, 3), charge * load(stage, 5)
        terms, y, yy = compute_path_terms(
            load(block, 0), load(block, 1), exit_x, exit_y, charge, flow_z
        )
        store(block, 0, exit_x)
        store(block, 1, exit_y)
        for t in range(8):
            store(lane_sums, t, load(lane_sums, t) + terms[t])
            store(lane_sums, 8 + t, load(lane_sums, 8 + t) + terms[t] * y)
            if not 2 <= t < 5:
                store(lane_sums, 16 + t, load(lane_sums, 16 + t) + terms[t] * yy)
    return mover_mask
