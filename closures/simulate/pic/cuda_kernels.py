"""The step of `plasma.Plasma` as four CUDA kernels, each of which needs all of the one before.

A few threads push the particles of one cell and sum their current terms in registers. Every step
then sorts all particles by cell with a counting sort. The sums are integers, so the result does
not depend on the order of the particles or of the threads.

    fields     float64 [E, B, B half a step later, J; component, x, y], on the Yee mesh
    nodes      float32 [component of E and B, x, y]
    sums       int64 [power of y, term of `motion.compute_path_terms`, x, y], times FIXED_POINT
    particles  float32 [sorted or pushed, coordinate, particle]
    targets    int32 [bin or rank within it, particle], of the pushed particles
    bins       int32 [start, count or next count; bin], in the order of `bins.Bins`
"""

import math
from types import FunctionType
from typing import Any

import numpy as np
from numba import cuda as numba_cuda

from closures.simulate.pic import motion
from closures.simulate.pic.bins import COORDINATES

E, B, B_HALF, J = range(4)
SORTED, PUSHED = range(2)
START, COUNT, NEXT_COUNT = range(3)
FIXED_POINT = np.float32(2**32)
BLOCK_THREADS = 128
_BINS_PER_THREAD = 16
_ZERO, _HALF, _ONE = map(np.float32, (0, 0.5, 1))

Array = Any
cuda: Any = numba_cuda  # Its stubs count the typing context as an argument.
_kernel: Any = cuda.jit(cache=True)
_device: Any = cuda.jit(device=True)

# The formulas of the CPU step, compiled for one particle in place of a vector of eight.
_SCALAR_GLOBALS = vars(motion) | {
    "load": _device(lambda values, index: values[index]),
    "sqrt": _device(lambda value: np.float32(math.sqrt(value))),
    "where": _device(lambda condition, if_true, if_false: if_true if condition else if_false),
}


def _compile_scalar(function: Any) -> Any:
    compiled = _device(FunctionType(function.__code__, _SCALAR_GLOBALS))
    _SCALAR_GLOBALS[function.__name__] = compiled
    return compiled


_compile_scalar(motion.clamp_offset)
_push_boris = _compile_scalar(motion.push_boris)
_split_path = _compile_scalar(motion.split_path)
_compute_path_terms = _compile_scalar(motion.compute_path_terms)


@_device
def _wrap(index: int, size: int) -> int:
    return index + size if index < 0 else index - size if index >= size else index


@_device
def _compute_shape(x: float, order: int) -> tuple[Any, Any, Any]:
    """Return the weights of `shapes.SHAPES` at the offset `x`."""
    if order == 1:
        return _ZERO, _HALF - x, _HALF + x
    low, high = _HALF * (_HALF - x) * (_HALF - x), _HALF * (_HALF + x) * (_HALF + x)
    return low, _ONE - low - high, high


@_device
def _gather(stencil: Array, c: int, wx: Any, wy: Any) -> Any:
    total = _ZERO
    for a in range(3):
        k = 9 * c + 3 * a
        total += wx[a] * (wy[0] * stencil[k] + wy[1] * stencil[k + 1] + wy[2] * stencil[k + 2])
    return total


