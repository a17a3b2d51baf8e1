"""Fourier modes of a periodic 2D box."""

from collections.abc import Sequence
from math import ceil, pi

import torch
from jaxtyping import Complex, Float
from scipy.fft import next_fast_len
from torch import Tensor

from closures.errors import ParameterError

MAX_CELL_COUNT = 4096**2

Modes = Complex[Tensor, "*fields kx ky"]
Values = Float[Tensor, "*fields x y"]


class SpectralGrid:
    """A grid over `box` that retains the modes with |k| < pi / `spacing`, in every direction."""

    def __init__(
        self, box: Sequence[float], spacing: float, dtype: torch.dtype, device: str = "cpu"
    ) -> None:
        # A default spacing carries the noise of the reference density, which must not add cells.
        counts = [max(ceil(length / spacing * (1 - 1e-3)), 4) for length in box]
        if counts[0] * counts[1] > MAX_CELL_COUNT:
            reason = f"It needs {counts[0]:.6g} x {counts[1]:.6g} cells, and the limit is 4096^2."
            raise ParameterError.from_value("spacing", spacing, f"{reason} Raise it.")
        if spacing >= max(box) / 2:
            reason = f"It resolves no wave in a box of {box[0]:g} x {box[1]:g}. Lower it."
            raise ParameterError.from_value("spacing", spacing, reason)
        self.shape = nx, ny = tuple(next_fast_len(count, real=True) for count in counts)
        self.spacing = dx, dy = box[0] / nx, box[1] / ny
        self.dtype, self.device = dtype, device
        kx = 2 * pi * torch.fft.fftfreq(nx, dx, dtype=dtype, device=device)[:, None]
        ky = 2 * pi * torch.fft.rfftfreq(ny, dy, dtype=dtype, device=device)
        self.k_max = pi / max(spacing, dx, dy)
        self.k = torch.hypot(kx, ky)
        self.mask = self.k < self.k_max * (1 - 1e-5)
        self.ikx, self.iky = 1j * kx * self.mask, 1j * ky * self.mask

    def to_modes(self, values: Values) -> Modes:
        return torch.fft.rfft2(values)

    def to_values(self, modes: Modes) -> Values:
        return torch.fft.irfft2(modes, self.shape)

    def compute_divergence(self, x: Modes, y: Modes) -> Modes:
        return torch.addcmul(self.ikx * x, self.iky, y)

    def compute_curl(self, vector: Modes) -> Modes:
        x, y, z = vector.unbind()
        return torch.stack([self.iky * z, -(self.ikx * z), self.ikx * y - self.iky * x])

    def impose_divergence(self, vector: Modes, divergence: Modes | float) -> Modes:
        """Return the vector field nearest to `vector` that has the given `divergence`."""
        excess = self.compute_divergence(vector[0], vector[1]) - divergence
        potential = excess / self.k.square().clamp_min(1e-30)
        return vector + torch.stack([self.ikx * potential, self.iky * potential, 0 * potential])

    def import_values(self, values: Values) -> Modes:
        """Return the retained modes of `values`, on any grid with the same box and first point."""
        values = values.to(self.device, self.dtype)
        return _resize_modes(self.to_modes(values), values.shape[-2:], self.shape) * self.mask

    def resample(self, values: Values, shape: Sequence[int]) -> Values:
        """Interpolate `values` from this grid to one of `shape` with the same first point."""
        modes = _resize_modes(self.to_modes(values), self.shape, shape)
        return torch.fft.irfft2(modes, tuple(shape))


def _resize_modes(modes: Modes, source: Sequence[int], target: Sequence[int]) -> Modes:
    """Return the modes that both grid shapes resolve, in the layout and scale of `target`."""
    half_x, half_y = ((min(a, b) - 1) // 2 for a, b in zip(source, target, strict=True))
    rows = torch.arange(-half_x, half_x + 1, device=modes.device)
    resized = modes.new_zeros(*modes.shape[:-2], target[0], target[1] // 2 + 1)
    resized[..., rows, : half_y + 1] = modes[..., rows, : half_y + 1]
    return resized * (target[0] * target[1] / (source[0] * source[1]))
