"""The initial states of the three problems, and what is particular to the newer two."""

from dataclasses import asdict, replace

import numpy as np
import pytest
from hydra.utils import instantiate
from omegaconf import OmegaConf
from scipy.special import kve

from closures import InputError, open_run
from closures.simulate.pic.harris import Harris
from closures.simulate.pic.populations import Population, compute_moments, sample_momenta
from closures.simulate.pic.reconnection import Reconnection
from closures.simulate.pic.turbulence import Turbulence
from tests.simulate.pic.plasmas import (
    advance_steps,
    apply_current_filter,
    compute_charge_density,
    compute_divergence,
)

SMALL = {"lx": 6.4, "ly": 12.8, "nx": 32, "ny": 64, "dt": 0.125, "block": 1, "t_end": 10}
SMALL |= {"mass_ratio": 4, "temperature_ratio": 3, "b_guide": 0.3, "beta": 0.2, "dump_every": 10}
HARRIS = Harris(**SMALL, b_reconn=0.6, sheet_width=0.8, sheet_density=2, delta_b=0.03)
TURBULENCE = Turbulence(**SMALL, b_rms=0.2, max_mode=2)
every_problem = pytest.mark.parametrize(
    "problem", [Reconnection(**SMALL, delta_b=0.05), HARRIS, TURBULENCE], ids=lambda p: p.name
)


def compute_states(problem, dx=0.0, dy=0.0):
    x, y = problem.grid.get_coordinates(0)[:, None], problem.grid.get_coordinates(1)
    return [problem.compute_initial_state(index, x + dx, y + dy) for index in (0, 1)]


def compute_gradient(problem, name, index=0, h=1e-5):
    def compute_difference(dx, dy):
        after, before = (compute_states(problem, s * dx, s * dy)[index][name] for s in (1, -1))
        return (after - before) / (2 * h)

    return compute_difference(h, 0), compute_difference(0, h)


def simulate_species(problem, directory):
    problem.simulate(directory / "run.h5")
    return [open_run(directory / "run.h5", species=species.name) for species in problem.species]


def compute_rms(values):
    return np.sqrt(np.mean(np.square(values)))


def apply_low_pass(values, max_mode=3):
    spectrum = np.fft.fft2(values)
    mx, my = (np.abs(np.fft.fftfreq(n, 1 / n)) for n in values.shape[-2:])
    return np.fft.ifft2(spectrum * ((mx[:, None] <= max_mode) & (my <= 3 * max_mode))).real


@pytest.mark.parametrize("problem_class", [Reconnection, Harris, Turbulence])
def test_the_config_lists_every_field_with_the_class_default(problem_class, request):
    config = OmegaConf.load(request.config.rootpath / f"conf/problem/{problem_class.name}.yaml")
    assert set(config) == {"_target_", *asdict(problem_class())}
    assert instantiate(config) == problem_class()


@pytest.mark.parametrize("theta", [1e-4, 0.05, 3.0])
def test_juttner_moments_match_the_closed_form_and_the_samples(theta):
    drift = np.outer([0.0, 0.6, 0.0], np.ones(200_000))
    moments = compute_moments([Population(1.25, drift[:, 0], theta, is_juttner=True)])
    enthalpy = kve(3, 1 / theta) / kve(2, 1 / theta)
    assert moments["n_vx_px"] == pytest.approx(theta, rel=1e-6)
    assert moments["n_py"] == pytest.approx(enthalpy * 1.25**2 * 0.6, rel=1e-6)
    u = sample_momenta(np.random.default_rng(0), [Population(1.25, drift, theta, True)])
    v = u / np.sqrt(1 + (u * u).sum(0))
    assert v.mean(1) == pytest.approx([0, 0.6, 0], abs=3e-3)
    assert 1.25 * (u * v).mean(1)[0] == pytest.approx(theta, rel=0.01)
    assert 1.25 * u[1].mean() == pytest.approx(moments["n_py"], rel=0.01)


