"""A closure and a transform of one's own."""

import torch

from closures.data import draws
from closures.models.closure import Closure


class PowerLaw(Closure, name="power_law"):
    """p = p0 c (n/n0)^a (|B|/B0)^b, with c, a and b fitted for each pressure."""

    def __init__(self, target="both"):
        super().__init__(target)
        self.powers = torch.nn.Parameter(torch.zeros(len(self.outputs), 3))

    def encode(self, cells):
        N, H = self.scaled_state(cells)
        return torch.stack([N.log(), H.log(), torch.ones_like(N)])

    def pressures(self, features):
        return self.calibration.upstream.p * torch.exp(self.powers @ features)[None]


def reverse_field(cells, index, seed, epoch):
    """Turn B round in a random half of the rows."""
    sign = torch.where(draws.uniform(seed + 1, epoch, index, 1) < 0.5, -1.0, 1.0)
    return cells | {"B": sign * cells["B"]}
