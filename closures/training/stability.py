"""Test a pointwise closure for growing short waves, without a rollout."""

from math import exp

import torch
from jaxtyping import Bool
from torch import Tensor

from closures.models.base import BaseClosure, Fields
from closures.physics.quantities import PRESSURES
from closures.physics.stability import has_growing_waves

_LOG_STEP = 0.01


def find_unstable_cells(closure: BaseClosure, cells: Fields) -> Bool[Tensor, " cells"]:
    """Return where short waves would grow in a pair plasma, for `cells` from `prepare_inputs`.

    A short wave changes the n and B of a cell, and leaves its context as it is.
    """

    def compute_total_pressures(name: str, log_factor: float) -> Tensor:
        members = closure.compute_members({**cells, name: cells[name] * exp(log_factor)})
        outputs = closure.unpack_outputs(members.mean(dim=0), cells)
        return 2 * torch.stack([outputs[pressure] for pressure in PRESSURES])

    per_ln_n, per_ln_B = (
        (compute_total_pressures(k, _LOG_STEP) - compute_total_pressures(k, -_LOG_STEP))
        / (2 * _LOG_STEP)
        for k in "nB"
    )
    B_squared = cells["B"].square().sum(dim=0) / closure.scale_factors["B"] ** 2
    return has_growing_waves(compute_total_pressures("n", 0), per_ln_n, per_ln_B, B_squared)
