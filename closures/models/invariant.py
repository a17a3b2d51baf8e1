"""A local network that is positive and has the symmetries by construction."""

from typing import Any

import torch
from jaxtyping import Float
from torch import Tensor

from closures.models.base import Fields
from closures.models.closure import Closure
from closures.models.ensemble import CONDITION_COUNT, Activation, HiddenWidths, MemberCount, Network
from closures.physics.quantities import PRESSURES
from closures.physics.tensors import compute_gram_matrix, compute_gyrotropic_root
from closures.runtime.validation import Seed, validate_arguments


class Invariant(Closure, name="invariant"):
    """p = p0 N exp(network(ln N, ln H)), with N = n/n0 and H = |B|/B0.

    A cell has no other usable scalars: v changes under a boost, and E would feed back in a fluid
    code. B is its only direction, so the tensor is gyrotropic.
    """

    symmetric = True
    offers_tensor = True
    scalars: int = 2

    @validate_arguments
    def __init__(
        self,
        target: str = "both",
        hidden: HiddenWidths = (16, 16),
        activation: Activation = "silu",
        members: MemberCount = 1,
        seed: Seed = 0,
    ) -> None:
        super().__init__(
            target, hidden=list(hidden), activation=activation, members=members, seed=seed
        )
        self.members = members
        self.network = Network(
            self.scalars, hidden, self.network_output_count, activation, members, seed
        )

    @property
    def network_output_count(self) -> int:
        return len(PRESSURES)

    def encode(self, cells: Fields) -> Tensor:
        N, H = self.scaled_state(cells)
        logarithms = torch.stack([N, H]).log()
        direction = [cells["B"] / (H * self.calibration.upstream.B)] if self.target.rank else []
        return torch.cat([logarithms, self.encode_conditions(cells), *direction])

    def adapt(self, features: Tensor, targets: Tensor) -> None:
        self.network.standardise(features)

    def pressures(self, features: Tensor) -> Tensor:
        both = self.compute_gyrotropic(self.apply_network(features), features)
        if self.target.rank:
            return compute_gram_matrix(compute_gyrotropic_root(both, features[-3:]))
        return self.select_outputs(both)

    def apply_network(self, features: Tensor) -> Float[Tensor, "members results cells"]:
        return self.network(features[: self.scalars + CONDITION_COUNT])

    def compute_gyrotropic(
        self, results: Float[Tensor, "members results cells"], features: Tensor
    ) -> Float[Tensor, "members 2 cells"]:
        return self.calibration.upstream.p * torch.exp(results[:, :2] + features[0])

    def select_outputs(self, both: Float[Tensor, "members 2 cells"]) -> Tensor:
        return both.narrow(1, PRESSURES.index(self.outputs[0]), len(self.outputs))

    def symbolic(self, algebra: Any) -> list[Any] | None:
        if self.target.rank or not self.is_local:
            return None
        results = algebra.apply(
            self.network,
            [algebra.log(algebra.N), algebra.log(algebra.H), *self.compute_conditions()],
        )
        scale = self.calibration.upstream.p * algebra.N
        return [scale * algebra.exp(results[PRESSURES.index(name)]) for name in self.outputs]
