"""The variables of the fluid solver."""

from collections.abc import Mapping
from typing import NamedTuple

import torch
from jaxtyping import Complex, Float
from torch import Tensor

from closures.simulate.fluid.spectral import SpectralGrid

Pressure = Float[Tensor, "components species x y"]
"""The components xx, xy, xz, yy, yz and zz of the pressure tensor, or none with five moments."""

FluidFields = Mapping[str, Tensor]
"""n [species, x, y], v and flux = n v [3, species, x, y], E and B [3, x, y], B_squared and P."""


class FluidState(NamedTuple):
    """`modes` stacks n and n v of every species, then E and B. `P` is on the grid."""

    modes: Complex[Tensor, "fields kx ky"]
    P: Pressure

    def add(self, other: "FluidState", factor: float) -> "FluidState":
        """Return `self` + `factor` * `other`."""
        # A complex sum would multiply by `factor` as a complex number, which is slower.
        modes = torch.view_as_real(self.modes).add(torch.view_as_real(other.modes), alpha=factor)
        return FluidState(torch.view_as_complex(modes), self.P.add(other.P, alpha=factor))

    def compute_fields(self, grid: SpectralGrid) -> dict[str, Tensor]:
        """Return the `FluidFields` on `grid`."""
        n, flux, E, B = split_variables(grid.to_values(self.modes))
        derived = {"v": flux / n, "B_squared": (B * B).sum(dim=0)}
        return {"n": n, "flux": flux, "E": E, "B": B, "P": self.P, **derived}


def split_variables(stacked: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Return n, n v, E and B from `FluidState.modes` or from its values on the grid."""
    species_count = (stacked.shape[0] - 6) // 4
    n, flux, E, B = stacked.split_with_sizes([species_count, 3 * species_count, 3, 3])
    return n, flux.unflatten(0, (3, species_count)), E, B
