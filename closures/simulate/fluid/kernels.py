"""Numba kernels that replace the costliest tensor operations of ten moments on the CPU.

Numba does not notice changes in other files when it reuses compiled code, so the kernels and their
constants are all in this one.
"""

import numpy as np
from numba import njit

_compile = njit(cache=True, nogil=True, fastmath={"contract"}, error_model="numpy")

# The packed index of P_ij, and the (i, j) of each packed component.
_PACKED = ((0, 1, 2), (1, 3, 4), (2, 4, 5))
_PAIRS = ((0, 0), (0, 1), (0, 2), (1, 1), (1, 2), (2, 2))


@_compile
def differentiate(values: np.ndarray, axis: int, weights: np.ndarray, out: np.ndarray) -> None:
    """Set `out` to the sum of weights[k - 1] (f[i + k] - f[i - k]) over k = 1 to 4.

    `values` and `out` are [fields, x, y], and periodic. `axis` is 0 for x and 1 for y.
    """
    field_count, nx, ny = values.shape
    w1, w2, w3, w4 = weights
    # Unsigned indices need no check for wrap-around, which would prevent vectorisation.
    rows = (np.arange(-4, nx + 4) % nx).astype(np.uint64)
    padded = np.empty((nx, ny + 8), values.dtype)
    for f in range(field_count):
        if axis == 0:
            for i in range(nx):
                a4, a3, a2, a1 = rows[i], rows[i + 1], rows[i + 2], rows[i + 3]
                b1, b2, b3, b4 = rows[i + 5], rows[i + 6], rows[i + 7], rows[i + 8]
                for j in range(ny):
                    out[f, i, j] = (
                        w1 * (values[f, b1, j] - values[f, a1, j])
                        + w2 * (values[f, b2, j] - values[f, a2, j])
                        + w3 * (values[f, b3, j] - values[f, a3, j])
                        + w4 * (values[f, b4, j] - values[f, a4, j])
                    )
            continue
        for i in range(nx):
            for j in range(ny):
                padded[i, j + 4] = values[f, i, j]
            for j in range(4):
                padded[i, j], padded[i, ny + 4 + j] = values[f, i, ny - 4 + j], values[f, i, j]
        for i in range(nx):
            for j in range(ny):
                out[f, i, j] = (
                    w1 * (padded[i, j + 5] - padded[i, j + 3])
                    + w2 * (padded[i, j + 6] - padded[i, j + 2])
                    + w3 * (padded[i, j + 7] - padded[i, j + 1])
                    + w4 * (padded[i, j + 8] - padded[i, j])
                )


@_compile
def compute_ten_moment_rates(
    v: np.ndarray,
    flux: np.ndarray,
    B: np.ndarray,
    P: np.ndarray,
    charge: np.ndarray,
    mass: np.ndarray,
    weights: np.ndarray,
    force: np.ndarray,
    rate: np.ndarray,
) -> None:
    """Subtract div(n v v + P / m) from `force`, and set `rate` to dP/dt without a closure.

    The arrays are those of `FluidFields`, and `weights` [axis, 4] those of `differentiate`.
    """
    _, species_count, nx, ny = v.shape
    count = nx * ny
    v_, flux_, force_ = (
        v.reshape(3, -1, count),
        flux.reshape(3, -1, count),
        force.reshape(3, -1, count),
    )
    P_, rate_, B_ = P.reshape(6, -1, count), rate.reshape(6, -1, count), B.reshape(3, count)
    source, derivative = np.empty((1, nx, ny), v.dtype), np.empty((1, nx, ny), v.dtype)
    source_, derivative_ = source.reshape(count), derivative.reshape(count)
    gradient = np.empty((3, 2, nx, ny), v.dtype)
    gradient_ = gradient.reshape(3, 2, count)
    for s in range(species_count):
        inverse_mass, charge_to_mass = np.reciprocal(mass[s]), charge[s] / mass[s]
        for i in range(3):
            for k in range(2):
                differentiate(v[i, s : s + 1], k, weights[k], gradient[i, k : k + 1])
                velocity, carried, stress = v_[k, s], flux_[i, s], P_[_PACKED[k][i], s]
                for c in range(count):
                    source_[c] = velocity[c] * carried[c] + inverse_mass * stress[c]
                differentiate(source, k, weights[k], derivative)
                target = force_[i, s]
                for c in range(count):
                    target[c] -= derivative_[c]
        for index, (i, j) in enumerate(_PAIRS):
            target = rate_[index, s]
            target[:] = 0
            for a, b in ((i, j), (j, i)):
                first, second = (a + 1) % 3, (a + 2) % 3
                P1, P2 = P_[_PACKED[first][b], s], P_[_PACKED[second][b], s]
                Px, Py = P_[_PACKED[0][b], s], P_[_PACKED[1][b], s]
                B1, B2, along_x, along_y = B_[first], B_[second], gradient_[a, 0], gradient_[a, 1]
                for c in range(count):
                    gyration = charge_to_mass * (P1[c] * B2[c] - P2[c] * B1[c])
                    target[c] += gyration - along_x[c] * Px[c] - along_y[c] * Py[c]
            for k in range(2):
                velocity, carried = v_[k, s], P_[index, s]
                for c in range(count):
                    source_[c] = velocity[c] * carried[c]
                differentiate(source, k, weights[k], derivative)
                for c in range(count):
                    target[c] -= derivative_[c]
