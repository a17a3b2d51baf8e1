"""Measures of reconnection in a periodic box with two current sheets along x."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Float


def compute_flux_function(
    B: Float[np.ndarray, "3 x y"], spacing: Sequence[float]
) -> Float[np.ndarray, "x y"]:
    """Return the periodic part of A_z, where Bx = dA/dy and By = -dA/dx.

    The box means of Bx and By are left out, since they have no periodic potential.
    """
    shape = B.shape[1:]
    kx = 2 * np.pi * np.fft.fftfreq(shape[0], spacing[0])[:, None]
    ky = 2 * np.pi * np.fft.rfftfreq(shape[1], spacing[1])
    bx, by = np.fft.rfft2(np.asarray(B[:2], float))
    k2 = kx**2 + ky**2
    k2[0, 0] = 1.0
    return np.fft.irfft2(1j * (kx * by - ky * bx) / k2, shape)


def compute_open_flux(B: Float[np.ndarray, "3 x y"], spacing: Sequence[float]) -> float:
    """Return the flux between the two sheets' separatrices, which has not yet reconnected.

    One sheet is a ridge of A_z and the other a valley. Their dominant X points are the ridge's
    lowest point and the valley's highest.
    """
    A = compute_flux_function(B, spacing)
    return max(float(A.max(axis=1).min() - A.min(axis=1).max()), 0.0)


def compute_reconnected_fraction(
    B: Float[np.ndarray, "3 x y"], initial_B: Float[np.ndarray, "3 x y"], spacing: Sequence[float]
) -> float:
    """Return the fraction of the initial open flux that has reconnected, or NaN if it is zero."""
    initial = compute_open_flux(initial_B, spacing)
    return 1 - compute_open_flux(B, spacing) / initial if initial > 0 else float("nan")
