"""The trust test on incomplete libraries, wrong masses and particle noise."""

from dataclasses import replace

import numpy as np
import pytest

import closures
from closures.discovery.two_fluid.evidence import estimate_noise_residual
from closures.io.run import Species
from closures.sparse.factor import Factor
from tests.discovery.two_fluid.test_availability import convert_to_fluid
from tests.discovery.two_fluid.test_module import discover
from tests.particle_runs import make_array_run, make_particle_run

pytestmark = pytest.mark.filterwarnings("ignore:::lightning")

MOMENTUM_Z_BLOCKS = ["n", "n_vx", "n_vy", "'d_x(n_vx_pz)'", "'d_y(n_vy_pz)'", "Ez", "Bx", "By"]


def fit_momentum_z(blocks, experiment, *overrides):
    custom = ("data.target='d_t(n_pz)'", f"data.blocks=[{','.join(blocks)}]")
    return discover(make_particle_run(), experiment, *custom, *overrides)[0]["d_t(n_pz)"]


@pytest.mark.parametrize("removed", ["Bx", "By", "Ez", "'d_y(n_vy_pz)'"])
@pytest.mark.parametrize("experiment", ["two_fluid", "two_fluid_lab"])
def test_equation_without_a_needed_block_is_not_trusted(experiment, removed):
    equation = fit_momentum_z([x for x in MOMENTUM_Z_BLOCKS if x != removed], experiment)
    assert not equation["trusted"]
    assert equation["excess_residual"] > 0.05


def test_small_residual_of_a_missing_term_is_the_reason():
    blocks = [block for block in MOMENTUM_Z_BLOCKS if block != "Bx"]
    overrides = ("two_fluid", "data.boost.copies=0", "model.selection.price=0.1")
    equation = fit_momentum_z(blocks, *overrides)
    assert equation["lab_residual"] < 0.15
    assert equation["reason"].startswith("A term is missing")
    assert "missing" not in fit_momentum_z(blocks, *overrides, "model.max_excess=0.3")["reason"]


@pytest.mark.parametrize("experiment", ["two_fluid", "two_fluid_boost", "two_fluid_lab"])
def test_particle_noise_is_no_excess_and_intervals_hold_the_true_coefficients(experiment):
    overrides = ("data.equations=continuity", "data.samples=1000")
    equation = discover(make_particle_run(particles=1000), experiment, *overrides)[0]["continuity"]
    assert (equation["trusted"], equation["excess_residual"]) == (True, 0)
    assert equation["noise_residual"] > 0.005
    assert list(equation["intervals"]) == ["d_x(n_vx)", "d_y(n_vy)"]
    for term, (low, high) in equation["intervals"].items():
        assert low < -1 < high
        assert high - low < 0.02 + 6 * abs(equation["terms"][term] + 1)


@pytest.mark.parametrize("mass", [1.0, 1.3, 2.0])
def test_wrong_mass_in_the_pressure_is_named(mass):
    run = replace(convert_to_fluid(make_particle_run()), species=Species("electrons", -1.0, mass))
    equation = discover(run, "two_fluid", "data.equations=momentum_x")[0]["momentum_x"]
    assert equation["trusted"] == (mass == 1)
    if mass != 1:
        assert float(equation["reason"].split()[5]) == pytest.approx(1 / mass, abs=0.02)


def test_mass_that_contradicts_the_forces_is_named(reference):
    run = closures.open_run(reference / "osiris-small-2d-steps", mass=4)
    equations, report = discover(run, "two_fluid", "data.equations=momentum_y", "data.samples=1000")
    # OSIRIS writes temperatures per unit mass, so the equation itself is still that of electrons.
    assert equations["momentum_y"]["terms"]["n Ey"] == pytest.approx(-1, rel=0.03)
    assert any("q/m = -1" in note and "states -0.25" in note for note in report.notes)


def test_mass_that_one_equation_refutes_is_wrong_in_all(reference):
    run = closures.open_run(reference / "osiris-small-2d-steps")
    run = replace(run, species=Species("electrons", -1.0, 0.8))
    equations, _ = discover(run, "two_fluid", "data.samples=1000")
    assert [name for name, equation in equations.items() if equation["trusted"]] == ["continuity"]


def test_two_volumes_are_not_trusted():
    values = np.random.default_rng(0).normal(size=(2, 6, 5))
    run = make_array_run(range(6), periodic=(False,), f=values[0], g=values[1])
    (equation,) = discover(run, "two_fluid", "data.target='d_t(f)'", "data.blocks=[g]")[0].values()
    assert (equation["rows"], equation["trusted"]) == (2, False)


@pytest.mark.parametrize("missing", [0.0, 0.1])
def test_noise_estimate_separates_a_width_independent_residual(missing):
    signal, absent, noise, narrow_noise = np.random.default_rng(0).normal(size=(4, 20_000))
    wide, narrow = (
        Factor.from_rows(signal[:, None], signal + missing * absent + error)
        for error in (0.03 * noise, 0.12 * narrow_noise)
    )
    assert estimate_noise_residual(wide, narrow, 2) == pytest.approx(0.03, rel=0.04)
    assert estimate_noise_residual(wide, wide, 1) is None
