"""Advance one row of cells from the fluxes through its faces.

Index k of a pencil is the cell k - 1 of the tile, the x face to its right, the y face below it,
or the corner at its lower right.
"""

from math import inf

from closures.simulate.mhd.layout import (
    B_T,
    B_Z,
    BX,
    BY,
    BZ,
    CONTACT_SPEED,
    ENERGY,
    MASS,
    MOMENTUM_N,
    MOMENTUM_T,
    MOMENTUM_Z,
    RHO,
    SPAN,
    VX,
    VY,
    VZ,
    P,
    Pencil,
    helper,
    inlined,
)  # fmt: skip
from closures.simulate.mhd.riemann import compute_fast_speed, maximum, minimum

# A flow of a thousandth of a cell per step is fully upwinded. Slower ones blend both sides, so
# that rounding errors in a fluid at rest select no direction.
UPWIND_SHARPNESS = 512.0


@inlined
def _average_upwind(speed: float, step: float, lower: float, upper: float) -> float:
    bias = maximum(minimum(UPWIND_SHARPNESS * step * speed, 0.5), -0.5)
    return (0.5 + bias) * lower + (0.5 - bias) * upper


@helper
def compute_corner_field(
    x_below: Pencil,
    x_above: Pencil,
    y_flux: Pencil,
    centre_below: Pencil,
    centre_above: Pencil,
    corner: Pencil,
    corners: int,
    step_x: float,
    step_y: float,
) -> None:
    """Ez at the corners between two rows (Gardiner and Stone, J. Comput. Phys. 205 (2005) 509).

    The value on each of the four faces that meet there is carried to the corner along the
    gradient in the cell upwind of that face. `step_x` is dt/dx.
    """
    for k in range(corners):
        south, north = -x_below[B_T + k], -x_above[B_T + k]
        west, east = y_flux[B_T + k], y_flux[B_T + k + 1]
        south_west, south_east = centre_below[k], centre_below[k + 1]
        north_west, north_east = centre_above[k], centre_above[k + 1]
        along_y = _average_upwind(
            x_below[CONTACT_SPEED + k], step_x, west - south_west, east - south_east
        ) + _average_upwind(
            x_above[CONTACT_SPEED + k], step_x, west - north_west, east - north_east
        )
        along_x = _average_upwind(
            y_flux[CONTACT_SPEED + k], step_y, south - south_west, north - north_west
        ) + _average_upwind(
            y_flux[CONTACT_SPEED + k + 1], step_y, south - south_east, north - north_east
        )
        corner[k] = 0.25 * (((south + north) + along_y) + ((west + east) + along_x))


@helper
def advance_cells(
    cells: Pencil,
    x_flux: Pencil,
    y_below: Pencil,
    y_above: Pencil,
    corner_below: Pencil,
    corner_above: Pencil,
    count: int,
    step_x: float,
    step_y: float,
    gamma: float,
) -> None:
    """Add the changes of mass, momentum, energy and field to the primitive variables in `cells`.

    Working with changes conserves as well as conserved variables would, and leaves a cell
    that nothing flows through exactly as it was.
    """
    for i in range(count):
        mass = _sum_fluxes(x_flux, MASS, y_below, y_above, MASS, step_x, step_y, i)
        energy = _sum_fluxes(x_flux, ENERGY, y_below, y_above, ENERGY, step_x, step_y, i)
        d_mx = _sum_fluxes(x_flux, MOMENTUM_N, y_below, y_above, MOMENTUM_T, step_x, step_y, i)
        d_my = _sum_fluxes(x_flux, MOMENTUM_T, y_below, y_above, MOMENTUM_N, step_x, step_y, i)
        d_mz = _sum_fluxes(x_flux, MOMENTUM_Z, y_below, y_above, MOMENTUM_Z, step_x, step_y, i)
        d_bz = _sum_fluxes(x_flux, B_Z, y_below, y_above, B_Z, step_x, step_y, i)
        south_west, south_east = corner_below[i], corner_below[i + 1]
        north_west, north_east = corner_above[i], corner_above[i + 1]
        d_bx = 0.5 * step_y * ((south_west - north_west) + (south_east - north_east))
        d_by = 0.5 * step_x * ((south_east - south_west) + (north_east - north_west))

        rho, p = cells[RHO * SPAN + i], cells[P * SPAN + i]
        vx, vy, vz = cells[VX * SPAN + i], cells[VY * SPAN + i], cells[VZ * SPAN + i]
        bx, by, bz = cells[BX * SPAN + i], cells[BY * SPAN + i], cells[BZ * SPAN + i]
        new_rho = rho + mass
        volume = 1 / new_rho
        new_vx = vx + (d_mx - vx * mass) * volume
        new_vy = vy + (d_my - vy * mass) * volume
        new_vz = vz + (d_mz - vz * mass) * volume
        kinetic = new_rho * (new_vx * new_vx + new_vy * new_vy + new_vz * new_vz) - rho * (
            vx * vx + vy * vy + vz * vz
        )
        magnetic = d_bx * (2 * bx + d_bx) + d_by * (2 * by + d_by) + d_bz * (2 * bz + d_bz)
        cells[RHO * SPAN + i] = new_rho
        cells[P * SPAN + i] = p + (gamma - 1) * (energy - 0.5 * (kinetic + magnetic))
        cells[VX * SPAN + i], cells[VY * SPAN + i], cells[VZ * SPAN + i] = new_vx, new_vy, new_vz
        cells[BX * SPAN + i] = bx + d_bx
        cells[BY * SPAN + i] = by + d_by
        cells[BZ * SPAN + i] = bz + d_bz


@inlined
def _sum_fluxes(
    x_flux: Pencil,
    x_offset: int,
    y_below: Pencil,
    y_above: Pencil,
    y_offset: int,
    step_x: float,
    step_y: float,
    i: int,
) -> float:
    through_x = x_flux[x_offset + i] - x_flux[x_offset + i + 1]
    return step_x * through_x + step_y * (y_below[y_offset + i + 1] - y_above[y_offset + i + 1])


@helper
def floor_pressure(cells: Pencil, added: Pencil, count: int, floor: float) -> None:
    """Raise the pressure to `floor`, and accumulate the increase of each column in `added`."""
    for i in range(count):
        p = cells[P * SPAN + i]
        cells[P * SPAN + i] = maximum(p, floor)
        added[i] += maximum(p, floor) - p


@helper
def track_crossing_rate(
    cells: Pencil, rates: Pencil, count: int, per_dx: float, per_dy: float, gamma: float
) -> None:
    """Keep in `rates` the largest signal speed of each column, in cells per unit time."""
    for i in range(count):
        rho, gamma_p = cells[RHO * SPAN + i], gamma * cells[P * SPAN + i]
        bx, by, bz = cells[BX * SPAN + i], cells[BY * SPAN + i], cells[BZ * SPAN + i]
        along_x = abs(cells[VX * SPAN + i]) + compute_fast_speed(
            rho, gamma_p, bx * bx, by * by + bz * bz
        )
        along_y = abs(cells[VY * SPAN + i]) + compute_fast_speed(
            rho, gamma_p, by * by, bx * bx + bz * bz
        )
        rate = maximum(along_x * per_dx, along_y * per_dy)
        # Only NaN differs from itself. It comes from a negative density, and must not be lost.
        rates[i] = maximum(rates[i], rate if rate == rate else inf)
