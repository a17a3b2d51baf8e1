"""Gaussian means and their gradients over physical lengths, on a grid of any spacing."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from math import ceil, pi

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor
from torch.nn import functional

# Modes beyond this many standard deviations of the Gaussian's transform are below 1e-5.
_CUTOFF = 4.8
# On a short axis one matrix product is faster than two transforms, above all in ONNX.
_MAX_MATRIX_SIZE = 400


class Smoother:
    """Smooths in Fourier space, with the values mirrored at the ends of a non-periodic axis.

    With `refine`, results have that many points per cell, starting at the given ones.
    """

    def __init__(
        self,
        width: float,
        spacing: Sequence[float],
        periodic: Sequence[bool],
        refine: Sequence[int] | None = None,
    ) -> None:
        axes = zip(spacing, periodic, refine or [1] * len(spacing), strict=True)
        self.filters = [_Filter(width, *axis) for axis in axes]

    def mean(self, values: Float[Tensor, "channels *grid"]) -> Float[Tensor, "channels *grid"]:
        return self._apply_filters(values, None)

    def gradient(
        self, values: Float[Tensor, "channels *grid"]
    ) -> Float[Tensor, "3 channels *grid"]:
        """d/dx, d/dy and d/dz of the mean; zero along the axes that the grid lacks."""
        slopes = [self._apply_filters(values, axis) for axis in range(len(self.filters))]
        return torch.stack(slopes + [torch.zeros_like(slopes[0])] * (3 - len(slopes)))

    def _apply_filters(self, values: Tensor, slope_along: int | None) -> Tensor:
        # Each pass moves the first grid axis to the end, which leaves them in order.
        for axis, along in enumerate(self.filters):
            values = along(values.movedim(1, -1), axis == slope_along)
        return values


@dataclass(frozen=True)
class _Filter:
    """The mean or its slope along the last axis."""

    width: float
    spacing: float
    periodic: bool
    refine: int

    def __call__(self, lines: Tensor, slope: bool) -> Tensor:
        if lines.shape[-1] > _MAX_MATRIX_SIZE:
            return self.apply_by_fft(lines, slope)
        return lines @ torch.from_numpy(_build_matrix(self, lines.shape[-1], slope)).to(lines)

    def apply_by_fft(self, lines: Tensor, slope: bool) -> Tensor:
        points = lines.shape[-1] * self.refine
        if not self.periodic:
            lines, points = torch.cat([lines, lines.flip(-1)], dim=-1), points - self.refine + 1
        size = lines.shape[-1]
        lowest = 2 * pi / (size * self.spacing)
        # The Nyquist mode is left out: it has no sine to pair with, and so no slope.
        count = min(ceil(_CUTOFF / (self.width * lowest)), (size - 1) // 2)
        k = lowest * torch.arange(count + 1).to(lines)
        gain = self.refine * torch.exp(-((k * self.width) ** 2) / 2)
        # Real and imaginary parts, since ONNX has no complex arithmetic.
        modes = torch.view_as_real(torch.fft.rfft(lines))[..., : count + 1, :]
        if slope:
            modes = modes.flip(-1) * torch.stack([-k, k], dim=-1)
        modes = functional.pad(modes * gain[:, None], (0, 0, 0, size * self.refine // 2 - count))
        return torch.fft.irfft(torch.view_as_complex(modes), size * self.refine)[..., :points]


@lru_cache(maxsize=64)
def _build_matrix(along: _Filter, size: int, slope: bool) -> np.ndarray:
    return along.apply_by_fft(torch.eye(size, dtype=torch.float64), slope).contiguous().numpy()
