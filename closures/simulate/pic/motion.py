"""The physics of one step, for eight particles of one cell at a time."""

import numpy as np

from closures.simulate.pic.simd import (
    WIDTH,
    Pointer,
    Vector,
    get_pointer,
    inlined,
    load,
    sqrt,
    store,
    where,
)

POLYNOMIAL = 9 * WIDTH
"""Floats in a cell's field polynomial: [power of x, power of y, component of E and B]."""

# Typed, since cuda_kernels.py also compiles these formulas for float32 scalars.
_ZERO, _TINY, _HALF, _ONE, _TWO = map(np.float32, (0, 1e-30, 0.5, 1, 2))


@inlined
def expand_fields(nodes: np.ndarray, i: int, j: int, shape: Pointer, polynomial: Pointer) -> None:
    """Write the interpolated fields in cell (i, j) as a polynomial in the offset of a particle."""
    row = nodes.shape[1]
    corner = get_pointer(nodes, (i * row + j) * WIDTH)
    for a in range(3):
        low = _sum_weighted(shape, a, load(corner, 0), load(corner, row), load(corner, 2 * row))
        middle = _sum_weighted(
            shape, a, load(corner, 1), load(corner, row + 1), load(corner, 2 * row + 1)
        )
        high = _sum_weighted(
            shape, a, load(corner, 2), load(corner, row + 2), load(corner, 2 * row + 2)
        )
        for b in range(3):
            store(polynomial, 3 * a + b, _sum_weighted(shape, b, low, middle, high))


@inlined
def _sum_weighted(shape: Pointer, power: int, low: Vector, middle: Vector, high: Vector) -> Vector:
    return shape[power] * low + shape[3 + power] * middle + shape[6 + power] * high


@inlined
def _evaluate_polynomial(c: Pointer, x: Vector, y: Vector) -> Vector:
    constant = c[0] + y * (c[8] + y * c[16])
    linear = c[24] + y * (c[32] + y * c[40])
    quadratic = c[48] + y * (c[56] + y * c[64])
    return constant + x * (linear + x * quadratic)


@inlined
def gather_fields(polynomial: Pointer, block: Pointer, fields: Pointer) -> None:
    """Store E and B at a block's particles, as six vectors."""
    x, y = load(block, 0), load(block, 1)
    for component in range(6):
        store(fields, component, _evaluate_polynomial(get_pointer(polynomial, component), x, y))


@inlined
def push_boris(block: Pointer, fields: Pointer, kick: float) -> tuple[Vector, Vector, Vector]:
    """Return the momenta one step later. `kick` is q dt / 2m."""
    ex = kick * load(fields, 0)
    ey = kick * load(fields, 1)
    ez = kick * load(fields, 2)
    ux, uy, uz = load(block, 2) + ex, load(block, 3) + ey, load(block, 4) + ez
    bx = kick * load(fields, 3)
    by = kick * load(fields, 4)
    bz = kick * load(fields, 5)
    # The Boris rotation, expanded so that the square root and the division are independent.
    gamma_squared = _ONE + ux * ux + uy * uy + uz * uz
    gamma, scale = sqrt(gamma_squared), _TWO / (bx * bx + by * by + bz * bz + gamma_squared)
    wx, wy, wz = uy * bz - uz * by, uz * bx - ux * bz, ux * by - uy * bx
    return (
        ux + ex + scale * (gamma * wx + (wy * bz - wz * by)),
        uy + ey + scale * (gamma * wy + (wz * bx - wx * bz)),
        uz + ez + scale * (gamma * wz + (wx * by - wy * bx)),
    )


@inlined
def clamp_offset(offset: Vector) -> Vector:
    below = where(offset < _HALF, offset, _HALF)
    return where(below > -_HALF, below, -_HALF)


@inlined
def split_path(x: Vector, y: Vector, dx: Vector, dy: Vector) -> tuple[Vector, Vector, Vector]:
    """Return the exit point of a step (dx, dy) that ends at (x, y), and its fraction outside.

    A step into a diagonal neighbour passes through the corner, so it has at most two parts.
    """
    edge_x, edge_y = clamp_offset(x), clamp_offset(y)
    past_x, past_y = abs(x - edge_x), abs(y - edge_y)
    crossing = where(past_x > _ZERO, abs(dx), _ZERO) + where(past_y > _ZERO, abs(dy), _ZERO)
    outside = (past_x + past_y) / (crossing + _TINY)
    return (
        where(past_x > _ZERO, edge_x, x - outside * dx),
        where(past_y > _ZERO, edge_y, y - outside * dy),
        outside,
    )


@inlined
def compute_path_terms(
    x0: Vector, y0: Vector, x1: Vector, y1: Vector, charge: Vector, flow_z: Vector
) -> tuple[tuple[Vector, ...], Vector, Vector]:
    """Return the current terms of a path within one cell, for vectors or scalars.

    Eight terms (two of Jx, three of Jy and three of Jz, by rising power of x) are each to be
    summed times 1, the mean of y and the mean of y^2, which are also returned.
    """
    x, xx = _HALF * (x0 + x1), _HALF * (x0 * x0 + x1 * x1)
    flow_x, flow_y = charge * (x1 - x0), charge * (y1 - y0)
    terms = (flow_x, flow_x * x, flow_y, flow_y * x, flow_y * xx, flow_z, flow_z * x, flow_z * xx)
    return terms, _HALF * (y0 + y1), _HALF * (y0 * y0 + y1 * y1)
