"""Estimate the noise of gridded fields, and its correlation between neighbouring points."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from math import comb, prod

import numpy as np
from jaxtyping import Float

from closures.sparse.samples import Chunk, Samples

_MAX_LAG = 12
WHITE = (1.0,)
_DIFFERENCE_ORDER = 6
_PATCH_COUNT, _PATCH_SIDE, _POINT_COUNT = 24, 24, 2048
# The median of the square of a standard normal variable.
_MEDIAN_SQUARE = 0.45494

Patches = Float[np.ndarray, "fields patches time points"]
Correlation = tuple[float, ...]
"""The autocorrelation of noise along one axis, at the lags 0, 1, 2, ..."""


@dataclass(frozen=True, eq=False)
class NoiseModel:
    """Additive noise that is independent between fields, with a separable correlation.

    Attributes:
        variances: Of each field's noise.
        correlations: For each field, along each space axis and then time.
        values: Each field at random points, over which the effect on a product is averaged.
    """

    variances: dict[str, float]
    correlations: dict[str, tuple[Correlation, ...]]
    values: dict[str, Float[np.ndarray, " points"]]


class NoiseEstimator:
    """Collects random points, and patches in time and one space axis, as the chunks pass."""

    def __init__(self, samples: Samples) -> None:
        self._names = samples.names
        plan = _draw_samples((len(samples.times), *samples.shape))
        self._patch_shapes, self._order, self._sorted_indices = plan
        self._values = np.empty((len(self._names), len(self._order)))

    def add(self, start: int, chunk: Chunk) -> None:
        """Take the sampled values from `chunk`, whose first snapshot has the index `start`."""
        flat, offset = chunk.reshape(len(chunk), -1), start * chunk[0, 0].size
        part = slice(*np.searchsorted(self._sorted_indices, [offset, offset + flat.shape[1]]))
        self._values[:, self._order[part]] = flat[:, self._sorted_indices[part] - offset]

    def estimate(self) -> NoiseModel:
        ends = np.cumsum([_POINT_COUNT, *map(prod, self._patch_shapes)])
        points, *parts, _ = np.split(self._values, ends, axis=1)
        planes = [
            _estimate_plane(part.reshape(-1, *shape))
            for part, shape in zip(parts, self._patch_shapes, strict=True)
        ]
        variances, correlations = {}, {}
        for name, estimates in zip(self._names, zip(*planes, strict=True), strict=True):
            # Signal can only add to an estimate.
            variances[name], _, in_time = min(estimates)
            correlations[name] = (*(in_space for _, in_space, _ in estimates), in_time)
        return NoiseModel(variances, correlations, dict(zip(self._names, points, strict=True)))


@lru_cache(16)
def _draw_samples(lengths: tuple[int, ...]) -> tuple[list[tuple[int, ...]], np.ndarray, np.ndarray]:
    """Return the shape of each axis's patches, and the order and sorted indices of all samples."""
    rng = np.random.default_rng(0)
    patches = [_draw_patches(lengths, axis, rng) for axis in range(1, len(lengths))]
    indices = np.concatenate(
        [rng.integers(prod(lengths), size=_POINT_COUNT), *map(np.ravel, patches)]
    )
    order = indices.argsort(kind="stable")
    return [part.shape for part in patches], order, indices[order]


def _draw_patches(lengths: Sequence[int], axis: int, rng: np.random.Generator) -> np.ndarray:
    """Return flat indices [patches, time, points] of a Latin hypercube of patches."""
    sides = [min(n, _PATCH_SIDE) if i in (0, axis) else 1 for i, n in enumerate(lengths)]
    corners = [
        ((rng.permutation(_PATCH_COUNT) + 0.5) * (n - side + 1) / _PATCH_COUNT).astype(int)
        for n, side in zip(lengths, sides, strict=True)
    ]
    offsets = np.ravel_multi_index(np.ix_(*map(range, sides)), lengths).reshape(sides[0], -1)
    return np.ravel_multi_index(corners, lengths)[:, None, None] + offsets


def _estimate_plane(patches: Patches) -> list[tuple[float, Correlation, Correlation]]:
    """Return each field's noise variance, correlation in space and correlation in time.

    A high difference along one axis removes a smooth signal, and keeps the correlation of the
    noise along the other. If that correlation is separable, the variance of the noise is
    V_t V_x / V_tx, where V is the variance after the differences in the subscript.
    """
    along_t, along_x = map(_build_difference_matrix, patches.shape[2:])
    patches = patches - patches[..., :1, :1]
    d_t, d_x = along_t @ patches, patches @ along_x.T
    v_t, v_x, v_tx = map(_estimate_variances, (d_t, d_x, along_t @ d_x))
    estimates = []
    for field, (t, x, tx) in enumerate(np.mean([v_t, v_x, v_tx], axis=2).T.tolist()):
        in_space = _estimate_correlation(d_t[field], v_t[field]) if t > 1.3 * tx > 0 else WHITE
        in_time = _estimate_correlation(d_x[field].mT, v_x[field]) if x > 1.3 * tx > 0 else WHITE
        # V_tx has the least signal in it, but a sampling error of a tenth.
        variance = min(t, x, 1.3 * tx)
        if in_space != WHITE or in_time != WHITE:
            variance = t if in_time == WHITE else x if in_space == WHITE else t * x / tx
        estimates.append((variance, in_space, in_time))
    return estimates


@cache
def _build_difference_matrix(points: int) -> Float[np.ndarray, "differences points"]:
    """Return the matrix of the differences, scaled to keep the variance of white noise."""
    order = _DIFFERENCE_ORDER
    return np.diff(np.eye(points), order, axis=0) / comb(2 * order, order) ** 0.5


def _estimate_variances(differences: Patches) -> Float[np.ndarray, "fields patches"]:
    """Return the variance in each patch, from the median square, which ignores shocks.

    Where the noise level varies within patches that is too low, by a factor that the mean square
    of a typical patch shows.
    """
    squares = np.square(differences).reshape(*differences.shape[:2], -1)
    middle = squares.shape[2] // 2
    squares.partition(middle)
    variances = squares[..., middle] / _MEDIAN_SQUARE
    ratios = np.sort(squares.mean(axis=2) / np.where(variances > 0, variances, np.inf))
    return variances * ratios[:, ratios.shape[1] // 3, None].clip(1, 3)


def _estimate_correlation(
    values: Float[np.ndarray, "patches lines points"], variances: Float[np.ndarray, " patches"]
) -> Correlation:
    """Return the autocorrelation along the last axis, or `WHITE` unless it decays like noise's.

    What remains of a signal after differencing is confined to a few patches, oscillates, or
    stays correlated over long lags.
    """
    if np.median(variances) < 0.05 * variances.mean():
        return WHITE
    bounds = 3 * np.sqrt(variances)[:, None, None]
    lines = values.clip(-bounds, bounds).reshape(-1, values.shape[2])
    products = lines.T @ lines
    lags = range(min(_MAX_LAG + 1, len(products) - 2))
    covariance = np.array([products.diagonal(lag).mean() for lag in lags])
    correlation = covariance / covariance[0]
    if correlation.min() < -0.15 or correlation[-1] > 0.2 or correlation[1] < 0.1:
        return WHITE
    correlation = correlation[np.minimum.accumulate(correlation) > 0.02]
    # The truncated function may have a negative spectrum, which a white component removes.
    correlation[0] += max(1.001 - 2 * np.fft.rfft(correlation, 128).real.min(), 0)
    return tuple(correlation.tolist())
