"""The neural closure of arXiv:2506.14048."""

from typing import Any

import torch
from torch import Tensor

from closures.models.base import Fields
from closures.models.closure import Closure
from closures.models.ensemble import Activation, HiddenWidths, MemberCount, Network
from closures.runtime.validation import Seed, validate_arguments


class MLP(Closure, name="mlp"):
    """A network on a cell's own n, v, E and B. It has only the symmetries that it learns."""

    inputs = ("n", "v", "E", "B")
    scalars = 10
    offset: Tensor
    scale: Tensor

    @validate_arguments
    def __init__(
        self,
        target: str = "p_par",
        hidden: HiddenWidths = (25, 25, 25),
        activation: Activation = "relu",
        members: MemberCount = 1,
        seed: Seed = 0,
    ) -> None:
        super().__init__(
            target, hidden=list(hidden), activation=activation, members=members, seed=seed
        )
        self.members = members
        self.network = Network(self.scalars, hidden, len(self.outputs), activation, members, seed)
        self.register_buffer("offset", torch.zeros(len(self.outputs), 1))
        self.register_buffer("scale", torch.ones(len(self.outputs), 1))

    def encode(self, cells: Fields) -> Tensor:
        return torch.cat(
            [cells["n"][None], cells["v"], cells["E"], cells["B"], self.encode_conditions(cells)]
        )

    def adapt(self, features: Tensor, targets: Tensor) -> None:
        self.network.standardise(features)
        self.offset.copy_(targets.mean(dim=1, keepdim=True))
        self.scale.copy_(targets.std(dim=1, keepdim=True, correction=0))

    def pressures(self, features: Tensor) -> Tensor:
        return torch.addcmul(self.offset, self.scale, self.network(features))

    def symbolic(self, algebra: Any) -> list[Any]:
        results = algebra.apply(
            self.network,
            [algebra.n, *algebra.v, *algebra.E, *algebra.B, *self.compute_conditions()],
        )
        return [
            float(a) + float(b) * y
            for a, b, y in zip(self.offset, self.scale, results, strict=True)
        ]
