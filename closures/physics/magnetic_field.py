"""The curl and the in-plane vector potential of a magnetic field on a uniform grid."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Float

# Fourth-order weights of the derivative at the first and the second of five points.
_EDGE_WEIGHTS = np.array([[-25, 48, -36, 16, -3], [-3, -10, 18, -6, 1]]) / 12


def compute_curl(
    B: Float[np.ndarray, "3 *grid"], spacing: Sequence[float], periodic: Sequence[bool]
) -> Float[np.ndarray, "3 *grid"]:
    """Return curl B by fourth-order differences, which are one-sided at non-periodic edges."""
    curl = np.zeros(B.shape, np.result_type(B.dtype, np.float32))
    for axis, (step, is_periodic) in enumerate(zip(spacing, periodic, strict=True)):
        second, third = (axis + 1) % 3, (axis + 2) % 3
        curl[third] += _differentiate(B[second], axis, is_periodic) / step
        curl[second] -= _differentiate(B[third], axis, is_periodic) / step
    return curl


def compute_vector_potential(
    B: Float[np.ndarray, "3 x y"], spacing: Sequence[float], periodic: Sequence[bool]
) -> Float[np.ndarray, "x y"]:
    """Return the Az of zero mean for which Bx = dAz/dy and By = -dAz/dx, by least squares.

    A mean field adds a term that is linear in x or y, so Az itself need not be periodic.
    """
    # Imported here because SciPy takes longer to load than all of the readers.
    from scipy import fft

    shape = B.shape[1:]
    divergence, linear_part, eigenvalues = np.zeros((3, *shape))
    for axis, gradient in enumerate((-B[1].astype(float), B[0].astype(float))):
        step, size, is_periodic = spacing[axis], shape[axis], periodic[axis]
        index = np.expand_dims(np.arange(size), 1 - axis)
        # The mean of the gradient between each point and the next, to fourth order.
        slope = _differentiate(gradient, axis, is_periodic)
        means = gradient / 2 + slope / 12 + np.roll(gradient / 2 - slope / 12, -1, axis)
        if is_periodic:
            linear_part += gradient.mean() * step * (index - index.mean())
        else:
            means *= index < size - 1
        divergence += (means - np.roll(means, 1, axis)) / step
        eigenvalues -= (2 / step * np.sin(np.pi * index / size / (1 if is_periodic else 2))) ** 2
    # The normal equations are a Poisson equation, with Neumann conditions at non-periodic edges.
    wrapped, bounded = ([k for k in (0, 1) if periodic[k] == flag] for flag in (True, False))
    eigenvalues[0, 0] = np.inf
    spectrum = fft.fftn(fft.dctn(divergence, axes=bounded), axes=wrapped) / eigenvalues
    potential = fft.idctn(fft.ifftn(spectrum, axes=wrapped).real, axes=bounded) + linear_part
    return potential.astype(np.result_type(B.dtype, np.float32))


def _differentiate(values: np.ndarray, axis: int, is_periodic: bool) -> np.ndarray:
    """Return the derivative for a spacing of 1. Non-periodic axes under 5 points lose order."""
    lines = np.moveaxis(values, axis, -1)
    size = lines.shape[-1]
    if not is_periodic and 1 < size < 5:
        return np.gradient(values, axis=axis, edge_order=1 if size == 2 else 2)
    near, far = (np.roll(lines, -k, -1) - np.roll(lines, k, -1) for k in (1, 2))
    derivative = (8 * near - far) / 12
    if not is_periodic and size > 1:
        # Differences from the edge value keep a large uniform field out of the rounding error.
        derivative[..., :2] = (lines[..., :5] - lines[..., :1]) @ _EDGE_WEIGHTS.T
        derivative[..., :-3:-1] = (lines[..., -1:] - lines[..., :-6:-1]) @ _EDGE_WEIGHTS.T
    return np.moveaxis(derivative, -1, axis)
