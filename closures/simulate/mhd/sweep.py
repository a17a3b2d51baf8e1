"""One stage of the scheme on one tile, in a single pass over its rows.

Only two rows of fluxes exist at a time, so they stay in the processor's cache.
"""

import numpy as np
from jaxtyping import Float, Int
from numba import njit

from closures.simulate.mhd.layout import (
    B_N,
    B_T,
    BX,
    BY,
    BZ,
    FACE_BX,
    FACE_BY,
    GHOSTS,
    OPTIONS,
    PENCIL,
    RHO,
    SPAN,
    VARIABLES,
    VX,
    VY,
    VZ,
    P,
    Pencil,
    State,
    helper,
)  # fmt: skip
from closures.simulate.mhd.riemann import FAN, maximum, solve_hlld
from closures.simulate.mhd.update import (
    advance_cells,
    compute_corner_field,
    floor_pressure,
    track_crossing_rate,
)

# Raise this with any change to a kernel. It keys the cached runs, and Numba renews its own cache
# only when this file changes.
SCHEME_VERSION = 3

PENCILS = 13
CACHE_LINE = 64
# The variables of the state in the order of a pencil, for faces normal to x and to y.
X_ORDER = (RHO, P, VX, VY, VZ, BY, BZ)
Y_ORDER = (RHO, P, VY, VX, VZ, BX, BZ)


