"""Two Harris sheets with a uniform background, as in the GEM reconnection challenge."""

from dataclasses import KW_ONLY
from math import pi, sqrt

import numpy as np

from closures.runtime.validation import validated_dataclass
from closures.simulate.pic.populations import Population
from closures.simulate.pic.problem import (
    Amplitude,
    CellCount,
    Coordinate,
    Magnitude,
    MassRatio,
    Scale,
    Size,
    VectorField,
)
from closures.simulate.pic.sheets import SheetProblem


@validated_dataclass
class Harris(SheetProblem):
    """A background of density 1, and in each sheet a drifting population that carries the current.

    That population has the peak density `sheet_density`, and the temperature that balances the
    magnetic pressure. With None, its temperature is that of the background. All distributions are
    Maxwell-Juttner, so that with `delta_b` = 0 each sheet is an exact Vlasov equilibrium.
    """

    name = "harris"
    version = 1

    _: KW_ONLY
    lx: Scale = 57.6
    ly: Scale = 57.6
    b_reconn: Scale = 1.12
    b_guide: Magnitude = 0.0
    delta_b: Amplitude = 0.0275
    sheet_width: Scale = 1.12
    sheet_density: Scale | None = None
    beta: Scale = 1 / 30
    mass_ratio: MassRatio = 25.0
    temperature_ratio: Scale = 5.0
    nx: CellCount = 240
    ny: CellCount = 240
    dt: Scale = 10 / 64
    t_end: Scale = 800.0
    particles_per_cell: Size = 16
    block: Size = 3

    def __post_init__(self) -> None:
        if self.sheet_width > self.ly / 8:
            self.reject("sheet_width", f"The sheets would overlap. Give at most {self.ly / 8:g}.")
        super().__post_init__()

    def compute_magnetic_field(self, x: Coordinate, y: Coordinate) -> VectorField:
        # The curl of Az = (delta_b / kx) cos(kx x) sin(ky y): one island in each sheet.
        kx, ky = 2 * pi / self.lx, 2 * pi / self.ly
        bx = self.delta_b * ky / kx * np.cos(kx * x) * np.cos(ky * y)
        by = self.delta_b * np.sin(kx * x) * np.sin(ky * y)
        return np.array([self.compute_reversing_field(y) + bx, by, np.full(x.shape, self.b_guide)])

    def compute_populations(self, index: int, x: Coordinate, y: Coordinate) -> list[Population]:
        species, theta = self.species[index], self.compute_theta(index)
        # The density at which the temperature of the background balances b_reconn^2 / 2.
        isothermal = 1 / (self.beta * (1 + self.temperature_ratio))
        peak = self.sheet_density or isothermal
        lower, upper = (peak * (1 - tanh**2) for tanh in self.compute_tanh_profiles(y))
        # Each species carries the same fraction of the sheet's current as of its pressure.
        fraction = self.temperature_ratio**index / (1 + self.temperature_ratio)
        speed = species.charge * fraction * self.b_reconn / (peak * self.sheet_width)
        # p = n T / gamma with n in the simulation frame. A speed above c is refused later.
        sheet_theta = theta * isothermal / peak / sqrt(max(1 - speed**2, 1e-12))

        kx, ky = 2 * pi / self.lx, 2 * pi / self.ly
        seed_current = self.delta_b * (kx + ky**2 / kx) * np.cos(kx * x) * np.sin(ky * y)
        vz = self.compute_current_factor(index) * seed_current / (1 + lower + upper)
        z = np.reshape([0.0, 0.0, 1.0], (3, *[1] * x.ndim))
        return [
            Population(np.ones(x.shape), z * vz, theta, is_juttner=True),
            Population(lower, z * (vz - speed), sheet_theta, is_juttner=True),
            Population(upper, z * (vz + speed), sheet_theta, is_juttner=True),
        ]
