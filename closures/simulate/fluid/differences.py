"""Eighth-order central differences along the last two axes of periodic fields.

The gradient and the divergence are adjoint, so a divergence conserves what its flux carries.
"""

from collections.abc import Sequence
from functools import cache

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor

from closures.simulate.fluid import kernels

# Of f[i + k] - f[i - k], for k = 1 to 4.
_WEIGHTS = np.array([4 / 5, -1 / 5, 4 / 105, -1 / 280])
MAX_WAVENUMBER = 1.731
"""The largest factor by which a derivative multiplies a wave, at a spacing of 1."""


def can_use_kernels(values: Tensor) -> bool:
    """Return whether Numba can work on `values`. Otherwise tensor operations are used."""
    return values.is_cpu and not values.requires_grad


@cache
def compute_weights(spacing: tuple[float, ...], dtype: np.dtype) -> Float[np.ndarray, "axis 4"]:
    return (_WEIGHTS / np.array(spacing)[:, None]).astype(dtype)


def compute_gradient(
    values: Float[Tensor, "*fields x y"], spacing: tuple[float, ...]
) -> tuple[Tensor, Tensor]:
    """Return the derivatives of `values` along x and along y."""
    return _differentiate(values, 0, spacing), _differentiate(values, 1, spacing)


def compute_divergence(
    flux: Sequence[Tensor] | Float[Tensor, "2 *fields x y"], spacing: tuple[float, ...]
) -> Float[Tensor, "*fields x y"]:
    return _differentiate(flux[0], 0, spacing).add_(_differentiate(flux[1], 1, spacing))


def _differentiate(values: Tensor, axis: int, spacing: tuple[float, ...]) -> Tensor:
    if can_use_kernels(values):
        source = values.contiguous().numpy().reshape(-1, *values.shape[-2:])
        target = np.empty_like(source)
        kernels.differentiate(source, axis, compute_weights(spacing, source.dtype)[axis], target)
        return torch.from_numpy(target.reshape(values.shape))
    derivative = torch.zeros_like(values)
    for shift, weight in enumerate(_WEIGHTS / spacing[axis], start=1):
        derivative.add_(values.roll(-shift, axis - 2) - values.roll(shift, axis - 2), alpha=weight)
    return derivative
