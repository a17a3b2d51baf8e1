"""Columns that the trust test of a sparse closure needs besides the training rows."""

from collections.abc import Mapping
from itertools import product
from math import comb

import numpy as np
import torch
from jaxtyping import Int
from torch import Tensor

NOISE_PREFIX = "noise/"
HALVES = ("in time", "along the first axis", "along the last axis")
"""Bit k of a row's `region` says whether it lies in the second half `HALVES[k]`."""


def compute_diagnostics(
    fields: Mapping[str, Tensor], cells: Int[Tensor, " rows"], progress: float
) -> dict[str, Tensor]:
    """Return the `region` of the flat indices `cells`, and a sample of each field's noise there.

    The sample is a fourth difference, or in several dimensions a mixed one, with unit gain for
    white noise. It removes smooth variation and keeps the correlation between the fields.
    `progress` is the position of the snapshot in the training times, from 0 to 1.
    """
    shape = tuple(fields["n"].shape)
    position = np.unravel_index(cells.numpy(), shape)
    halves = [progress > 0.5, 2 * position[0] >= shape[0], 2 * position[-1] >= shape[-1]]
    region = sum(np.asarray(is_second) << bit for bit, is_second in enumerate(halves))

    axes = [axis for axis, size in enumerate(shape) if size >= 5][:2]
    order, stencil = 4 // max(len(axes), 1), []
    for offsets in product(range(order + 1), repeat=len(axes)) if axes else ():
        shifted = list(position)
        for axis, offset in zip(axes, offsets, strict=True):
            shifted[axis] = (position[axis] - order // 2).clip(0, shape[axis] - order - 1) + offset
        weight = np.prod([(-1) ** k * comb(order, k) for k in offsets])
        stencil.append((weight / comb(2 * order, order) ** (len(axes) / 2), shifted))
    indices = [(float(w), torch.as_tensor(np.ravel_multi_index(x, shape))) for w, x in stencil]
    noise = {}
    for name, values in fields.items():
        flat = values.flatten(-len(shape))
        terms = (weight * flat[..., index] for weight, index in indices)
        noise[NOISE_PREFIX + name] = sum(terms, start=torch.zeros_like(flat[..., cells]))
    return {"region": torch.as_tensor(region), **noise}
