"""Block means and sub-cell shifts of gridded arrays."""

from collections.abc import Sequence

import numpy as np


def compute_block_mean(values: np.ndarray, blocks: Sequence[int]) -> np.ndarray:
    """Return the means over `blocks` of the last axes, without the cells of a partial block."""
    for axis, block in enumerate(blocks, start=values.ndim - len(blocks)):
        if block > 1:
            count = values.shape[axis] // block
            trimmed = values[(slice(None),) * axis + (slice(count * block),)]
            shape = (*values.shape[:axis], count, block, *values.shape[axis + 1 :])
            values = trimmed.reshape(shape).mean(axis=axis + 1)
    return values


def shift(values: np.ndarray, cells: Sequence[float], periodic: Sequence[bool]) -> np.ndarray:
    """Return the values `cells` further along each of the last axes.

    Periodic axes shift in Fourier space, which damps no wave. Others interpolate linearly, and
    extrapolate at the edge.
    """
    for axis, (distance, is_periodic) in enumerate(zip(cells, periodic, strict=True), -len(cells)):
        size = values.shape[axis]
        if abs(distance) < 1e-9 or size == 1:
            continue
        lines = np.moveaxis(values, axis, -1)
        if is_periodic:
            spectrum = np.fft.rfft(lines)
            spectrum *= np.exp(2j * np.pi * np.fft.rfftfreq(size) * distance)
            shifted = np.fft.irfft(spectrum, size)
        else:
            position = np.arange(size) + distance
            left = np.floor(position).astype(int).clip(0, size - 2)
            weight = (position - left).astype(values.dtype)
            shifted = lines[..., left] * (1 - weight) + lines[..., left + 1] * weight
        values = np.moveaxis(shifted, -1, axis)
    return values


def compute_weighted_block_mean(
    values: np.ndarray, weights: np.ndarray, blocks: Sequence[int]
) -> np.ndarray:
    """Return the block means of a quantity per particle. Empty blocks get zero."""
    if max(blocks) == 1:
        return values
    return divide_by_density(
        compute_block_mean(values * weights, blocks), compute_block_mean(weights, blocks)
    )


def divide_by_density(density: np.ndarray, n: np.ndarray) -> np.ndarray:
    """Return `density` per particle, and zero where `n` is zero."""
    return np.divide(density, n, out=np.zeros_like(density), where=n != 0)
