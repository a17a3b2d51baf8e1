"""Move a component from the Yee mesh to the nodes, or average it over bins.

Periodic axes use 8-point Lagrange interpolation, which is exact to 1e-6 at 16 cells per
wavelength and several times faster than a Fourier shift. Other axes are linear.
"""

from functools import lru_cache
from math import ceil
from typing import Any, NamedTuple

import numpy as np
from numba import njit


class Stencil(NamedTuple):
    """Output i is the sum over k of `weights`[k, i] times sample (`starts`[i] + k) % `period`.

    It `is_regular` if all outputs have the same weights, and consecutive starts.
    """

    starts: np.ndarray
    weights: np.ndarray
    period: int
    is_regular: bool


@lru_cache(maxsize=64)
def build_stencil(
    first: float, step: float, count: int, width: float, size: int, is_periodic: bool
) -> Stencil:
    """Return the stencil for `count` points `first` + i `step`, each a mean over `width`.

    Positions are in samples of the source, which has `size` of them.
    """
    part_count = max(ceil(width - 1e-6), 1)
    parts = (np.arange(part_count) - (part_count - 1) / 2) * width / part_count
    positions = np.round(first + step * np.arange(count)[:, None] + parts, 9)
    order = 8 if is_periodic else 2
    left = np.floor(positions).astype(np.int64) - (order // 2 - 1)
    left = left if is_periodic else left.clip(0, size - 2)
    starts = left[:, 0]
    weights = np.zeros((order + int((left[:, -1] - starts).max()), count))
    for k in range(order):
        others = np.delete(np.arange(order), k)
        basis = (((positions - left)[..., None] - others) / (k - others)).prod(axis=-1)
        np.add.at(weights, (left - starts[:, None] + k, np.arange(count)[:, None]), basis)
    used = np.flatnonzero(weights.any(axis=1))
    weights = weights[used[0] : used[-1] + 1] / part_count
    is_regular = (np.diff(starts) == 1).all() and (weights == weights[:, :1]).all()
    return Stencil(starts + used[0], weights, size, bool(is_regular))


def resample(values: np.ndarray, stencils: list[Stencil], out: np.ndarray) -> None:
    """Fill the C-contiguous `out` from `values`, with one stencil for each axis."""
    identity = build_stencil(0, 1, 1, 0, 1, True)
    # The first axis is combined plane by plane and the last along rows, so 2D is (x, 1, y).
    *leading, last = stencils
    first, second = (*leading, identity, identity)[:2]
    source = np.ascontiguousarray(values, out.dtype).reshape(-1)
    source.flags.writeable = False  # One signature serves mapped and loaded arrays.
    row_count = values.shape[1] if values.ndim == 3 else 1
    _resample(source, row_count, values.shape[-1], first, second, last, out.reshape(-1))


@njit(cache=True, nogil=True, fastmath={"contract"}, inline="always")
def _combine_rows(
    source: np.ndarray,
    base: int,
    offsets: np.ndarray,
    weights: np.ndarray,
    column: int,
    out: np.ndarray,
    start: int,
    count: int,
) -> None:
    """out[start + i] = sum of weights[k, column] * source[base + offsets[k, column] + i].

    Indices are unsigned, since a check for negative ones would prevent vectorisation.
    """
    first, tap_count = np.uint64(start), len(weights)
    if tap_count == 8:  # The weights of an interpolation are held in registers.
        w, o = _get_eight(weights, column), _get_eight(offsets, column)
        for index in range(np.uint64(count)):
            i = np.uint64(base) + index
            low = w[0] * source[o[0] + i] + w[1] * source[o[1] + i] + w[2] * source[o[2] + i]
            middle = w[3] * source[o[3] + i] + w[4] * source[o[4] + i] + w[5] * source[o[5] + i]
            out[first + index] = low + middle + w[6] * source[o[6] + i] + w[7] * source[o[7] + i]
        return
    for k in range(tap_count):
        weight, offset = weights[k, column], offsets[k, column] + np.uint64(base)
        for j in range(np.uint64(count)):
            out[first + j] = weight * source[offset + j] + (out[first + j] if k else 0.0)


@njit(cache=True, nogil=True, fastmath={"contract"})
def _resample(
    source: np.ndarray,
    row_count: int,
    length: int,
    stencil_x: Stencil,
    stencil_y: Stencil,
    stencil_z: Stencil,
    out: np.ndarray,
) -> None:
    """`source` holds planes of `row_count` rows of `length` samples. `out` is flat too."""
    starts_x, weights_x, period_x, _ = stencil_x
    starts_y, weights_y, period_y, _ = stencil_y
    starts, weights, period, is_regular = stencil_z
    tap_count, count = weights.shape
    plane_size, margin = row_count * length, max(0, -starts.min())
    plane = np.empty(plane_size, out.dtype)
    padded = np.empty(margin + max(period, starts.max() + tap_count), out.dtype)
    wrapped = margin + (np.arange(len(padded)) - margin) % period
    offsets_x = _list_offsets(starts_x, len(weights_x), period_x, plane_size)
    offsets_y = _list_offsets(starts_y, len(weights_y), period_y, length)
    offsets = _list_offsets(starts + margin, tap_count, len(padded), 1)
    # An axis with one tap only selects samples, and gets no pass of its own.
    is_identity = is_regular and tap_count == 1 and starts[0] == 0 and count <= period
    for i in range(len(starts_x)):
        if len(weights_x) > 1 and len(weights_y) > 1:
            _combine_rows(source, 0, offsets_x, weights_x, i, plane, 0, plane_size)
        for j in range(len(starts_y)):
            start = (i * len(starts_y) + j) * count
            row, first, size = (out, start, count) if is_identity else (padded, margin, period)
            if len(weights_y) == 1:
                _combine_rows(source, offsets_y[0, j], offsets_x, weights_x, i, row, first, size)
            elif len(weights_x) == 1:
                _combine_rows(source, offsets_x[0, i], offsets_y, weights_y, j, row, first, size)
            else:
                _combine_rows(plane, 0, offsets_y, weights_y, j, row, first, size)
            if is_identity:
                continue
            for k in range(margin):
                padded[k] = padded[wrapped[k]]
            for k in range(margin + period, len(padded)):
                padded[k] = padded[wrapped[k]]
            if is_regular:
                _combine_rows(padded, 0, offsets, weights, 0, out, start, count)
                continue
            for k in range(count):
                total = 0.0
                for tap in range(tap_count):
                    total += weights[tap, k] * padded[offsets[tap, k]]
                out[start + k] = total


@njit(cache=True, nogil=True, inline="always")
def _get_eight(a: np.ndarray, j: int) -> tuple[Any, ...]:
    return a[0, j], a[1, j], a[2, j], a[3, j], a[4, j], a[5, j], a[6, j], a[7, j]


@njit(cache=True, nogil=True)
def _list_offsets(starts: np.ndarray, tap_count: int, period: int, stride: int) -> np.ndarray:
    return ((starts + np.arange(tap_count)[:, None]) % period * stride).astype(np.uint64)