@_kernel
def push_particles(
    particles: Array, targets: Array, bins: Array, nodes: Array, sums: Array, constants: Array,
    order: int, threads_per_cell: int,
) -> None:  # fmt: skip
    """`constants` holds dt/dx and dt/dy, then q dt / 2m and q of each species."""
    _, nx, ny = nodes.shape
    cell, lane = cuda.grid(1) // threads_per_cell, cuda.grid(1) % threads_per_cell
    if cell >= nx * ny:
        return
    i, j, species_count = cell // ny, cell % ny, (len(constants) - 2) // 2
    courant_x, courant_y = constants[0], constants[1]
    local, totals = cuda.local.array(54, np.float32), cuda.local.array(24, np.int64)
    for c in range(6):
        for a in range(3):
            for b in range(3):
                local[9 * c + 3 * a + b] = nodes[c, _wrap(i + a - 1, nx), _wrap(j + b - 1, ny)]
    for k in range(24):
        totals[k] = 0
    for s in range(species_count):
        kick, charge = constants[2 + 2 * s], constants[3 + 2 * s] * FIXED_POINT
        start = bins[START, cell * species_count + s]
        for p in range(
            start + lane, start + bins[COUNT, cell * species_count + s], threads_per_cell
        ):
            old = particles[SORTED]
            x0, y0 = old[0, p], old[1, p]
            wx, wy = _compute_shape(x0, order), _compute_shape(y0, order)
            gathered = (
                _gather(local, 0, wx, wy), _gather(local, 1, wx, wy), _gather(local, 2, wx, wy),
                _gather(local, 3, wx, wy), _gather(local, 4, wx, wy), _gather(local, 5, wx, wy),
            )  # fmt: skip
            ux, uy, uz = _push_boris((x0, y0, old[2, p], old[3, p], old[4, p]), gathered, kick)
            inverse_gamma = _ONE / np.float32(math.sqrt(_ONE + ux * ux + uy * uy + uz * uz))
            dx, dy = courant_x * ux * inverse_gamma, courant_y * uy * inverse_gamma
            x, y, flow_z = x0 + dx, y0 + dy, charge * uz * inverse_gamma
            exit_x, exit_y, outside = _split_path(x, y, dx, dy)
            terms, mean, square = _compute_path_terms(
                x0, y0, exit_x, exit_y, charge, flow_z - flow_z * outside
            )
            for t in range(8):
                totals[t] += round(terms[t])
                totals[8 + t] += round(terms[t] * mean)
                totals[16 + t] += round(terms[t] * square)

            di = 1 if x > _HALF else -1 if x < -_HALF else 0
            dj = 1 if y > _HALF else -1 if y < -_HALF else 0
            new_i, new_j = _wrap(i + di, nx), _wrap(j + dj, ny)
            target = (new_i * ny + new_j) * species_count + s
            targets[0, p], targets[1, p] = target, cuda.atomic.add(bins, (NEXT_COUNT, target), 1)
            if di != 0 or dj != 0:
                shift_x, shift_y = np.float32(di), np.float32(dj)
                x, y = x - shift_x, y - shift_y
                terms, mean, square = _compute_path_terms(
                    exit_x - shift_x, exit_y - shift_y, x, y, charge, flow_z * outside
                )
                for t in range(8):
                    cuda.atomic.add(sums, (0, t, new_i, new_j), round(terms[t]))
                    cuda.atomic.add(sums, (1, t, new_i, new_j), round(terms[t] * mean))
                    cuda.atomic.add(sums, (2, t, new_i, new_j), round(terms[t] * square))
            new = particles[PUSHED]
            new[0, p], new[1, p], new[2, p], new[3, p], new[4, p] = x, y, ux, uy, uz
    for power in range(3):
        for t in range(8):
            cuda.atomic.add(sums, (power, t, i, j), totals[8 * power + t])


@_device
def _compute_curl(field: Array, i: int, j: int, side: int, cx: float, cy: float) -> Any:
    """Return the curl times a time t, where `cx` is t/dx, differenced towards `side`."""
    next_i, next_j = _wrap(i + side, field.shape[1]), _wrap(j + side, field.shape[2])
    x, y, z = field[0, i, j], field[1, i, j], field[2, i, j]
    return (
        side * cy * (field[2, i, next_j] - z),
        side * cx * (z - field[2, next_i, j]),
        side * (cx * (field[1, next_i, j] - y) - cy * (field[0, i, next_j] - x)),
    )


@_device
def _advance_magnetic(fields: Array, source: int, i: int, j: int, cx: float, cy: float) -> Any:
    """Return B half a step after `fields[source]`, where `cx` is dt/dx."""
    x, y, z = _compute_curl(fields[E], i, j, 1, 0.5 * cx, 0.5 * cy)
    return fields[source, 0, i, j] - x, fields[source, 1, i, j] - y, fields[source, 2, i, j] - z


