"""Maxwell's equations on a periodic Yee mesh.

Index (i, j) of Ez and Jz is a node. Ex, Jx and By lie half a cell further in x; Ey, Jy and Bx half
a cell further in y; Bz half a cell further in both. A halo holds the periodic images of a row.
"""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float32

from closures.simulate.pic.simd import (
    WIDTH,
    Pointer,
    allocate_stack,
    get_pointer,
    helper,
    inlined,
    kernel,
    load,
    splat,
    store,
)

HALO = 2

# A binomial pass and its compensator: flat to fourth order in k, and zero at the grid scale.
FILTERS = {False: np.array([0.0, 0, 1, 0, 0]), True: np.array([-1, 4, 10, 4, -1]) / 16}


@inlined
def _get_row(field: np.ndarray, component: int, i: int) -> Pointer:
    _, nx, width = field.shape
    return get_pointer(field, (component * nx + (i + nx) % nx) * width + HALO)


@inlined
def _fill_halo(row: Pointer, ny: int) -> None:
    row[-2], row[-1], row[ny], row[ny + 1] = row[ny - 2], row[ny - 1], row[0], row[1]


class Currents(NamedTuple):
    """The sums over each cell's particles, `shapes.compute_current_stencils`, and J itself."""

    sums: Float32[np.ndarray, "x y power lane"]
    along_x: Float32[np.ndarray, "node lane"]
    along_y: Float32[np.ndarray, "node power lane"]
    density: Float32[np.ndarray, "3 x y_padded"]


@helper
def collect_current(currents: Currents, first: int, stop: int) -> None:
    """Convert the sums of the push to the current density of rows `first` to `stop`."""
    sums, along_x, along_y, current = currents
    nx, ny = sums.shape[:2]
    wx, wy, lanes = get_pointer(along_x, 0), get_pointer(along_y, 0), allocate_stack(WIDTH)
    for i in range(first, stop):
        ahead = get_pointer(sums, (i + 1) % nx * ny * 3 * WIDTH)
        here = get_pointer(sums, i * ny * 3 * WIDTH)
        behind = get_pointer(sums, (i + nx - 1) % nx * ny * 3 * WIDTH)
        jx, jy, jz = _get_row(current, 0, i), _get_row(current, 1, i), _get_row(current, 2, i)
        low, middle = splat(0), splat(0)
        for j in range(-1, ny + 1):
            cell = ny - 1 if j < 0 else 0 if j == ny else j
            high = splat(0)
            for power in range(3):
                k = 3 * cell + power
                total = load(wx, 0) * load(ahead, k) + load(wx, 1) * load(here, k)
                total += load(wx, 2) * load(behind, k)
                low += load(wy, power) * total
                middle += load(wy, 3 + power) * total
                high += load(wy, 6 + power) * total
            # Node j - 1 now has the contributions of its three cells.
            store(lanes, 0, low)
            jx[j - 1] = lanes[0] + lanes[1]
            jy[j - 1] = lanes[2] + lanes[3] + lanes[4]
            jz[j - 1] = lanes[5] + lanes[6] + lanes[7]
            low, middle = middle, high
        for row in (jx, jy, jz):
            _fill_halo(row, ny)


@kernel
def advance_electric(
    E: np.ndarray,
    B: np.ndarray,
    current: np.ndarray,
    taps: np.ndarray,
    row_buffer: np.ndarray,
    dt: float,
    courant_x: float,
    courant_y: float,
) -> None:
    """One step of Ampere's law, with the current filtered by `taps`. `courant_x` is dt/dx."""
    nx, ny = E.shape[1], E.shape[2] - 2 * HALO
    far, near, centre = taps[0], taps[1], taps[2]
    s = get_pointer(row_buffer, HALO)
    for i in range(nx):
        for c in range(3):
            a = _get_row(current, c, i - 2)
            b = _get_row(current, c, i - 1)
            here = _get_row(current, c, i)
            d, e = _get_row(current, c, i + 1), _get_row(current, c, i + 2)
            for j in range(-HALO, ny + HALO):
                s[j] = dt * (far * (a[j] + e[j]) + near * (b[j] + d[j]) + centre * here[j])
            field = _get_row(E, c, i)
            for j in range(ny):
                field[j] -= (
                    far * (s[j - 2] + s[j + 2]) + near * (s[j - 1] + s[j + 1]) + centre * s[j]
                )
        _add_curl(E, B, i, -1, courant_x, courant_y)


@inlined
def _add_curl(
    target: np.ndarray, source: np.ndarray, i: int, side: int, courant_x: float, courant_y: float
) -> None:
    """Add the curl, differenced backwards (side -1), or subtract it, differenced forwards (1)."""
    ny = target.shape[2] - 2 * HALO
    tx, ty, tz = _get_row(target, 0, i), _get_row(target, 1, i), _get_row(target, 2, i)
    x, y, z = _get_row(source, 0, i), _get_row(source, 1, i), _get_row(source, 2, i)
    next_y, next_z = _get_row(source, 1, i + side), _get_row(source, 2, i + side)
    for j in range(ny):
        tx[j] += courant_y * (z[j] - z[j + side])
    for j in range(ny):
        ty[j] -= courant_x * (z[j] - next_z[j])
    for j in range(ny):
        tz[j] += courant_x * (y[j] - next_y[j]) - courant_y * (x[j] - x[j + side])
    for row in (tx, ty, tz):
        _fill_halo(row, ny)


@kernel
def advance_magnetic(E: np.ndarray, B: np.ndarray, courant_x: float, courant_y: float) -> None:
    """Faraday's law over a time t, where `courant_x` is t/dx."""
    for i in range(E.shape[1]):
        _add_curl(B, E, i, 1, courant_x, courant_y)


@kernel
def centre_fields(E: np.ndarray, B: np.ndarray, nodes: np.ndarray) -> None:
    """Average E and B onto the nodes, with one node of halo on every side."""
    nx, ny = E.shape[1], E.shape[2] - 2 * HALO
    for i in range(-1, nx + 1):
        ex, ey, ez = _get_row(E, 0, i), _get_row(E, 1, i), _get_row(E, 2, i)
        bx, by, bz = _get_row(B, 0, i), _get_row(B, 1, i), _get_row(B, 2, i)
        last_ex = _get_row(E, 0, i - 1)
        last_by = _get_row(B, 1, i - 1)
        last_bz = _get_row(B, 2, i - 1)
        for j in range(-1, ny + 1):
            node = get_pointer(nodes, ((i + 1) * (ny + 2) + j + 1) * WIDTH)
            node[0] = 0.5 * (ex[j] + last_ex[j])
            node[1] = 0.5 * (ey[j] + ey[j - 1])
            node[2] = ez[j]
            node[3] = 0.5 * (bx[j] + bx[j - 1])
            node[4] = 0.5 * (by[j] + last_by[j])
            node[5] = 0.25 * (bz[j] + bz[j - 1] + last_bz[j] + last_bz[j - 1])
