"""Values read straight from files that OSIRIS wrote."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from closures import InputError, open_run
from closures.physics.pressure import compute_gyrotropic_pressures


@pytest.mark.parametrize(
    ("dump", "time", "p_par", "p_perp", "max_density", "charge", "j3"),
    [
        (0, 0, 0.0120232, 0.0120027, 1, -0.999999, -0.206647),
        (10, 100, 0.0127786, 0.0120085, 1.44295, -1.07487, -0.204982),
        (25, 250, 0.0215573, 0.0134114, 2.79449, -1.48338, -0.165188),
        (50, 500, 0.0272604, 0.0155597, 2.03338, -0.696847, -0.0898575),
        (100, 1000, 0.0266017, 0.0168331, 1.9491, -0.476876, -0.00255004),
    ],
)
def test_reconnection_run_matches_reference_values(
    reference, dump, time, p_par, p_perp, max_density, charge, j3
):
    run = open_run(reference / "osiris-reconnection")
    snapshot = run[dump]
    assert (len(run), run.grid.shape) == (101, (60, 80))
    assert_allclose([*run.spacing, *run.grid.origin], [0.8, 0.8, -23.6, -31.6])
    means = [part.mean() for part in compute_gyrotropic_pressures(snapshot["P"], snapshot["B"])]
    assert_allclose(
        [snapshot.time, *means, snapshot["n"].max(), snapshot["B"][2].mean()],
        [time, p_par, p_perp, max_density, 0.224815],
        rtol=1e-5,
    )
    assert_allclose([snapshot["n"][30, 20], snapshot["v"][2, 30, 20]], [-charge, j3 / charge], 1e-5)


def test_staggering_none_returns_dumped_fields(reference):
    B = open_run(reference / "osiris-reconnection", staggering="none")[25]["B"]
    assert B[0, 30, 20] == pytest.approx(0.223344, rel=1e-5)


def test_1d_run_matches_reference_values(reference):
    run = open_run(reference / "osiris-small-1d")
    x = run.grid.get_coordinates(0)
    assert_allclose(x, -16 + 0.2 * np.arange(160), atol=1e-12)
    assert_allclose(run[0]["B"][2], 0.5 * (np.tanh(x + 8) - np.tanh(x - 8) - 1), atol=1e-6)
    assert_allclose([run[2]["n"][39], run[2]["v"][1, 39]], [0.887541, 0.169494 / 0.887541], 1e-5)
    assert (run[0]["n"].dtype, run.metadata["particle_shape"]) == (np.float64, 1)
    averaged = open_run(reference / "osiris-small-1d", averaged=True)
    assert_allclose(averaged.grid.get_coordinates(0), x.reshape(40, 4).mean(axis=1))
    assert_allclose(averaged[2]["n"], run[2]["n"].reshape(40, 4).mean(axis=1), rtol=1e-6)
    assert open_run(reference / "osiris-small-1d", species="positrons")[0][
        "n"
    ].mean() == pytest.approx(1)


def test_consecutive_steps_form_one_window(reference):
    run = open_run(reference / "osiris-small-2d-steps")
    assert run.steps.tolist() == list(range(40, 52))
    assert run.windows() == [range(12)]
    assert_allclose(run.spacing, [0.4, 0.5])
    found = [run[-1].time, run[-1]["n"][3, 5], run[-1]["q3"][3, 5], run[-1]["uth1"][3, 5]]
    assert_allclose(found, [6.375, 0.921227, 0.0114962, 0.113782], rtol=1e-5)


def test_3d_run_matches_reference_values(reference):
    run = open_run(reference / "osiris-small-3d")
    assert run[2]["P"].shape == (3, 3, 8, 20, 6)
    assert_allclose(
        [run[2]["n"][2, 4, 1], run[2]["v"][2, 2, 4, 1]], [0.884753, 0.174892 / 0.884753], 1e-5
    )
    y = run.grid.get_coordinates(1)
    assert_allclose(run[0]["B"][0, 2, :, 1], 0.5 * (np.tanh(y + 3) - np.tanh(y - 3) - 1), atol=1e-3)


@pytest.mark.parametrize(("case", "wave"), [("uniform", 0), ("part_reports", 1), ("function", 1)])
def test_external_field_is_included(reference, case, wave):
    run = open_run(reference / "reader-cases/osiris_external_field" / case)
    x = run.grid.get_coordinates(0)
    expected = [0.2 + 0 * x, 0 * x, -0.5 + wave * 0.1 * np.sin(np.pi * x / 4)]
    assert_allclose([snapshot["B"] for snapshot in run], [expected] * 2, atol=1e-6)


@pytest.mark.parametrize(
    ("case", "charge", "mass", "n"),
    [("q_real", 2, 100, 0.5), ("unnamed_species", -1, 1, 1), ("repeated_key", 1, 25, 1)],
)
def test_species_matches_the_deck(reference, case, charge, mass, n):
    run = open_run(reference / f"reader-cases/osiris_{case}")
    assert (run.species.charge, run.species.mass) == (charge, mass)
    assert_allclose(run[0]["n"], n, rtol=1e-6)


def test_utf16_deck_is_rejected(reference):
    with pytest.raises(InputError, match=r"os-stdin.*UTF-16"):
        open_run(reference / "reader-cases/osiris_utf16_deck")


def test_raw_positions_relative_to_the_box_give_the_density(reference):
    run = open_run(reference / "reader-cases/osiris_raw_ref_box", series="particles")
    assert_allclose(run[0]["n"][[4, 12]], [0.80288, 1.19712], rtol=1e-5)
