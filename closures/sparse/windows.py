"""Test functions, and their sums against gridded values, one axis at a time."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache, lru_cache
from math import ceil, log

import numpy as np
from jaxtyping import Float, Int
from numpy.polynomial import Chebyshev
from numpy.polynomial.chebyshev import chebder, chebval, chebvander

# The value of a test function at the last point inside its support.
DECAY = 1e-10


def compute_bump_degree(half_width: int, highest_order: int = 1) -> int:
    """The least p for which (1 - z^2)^p falls to `DECAY` and has the derivatives asked for."""
    return max(highest_order + 1, ceil(log(DECAY) / log((2 * half_width - 1) / half_width**2)))


def compute_bump_weights(
    half_width: int, spacing: float = 1.0, highest_order: int = 1, degree: int | None = None
) -> Float[np.ndarray, "highest_order+1 2*half_width+1"]:
    """Row k, summed against f, is the mean of the k-th derivative of f under (1 - z^2)^degree.

    The derivatives fall on the test function, by parts, so f is never differentiated.
    """
    bump = _build_bump(degree or compute_bump_degree(half_width, highest_order))
    z = np.linspace(-1, 1, 2 * half_width + 1)
    weights = np.stack(
        [bump.deriv(k)(z) / (-half_width * spacing) ** k for k in range(highest_order + 1)]
    )
    return weights / weights[0].sum()


def compute_exact_weights(
    half_width: int, spacing: float, highest_order: int
) -> Float[np.ndarray, "highest_order+1 2*half_width+1"]:
    """Return `compute_bump_weights`, with row k made exact for polynomials of degree k + 3.

    Sampling a narrow bump aliases its derivatives, whose weights then do not even sum to zero.
    """
    scales = spacing ** -np.arange(highest_order + 1.0)
    return _correct_bump_weights(half_width, highest_order) * scales[:, None]


@lru_cache(256)
def _correct_bump_weights(half_width: int, highest_order: int) -> np.ndarray:
    weights = compute_bump_weights(half_width, 1.0, highest_order)
    z, envelope = np.linspace(-1, 1, 2 * half_width + 1), np.abs(weights[0]) ** 0.25
    for order in range(1, highest_order + 1):
        degree = min(order + 3, 2 * half_width - 2)
        basis = chebvander(z, degree).T
        derivatives = chebval(z, chebder(np.eye(degree + 1), order, 1 / half_width))
        defect = derivatives @ weights[0] - basis @ weights[order]
        weights[order] += envelope * np.linalg.lstsq(basis * envelope, defect)[0]
    return weights


@cache
def _build_bump(degree: int) -> Chebyshev:
    return Chebyshev([0.5, 0, -0.5]) ** degree


def list_centres(
    points: int, half_width: int, stride: int, wrap: bool = False
) -> Int[np.ndarray, " windows"]:
    """Return every `stride`-th index at which a window fits, or every one with `wrap`."""
    margin = 0 if wrap else half_width
    return np.arange(margin, points - margin, stride)


def list_resolved_centres(
    positions: Float[np.ndarray, " points"], half_width: int, stride: int
) -> Float[np.ndarray, " windows"]:
    """Return the coordinates of `list_centres` at the mean spacing of `positions`.

    Windows that overlap a gap between samples of over a quarter of their length are omitted.
    """
    gaps = np.diff(positions)
    radius = half_width * gaps.mean()
    centres = positions[0] + gaps.mean() * list_centres(len(positions), half_width, stride)
    for gap_index in np.flatnonzero(gaps > radius / 2):
        centres = centres[
            (centres + radius <= positions[gap_index])
            | (centres - radius >= positions[gap_index + 1])
        ]
    return centres


class Windows:
    """Windows along one axis of `points` samples, each with weights for several derivative orders.

    Window w covers the samples from `starts[w]` on, and wraps round the ends of the axis.
    """

    def __init__(
        self,
        starts: Int[np.ndarray, " windows"],
        weights: Float[np.ndarray, "#windows order_count width"],
        points: int,
    ) -> None:
        self.starts, self.points = starts, points
        self.order_count, self.width = weights.shape[-2:]
        self.weights = np.broadcast_to(weights, (len(starts), self.order_count, self.width))
        self._truncated: dict[int, Windows] = {}
        self._blocks: dict[np.dtype, list[tuple[slice, slice | np.ndarray, np.ndarray]]] = {}

    @classmethod
    def from_weights(
        cls,
        weights: Float[np.ndarray, "order_count width"],
        points: int,
        stride: int = 1,
        wrap: bool = False,
    ) -> Windows:
        """The same weights, of odd width, at every one of `list_centres`."""
        half_width = weights.shape[1] // 2
        return cls(list_centres(points, half_width, stride, wrap) - half_width, weights, points)

    @classmethod
    def from_positions(
        cls, positions: Float[np.ndarray, " points"], half_width: int, stride: int, order: int
    ) -> Windows:
        """Build windows like those of `compute_bump_weights` for samples at uneven `positions`.

        The test function is integrated exactly against the samples' linear interpolant. The
        trapezoid rule would not do: its weights for a derivative do not sum to zero.
        """
        radius = half_width * np.diff(positions).mean()
        centres = list_resolved_centres(positions, half_width, stride)
        first = np.searchsorted(positions, centres - radius, side="right") - 1
        width = (np.searchsorted(positions, centres + radius) - first).max() + 1
        width = min(width, len(positions))
        starts = first.clip(0, len(positions) - width)
        z = (positions[starts[:, None] + np.arange(width)] - centres[:, None]) / radius

        bump, inside = _build_bump(compute_bump_degree(half_width, order)), z.clip(-1, 1)
        weights = []
        for k in range(order + 1):
            integral, second_integral = (bump.deriv(k).integ(n, lbnd=-1) for n in (1, 2))
            slopes = np.diff(second_integral(inside) + integral(1) * (z - 1).clip(min=0)) / np.diff(
                z
            )
            weights.append(np.diff(slopes, prepend=0, append=integral(1)) / (-radius) ** k)
        return cls(starts, np.stack(weights, axis=1) / bump.integ(lbnd=-1)(1), len(positions))

    def __len__(self) -> int:
        return len(self.starts)

    def with_orders(self, count: int) -> Windows:
        """Return the same windows with the derivative orders below `count` only."""
        if count not in self._truncated:
            self._truncated[count] = Windows(self.starts, self.weights[:, :count], self.points)
        return self._truncated[count]

    def build_matrix(
        self, windows: slice, points: Int[np.ndarray, " points"]
    ) -> Float[np.ndarray, "windows order_count points"]:
        """The weights that some windows give to some samples."""
        offsets = (points - self.starts[windows, None, None]) % self.points
        weights = np.take_along_axis(self.weights[windows], offsets % self.width, axis=2)
        return np.where(offsets < self.width, weights, 0.0)

    def compute_sums(
        self, values: Float[np.ndarray, "*rest points"]
    ) -> Float[np.ndarray, "windows order_count *rest"]:
        flat = values.reshape(-1, self.points)
        out = np.empty((len(self) * self.order_count, len(flat)), values.dtype)
        if values.dtype not in self._blocks:
            self._blocks[values.dtype] = self._build_blocks(values.dtype)
        for rows, points, matrix in self._blocks[values.dtype]:
            np.matmul(matrix, flat[:, points].T, out=out[rows])
        return out.reshape(len(self), self.order_count, *values.shape[:-1])

    def _build_blocks(self, dtype: np.dtype) -> list[tuple[slice, slice | np.ndarray, np.ndarray]]:
        """The banded matrix as dense blocks, about half zeros, at which BLAS is fastest."""
        per_block = max(8, self.width * len(self) // self.points)
        count = 1 if self.points < 4 * self.width else max(1, len(self) // per_block)
        blocks = []
        for group in np.array_split(np.arange(len(self)), count):
            first, stop = group[0], group[-1] + 1
            low, high = self.starts[group].min(), self.starts[group].max() + self.width
            points = np.unique(np.arange(low, high) % self.points)
            matrix = (
                self.build_matrix(slice(first, stop), points).reshape(-1, len(points)).astype(dtype)
            )
            is_contiguous = points[-1] - points[0] + 1 == len(points)
            where = slice(points[0], points[-1] + 1) if is_contiguous else points
            blocks.append((slice(first * self.order_count, stop * self.order_count), where, matrix))
        return blocks


def compute_window_sums(
    values: Float[np.ndarray, "*rest_and_grid"], axes: Sequence[Windows]
) -> Float[np.ndarray, "*orders_and_windows_and_rest"]:
    """Sums over the last len(axes) axes, under every product of one window from each.

    For `axes` = [x, y], element [1, 0] of the result is [windows of x, windows of y, *rest], with
    weights of order 1 along x and 0 along y: with `compute_bump_weights`, the means of df/dx.
    """
    for windows in reversed(axes):
        values = windows.compute_sums(values)
    paired = 2 * len(axes)
    return values.transpose(*range(1, paired, 2), *range(0, paired, 2), *range(paired, values.ndim))
