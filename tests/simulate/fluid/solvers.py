"""Builders of small fluid problems."""

import numpy as np
import torch

from closures.io.run import Species
from closures.simulate.fluid.moments import FiveMoments
from closures.simulate.fluid.settings import FluidSettings
from closures.simulate.fluid.solver import FluidSolver
from closures.simulate.fluid.spectral import SpectralGrid
from closures.simulate.fluid.ten_moments import TenMoments

IDEAL = {"viscosity": 0.0, "filter_rate": 0.0, "density_filter": 0.0, "limiter": False}
DISSIPATIVE = {"viscosity": 0.05, "filter_rate": 2.0, "density_filter": 0.4, "limiter": True}


def make_species(mass_ratio=1.0, charge=1.0):
    return [Species("electrons", -1.0, 1.0), Species("ions", charge, mass_ratio)]


def make_polytrope(p_par=0.01, p_perp=0.01, index=1.0):
    return lambda fields, _: torch.stack([p * fields["n"] ** index for p in (p_par, p_perp)])


def make_solver(box, law=None, species=None, heat_flux_laws=(), device="cpu", **settings):
    """Return a float64 solver without dissipation, unless `settings` say otherwise."""
    settings, species = FluidSettings(**IDEAL | settings), species or make_species()
    grid = SpectralGrid(box, settings.spacing, torch.float64, device)
    arguments = (grid, species, settings, [law] * len(species))
    if settings.moments == 5:
        return FluidSolver(FiveMoments(*arguments))
    return FluidSolver(TenMoments(*arguments, heat_flux_laws))


def make_uniform_plasma(shape, B=(0, 0, 0), pressure=(0.01, 0.01, 0.01), density=(1.0, 1.0)):
    """Return the arguments of `create_state`. `pressure` is the diagonal of every species' P."""
    n = torch.tensor(density, dtype=torch.float64)[:, None, None].repeat(1, *shape)
    B, diagonal = (torch.tensor(x, dtype=torch.float64) for x in (B, pressure))
    return {
        "n": n,
        "flux": n.new_zeros(3, *n.shape),
        "E": n.new_zeros(3, *shape),
        "B": B[:, None, None].repeat(1, *shape),
        "P": diagonal.diag()[..., None, None, None].repeat(1, 1, *n.shape),
    }


def make_smooth_plasma(density=(1.0, 1.0)):
    """Return a plasma with large, smooth variations of all but its pressure."""
    x, y = torch.meshgrid(*(2 * np.pi * torch.arange(16.0).double() / 16,) * 2, indexing="ij")
    plasma = make_uniform_plasma((16, 16), (0.1, 0, 0.3), (0.03,) * 3, density)
    plasma["n"] *= 1 + 0.18 * torch.sin(x + y)
    plasma["n"][0] += 0.02 * torch.sin(x + y)
    plasma["flux"][0] += 0.05 * torch.cos(y) * plasma["n"]
    plasma["flux"][2, 0] += 0.05 * torch.sin(x)
    plasma["B"][0] += 0.2 * torch.sin(y)
    plasma["B"][1] += 0.1 * torch.cos(x + 2 * y)
    return plasma


def evolve_fields(solver, plasma, times):
    """Return the fields at each of `times`."""
    states = solver.evolve(solver.create_state(**plasma), list(map(float, times)))
    return [state.compute_fields(solver.grid) for state in states]
