"""Convolutions that commute with the rotations and reflections of a square grid.

A feature is a `regular field`: one channel for each of the 8 symmetries g, which holds the
feature as it is seen in the frame g. Tensors have the layout [batch, fields * 8, x, y].
"""

from collections.abc import Sequence
from functools import lru_cache
from itertools import product

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor, nn
from torch.nn import functional

from closures.physics.coarsening import pad_axis

SYMMETRIES = np.array(
    [
        np.diag(signs) @ order
        for order in (np.eye(2), np.eye(2)[::-1])
        for signs in product((1, -1), repeat=2)
    ]
).astype(int)
"""The matrices [8, 2, 2] of the group. Column a of each is axis a of its frame."""
ORDER = len(SYMMETRIES)

Features = Float[Tensor, "batch channels x y"]


class GroupConvolution(nn.Module):
    """Maps regular fields to regular fields. `gain` scales the initial weights."""

    indices: Tensor

    def __init__(
        self, input_count: int, output_count: int, size: int = 3, dilation: int = 1, gain: float = 1
    ) -> None:
        super().__init__()
        self.size, self.dilation = size, dilation
        weight = torch.randn(output_count, input_count, ORDER * size**2)
        self.weight = nn.Parameter(weight * gain / weight[0].numel() ** 0.5)
        self.bias = nn.Parameter(torch.zeros(output_count))
        self.register_buffer("indices", torch.tensor(_list_weight_indices(size)), persistent=False)

    def forward(self, features: Features, periodic: Sequence[bool] = ()) -> Features:
        """Edges are wrapped on a `periodic` axis, and repeated otherwise."""
        output_count, input_count, _ = self.weight.shape
        kernels = self.weight.index_select(2, self.indices).unflatten(2, (ORDER, -1))
        kernels = kernels.transpose(1, 2).reshape(-1, input_count * ORDER, self.size, self.size)
        for axis, is_periodic in enumerate(periodic if self.size > 1 else (), start=2):
            features = pad_axis(features, axis, self.dilation, is_periodic)
        bias = self.bias[:, None].expand(output_count, ORDER).flatten()
        return functional.conv2d(features, kernels, bias, dilation=self.dilation)


@lru_cache
def _list_weight_indices(size: int) -> list[int]:
    """Return, in the order (g, h, x, y), the index of the weight at (g^-1 h, g^-1 (x, y))."""
    radius, number = size // 2, {matrix.tobytes(): k for k, matrix in enumerate(SYMMETRIES)}
    indices = []
    for g, h in product(SYMMETRIES, repeat=2):
        for offset in product(range(-radius, radius + 1), repeat=2):
            x, y = g.T @ offset + radius
            indices.append(int((number[(g.T @ h).tobytes()] * size + x) * size + y))
    return indices


class FrameConverter(nn.Module):
    """Converts between regular fields and scalars, vectors and tensors in the grid's plane."""

    matrices: Tensor
    determinants: Tensor

    def __init__(self) -> None:
        super().__init__()
        for name, values in (("matrices", SYMMETRIES), ("determinants", np.linalg.det(SYMMETRIES))):
            self.register_buffer(name, torch.tensor(values).float(), persistent=False)

    def lift(
        self,
        scalars: Float[Tensor, "batch scalars x y"],
        pseudoscalars: Float[Tensor, "batch pseudoscalars x y"],
        vectors: Float[Tensor, "batch vectors 2 x y"],
        directors: Float[Tensor, "batch directors 2 x y"],
    ) -> Features:
        """Return one field for each scalar and vector, and two for the square of each director."""
        along = torch.einsum("gi,bvixy->bvgxy", self.matrices[..., 0], vectors)
        first, second = torch.einsum("gia,bvixy->abvgxy", self.matrices, directors)
        signed = pseudoscalars[:, :, None] * self.determinants[:, None, None]
        repeated = scalars[:, :, None].expand(-1, -1, ORDER, -1, -1)
        return torch.cat([repeated, signed, along, first**2, first * second], dim=1).flatten(1, 2)

    def project_vector(self, field: Float[Tensor, "batch 8 x y"]) -> Float[Tensor, "batch 2 x y"]:
        return torch.einsum("gi,bgxy->bixy", self.matrices[..., 0], field) / ORDER

    def project_tensor(
        self, fields: Float[Tensor, "batch 2 8 x y"]
    ) -> Float[Tensor, "batch 2 2 x y"]:
        """The two fields are the components xx and xy in each frame."""
        basis = torch.einsum("gi,gja->ijag", self.matrices[..., 0], self.matrices)
        return torch.einsum("ijag,bagxy->bijxy", basis, fields) / ORDER


def split_fields(features: Features) -> Float[Tensor, "batch fields 8 x y"]:
    """The mean over axis 2 of the result is a scalar for each field."""
    return features.unflatten(1, (-1, ORDER))