def allocate_workspace() -> tuple[Float[np.ndarray, "pencil values"], Pencil]:
    """One thread's pencils. They start on a cache line, so that no vector straddles two."""
    memory = np.zeros(PENCILS * PENCIL + FAN + CACHE_LINE)
    memory = memory[-memory.ctypes.data % CACHE_LINE // memory.itemsize :]
    return memory[: PENCILS * PENCIL].reshape(PENCILS, PENCIL), memory[PENCILS * PENCIL :]


@helper
def _copy(source: Pencil, target: Pencil, count: int) -> None:
    for i in range(count):
        target[i] = source[i]


@helper
def _reconstruct(
    before: Pencil, centre: Pencil, after: Pencil, lower: Pencil, upper: Pencil, count: int
) -> None:
    """A cell's values on its two faces, with van Leer's harmonic mean of the slopes."""
    for i in range(count):
        value = centre[i]
        back, ahead = value - before[i], after[i] - value
        product = back * ahead
        half_slope = product / (back + ahead) if product > 0 else 0.0
        lower[i] = value - half_slope
        upper[i] = value + half_slope


@helper
def _compute_face_values(
    state: State,
    row: int,
    start: int,
    count: int,
    along_y: int,
    linear: bool,
    lower: Pencil,
    upper: Pencil,
) -> None:
    """The states on the faces of a row's cells. Constant states fill only `upper`."""
    order = Y_ORDER if along_y else X_ORDER
    along_x = 1 - along_y
    for slot in range(len(order)):
        variable = order[slot]
        centre = state[row, variable][start:]
        low, high = lower[slot * SPAN :], upper[slot * SPAN :]
        if linear:
            before = state[row - along_y, variable][start - along_x :]
            after = state[row + along_y, variable][start + along_x :]
            _reconstruct(before, centre, after, low, high, count)
        else:
            _copy(centre, high, count)


@helper
def _compute_centre_field(state: State, row: int, start: int, count: int, field: Pencil) -> None:
    """Ez = -(v x B)z at the centres of the cells."""
    vx, vy = state[row, VX][start:], state[row, VY][start:]
    bx, by = state[row, BX][start:], state[row, BY][start:]
    for i in range(count):
        field[i] = vy[i] * bx[i] - vx[i] * by[i]


@helper
def _advance_faces(
    old: Pencil, new: Pencil, plus: Pencil, minus: Pencil, step: float, count: int
) -> None:
    """Constrained transport: a face's flux changes by Ez at its two ends."""
    for i in range(count):
        new[i] = old[i] + step * (plus[i] - minus[i])


@njit(cache=True, nogil=True, **OPTIONS)
def sweep_tile(
    base: State,
    source: State,
    target: State,
    tile: tuple[int, int, int, int],
    pencils: Float[np.ndarray, "pencil values"],
    fan: Pencil,
    dt: float,
    per_dx: float,
    per_dy: float,
    gamma: float,
    pressure_floor: float,
    corrector: bool,
) -> tuple[float, float]:
    """Set `target` to `base` plus `dt` times the rate of change of `source`, within `tile`.

    The predictor takes constant states in the cells and the corrector linear ones. `per_dy` is
    1/dy, or 0 in one dimension. Returns the corrector's largest crossing rate, and the
    pressure that the floor added, summed over the cells.
    """
    first_row, stop_row, first_column, stop_column = tile
    count, start = stop_column - first_column, first_column - 1
    step_x, step_y = dt * per_dx, dt * per_dy
    is_1d = per_dy == 0
    # The box's last faces belong to the tiles beside them.
    x_faces = count + (stop_column == base.shape[2] - GHOSTS)
    last_face_row = stop_row if stop_row == base.shape[0] - GHOSTS else stop_row - 1
    lower, upper, cells, rates, centres = pencils[0], pencils[1], pencils[2], pencils[3], pencils[4]
    added = rates[SPAN:]
    for i in range(count):
        rates[i] = added[i] = 0.0
    for row in range(first_row - 1, stop_row + 1):
        # Pairs of pencils alternate between this row and the previous one.
        new, old = row & 1, 1 - (row & 1)
        x_flux, x_before = pencils[5 + new], pencils[5 + old]
        y_flux, y_before = pencils[7 + new], pencils[7 + old]
        y_upper, y_upper_before = pencils[9 + new], pencils[9 + old]
        corner, corner_before = pencils[11 + new], pencils[11 + old]
        centre, centre_before = centres[new * SPAN :], centres[old * SPAN :]

        if not is_1d or row == first_row:
            _compute_face_values(
                source, row, start, count + 2, np.int64(0), corrector, lower, upper
            )
            _copy(source[row, FACE_BX][first_column:], upper[B_N:], count + 1)
            solve_hlld(upper, (lower if corrector else upper)[1:], fan, x_flux, count + 1, gamma)
        if is_1d:
            # Both corners of a face have the face's own field.
            flux = x_flux if row == first_row else x_before
            for k in range(count + 1):
                corner[k] = -flux[B_T + k]
        else:
            _compute_centre_field(source, row, start, count + 2, centre)
            _compute_face_values(
                source, row, start, count + 2, np.int64(1), corrector, lower, y_upper
            )
            if row >= first_row:
                _copy(source[row, FACE_BY][start:], y_upper_before[B_N:], count + 2)
                solve_hlld(
                    y_upper_before, lower if corrector else y_upper, fan, y_flux, count + 2, gamma
                )
                compute_corner_field(
                    x_before, x_flux, y_flux, centre_before, centre, corner,
                    count + 1, step_x, step_y,
                )  # fmt: skip
        if first_row <= row <= last_face_row:
            _advance_faces(
                base[row, FACE_BY][first_column:], target[row, FACE_BY][first_column:],
                corner[1:], corner, step_x, count,
            )  # fmt: skip
        if row <= first_row:
            continue

        # The row below now has all its fluxes.
        old_row, new_row = base[row - 1], target[row - 1]
        _advance_faces(
            old_row[FACE_BX][first_column:], new_row[FACE_BX][first_column:],
            corner_before, corner, step_y, x_faces,
        )  # fmt: skip
        for variable in range(FACE_BX):
            _copy(old_row[variable][first_column:], cells[variable * SPAN :], count)
        advance_cells(
            cells, x_before, y_before, y_flux, corner_before, corner, count, step_x, step_y, gamma
        )
        floor_pressure(cells, added, count, pressure_floor)
        if corrector:
            track_crossing_rate(cells, rates, count, per_dx, per_dy, gamma)
        for variable in range(FACE_BX):
            _copy(cells[variable * SPAN :], new_row[variable][first_column:], count)
    rate = total_added = 0.0
    for i in range(count):
        rate, total_added = maximum(rate, rates[i]), total_added + added[i]
    return rate, total_added


@njit(cache=True, **OPTIONS)
def fill_ghosts(
    state: State, rows: Int[np.ndarray, "ghost 2"], columns: Int[np.ndarray, "ghost 2"]
) -> None:
    """Copy each (ghost, source) pair. No flux needs a face field beyond the box along its axis."""
    for variable in range(VARIABLES):
        if variable != FACE_BX:
            for row in range(len(state)):
                for k in range(len(columns)):
                    state[row, variable, columns[k, 0]] = state[row, variable, columns[k, 1]]
        if variable != FACE_BY:
            for k in range(len(rows)):
                _copy(state[rows[k, 1], variable], state[rows[k, 0], variable], state.shape[2])
