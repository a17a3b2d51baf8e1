"""Means along magnetic field lines."""

from collections.abc import Sequence

import torch
from jaxtyping import Float
from torch import Tensor
from torch.nn import functional


def average_along_field_lines(
    values: Float[Tensor, "batch channels *grid"],
    direction: Float[Tensor, "batch axes *grid"],
    step: float,
    doublings: int,
    spacing: Sequence[float],
    periodic: Sequence[bool],
) -> list[Float[Tensor, "batch channels *grid"]]:
    """Means over the arc within step * 2^k of each cell, for k = 0 to `doublings`.

    The mean over a segment of line, and the jump to its end, are both fields on the grid. Looking
    them up at the end of the jump doubles the segment, so the cost is logarithmic in its length.
    A line that leaves a non-periodic box reads the values at the edge.
    """
    axes, inside = len(spacing), tuple(map(slice, (None, None, *values.shape[2:])))
    jumps = [direction[:, axis] * (step / size) for axis, size in enumerate(spacing)]
    state = torch.cat([torch.stack(jumps, dim=1), values], dim=1)
    # Interpolation needs the first point of a periodic axis again at its end.
    for axis in (axis + 2 for axis in range(axes) if periodic[axis]):
        state = torch.cat([state, state.narrow(axis, 0, 1)], dim=axis)
    interpolate = _Interpolator(state, periodic)
    # Forwards and backwards at once, by the midpoint rule. The lines take no gradients.
    state = torch.cat([state, torch.cat([-state[:, :axes], state[:, axes:]], dim=1)])
    state = interpolate(state, state[:, :axes].detach() / 2)
    means = []
    for doubling in range(doublings + 1):
        if doubling:
            # The values are summed along with the jumps, and divided by their count below.
            state = interpolate(state, state[:, :axes].detach()).add_(state)
        forwards, backwards = state[:, axes:].chunk(2)
        means.append((forwards + backwards).div_(2 ** (doubling + 1))[inside])
    return means


class _Interpolator:
    """Linear interpolation at positions given in cells from each grid point."""

    def __init__(self, like: Tensor, periodic: Sequence[bool]) -> None:
        self.shape, self.periodic = like.shape[2:], periodic
        lines = [torch.arange(size, dtype=like.dtype, device=like.device) for size in self.shape]
        self.points = torch.stack(torch.meshgrid(*lines, indexing="ij"))

    def __call__(self, fields: Tensor, offsets: Tensor) -> Tensor:
        positions = []
        for axis, position in enumerate((self.points + offsets).unbind(dim=1)):
            fraction = position / max(self.shape[axis] - 1, 1)
            positions.append(
                2 * (fraction - fraction.floor() if self.periodic[axis] else fraction) - 1
            )
        if len(positions) == 1:
            fields, positions = fields[..., None], [positions[0][..., None]] * 2
        # grid_sample takes the last axis first.
        coordinates = torch.stack(positions[::-1], dim=-1)
        sampled = functional.grid_sample(
            fields, coordinates, padding_mode="border", align_corners=True
        )
        return sampled.reshape(*sampled.shape[:2], *self.shape)
