"""The electron-ion reference run, against values computed from its files without the reader."""

# ruff: noqa: E501

from functools import cache

import numpy as np
import pytest
from numpy.testing import assert_allclose

from closures import open_run
from closures.io.run import Species
from closures.physics.pressure import compute_gyrotropic_pressures
from closures.physics.reconnection import compute_reconnected_fraction

CELL = (24, 16)


@cache
def open_species(reference, species, **options):
    return open_run(reference / "osiris-electron-ion", species=species, **options)


def test_grid_and_species_match_the_deck(reference):
    run = open_species(reference, "ions")
    assert (len(run), run.grid.shape, run.spacing) == (29, (64, 64), (1, 1))
    assert run.all_species == (Species("ions", 1, 25), Species("electrons", -1, 1))
    assert run.metadata["caveats"] == []


@pytest.mark.parametrize(
    ("dump", "time", "mean_b3", "b1", "e3"),
    [
        (0, 0, 0.224815, 0.262972, 0),
        (3, 150, 0.224815, 0.245772, -0.00700956),
        (8, 400, 0.224815, 0.0908187, -0.0025967),
        (16, 800, 0.224815, 0.064092, 0.00439786),
        (28, 1400, 0.224815, 0.0549739, -0.00449962),
    ],
)
def test_fields_match_the_files(reference, dump, time, mean_b3, b1, e3):
    snapshot = open_species(reference, "electrons", staggering="none")[dump]
    found = [snapshot.time, snapshot["B"][2].mean(), snapshot["B"][0][CELL], snapshot["E"][2][CELL]]
    assert_allclose(found, [time, mean_b3, b1, e3], rtol=1e-5)


# The means of charge, T11, T33 and ene, then charge, j3, T12 and q1 in CELL.
@pytest.mark.parametrize(
    "row",
    [
        ("electrons", 0, -1, 0.0120967, 0.0121185, 0.0258503, -1, -0.357757, -0.000140565, 0.0160183),
        ("electrons", 3, -1, 0.0136564, 0.0156275, 0.0277683, -0.655367, -0.216635, -0.00265713, 0.00550018),
        ("electrons", 8, -1, 0.0159039, 0.0184663, 0.0314071, -1.07281, -0.0735273, 0.00330056, 0.00320449),
        ("electrons", 16, -1, 0.0169996, 0.0200918, 0.0346399, -1.03707, -0.0745892, 0.000573077, -0.000502614),
        ("electrons", 28, -1, 0.0187554, 0.0218171, 0.0383055, -1.07535, -0.0164683, 0.000214442, -0.00101647),
        ("ions", 0, 1, 0.000495228, 0.000494783, 0.0189994, 1, -0.0140924, -2.31819e-05, -0.000196332),
        ("ions", 3, 1, 0.000507476, 0.000525454, 0.0205752, 0.723552, -0.0163346, 3.12453e-05, -0.000318389),
        ("ions", 8, 1, 0.000596142, 0.000607959, 0.0276099, 1.0423, -0.0246616, 0.000130068, 0.000856221),
        ("ions", 16, 1, 0.000696216, 0.000734468, 0.0324031, 1.01821, -0.0109501, -1.26962e-05, -0.000639693),
        ("ions", 28, 1, 0.000802709, 0.000862539, 0.0400303, 1.08995, -0.0207903, -0.000189848, -0.00399602),
    ],
    ids=lambda row: f"{row[0]}-{row[1]}",
)  # fmt: skip
def test_moments_match_the_files(reference, row):
    species, dump, *expected = row
    snapshot = open_species(reference, species)[dump]
    # Mapping a report to the slot n returns it as it was dumped.
    T11, T33, ene, T12 = (
        open_run(snapshot.run.path, species=species, names={"n": name})[dump]["n"]
        for name in ("T11", "T33", "ene", "T12")
    )
    charge = snapshot.run.species.charge * snapshot["n"]
    means = [values.mean() for values in (charge, T11, T33, ene)]
    cells = [values[CELL] for values in (charge, charge * snapshot["v"][2], T12, snapshot["q1"])]
    assert_allclose([*means, *cells], expected, rtol=1e-5)


# The means of n, p_par and p_perp, the largest n, the means of p_par and p_perp from m n T and
# unshifted B, the rms of |q|, and q_x in CELL.
@pytest.mark.parametrize(
    "row",
    [
        ("electrons", 0, 1, 0.0120787, 0.0119899, 1, 0.0121065, 0.012062, 0.000722568, -0.00160242),
        ("electrons", 150, 1, 0.0177764, 0.0121368, 1.69625, 0.0180889, 0.0122279, 0.0016843, -0.00411197),
        ("electrons", 400, 1, 0.0264352, 0.0139133, 2.23893, 0.026518, 0.0139623, 0.00281855, 0.000694247),
        ("electrons", 800, 1, 0.029701, 0.0162732, 2.44598, 0.0297493, 0.0163108, 0.00256761, 4.62291e-05),
        ("electrons", 1400, 1, 0.0333827, 0.0184951, 2.15326, 0.0334188, 0.0185211, 0.00214266, 9.93707e-05),
        ("ions", 0, 1, 0.0123766, 0.0123793, 1, 0.0123763, 0.0123796, 2.40668e-05, 1.77083e-06),
        ("ions", 150, 1, 0.0132127, 0.0127381, 1.70112, 0.0132178, 0.0127347, 5.76018e-05, 8.12868e-05),
        ("ions", 400, 1, 0.0173617, 0.0151771, 2.23253, 0.0173613, 0.0151874, 0.000239071, -1.72599e-05),
        ("ions", 800, 1, 0.0226312, 0.0187204, 2.40433, 0.022644, 0.0187187, 0.000531279, 2.44662e-05),
        ("ions", 1400, 1, 0.0280613, 0.0218598, 2.15648, 0.028081, 0.0218569, 0.00062646, 0.000240438),
    ],
    ids=lambda row: f"{row[0]}-{row[1]}",
)  # fmt: skip
def test_pressure_and_heat_flux_match_reference_values(reference, row):
    species, time, *expected = row
    run = open_species(reference, species)
    snapshot = run[time // 50]
    n, q = snapshot["n"], snapshot["q"]
    plain = open_run(run.path, species=species, names={"P": "T%%"}, staggering="none")[time // 50]
    pressures = compute_gyrotropic_pressures(snapshot["P"], snapshot["B"])
    rest_pressures = compute_gyrotropic_pressures(run.species.mass * n * plain["P"], plain["B"])
    found = [n.mean(), *map(np.mean, pressures), n.max(), *map(np.mean, rest_pressures)]
    assert_allclose([*found, np.sqrt(np.mean(q * q) * 3), q[0][CELL]], expected, rtol=1e-5)


def test_reconnected_fraction_matches_reference_values(reference):
    run = open_species(reference, "electrons")
    times = [100, 200, 300, 400, 500, 600, 800, 1000, 1200, 1400]
    found = [
        compute_reconnected_fraction(run[t // 50]["B"], run[0]["B"], run.spacing) for t in times
    ]
    assert_allclose(found, [0.03, 0.12, 0.21, 0.3, 0.36, 0.41, 0.5, 0.55, 0.63, 0.7], atol=0.006)


@pytest.mark.parametrize("species", ["electrons", "ions"])
def test_initial_noise_matches_reference_value(reference, species):
    p_par = open_species(reference, species)[0]["p_par"]
    assert p_par.std() / p_par.mean() == pytest.approx(0.045, abs=0.002)
