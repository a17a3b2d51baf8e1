"""Decaying turbulence in the plane perpendicular to a guide field."""

from dataclasses import KW_ONLY
from math import hypot, pi, sqrt
from typing import Annotated

import numpy as np
from jaxtyping import Complex, Float
from pydantic import Field

from closures.runtime.validation import Count, validated_dataclass
from closures.simulate.pic.populations import Population
from closures.simulate.pic.problem import (
    CellCount,
    Coordinate,
    Magnitude,
    MassRatio,
    PICProblem,
    Scale,
    Size,
    VectorField,
)

MAX_CHARGE_DENSITY = 0.5


@validated_dataclass
class Turbulence(PICProblem):
    """Solenoidal fluctuations of B and of the flow u in the plane, with E = -u x B.

    The Fourier modes with mode numbers 0 < |m| <= `max_mode` have equal energies and random
    phases. B has the rms fluctuation `b_rms`, and the kinetic energy of u is `alfven_ratio` times
    b_rms^2 / 2. The distributions are Maxwell-Juttner, and the mean density is 1.
    """

    name = "turbulence"
    version = 1
    drift_remedy = ("b_rms", "Lower it, max_mode or alfven_ratio, or enlarge the box.")

    _: KW_ONLY
    lx: Scale = 102.4
    ly: Scale = 102.4
    b_rms: Scale = 0.2
    b_guide: Magnitude = 0.4
    alfven_ratio: Magnitude = 1.0
    max_mode: Annotated[Count, Field(le=32)] = 3
    beta: Scale = 0.25
    mass_ratio: MassRatio = 25.0
    nx: CellCount = 256
    ny: CellCount = 256
    dt: Scale = 0.25
    t_end: Scale = 800.0
    particles_per_cell: Size = 32
    dump_every: Scale = 20.0
    block: Size = 2

    def __post_init__(self) -> None:
        if 4 * self.max_mode > min(self.nx, self.ny):
            self.reject("max_mode", "A wavelength needs 4 cells. Lower it, or raise nx and ny.")
        super().__post_init__()

    @property
    def reference_field(self) -> float:
        return hypot(self.b_guide, self.b_rms)

    def compute_magnetic_field(self, x: Coordinate, y: Coordinate) -> VectorField:
        bx, by, _ = self._compute_fluctuations(x, y)[0]
        return np.array([bx, by, np.full(x.shape, self.b_guide)])

    def compute_electric_field(self, x: Coordinate, y: Coordinate) -> VectorField:
        (bx, by, _), (ux, uy, _) = self._compute_fluctuations(x, y)
        return np.array([-uy * self.b_guide, ux * self.b_guide, uy * bx - ux * by])

    def compute_populations(self, index: int, x: Coordinate, y: Coordinate) -> list[Population]:
        (_, _, jz), (ux, uy, vorticity) = self._compute_fluctuations(x, y)
        species, charge_density = self.species[index], -self.b_guide * vorticity
        if np.abs(charge_density).max(initial=0) > MAX_CHARGE_DENSITY:
            self.reject(
                "b_guide",
                f"E = -u x B would need a charge density above {MAX_CHARGE_DENSITY}. "
                "Lower it, b_rms, max_mode or alfven_ratio, or enlarge the box.",
            )
        # The polarisation charge of a species is proportional to its mass.
        n = 1 + species.charge * charge_density * species.mass / (1 + self.mass_ratio)
        drift = np.array([ux, uy, self.compute_current_factor(index) * jz / n])
        return [Population(n, drift, self.compute_theta(index), is_juttner=True)]

    def _compute_fluctuations(
        self, x: Coordinate, y: Coordinate
    ) -> Float[np.ndarray, "2 3 *point"]:
        """Return the x and y components and the curl, first of B and then of u."""
        kx, ky, coefficients = self._draw_modes()
        along_x = np.exp(1j * kx[:, None] * x.ravel())
        along_y = np.exp(1j * ky[:, None] * y.ravel())
        values = [((c.T @ along_x) * along_y).real.sum(0) for c in coefficients]
        return np.reshape(values, (2, 3, *x.shape))

    def _draw_modes(self) -> tuple[np.ndarray, np.ndarray, Complex[np.ndarray, "6 kx ky"]]:
        """Return the wavenumbers of a half plane, and the coefficients of the fluctuations."""
        mx, my = np.ogrid[-self.max_mode : self.max_mode + 1, : self.max_mode + 1]
        is_excited = (np.hypot(mx, my) <= self.max_mode) & ((my > 0) | (mx > 0))
        kx, ky = 2 * pi * mx / self.lx, 2 * pi * my / self.ly
        k = np.where(is_excited, np.hypot(kx, ky), 1.0)
        # A stream apart from that of the particles, so that the phases do not depend on the grid.
        phases = np.random.default_rng([self.seed, 1]).uniform(0, 2 * pi, (2, 1, *k.shape))
        u_rms = self.b_rms * sqrt(self.alfven_ratio / (1 + self.mass_ratio))
        amplitudes = np.reshape([self.b_rms, u_rms], (2, 1, 1, 1)) * sqrt(2 / is_excited.sum())
        # The field is the curl of a potential along z, and its curl is k^2 times the potential.
        modes = is_excited * amplitudes * np.exp(1j * phases) * [1j * ky / k, -1j * kx / k, k]
        return kx.ravel(), ky.ravel(), modes.reshape(6, *k.shape)