@every_problem
def test_the_initial_state_obeys_maxwells_equations(problem):
    electrons, ions = compute_states(problem)
    (dx_B, dy_B), (dx_E, dy_E) = (compute_gradient(problem, name) for name in "BE")
    charge = ions["n"] - electrons["n"]
    current = ions["n"] * ions["v"] - electrons["n"] * electrons["v"]
    flow = (4 * ions["v"] + electrons["v"]) / 5
    curl = np.array([dy_B[2], -dx_B[2], dx_B[1] - dy_B[0]])
    assert np.abs(curl).max() > 0.2
    assert np.abs(dx_B[0] + dy_B[1]).max() < 1e-8
    assert np.abs(dx_E[0] + dy_E[1] - charge).max() < 1e-8
    assert np.abs(current[:2] - charge * flow[:2] - curl[:2]).max() < 1e-5
    assert np.abs(current[2] - curl[2]).max() < 1e-5


@pytest.mark.parametrize("problem", [Reconnection(), Harris(), Turbulence()], ids=lambda p: p.name)
def test_beta_and_the_temperature_ratio_set_the_upstream_pressures(problem):
    problem = replace(problem, beta=0.02, temperature_ratio=2, mass_ratio=9, dt=0.1)
    field_squared = {"reconnection": 0.5**2, "harris": 1.12**2, "turbulence": 0.2}[problem.name]
    states = [problem.compute_initial_state(index, 0.0, 0.0) for index in (0, 1)]
    temperatures = [state["P"][0, 0] / state["n"] for state in states]
    assert temperatures == pytest.approx([0.01 * field_squared, 0.02 * field_squared], rel=0.01)


@every_problem
def test_the_first_dump_is_a_sample_of_the_initial_state(problem, tmp_path):
    problem = replace(problem, particles_per_cell=150, t_end=0.125, dump_every=0.125)
    runs = simulate_species(problem, tmp_path)
    for run, expected in zip(runs, compute_states(problem), strict=True):
        speed = np.sqrt(expected["P"][1, 1].mean() / run.species.mass)
        scales = {"n": 0.5, "v": speed, "P": expected["P"][1, 1].mean(), "E": 0.1, "B": 0.2}
        for name, scale in scales.items():
            error = apply_low_pass(run[0][name] - expected[name])
            assert compute_rms(error) < 0.04 * scale, name


@pytest.mark.parametrize("problem", [HARRIS, TURBULENCE], ids=lambda p: p.name)
@pytest.mark.parametrize(("order", "smooth"), [(1, False), (2, True)])
def test_gauss_law_and_div_b_hold_on_the_mesh(problem, order, smooth):
    problem = replace(problem, particles_per_cell=3, shape_order=order, smooth_current=smooth)
    with problem.create_plasma(problem.load_state(), threads=1) as plasma:
        advance_steps(plasma, 20)
    rho = compute_charge_density(plasma, problem.species)
    rho = apply_current_filter(rho) if smooth else rho
    assert np.abs(compute_divergence(plasma.E, plasma.grid.spacing, -1) - rho).max() < 3e-5
    assert np.abs(compute_divergence(plasma.B, plasma.grid.spacing, 1)).max() < 1e-13


@pytest.mark.parametrize("sheet_density", [None, 0.7])
def test_harris_sheets_balance_the_force_on_each_species(sheet_density):
    problem = replace(HARRIS, sheet_density=sheet_density, delta_b=0, ly=25.6, ny=128)
    for index, state in enumerate(compute_states(problem)):
        force = problem.species[index].charge * state["n"] * state["v"][2] * state["B"][0]
        assert np.abs(force).max() > 0.03
        assert compute_gradient(problem, "P", index)[1][1, 1] == pytest.approx(force, abs=1e-5)


def test_the_default_harris_problem_has_the_ratios_of_the_gem_challenge():
    problem = Harris()
    sheet = problem.compute_initial_state(1, 0.0, problem.ly / 4)
    skin_depth = np.sqrt(25 / (sheet["n"] - 1))
    assert 1 / (sheet["n"] - 1) == pytest.approx(0.2)
    lengths = np.array([problem.lx, problem.ly / 2, problem.sheet_width]) / skin_depth
    assert lengths == pytest.approx([25.6, 12.8, 0.5], rel=0.01)
    flux = problem.delta_b * problem.lx / (2 * np.pi)
    assert flux / (problem.b_reconn * skin_depth) == pytest.approx(0.1, rel=0.01)


