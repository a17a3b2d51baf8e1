"""Random numbers that are a function of (seed, epoch, index).

No generator holds state, so workers, ranks, devices and a resume all draw the same values.
"""

import numpy as np
import torch
from jaxtyping import Float, Int
from torch import Tensor

# SplitMix64's constants, as signed integers.
_STRIDE = 0x9E3779B97F4A7C15 - 2**64
_ROUNDS = ((30, 0xBF58476D1CE4E5B9 - 2**64), (27, 0x94D049BB133111EB - 2**64), (31, 1))


def uniform(
    seed: int, epoch: int, index: Int[Tensor, " rows"], count: int
) -> Float[Tensor, "count rows"]:
    """Return `count` independent float32 values in [0, 1) for each index, on the index's device."""
    key = int(np.random.SeedSequence([seed, epoch]).generate_state(1, np.uint64)[0] >> 1)
    bits = (index * count + torch.arange(count, device=index.device)[:, None]) * _STRIDE + key
    for shift, multiplier in _ROUNDS:
        bits = (bits ^ _get_top_bits(bits, 64 - shift)) * multiplier
    return _get_top_bits(bits, 24).float() / 2**24


def _get_top_bits(bits: Tensor, count: int) -> Tensor:
    return (bits >> (64 - count)) & (2**count - 1)
