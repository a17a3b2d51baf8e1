"""The interface between the solver and its pressure model, and the five-moment model."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

import torch
from jaxtyping import Bool, Float
from torch import Tensor

from closures.io.run import Species
from closures.physics.stability import compute_anisotropy_bounds
from closures.physics.tensors import COLUMNS, ROWS
from closures.simulate.fluid.settings import FluidSettings
from closures.simulate.fluid.spectral import Modes, SpectralGrid
from closures.simulate.fluid.state import FluidFields, Pressure

PressureLaw = Callable[[FluidFields, bool], Float[Tensor, "2 x y"]]
"""Returns (p_par, p_perp) of one species from its n [x, y] and v, E, B [3, x, y].

The flag requests new non-local inputs. A law may hold them between requests.
"""

# xx, xy, xz, yy and yz: the components of a symmetric tensor that a 2D divergence reads.
_STRESS_COMPONENTS = tuple(zip(ROWS, COLUMNS, strict=True))[:5]


class MomentSystem(ABC):
    """Supplies the momentum flux of each of `species`, and evolves its pressure if it has one.

    `laws` holds one pressure closure for each species.
    """

    def __init__(
        self,
        grid: SpectralGrid,
        species: Sequence[Species],
        settings: FluidSettings,
        laws: Sequence[PressureLaw | None],
    ) -> None:
        self.grid, self.species, self.settings, self.laws = grid, species, settings, laws
        self.charge = grid.k.new_tensor([s.charge for s in species])[:, None, None]
        self.mass = grid.k.new_tensor([s.mass for s in species])[:, None, None]
        self.viscosity = settings.viscosity / self.mass.sqrt()
        self._limited_cells: dict[str, Any] = defaultdict(int)
        self._checked_cells: dict[str, int] = defaultdict(int)

    @abstractmethod
    def import_pressure(self, P: Tensor | None) -> Pressure:
        """Return the initial pressure from `P` [3, 3, species, x, y] on any grid."""

    @abstractmethod
    def compute_rates(
        self, fields: FluidFields, force: Tensor, stage: int, refresh: bool
    ) -> tuple[Modes, Pressure]:
        """Return the modes of d(n v)/dt, and dP/dt, in the Runge-Kutta stage 0 to 3.

        `force` is the part of d(n v)/dt that is not the divergence of n v v + P / m. `refresh` is
        true once in each interval of `settings.refresh`.
        """

    @abstractmethod
    def export_pressure(self, fields: FluidFields, shape: Sequence[int]) -> Tensor:
        """Return the pressure tensor [6, species, *shape] on a grid of `shape`."""

    def finish_step(self, previous: FluidFields, fields: FluidFields, dt: float) -> Pressure:
        """Return the pressure after the terms that are split from the Runge-Kutta step.

        The step of `dt` and the filters have turned `previous` into `fields`.
        """
        return fields["P"]

    def compute_diagnostics(self, fields: FluidFields) -> dict[str, float]:
        """Return the scalars that this system adds to the record of each output time."""
        return {}

    def get_limiter_fractions(self) -> dict[str, float]:
        """Return the fraction of cells and steps in which each limiter acted."""
        return {k: float(x) / self._checked_cells[k] for k, x in self._limited_cells.items()}

    def _count_limited(self, name: str, is_limited: Bool[Tensor, "..."]) -> None:
        self._limited_cells[name] += is_limited.count_nonzero()
        self._checked_cells[name] += is_limited.numel()

    def _evaluate_laws(
        self, fields: FluidFields, refresh: bool, count: bool = False
    ) -> Float[Tensor, "2 laws x y"]:
        """Return (p_par, p_perp) of the species that have a law, non-negative and limited."""
        predicted = torch.stack(
            [
                law({**fields, "n": fields["n"][index], "v": fields["v"][:, index]}, refresh)
                for index, law in enumerate(self.laws)
                if law is not None
            ],
            dim=1,
        )
        p_par, p_perp = pressures = predicted.clamp_min(0)
        if count:
            self._count_limited("pressure_floor", (predicted < 0).any(dim=0))
        if not self.settings.limiter:
            return pressures
        anisotropy = p_par - p_perp
        scalar = torch.add(p_perp, anisotropy, alpha=1 / 3)
        # The bounds are those of one of two species, each of which may use half of B^2.
        B_squared = fields["B_squared"] * (2 / len(self.species))
        mirror, firehose = compute_anisotropy_bounds(scalar, B_squared)
        if count:
            self._count_limited("firehose", anisotropy > firehose)
            self._count_limited("mirror", anisotropy < mirror)
        anisotropy = torch.minimum(torch.maximum(anisotropy, mirror), firehose)
        p_perp = torch.add(scalar, anisotropy, alpha=-1 / 3)
        return torch.stack([p_perp + anisotropy, p_perp])


class FiveMoments(MomentSystem):
    """Takes the gyrotropic pressure of every species from its law, in every stage."""

    def import_pressure(self, P: Tensor | None) -> Pressure:
        return self.mass.new_empty(0, len(self.species), *self.grid.shape)

    def compute_rates(
        self, fields: FluidFields, force: Tensor, stage: int, refresh: bool
    ) -> tuple[Modes, Pressure]:
        grid = self.grid
        flux, v, B = (fields[name].unbind() for name in ("flux", "v", "B"))
        p_par, p_perp = self._evaluate_laws(fields, refresh, count=stage == 0) / self.mass
        tension = fields["B"][:, None] * _divide_by_field(p_par - p_perp, fields["B_squared"])
        stress = [torch.addcmul(flux[i] * v[j], tension[i], B[j]) for i, j in _STRESS_COMPONENTS]
        stress[0], stress[3] = stress[0] + p_perp, stress[3] + p_perp
        modes = grid.to_modes(torch.stack(stress))
        rate = grid.to_modes(force).addcmul(grid.ikx, modes[:3], value=-1)
        return rate.addcmul(grid.iky, torch.cat([modes[1:2], modes[3:]]), value=-1), fields["P"]

    def export_pressure(self, fields: FluidFields, shape: Sequence[int]) -> Tensor:
        pressures = self.grid.resample(self._evaluate_laws(fields, refresh=True), shape)
        return build_gyrotropic_pressure(pressures, self.grid.resample(fields["B"], shape))


def build_gyrotropic_pressure(
    pressures: Float[Tensor, "2 species x y"], B: Float[Tensor, "3 x y"]
) -> Pressure:
    """Return p_perp I + (p_par - p_perp) b b from `pressures` = (p_par, p_perp)."""
    p_par, p_perp = pressures
    P = (B[ROWS] * B[COLUMNS])[:, None] * _divide_by_field(p_par - p_perp, B.square().sum(dim=0))
    P[[0, 3, 5]] += p_perp
    return P


def _divide_by_field(values: Tensor, B_squared: Tensor) -> Tensor:
    """Return `values` / B^2, which stays finite at a null and is then multiplied by B B."""
    return values / (B_squared + 1e-30)
