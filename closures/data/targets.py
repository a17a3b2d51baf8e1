"""Read the inputs and the true outputs of a closure from a snapshot."""

from collections.abc import Iterable, Sequence

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor

from closures.io.run import Snapshot
from closures.physics.pressure import compute_gyrotropic_pressures
from closures.physics.quantities import PRESSURES, TENSOR


def compute_targets(snapshot: Snapshot, names: Sequence[str]) -> Float[np.ndarray, "names *grid"]:
    """Return the named pressures. Tensor components are those of the symmetric part of P."""
    P, values = snapshot.get_finite("P"), dict[str, np.ndarray]()
    if set(names) & set(PRESSURES):
        values |= zip(
            PRESSURES, compute_gyrotropic_pressures(P, snapshot.get_finite("B")), strict=True
        )
    if set(names) & set(TENSOR):
        rows, columns = np.triu_indices(3)
        values |= zip(TENSOR, (P[rows, columns] + P[columns, rows]) / 2, strict=True)
    return np.stack([values[name] for name in names])


def list_required_quantities(inputs: Iterable[str]) -> list[str]:
    """Return `inputs` with n and B, which sampling and the baselines need."""
    return list(dict.fromkeys(("n", *inputs, "B")))


def to_tensor(values: np.ndarray) -> Tensor:
    return torch.from_numpy(np.require(values, np.float32, ["C", "W"]))