@_kernel
def collect_current(
    fields: Array, sums: Array, weights: Array, bins: Array, cx: float, cy: float
) -> None:
    """Form J with `weights` [node in x, node in y, power, term], and B_HALF. Allocate the bins.

    The last entry of `bins[START]` is the number of slots that have been allocated.
    """
    nx, ny = fields.shape[2], fields.shape[3]
    index, bin_count = cuda.grid(1), bins.shape[1] - 1
    first, stop = index * _BINS_PER_THREAD, min((index + 1) * _BINS_PER_THREAD, bin_count)
    if first < stop:
        total = 0
        for b in range(first, stop):
            total += bins[NEXT_COUNT, b]
        slot = cuda.atomic.add(bins, (START, bin_count), total)
        for b in range(first, stop):
            bins[START, b], bins[COUNT, b], bins[NEXT_COUNT, b] = slot, bins[NEXT_COUNT, b], 0
            slot += bins[COUNT, b]
    if index >= nx * ny:
        return
    i, j = index // ny, index % ny
    half = _advance_magnetic(fields, B, i, j, cx, cy)
    for c in range(3):
        current = 0.0
        for a in range(3):
            for b in range(3):
                cell_i, cell_j = _wrap(i + 1 - a, nx), _wrap(j + 1 - b, ny)
                for power in range(3):
                    for t in range(max(3 * c - 1, 0), 3 * c + 2):
                        current += weights[a, b, power, t] * sums[power, t, cell_i, cell_j]
        fields[J, c, i, j], fields[B_HALF, c, i, j] = current, half[c]


@_kernel
def advance_electric(
    fields: Array, taps: Array, particles: Array, targets: Array, bins: Array,
    dt: float, cx: float, cy: float,
) -> None:  # fmt: skip
    """Advance E with the current filtered by `taps`, and move the particles to their bins."""
    nx, ny = fields.shape[2], fields.shape[3]
    index = cuda.grid(1)
    if index < particles.shape[2]:
        slot = bins[START, targets[0, index]] + targets[1, index]
        for c in range(COORDINATES):
            particles[SORTED, c, slot] = particles[PUSHED, c, index]
    if index >= nx * ny:
        return
    i, j = index // ny, index % ny
    curl = _compute_curl(fields[B_HALF], i, j, -1, cx, cy)
    for c in range(3):
        current = 0.0
        for a in range(5):
            for b in range(5):
                value = fields[J, c, _wrap(i + a - 2, nx), _wrap(j + b - 2, ny)]
                current += taps[a] * taps[b] * value
        fields[E, c, i, j] += curl[c] - dt * current


@_kernel
def finish_step(
    fields: Array, nodes: Array, sums: Array, bins: Array, cx: float, cy: float
) -> None:
    """Advance B to the end of the step, average E and B onto the nodes, and clear the sums."""
    nx, ny = fields.shape[2], fields.shape[3]
    if cuda.grid(1) >= nx * ny:
        return
    i, j = cuda.grid(1) // ny, cuda.grid(1) % ny
    last_i, last_j = _wrap(i - 1, nx), _wrap(j - 1, ny)
    here = _advance_magnetic(fields, B_HALF, i, j, cx, cy)
    left = _advance_magnetic(fields, B_HALF, last_i, j, cx, cy)
    below = _advance_magnetic(fields, B_HALF, i, last_j, cx, cy)
    corner = _advance_magnetic(fields, B_HALF, last_i, last_j, cx, cy)
    fields[B, 0, i, j], fields[B, 1, i, j], fields[B, 2, i, j] = here
    nodes[0, i, j] = 0.5 * (fields[E, 0, i, j] + fields[E, 0, last_i, j])
    nodes[1, i, j] = 0.5 * (fields[E, 1, i, j] + fields[E, 1, i, last_j])
    nodes[2, i, j] = fields[E, 2, i, j]
    nodes[3, i, j] = 0.5 * (here[0] + below[0])
    nodes[4, i, j] = 0.5 * (here[1] + left[1])
    nodes[5, i, j] = 0.25 * (here[2] + below[2] + left[2] + corner[2])
    for power in range(3):
        for t in range(8):
            sums[power, t, i, j] = 0
    if i == 0 and j == 0:
        bins[START, bins.shape[1] - 1] = 0
