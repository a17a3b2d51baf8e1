from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from closures import InputError, Run, open_run, write_store
from closures.io.run import Grid, Units
from closures.physics.pressure import build_gyrotropic_tensor


def make_run(spacing, periodic, system="plasma", **snapshot):
    shape = snapshot["B"].shape[1:]
    grid = Grid(shape, spacing, (0,) * len(shape), periodic)
    arrays = {name: np.stack([values] * 2) for name, values in snapshot.items()}
    return Run.from_arrays(arrays, times=[0, 1], grid=grid, units=Units(system))


@pytest.fixture
def run():
    B, ones = np.random.default_rng(0).normal(size=(3, 6, 7)), np.ones((6, 7))
    return make_run((1, 2), (True, False), B=B, P=build_gyrotropic_tensor(3 * ones, ones, B))


@pytest.mark.parametrize("periodic", list(product([True, False], repeat=2)))
def test_current_and_potential_match_closed_form_with_mean_field(periodic):
    """Az = sin(a x + 1) cos(b y) + 0.3 y - 0.2 x, which wraps only along the periodic axes."""
    spacing = (0.1, 0.25)
    x, y = np.meshgrid(0.1 * np.arange(40), 0.25 * np.arange(32), indexing="ij")
    a, b = 2 * np.pi / np.array([4, 8]) * np.where(periodic, 1, 0.7)
    wave = np.sin(a * x + 1) * np.cos(b * y)
    slope_x, slope_y = a * np.cos(a * x + 1) * np.cos(b * y), -b * np.sin(a * x + 1) * np.sin(b * y)
    snapshot = make_run(spacing, periodic, B=np.array([slope_y + 0.3, 0.2 - slope_x, wave + 5]))[0]
    potential = wave + 0.3 * y - 0.2 * x
    assert_allclose(snapshot["Az"], potential - potential.mean(), atol=2e-5)
    assert_allclose(snapshot["J"], [slope_y, -slope_x, (a * a + b * b) * wave], atol=2e-4)


@pytest.mark.parametrize("shape", [(9,), (2,), (3, 4), (5, 2, 6), (1, 7)])
def test_current_of_linear_field_is_exact_on_any_grid(shape):
    gradient = np.random.default_rng(0).normal(size=(3, 3))
    gradient[:, [axis for axis in range(3) if (*shape, 1, 1)[axis] == 1]] = 0
    B = np.tensordot(gradient[:, : len(shape)], 0.5 * np.indices(shape), 1)
    snapshot = make_run((0.5,) * len(shape), (False,) * len(shape), B=B)[0]
    expected = (gradient - gradient.T)[[2, 0, 1], [1, 2, 0]]
    assert_allclose(snapshot["J"].T, np.broadcast_to(expected, B.T.shape), atol=1e-12)
    assert ("Az" in snapshot) == (len(shape) == 2)


def test_derived_quantities_are_found_but_not_listed(run):
    assert_allclose([run[0]["p_par"], run[0].get("p_perp")], np.ones((2, 6, 7)) * [[[3]], [[1]]])
    assert (list(run[0]), len(run[0]), "J" in run[0]) == (["B", "P"], 2, True)
    assert run.quantities == ("B", "P")


def test_derived_quantities_follow_availability_of_inputs(run):
    gaps = replace(run, availability=run.availability | {"P": np.array([False, True])})
    assert (gaps.having(["p_par", "J"]).tolist(), "p_par" in gaps[0]) == ([1], False)
    with pytest.raises(InputError, match="lacks P"):
        run.select_quantities(["B"]).having(["p_par"])
    assert "J" not in replace(run, units=Units("arbitrary"))[0]


def test_stored_quantity_takes_precedence_and_mhd_pressure_is_isotropic(run):
    B = run[0]["B"]
    snapshot = make_run((1, 1), (True, True), "mhd", B=B, J=2 * B, p=B[0])[0]
    assert_array_equal(snapshot["J"], 2 * B)
    assert_array_equal([snapshot["p_par"], snapshot["p_perp"]], [B[0], B[0]])


def test_derived_quantities_are_stored_on_request_and_rescale_consistently(run, tmp_path):
    names = ["p_par", "p_perp", "J", "Az"]
    write_store(run, tmp_path / "inputs.h5")
    write_store(run.select_quantities(names), tmp_path / "derived.h5")
    inputs, derived = (open_run(tmp_path / x, unit_density=4) for x in ("inputs.h5", "derived.h5"))
    assert (set(inputs.quantities), set(derived.quantities)) == ({"B", "P"}, set(names))
    for name in names:
        assert_allclose(derived[0][name], inputs[0][name], atol=1e-12)


def test_curl_matches_particle_current_of_osiris_reference(reference):
    electrons = open_run(reference / "osiris-electron-ion")
    electron, ion = electrons[8], electrons.open_species("ions")[8]
    current = (ion["n"] * ion["v"] - electron["n"] * electron["v"])[2]
    assert np.linalg.norm(electron["J"][2] - current) < 0.12 * np.linalg.norm(current)
    assert_allclose(
        [electron["p_par"].mean(), ion["p_perp"].mean()], [0.0264352, 0.0151771], rtol=1e-4
    )
