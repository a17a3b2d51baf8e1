from pathlib import Path

import numpy as np
import pytest
import torch
import yaml
from numpy.testing import assert_allclose

from closures.errors import ParameterError
from closures.io.run import Species
from closures.physics.stability import compute_anisotropy_bounds, has_growing_waves
from closures.simulate.fluid.settings import FluidSettings
from closures.simulate.fluid.solver import SolverDivergedError
from tests.simulate.fluid.solvers import (
    DISSIPATIVE,
    evolve_fields,
    make_polytrope,
    make_smooth_plasma,
    make_solver,
    make_species,
    make_uniform_plasma,
)


def test_convergence_is_fourth_order_in_time_and_spectral_in_space():
    def compute_final_state(**settings):
        solver = make_solver((12.0, 10.0), make_polytrope(0.03, 0.02), **settings)
        *_, state = solver.evolve(solver.create_state(**make_smooth_plasma()), [0.0, 3.0])
        return solver.grid.resample(solver.grid.to_values(state.modes), (16, 16))

    coarse, middle, fine = (compute_final_state(cfl=cfl) for cfl in (0.6, 0.3, 0.15))
    assert 11 < (coarse - middle).norm() / (middle - fine).norm() < 24
    coarse, middle, fine = (compute_final_state(spacing=h, cfl=0.1 / h) for h in (1.4, 0.7, 0.35))
    assert (coarse - fine).norm() > 50 * (middle - fine).norm()


@pytest.mark.parametrize("moments", [5, 10])
@pytest.mark.parametrize(
    ("species", "density"),
    [
        (make_species(), (1, 1)),
        (make_species(100.0), (1, 1)),
        ([*make_species(25.0), Species("alphas", 2.0, 100.0)], (1, 0.6, 0.2)),
    ],
    ids=["pair", "mass_ratio_100", "three_species"],
)
def test_mass_div_b_and_gauss_law_hold_to_rounding(species, density, moments):
    law = make_polytrope(0.04, 0.02)
    solver = make_solver((12.0, 10.0), law, species, moments=moments, **DISSIPATIVE)
    first, last = evolve_fields(solver, make_smooth_plasma(density), [0, 20])
    grid = solver.grid
    assert (last["n"] - first["n"]).abs().max() > 0.03
    assert_allclose(last["n"].mean(dim=(1, 2)), density, rtol=1e-13)
    charge = sum(s.charge * n for s, n in zip(species, last["n"], strict=True))
    for name, expected in (("B", 0), ("E", charge)):
        divergence = grid.to_values(grid.compute_divergence(*grid.to_modes(last[name][:2])))
        assert_allclose(divergence, expected, atol=1e-13)


def test_limiter_counts_the_cells_beyond_each_threshold():
    solver = make_solver((12.0, 10.0), make_polytrope(0.2, 0.02), **DISSIPATIVE)
    evolve_fields(solver, make_smooth_plasma(), [0, 3])
    fractions = solver.system.get_limiter_fractions()
    assert fractions["firehose"] > 0.5
    assert fractions["mirror"] == fractions["pressure_floor"] == 0


@pytest.mark.parametrize("mass", [1.0, 4.0])
def test_viscosity_damps_a_shear_flow_at_its_rate(mass):
    species = [Species("negative", -1.0, mass), Species("positive", 1.0, mass)]
    solver = make_solver((40.0, 4.0), make_polytrope(), species, viscosity=0.5)
    plasma = make_uniform_plasma((8, 4))
    plasma["flux"][1] += 0.01 * torch.cos(2 * np.pi * torch.arange(8.0) / 8)[:, None]
    _, last = evolve_fields(solver, plasma, [0, 20])
    expected = 0.01 * np.exp(-0.5 / mass**0.5 * (2 * np.pi / 40) ** 2 * 20)
    assert last["v"].max().item() == pytest.approx(expected, rel=3e-3)


def test_divergence_reports_its_time_and_position():
    solver = make_solver((16.0, 8.0), make_polytrope(0, 0), spacing=0.5)
    plasma = make_uniform_plasma((32, 16))
    x, y = 0.5 * torch.arange(32.0)[:, None] - 12, 0.5 * torch.arange(16.0) - 3
    plasma["flux"][0] -= 0.4 * x * torch.exp(-(x**2 + y**2) / 4)
    with pytest.raises(SolverDivergedError) as caught:
        evolve_fields(solver, plasma, [0, 20])
    # Cold streams cross at t = 1 / 0.4.
    assert 1.5 < caught.value.time < 4
    assert_allclose(caught.value.position, (12, 3), atol=1.6)


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("viscosity", 1e6),
        ("viscosity", 1e300),
        ("viscosity", float("nan")),
        ("cfl", 1e-12),
        ("cfl", 1),
        ("spacing", 1e-4),
        ("spacing", 1e-320),
        ("spacing", 100),
        ("filter_rate", 1e300),
        ("density_filter", -1),
        ("refresh", True),
        ("moments", 7),
        ("precision", "half"),
        ("viscocity", 0.1),
        ("heat_flux", {"parallel": 1e9}),
    ],
)
def test_invalid_settings_are_refused_by_name(key, value):
    with pytest.raises(ParameterError, match=f"^{key}"):
        make_solver((12.0, 10.0), make_polytrope(), **{key: value})


def test_config_file_states_the_default_settings():
    stated = yaml.safe_load((Path(__file__).parents[3] / "conf/rollout.yaml").read_text())["solver"]
    assert stated.keys() == vars(FluidSettings()).keys()
    assert FluidSettings(**{k: x for k, x in stated.items() if x is not None}) == FluidSettings()


def test_default_settings_scale_with_the_skin_depth_and_the_alfven_speed():
    assert FluidSettings.from_scales(1.0, 0.29**0.5) == FluidSettings()
    scaled = FluidSettings.from_scales(0.1, 0.29**0.5 / 5, filter_rate=3.0)
    found = (scaled.spacing, scaled.viscosity, scaled.density_filter, scaled.refresh)
    assert found == pytest.approx((0.08, 0.0004, 0.8, 1.0))
    assert scaled.filter_rate == 3.0


def test_anisotropy_bounds_are_the_mirror_and_firehose_thresholds():
    pressure, B_squared = (
        torch.tensor([0.01, 0.3, 2.0]).double(),
        torch.tensor([0.5, 0.2, 0.1]).double(),
    )
    mirror, firehose = compute_anisotropy_bounds(pressure, B_squared)
    p_par, p_perp = 2 * (pressure + 2 * mirror / 3), 2 * (pressure - mirror / 3)
    assert_allclose(2 * p_perp / B_squared * (p_perp / p_par - 1), 1)
    assert_allclose(2 * firehose, B_squared)


@pytest.mark.parametrize(
    ("p_par", "p_perp", "grows"),
    # With B = 1, CGL's firehose needs p_par - p_perp > 1,
    # and its mirror p_perp^2 / (6 p_par) > p_perp + 1/2.
    [
        (1.0, 1.0, False),
        (1.9, 1.0, False),
        (2.1, 1.0, True),
        (0.115, 1.0, False),
        (0.105, 1.0, True),
    ],
)
def test_waves_grow_beyond_the_cgl_thresholds(p_par, p_perp, grows):
    p = torch.tensor([p_par, p_perp]).double()
    per_ln_n, per_ln_B = p * torch.tensor([3, 1]), p * torch.tensor([-2, 1])
    assert has_growing_waves(p, per_ln_n, per_ln_B, torch.tensor(1.0)) == grows
    assert has_growing_waves(p, -per_ln_n, per_ln_B, torch.tensor(1.0))
