"""Analytic heat-flux laws that close the ten-moment model.

A law models the third moment Q_kij, which enters as dP_ij/dt = ... - d_k Q_kij. With p = tr P / 3,
the temperature tensor is T = P / n and the thermal speed v_t = sqrt(p / (m n)). The constants are
numbers, or tensors that broadcast against [species, x, y], so they can differ by species or be
fitted by gradient descent.
"""

from dataclasses import dataclass
from math import pi, sqrt
from typing import Protocol

import torch
from jaxtyping import Float
from torch import Tensor

from closures.physics.tensors import COLUMNS, ROWS, UNPACKED
from closures.simulate.fluid.differences import (
    MAX_WAVENUMBER,
    compute_divergence,
    compute_gradient,
)
from closures.simulate.fluid.spectral import SpectralGrid
from closures.simulate.fluid.state import FluidFields, Pressure

ThirdMoment = Float[Tensor, "3 6 species x y"]
"""Q_kij: the flux along k of each component of the pressure tensor."""


class HeatFluxLaw(Protocol):
    """`fields` are `FluidFields` with the thermal speed v_t [species, x, y] added."""

    def __call__(self, fields: FluidFields, grid: SpectralGrid) -> Pressure:
        """Return -div Q, the law's contribution to dP/dt."""

    def compute_max_rate(self, fields: FluidFields, grid: SpectralGrid) -> float:
        """Return a bound on the law's damping rates, from which its time step is chosen."""


@dataclass(frozen=True)
class LocalHeatFlux:
    """div Q = k0 v_t (P - p I), which makes the pressure isotropic. k0 is `wavenumber`."""

    wavenumber: float | Tensor

    def __call__(self, fields: FluidFields, grid: SpectralGrid) -> Pressure:
        P = fields["P"]
        return add_isotropic(P.clone(), -compute_scalar_pressure(P)) * (
            -self.wavenumber * fields["v_t"]
        )

    def compute_max_rate(self, fields: FluidFields, grid: SpectralGrid) -> float:
        return float((self.wavenumber * fields["v_t"]).max())


@dataclass(frozen=True)
class GradientHeatFlux:
    """Q_kij = -n v_t (`length` d_k T_ij + `parallel_length` b_k b.grad T_ij), with b = B / |B|."""

    length: float | Tensor
    parallel_length: float | Tensor = 0.0

    def compute_third_moment(self, fields: FluidFields, grid: SpectralGrid) -> ThirdMoment:
        return -torch.stack(self._compute_diffusive_flux(fields, grid, direction_count=3))

    def __call__(self, fields: FluidFields, grid: SpectralGrid) -> Pressure:
        flux = self._compute_diffusive_flux(fields, grid, direction_count=2)
        return compute_divergence(flux, grid.spacing)

    def compute_max_rate(self, fields: FluidFields, grid: SpectralGrid) -> float:
        diffusivity = float(((self.length + self.parallel_length) * fields["v_t"]).max())
        return diffusivity * sum((MAX_WAVENUMBER / h) ** 2 for h in grid.spacing)

    def _compute_diffusive_flux(
        self, fields: FluidFields, grid: SpectralGrid, direction_count: int
    ) -> list[Tensor]:
        """Return -Q_kij for the first `direction_count` values of k."""
        n, B = fields["n"], fields["B"].unbind()
        gradient = compute_gradient(fields["P"] / n, grid.spacing)
        conductivity = n * fields["v_t"]
        parallel = self.parallel_length * conductivity / (fields["B_squared"] + 1e-30)
        along_field = torch.addcmul(B[0] * gradient[0], B[1], gradient[1])
        flux = [(parallel * B[k]) * along_field for k in range(direction_count)]
        for k in (0, 1):
            flux[k].addcmul_(self.length * conductivity, gradient[k])
        return flux


@dataclass(frozen=True)
class HammettPerkinsHeatFlux:
    """Q_kij = -i c n v_t (k_k T_ij + k_i T_jk + k_j T_ki) / (3 |k|) for each Fourier mode.

    n and v_t are box means, and c is `strength` times sqrt(8 / pi). At a strength of 1, a wave
    along one axis gets the Landau damping of Hammett and Perkins' three-moment model.
    """

    strength: float | Tensor = 1.0

    def compute_third_moment(self, fields: FluidFields, grid: SpectralGrid) -> ThirdMoment:
        return grid.to_values(self._compute_modes(fields, grid, direction_count=3))

    def __call__(self, fields: FluidFields, grid: SpectralGrid) -> Pressure:
        x, y = self._compute_modes(fields, grid, direction_count=2)
        return -grid.to_values(grid.compute_divergence(x, y))

    def compute_max_rate(self, fields: FluidFields, grid: SpectralGrid) -> float:
        return float((self._compute_conductance(fields) / fields["n"]).max()) * grid.k_max

    def _compute_conductance(self, fields: FluidFields) -> Tensor:
        n, v_t = (fields[name].mean(dim=(-2, -1), keepdim=True) for name in ("n", "v_t"))
        return self.strength * sqrt(8 / pi) * n * v_t

    def _compute_modes(
        self, fields: FluidFields, grid: SpectralGrid, direction_count: int
    ) -> Tensor:
        T = grid.to_modes(fields["P"] / fields["n"] * (self._compute_conductance(fields) / -3))
        ik = torch.stack([grid.ikx, grid.iky, 0 * grid.ikx])[:, None] / grid.k.clamp_min(1e-30)
        rows = [T[list(UNPACKED[k])] for k in range(direction_count)]
        return torch.stack(
            [
                ik[k] * T + ik[ROWS] * row[COLUMNS] + ik[COLUMNS] * row[ROWS]
                for k, row in enumerate(rows)
            ]
        )


def compute_heat_flux_vector(Q: ThirdMoment) -> Float[Tensor, "3 species x y"]:
    """Return q_k = Q_kii / 2."""
    return (Q[:, 0] + Q[:, 3] + Q[:, 5]) / 2


def compute_scalar_pressure(P: Pressure) -> Float[Tensor, "species x y"]:
    return (P[0] + P[3] + P[5]) / 3


def add_isotropic(P: Pressure, p: Tensor) -> Pressure:
    """Add p I to `P` in place, and return `P`."""
    for index in (0, 3, 5):
        P[index].add_(p)
    return P
