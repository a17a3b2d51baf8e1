"""Advance leapfrog momenta from half a step before the dump to half a step after it."""

import numpy as np
from jaxtyping import Bool, Float, Int
from numba import njit


@njit(cache=True, nogil=True, error_model="numpy", fastmath={"contract", "arcp"})
def push_momenta(
    momenta: Float[np.ndarray, "3 particle"],
    positions: Float[np.ndarray, "axis particle"],
    kicks: Float[np.ndarray, "cell 6"],
    shape: Int[np.ndarray, " axis"],
    periodic: Bool[np.ndarray, " axis"],
) -> None:
    """Advance the momenta in place by one Boris push.

    `kicks` holds E and B times q dt / 2m, and positions are in cells from its first point. The
    kick is small, so linear interpolation suffices for any particle shape.
    """
    ndim = len(shape)
    cells, factors = np.empty(8, np.intp), np.empty(8)
    for particle in range(momenta.shape[1]):
        cells[0], factors[0] = 0, 1.0
        for axis in range(ndim):
            size, floor = shape[axis], np.floor(positions[axis, particle])
            below, above, past = int(floor), int(floor) + 1, positions[axis, particle] - floor
            if below < 0 or above >= size:
                if periodic[axis]:
                    below, above = below % size, above % size
                else:
                    below = above = min(max(below, 0), size - 1)
            for k in range(1 << axis):
                cells[k + (1 << axis)] = cells[k] * size + above
                factors[k + (1 << axis)] = factors[k] * past
                cells[k] = cells[k] * size + below
                factors[k] *= 1 - past

        x, y, z = momenta[0, particle], momenta[1, particle], momenta[2, particle]
        tx = ty = tz = 0.0
        for k in range(1 << ndim):
            cell, weight = cells[k], factors[k]
            x += weight * kicks[cell, 0]
            y += weight * kicks[cell, 1]
            z += weight * kicks[cell, 2]
            tx += weight * kicks[cell, 3]
            ty += weight * kicks[cell, 4]
            tz += weight * kicks[cell, 5]
        gamma = np.sqrt(1 + x * x + y * y + z * z)
        tx, ty, tz = tx / gamma, ty / gamma, tz / gamma
        along, norm = x * tx + y * ty + z * tz, 1 + tx * tx + ty * ty + tz * tz
        # These are the means of the old and the new momenta.
        x, y, z = (
            (x + y * tz - z * ty + along * tx) / norm,
            (y + z * tx - x * tz + along * ty) / norm,
            (z + x * ty - y * tx + along * tz) / norm,
        )
        momenta[0, particle] = 2 * x - momenta[0, particle]
        momenta[1, particle] = 2 * y - momenta[1, particle]
        momenta[2, particle] = 2 * z - momenta[2, particle]
