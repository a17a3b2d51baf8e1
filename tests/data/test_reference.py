from dataclasses import astuple

import numpy as np
import pytest

import closures
from closures.data.reference import ReferenceOverrides, compute_reference_state
from closures.data.splits import choose_t_max
from closures.io.run import Grid, Run, Units
from closures.physics.reference_state import ReferenceState
from tests.plasmas import make_synthetic_run


def make_harris_run(height, noise=0.05):
    """One sheet of half-width 1 and peak density 6, upstream n = 1, |B| = 0.5 and p = 0.025."""
    y = np.linspace(-height / 2, height / 2, 20 * height)[None] * np.ones((16, 1))
    n = (1 + 5 / np.cosh(y) ** 2) * np.random.default_rng(0).normal(1, noise, y.shape)
    B = 0.5 * np.stack([np.tanh(y), 0 * y, 0 * y])
    arrays = {"n": n[None], "B": B[None], "P": np.multiply.outer(np.eye(3), 0.025 * n)[None]}
    grid = Grid(y.shape, (1, 0.05), (0, 0), (True, False))
    return Run.from_arrays(arrays, times=[0], grid=grid, units=Units("plasma"))


@pytest.mark.parametrize("height", [8, 13, 50, 200])
def test_a_harris_sheet_gives_its_upstream_values_in_any_box(height):
    state = compute_reference_state(make_harris_run(height))
    assert astuple(state)[:3] == pytest.approx((1, 0.5, 0.025), rel=0.03)


def test_a_force_free_sheet_gives_box_means(reference):
    run = closures.open_run(reference / "osiris-reconnection")
    means = (
        run[0]["n"].mean(),
        np.linalg.norm(run[0]["B"], axis=0).mean(),
        np.trace(run[0]["P"]).mean() / 3,
    )
    assert astuple(compute_reference_state(run))[:3] == pytest.approx(means, rel=1e-6)


def test_each_species_has_its_own_state(reference):
    ions = closures.open_run(reference / "osiris-electron-ion", species="ions")
    state = compute_reference_state(ions)
    assert (state.charge, state.mass, state.mass_ratio) == (1, 25, 25)
    assert state.p == pytest.approx(0.012378, rel=1e-3)
    assert compute_reference_state(ions.open_species("electrons")).mass_ratio == 25


def test_values_can_be_set_and_a_run_without_pressure_needs_one():
    run = make_synthetic_run().select_quantities(["n", "B"])
    with pytest.raises(closures.InputError, match=r"data\.reference\.p"):
        compute_reference_state(run)
    state = compute_reference_state(run, ReferenceOverrides(B=2, p=0.3))
    assert (state.B, state.p, state.beta) == (2, 0.3, 0.15)


@pytest.mark.parametrize(
    ("times", "n", "expected"),
    [
        (np.arange(0, 1001, 10.0), 1, 250),
        (np.arange(0, 701, 10.0), 1.02, 250),
        (np.arange(0, 101, 1.0), 100, 25),
        (np.arange(0, 1001, 20.0), 1, 240),
        (np.arange(0, 3001, 300.0), 1, 900),
        (np.arange(0, 61, 2.0), 1, 20),
        (np.array([1250.0, 1500, 1750]), 1, 1500),
        (np.array([0.0, 10]), 1, 0),
    ],
)
def test_the_default_t_max_suits_the_times(times, n, expected):
    assert choose_t_max(times, ReferenceState(n, 1, 1)) == expected
