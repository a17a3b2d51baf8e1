"""The U-Net of the `unet` closure, built from equivariant convolutions."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from jaxtyping import Float
from torch import Tensor, nn
from torch.nn import functional

from closures.models.ensemble import CONDITION_COUNT
from closures.models.equivariant import Features, GroupConvolution, split_fields
from closures.physics.field_lines import average_along_field_lines

_EMBEDDING_SIZE = 64
# Field-line means are taken over 2^k cells in each direction, for these k.
_LINE_DOUBLINGS = (2, 4, 6)
_DILATIONS = (1, 2, 4)


class ResidualBlock(nn.Module):
    """Two convolutions, with a scale and shift of each field set by the plasma parameters."""

    def __init__(self, width: int, dilation: int = 1) -> None:
        super().__init__()
        self.first = GroupConvolution(width, width, dilation=dilation, gain=1.5)
        self.second = GroupConvolution(width, width, gain=0.1)
        self.modulation = nn.Linear(_EMBEDDING_SIZE, 2 * width)

    def forward(self, features: Features, embedding: Tensor, periodic: Sequence[bool]) -> Features:
        scale, shift = self.modulation(embedding)[..., None, None, None].chunk(2, dim=1)
        hidden = split_fields(self.first(functional.silu(features), periodic))
        hidden = functional.silu(torch.addcmul(shift, hidden, 1 + scale)).flatten(1, 2)
        return features + self.second(hidden, periodic)


class FieldLineMixing(nn.Module):
    """Adds the means of `count` learned scalars along the in-plane field lines.

    Particles stream along B, so the pressure depends on the whole flux tube.
    """

    def __init__(self, width: int, count: int) -> None:
        super().__init__()
        self.gather = GroupConvolution(width, count, size=1, gain=3)
        self.scatter = nn.Conv2d(count * len(_LINE_DOUBLINGS), width, 1)

    def forward(self, features: Features, direction: Tensor, periodic: Sequence[bool]) -> Features:
        scalars = split_fields(self.gather(functional.silu(features))).mean(dim=2)
        means = average_along_field_lines(
            scalars, direction, 1.0, max(_LINE_DOUBLINGS), (1.0, 1.0), periodic
        )
        update = self.scatter(torch.cat([means[k] for k in _LINE_DOUBLINGS], dim=1))
        return (split_fields(features) + update[:, :, None]).flatten(1, 2)


class EquivariantUNet(nn.Module):
    """`widths` are the numbers of regular fields at each level, whose cells double in size.

    The coarsest level has dilated blocks and the box mean. The grid's sizes must be multiples
    of `size_multiple`.
    """

    def __init__(self, input_count: int, widths: Sequence[int], line_count: int) -> None:
        super().__init__()
        self.size_multiple = 2 ** (len(widths) - 1)
        self.embedding = nn.Sequential(
            nn.Linear(CONDITION_COUNT, _EMBEDDING_SIZE),
            nn.SiLU(),
            nn.Linear(_EMBEDDING_SIZE, _EMBEDDING_SIZE),
            nn.SiLU(),
        )
        self.stem = GroupConvolution(input_count, widths[0], size=1, gain=2)
        self.encoders = nn.ModuleList(ResidualBlock(width) for width in widths[:-1])
        self.decoders = nn.ModuleList(ResidualBlock(width) for width in widths[:-1])
        self.down = nn.ModuleList(GroupConvolution(a, b, size=1) for a, b in pairwise(widths))
        self.up = nn.ModuleList(GroupConvolution(b, a, size=1) for a, b in pairwise(widths))
        self.middle = nn.ModuleList(ResidualBlock(widths[-1], d) for d in _DILATIONS)
        self.box_mean = GroupConvolution(widths[-1], widths[-1], size=1)
        self.lines = nn.ModuleList(
            FieldLineMixing(widths[0], line_count) for _ in range(2 * bool(line_count))
        )

    def forward(
        self,
        features: Features,
        conditions: Float[Tensor, "batch 4"],
        direction: Float[Tensor, "batch 2 x y"],
        periodic: Sequence[bool],
    ) -> Features:
        """`direction` is that of the in-plane field, with a length of at most 1."""
        embedding, features, skips = self.embedding(conditions), self.stem(features), []
        for level, (block, down) in enumerate(zip(self.encoders, self.down, strict=True)):
            features = block(features, embedding, periodic)
            if self.lines and not level:
                features = self.lines[0](features, direction, periodic)
            skips.append(features)
            features = down(functional.avg_pool2d(features, 2))
        for index, block in enumerate(self.middle):
            features = block(features, embedding, periodic)
            if not index:
                mean = functional.silu(features).mean(dim=(2, 3), keepdim=True)
                features = features + self.box_mean(mean)
        for level in reversed(range(len(skips))):
            coarse = self.up[level](features)
            features = skips[level] + functional.interpolate(coarse, scale_factor=2)
            if self.lines and not level:
                features = self.lines[1](features, direction, periodic)
            features = self.decoders[level](features, embedding, periodic)
        return functional.silu(features)
