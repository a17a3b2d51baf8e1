"""Resample fields to other cells over the same box."""

from collections.abc import Sequence
from math import ceil

import torch
from jaxtyping import Float
from torch import Tensor

_MIN_CELL_COUNT = 8


class CoarseGrid:
    """Cells of at most `size`, along each axis whose own are no more than half of that.

    Both grids have the same edges, so turns and reflections map them onto themselves alike.
    """

    def __init__(
        self, size: float, shape: Sequence[int], spacing: Sequence[float], periodic: Sequence[bool]
    ) -> None:
        self.fine, self.periodic = tuple(shape), periodic
        self.shape = tuple(
            _count_coarse_cells(size, *axis) for axis in zip(shape, spacing, strict=True)
        )
        self.spacing = [h * (n / m) for h, n, m in zip(spacing, shape, self.shape, strict=True)]
        self._changed = [axis for axis in range(-len(shape), 0) if self.shape[axis] != shape[axis]]

    def mean(self, values: Float[Tensor, "*fine"]) -> Float[Tensor, "*coarse"]:
        """Exact means of the piecewise constant field, as differences of its running sum."""
        for axis in self._changed:
            count, ratio = self.shape[axis], self.fine[axis] / self.shape[axis]
            sums = torch.cat([0 * values.narrow(axis, 0, 1), values.cumsum(axis)], dim=axis)
            edges = _interpolate_axis(
                sums, axis, torch.arange(count + 1, dtype=torch.float64) * ratio, False
            )
            values = (edges.narrow(axis, 1, count) - edges.narrow(axis, 0, count)) / ratio
        return values

    def interpolate(self, values: Float[Tensor, "*coarse"]) -> Float[Tensor, "*fine"]:
        # The last axis is the slowest to gather along, so it goes while the array is small.
        for axis in reversed(self._changed):
            centres = torch.arange(self.fine[axis], dtype=torch.float64) + 0.5
            positions = centres * (self.shape[axis] / self.fine[axis]) - 0.5
            values = _interpolate_axis(values, axis, positions, self.periodic[axis])
        return values


def resample_cells(
    values: Float[Tensor, "*old"], shape: Sequence[int], periodic: Sequence[bool]
) -> Float[Tensor, "*new"]:
    """Return means over `shape` cells along the last axes, conserving the box mean.

    They are differences of a cubic interpolant of the running sum, which blurs little.
    """
    for axis, count in enumerate(shape, start=-len(shape)):
        size = values.shape[axis]
        if count == size:
            continue
        sums = pad_axis(values, axis, 2, periodic[axis]).double().cumsum(axis)
        edges = torch.arange(count + 1, dtype=torch.float64, device=values.device) * (size / count)
        left = edges.floor().clamp(max=size - 1)
        x = (edges - left).reshape(-1, *[1] * (-1 - axis))
        # The Lagrange weights of the edges left - 1 to left + 2. Edge k is entry k + 1 of `sums`.
        outer, inner = x * (x - 1) / 6, (x + 1) * (x - 2) / 2
        weights = (outer * (2 - x), inner * (x - 1), -inner * x, outer * (x + 1))
        terms = [w * sums.index_select(axis, left.long() + k) for k, w in enumerate(weights)]
        values = (torch.stack(terms).sum(dim=0).diff(dim=axis) * (count / size)).to(values.dtype)
    return values


def pad_axis(values: Tensor, axis: int, width: int, is_periodic: bool) -> Tensor:
    """Extend `axis` by `width` cells at each end, by wrapping or by repeating the edge."""
    size = values.shape[axis]
    if is_periodic and width <= size:
        before, after = values.narrow(axis, size - width, width), values.narrow(axis, 0, width)
        return torch.cat([before, values, after], dim=axis)
    cells = torch.arange(-width, size + width, device=values.device)
    return values.index_select(axis, cells % size if is_periodic else cells.clamp(0, size - 1))


def _count_coarse_cells(size: float, cells: int, spacing: float) -> int:
    # The tolerance makes the count independent of rounding in the spacing.
    spacing *= 1 - 1e-5
    if 2 * spacing > size:
        return cells
    return min(max(ceil(cells * spacing / size), _MIN_CELL_COUNT), cells)


def _interpolate_axis(values: Tensor, axis: int, positions: Tensor, periodic: bool) -> Tensor:
    """Linear interpolation along an axis counted from the last, at positions in cells."""
    size, below = values.shape[axis], positions.floor()
    indices = (below.long().to(values.device) + step for step in (0, 1))
    low, high = (
        values.index_select(axis, (index + size) % size if periodic else index.clamp(0, size - 1))
        for index in indices
    )
    return low.lerp_(high, (positions - below).to(values).reshape(-1, *[1] * (-1 - axis)))
