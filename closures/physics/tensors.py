"""Symmetric tensors, for pressures that turn with the fields and stay positive definite."""

import torch
from jaxtyping import Float
from torch import Tensor

Vector = Float[Tensor, "3 *cells"]
Matrices = Float[Tensor, "members 3 3 cells"]

# The six components xx, xy, xz, yy, yz and zz.
ROWS, COLUMNS = [0, 0, 0, 1, 1, 2], [0, 1, 2, 1, 2, 2]
UNPACKED = ((0, 1, 2), (1, 3, 4), (2, 4, 5))


def unpack_symmetric(packed: Tensor, axis: int = 0) -> Tensor:
    """Replace the six components along `axis` by 3 x 3."""
    parts = packed.unbind(axis)
    return torch.stack([parts[k] for row in UNPACKED for k in row], axis).unflatten(axis, (3, 3))


def compute_symmetric_product(a: Vector, b: Vector) -> Float[Tensor, "6 *cells"]:
    return (a[ROWS] * b[COLUMNS] + b[ROWS] * a[COLUMNS]) / 2


def compute_gyrotropic_root(pressures: Float[Tensor, "members 2 cells"], b: Vector) -> Matrices:
    """The square root of the tensor with (p_par, p_perp) along and across the unit vector b."""
    along, across = pressures.sqrt()[:, :, None, None].unbind(dim=1)
    identity = torch.eye(3, dtype=b.dtype, device=b.device)[..., None]
    return across * identity + (along - across) * (b[:, None] * b)


def compute_gram_matrix(factor: Matrices) -> Float[Tensor, "members 6 cells"]:
    """F F', which is positive definite for any invertible F."""
    rows = factor.unbind(dim=1)
    return torch.stack([(rows[i] * rows[j]).sum(1) for i, j in zip(ROWS, COLUMNS, strict=True)], 1)


def apply_distortion(
    root: Matrices, distortion: Float[Tensor, "members 6 cells"]
) -> Float[Tensor, "members 6 cells"]:
    """R (I + A + A^2/2) R: like exp(A) between the roots R, and positive definite for any A."""
    stretched = root + (root[:, :, :, None] * unpack_symmetric(distortion, 1)[:, None]).sum(dim=2)
    return (compute_gram_matrix(root) + compute_gram_matrix(stretched)) / 2