def test_unperturbed_harris_sheets_stay_in_equilibrium(tmp_path):
    # The box is too short for tearing: kx sheet_width > 1.
    changes = {"delta_b": 0, "lx": 1.6, "nx": 8, "t_end": 60, "particles_per_cell": 100}
    for run in simulate_species(replace(HARRIS, **changes), tmp_path):
        for name, tolerance in {"n": 0.06, "B": 0.01}.items():
            assert max(compute_rms((s[name] - run[0][name]).mean(-2)) for s in run) < tolerance
        assert run[-1]["energy"].mean() == pytest.approx(run[0]["energy"].mean(), rel=1e-3)


def test_turbulence_starts_with_the_stated_energies_and_modes():
    problem = replace(TURBULENCE, alfven_ratio=0.5)
    state = compute_states(problem)[1]
    assert (state["B"][:2] ** 2).sum(0).mean() == pytest.approx(0.2**2)
    assert 5 * (state["v"][:2] ** 2).sum(0).mean() == pytest.approx(0.5 * 0.2**2)
    power = (np.abs(np.fft.fft2(state["B"][:2], norm="forward")) ** 2).sum(0)
    assert power[power > 1e-20] == pytest.approx(np.full(12, 0.2**2 / 12))
    assert power[[2, 1, 1, 0], [0, 1, -1, 2]].min() > 1e-20
    finer, other = replace(problem, nx=64, dt=0.05), replace(problem, seed=2)
    fields = [p.compute_initial_state(0, 1.0, 2.0)["B"] for p in (problem, finer, other)]
    assert fields[1] == pytest.approx(fields[0])
    assert fields[2] != pytest.approx(fields[0], abs=0.01)


def test_large_eddies_follow_the_induction_equation_of_ideal_mhd(tmp_path):
    grid = {"lx": 76.8, "ly": 76.8, "nx": 96, "ny": 96, "dt": 0.25, "particles_per_cell": 8}
    problem = Turbulence(**grid, mass_ratio=1, max_mode=2, beta=0.002, t_end=3, dump_every=3)
    run = simulate_species(problem, tmp_path)[0]
    x, y = run.grid.get_coordinates(0)[:, None], run.grid.get_coordinates(1)
    states = [problem.compute_initial_state(0, x, y + h) for h in (1e-4, -1e-4)]
    above, below = (np.cross(state["v"], state["B"], axis=0)[2] for state in states)
    expected = 3 * (above - below) / 2e-4
    change = apply_low_pass(run[1]["B"][0] - run[0]["B"][0], 4)
    assert compute_rms(change - expected) < 0.25 * compute_rms(expected)


def test_turbulence_decays_into_heat(tmp_path):
    grid = {"lx": 24, "ly": 24, "nx": 48, "ny": 48, "dt": 0.25, "particles_per_cell": 32}
    problem = Turbulence(**grid, mass_ratio=1, max_mode=2, t_end=150, dump_every=150, block=4)
    run = simulate_species(problem, tmp_path)[0]
    first, last = ((s["B"][:2] ** 2 + 2 * s["v"][:2] ** 2).mean() for s in (run[0], run[-1]))
    assert last < 0.8 * first
    assert np.trace(run[-1]["P"]).mean() > 1.05 * np.trace(run[0]["P"]).mean()
    assert run[-1]["energy"].mean() == pytest.approx(run[0]["energy"].mean(), rel=5e-3)


@pytest.mark.parametrize(
    ("problem", "changes", "message"),
    [
        (HARRIS, {"sheet_width": 2}, "sheet_width=2.0 .* overlap"),
        (HARRIS, {"sheet_density": 0.2}, "sheet_width=0.8 .* to carry the current"),
        (HARRIS, {"sheet_density": None, "beta": 1e-3}, "dt=0.125 .* CFL"),
        (HARRIS, {"temperature_ratio": 0}, "temperature_ratio=0"),
        (TURBULENCE, {"max_mode": 9}, "max_mode=9 .* 4 cells"),
        (TURBULENCE, {"b_rms": 0.7, "b_guide": 0}, "b_rms=0.7 .* to carry the current"),
        (TURBULENCE, {"b_guide": 9}, "b_guide=9.0 .* charge density"),
    ],
)
def test_invalid_parameters_are_rejected(problem, changes, message):
    with pytest.raises(InputError, match=message):
        replace(problem, **changes)
