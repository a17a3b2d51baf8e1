"""Compiled loops on triangular factors.

A factor R of [columns | target] has the target last. Every subset's least-squares problem is
posed by the same columns of R, so no loop here sees a row of data.
"""

import numpy as np
from jaxtyping import Float, Int
from numba import njit

_compiled = njit(cache=True, nogil=True, error_model="numpy", fastmath={"reassoc", "contract"})


@_compiled
def restrict(
    r: Float[np.ndarray, "size size"], kept: Int[np.ndarray, " kept"]
) -> Float[np.ndarray, "kept+1 kept+1"]:
    """The factor of the `kept` columns, given in ascending order, and the target.

    Column i of the cut matrix ends at row kept[i], so each Householder reflection is short.
    """
    size, width = len(r), len(kept) + 1
    cut = np.empty((size, width))
    for row in range(size):
        for i in range(width - 1):
            cut[row, i] = r[row, kept[i]]
        cut[row, width - 1] = r[row, size - 1]
    overlap = np.empty(width)
    for i in range(width):
        end = kept[i] + 1 if i < width - 1 else size
        below = 0.0
        for row in range(i + 1, end):
            below += cut[row, i] ** 2
        if below == 0.0:
            continue
        diagonal = -np.copysign(np.sqrt(below + cut[i, i] ** 2), cut[i, i])
        cut[i, i] -= diagonal
        scale = 2.0 / (below + cut[i, i] ** 2)
        rest = overlap[i + 1 :]
        rest[:] = 0.0
        for row in range(i, end):
            weight, values = cut[row, i], cut[row, i + 1 :]
            for j in range(len(rest)):
                rest[j] += weight * values[j]
        for row in range(i, end):
            weight, values = scale * cut[row, i], cut[row, i + 1 :]
            for j in range(len(rest)):
                values[j] -= weight * rest[j]
            cut[row, i] = 0.0
        cut[i, i] = diagonal
    return cut[:width]


@_compiled
def back_substitute(r: Float[np.ndarray, "size size"]) -> Float[np.ndarray, " size-1"]:
    """Least-squares coefficients of a factor whose columns are independent."""
    columns = len(r) - 1
    coefficients = np.zeros(columns)
    for i in range(columns - 1, -1, -1):
        total = r[i, columns]
        row, known = r[i, i + 1 : columns], coefficients[i + 1 :]
        for j in range(len(known)):
            total -= row[j] * known[j]
        coefficients[i] = total / r[i, i]
    return coefficients


@_compiled
def eliminate(
    inverse: Float[np.ndarray, "columns columns"],
    projection: Float[np.ndarray, " columns"],
    residual: float,
    weights: Float[np.ndarray, " columns"],
    negligible: float,
) -> Float[np.ndarray, "columns+1 columns"]:
    """Backward elimination: coefficients by model size.

    The next to go is the column whose loss raises the squared `residual` least, if that rise is
    below the fraction `negligible`; otherwise the one with the least |coefficient| * weight.
    With W = `inverse` of the factor and z = `projection`, the coefficients are W z and column j
    is worth c_j^2 / |W_j|^2. A reflection that takes W_j onto the last axis removes it without
    forming W W', whose condition number would be the square. W and z are overwritten.
    """
    columns = len(projection)
    path = np.zeros((columns + 1, columns))
    active = np.arange(columns)
    for size in range(columns, 0, -1):
        cheapest, least_cost, smallest, least_size = 0, np.inf, 0, np.inf
        for i in range(size):
            coefficient, variance = 0.0, 0.0
            for j in range(size):
                coefficient += inverse[i, j] * projection[j]
                variance += inverse[i, j] ** 2
            path[size, active[i]] = coefficient
            if coefficient**2 / variance < least_cost:
                cheapest, least_cost = i, coefficient**2 / variance
            if abs(coefficient) * weights[active[i]] < least_size:
                smallest, least_size = i, abs(coefficient) * weights[active[i]]
        gone = cheapest if least_cost < negligible * residual else smallest

        last = size - 1
        mirror = inverse[gone, :size].copy()
        length = 0.0
        for j in range(size):
            length += mirror[j] ** 2
            inverse[gone, j] = inverse[last, j]
        active[gone] = active[last]
        length = np.sqrt(length)
        scale = 1.0 / (length * (length + abs(mirror[last])))
        mirror[last] += np.copysign(length, mirror[last])
        for i in range(size):
            vector = inverse[i] if i < last else projection
            overlap = 0.0
            for j in range(size):
                overlap += vector[j] * mirror[j]
            for j in range(size):
                vector[j] -= scale * overlap * mirror[j]
        residual += projection[last] ** 2
    return path
