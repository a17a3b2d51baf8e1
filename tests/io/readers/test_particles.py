"""Moments from OSIRIS RAW dumps, which fraction their deposit with openPMD."""

import h5py
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.spatial.transform import Rotation

from closures import InputError, open_run
from closures.physics.moments import MOMENTS
from tests.osiris_files import DT, PAIRS, OsirisFiles

DECK = 'particles {{ interpolation = "{}" }} species {{ name = "electrons", rqm = -1 }} {}'
E, B = np.array([0.1, -0.2, 0.05]), np.array([0.3, 0.5, -0.4])


def make_lattice(files, per_cell=8):
    """Evenly spaced particles, and the charge of each for a density of one."""
    lines = [
        (np.arange(count * per_cell) + 0.5) * length / (count * per_cell) - length / 2
        for count, length in zip(files.cells, files.box, strict=True)
    ]
    return np.reshape(np.meshgrid(*lines), (len(lines), -1)), -(float(per_cell) ** -len(lines))


def write_fields(files, electric, magnetic, **location):
    for i in range(3):
        files.write("FLD", f"e{i + 1}", electric[i], **location)
        files.write("FLD", f"b{i + 1}", magnetic[i], **location)


def push_boris(u, electric, magnetic):
    """One step of electrons, with the magnetic force as a rotation."""
    u = (u - DT / 2 * electric).T
    half_angle = DT / 2 * magnetic.T / np.sqrt(1 + np.sum(u * u, axis=1, keepdims=True))
    return Rotation.from_quat(np.c_[half_angle, np.ones(len(u))]).apply(u).T - DT / 2 * electric


def write_two_beams(root, deck="", shape="quadratic", fraction=1, **layout):
    """Density 2, half of it at u = (0.75, 0, 0) and half at rest."""
    files = OsirisFiles(root, **layout)
    positions, charge = make_lattice(files)
    momenta = np.zeros((3, 2 * positions.shape[1]))
    momenta[0, ::2] = 0.75
    files.write_raw(positions.repeat(2, axis=1), momenta, charge * fraction)
    if deck is not None:
        (root / "os-stdin").write_text(DECK.format(shape, deck))
    return files


@pytest.mark.parametrize("periodic", [True, False])
@pytest.mark.parametrize(("shape", "offset"), [("linear", 0.0), ("quadratic", 0.5)])
def test_a_uniform_plasma_is_uniform_up_to_the_edges(tmp_path, shape, offset, periodic):
    files = write_two_beams(tmp_path, shape=shape, offset=offset, periodic=periodic)
    run = open_run(tmp_path)
    assert set(run.quantities) == {*MOMENTS, "v", "P", "q"}
    assert_allclose(run.grid.origin, [x[0, 0] for x in files.get_positions()])
    expected = {"n": 2, "n_gamma": 2.25, "n_vx_px_px": 0.6 * 0.75**2, "n_py": 0}
    for name, value in expected.items():
        assert_allclose(run[0][name], np.full((6, 10), value), rtol=4e-3)
    assert_allclose(run[0]["v"][0], 0.3, rtol=1e-6)
    assert_allclose(run[0]["P"][0, 0], 2 * 0.3 * 0.375, rtol=4e-3)
    assert run.metadata["time_offsets"]["P"] == -0.5
    assert "half a step early" in run.metadata["caveats"][0]


@pytest.mark.parametrize(("name", "ratio"), [("electrons", -1), ("ions", 25)])
def test_heat_flux_of_particles_and_grids_equals_its_definition(tmp_path, name, ratio):
    u = np.random.default_rng(0).exponential([[0.5], [0.2], [0.3]], (3, 5)) - 0.1
    gamma = np.sqrt(1 + np.sum(u * u, axis=0))
    v, mass = u / gamma, abs(ratio)
    V = v.mean(axis=1)
    G = 1 / np.sqrt(1 - V @ V)
    expected = mass / G * np.mean((G * (gamma - V @ u) - 1) * (v - np.c_[V]), axis=1)

    files = OsirisFiles(tmp_path, (4,), (2.0,))
    (tmp_path / "os-stdin").write_text(f'species {{ name = "{name}", rqm = {ratio} }}')
    positions, charge = make_lattice(files)
    files.write_raw(positions.repeat(5, 1), np.tile(u, positions.size), charge / 5, species=name)
    boosted = u + np.c_[V] * G * (G / (G + 1) * (V @ u) - gamma)
    T = G * np.mean(boosted[:, None] * boosted / gamma, axis=-1)
    densities = {"charge": np.sign(ratio), "ene": mass * np.mean(gamma - 1)}
    for i in range(3):
        densities[f"j{i + 1}"] = np.sign(ratio) * V[i]
        densities[f"q{i + 1}"] = mass * np.mean((gamma - 1) * v[i])
    for report, value in densities.items():
        files.write("DENSITY", report, value, species=name)
    for pair, indices in PAIRS.items():
        files.write("UDIST", f"T{pair}", T[indices], species=name)
    for series in ("grids", "particles"):
        assert_allclose(open_run(tmp_path, series=series)[0]["q"][:, 1], expected, rtol=2e-5)


@pytest.mark.parametrize("setting", ["free_stream = .true.", "push_start_time = 5"])
def test_momenta_that_osiris_does_not_push_are_not_centred(tmp_path, setting):
    write_fields(write_two_beams(tmp_path), E, B)
    (tmp_path / "os-stdin").write_text(f'species {{ name = "electrons", rqm = -1, {setting} }}')
    run = open_run(tmp_path)
    assert_allclose(run[0]["n_px"], 0.75, rtol=1e-6)
    assert run.metadata["source_terms"] == [setting.split()[0]]


@pytest.mark.parametrize("origin", [0.0, 0.25])
def test_positions_relative_to_the_box_are_converted(tmp_path, origin):
    """`origin` is the edge of the box or, as in OSIRIS itself, the centre of its first cell."""
    files = OsirisFiles(tmp_path)
    positions, charge = make_lattice(files)
    charges = charge * (1 + 0.2 * np.sin(2 * np.pi * positions[0] / 3))
    (tmp_path / "os-stdin").write_text(DECK.format("quadratic", ""))
    files.write_raw(positions, np.zeros((3, charges.size)), charges)
    expected = open_run(tmp_path)[0]["n"]
    files.write_raw(positions + np.c_[[1.5 - origin, 0]], np.zeros((3, charges.size)), charges)
    relative = "diag_species { raw_if_pos_ref_box(1:2) = .true., .false. }"
    (tmp_path / "os-stdin").write_text(DECK.format("quadratic", relative))
    assert_allclose(open_run(tmp_path)[0]["n"], expected, rtol=1e-6)


def test_particles_follow_a_moving_window(tmp_path):
    files = OsirisFiles(tmp_path, periodic=False)
    files.attributes = {"MOVE C": [1, 0]}
    (tmp_path / "os-stdin").write_text(DECK.format("quadratic", ""))
    for number in range(2):
        files.write_raw(np.c_[[0.25 + 10 * number, 0.5]], np.zeros((3, 1)), -1.0, number)
    with pytest.raises(InputError, match=r"if_move.*raw_if_pos_ref_box"):
        open_run(tmp_path)
    for number in range(2):
        files.displacement = [10 * number, 0]
        write_fields(files, 0 * E, 0 * B, number=number)
    run = open_run(tmp_path)
    assert run[1]["n"][3, 5] == pytest.approx(0.75**2)


def test_particle_dumps_get_the_checks_of_grid_dumps(tmp_path):
    files, particle = write_two_beams(tmp_path), (np.zeros((2, 1)), np.zeros((3, 1)), -1.0)
    OsirisFiles(tmp_path, box=(6.0, 10.0)).write_raw(*particle, number=1)
    files.write_raw(*particle, number=2)
    with pytest.raises(InputError, match=r"000001\.h5 and .* different grids"):
        open_run(tmp_path)[1]["n"]
    files.write_raw(*particle, number=4)
    with pytest.warns(UserWarning, match=r"RAW.electrons lacks 1 of its dumps"):
        open_run(tmp_path)
    files.write_raw(*particle, number=4, step=0)
    with pytest.raises(InputError, match=r"000004\.h5 is at t = 0.*repeated"):
        open_run(tmp_path)


def test_deposit_preserves_particle_position(tmp_path):
    files = OsirisFiles(tmp_path, (4, 5, 6), (2.0, 5.0, 12.0))
    files.write_raw(np.c_[[0.1, -0.3, 1.4]], np.zeros((3, 1)), -1.0)
    (tmp_path / "os-stdin").write_text(DECK.format("quadratic", ""))
    n = open_run(tmp_path)[0]["n"]
    assert_allclose([np.sum(n * x) for x in (1, *files.get_positions())], [1, 0.1, -0.3, 1.4], 1e-5)


def test_momenta_are_centred_in_time(tmp_path):
    files = OsirisFiles(tmp_path, periodic=False)
    position, early = np.c_[[0.3, -1.2]], np.c_[[0.4, -0.3, 0.8]]
    fields = [[lambda x, y, f=f: f * (1 + x / 3 - y / 5) for f in field] for field in (E, B)]
    write_fields(files, *fields)
    files.write_raw(position, early, -1.0)
    (tmp_path / "os-stdin").write_text(DECK.format("quadratic", ""))
    late = push_boris(early, *(np.array([f(*position) for f in field]) for field in fields))
    run = open_run(tmp_path)
    found = [run[0][name].sum() for name in ("n_px", "n_py", "n_pz", "n_px_pz")]
    both = np.hstack([early, late])
    assert_allclose(found, [*both.mean(axis=1), np.mean(both[0] * both[2])], rtol=1e-5)
    assert (run.metadata["time_offsets"]["n_px"], run.metadata["caveats"]) == (0, [])


def test_consecutive_steps_obey_the_momentum_equation(tmp_path):
    files = OsirisFiles(tmp_path, (4, 32), (4.0, 8.0))
    (tmp_path / "os-stdin").write_text(DECK.format("quadratic", ""))
    x, charge = make_lattice(files)
    u = np.c_[[0.1, 0.2, -0.1]] * np.sin(2 * np.pi * x[1] / 8 + np.c_[[0, 1, 2]])
    for step in range(3):
        write_fields(files, E, B, number=step, step=step)
        files.write_raw(x, u, charge, number=step, step=step)
        u = push_boris(u, np.c_[E], np.c_[B])
        x = x + DT * u[:2] / np.sqrt(1 + np.sum(u * u, axis=0))
        x = (x + np.c_[files.box] / 2) % np.c_[files.box] - np.c_[files.box] / 2
    run = open_run(tmp_path)
    assert run.windows() == [range(3)]

    def mean(name):
        return (run[0][name] + 2 * run[1][name] + run[2][name])[0] / 4

    change = (run[2]["n_px"] - run[0]["n_px"])[0] / (2 * DT)
    flux = np.fft.irfft(np.fft.rfft(mean("n_vx_py")) * 2j * np.pi * np.fft.rfftfreq(32, 0.25))
    force = -(mean("n") * E[0] + mean("n_vy") * B[2] - mean("n_vz") * B[1])
    assert abs(change + flux - force).max() < 0.01 * abs(change).max()


def test_grid_moments_take_precedence_over_particles(tmp_path):
    files = write_two_beams(tmp_path).write_plasma(0).write_plasma(1)
    main = open_run(tmp_path)
    assert (main.other_series, main[0]["v"][0, 0, 0]) == (("particles",), np.float32(0.1))
    assert open_run(tmp_path, series="particles").times.tolist() == [0]
    for path in (files.root / "MS/UDIST").rglob("*.h5"):
        path.unlink()
    completed = open_run(tmp_path)
    assert (completed.having(["P"]).tolist(), completed.having(["v"]).tolist()) == ([0], [0, 1])
    assert "P" not in open_run(tmp_path, series="grids").quantities


def test_particles_are_averaged_like_the_fields(tmp_path):
    files = write_two_beams(tmp_path)
    write_fields(files, 0 * E, 0 * B, average=2)
    snapshot = open_run(tmp_path)[0]
    assert_allclose(snapshot["n"], np.full((3, 5), 2), rtol=1e-6)
    assert_allclose(snapshot["v"][0], 0.3, rtol=1e-6)
    write_fields(files, 0 * E, 0 * B)
    write_fields(files, 0 * E, 0 * B, average=2, number=1)
    assert open_run(tmp_path, series="particles").grid.shape == (6, 10)


@pytest.mark.parametrize("stated", ["raw_fraction = 0.25", "RAW_FRACTION=2.5d-1,\r\n"])
def test_a_random_fraction_is_scaled_up(tmp_path, stated):
    write_two_beams(tmp_path, f"diag_species {{ {stated} }}", fraction=0.25)
    run = open_run(tmp_path)
    assert_allclose(run[0]["n"], 2, rtol=1e-6)
    assert "Only 0.25 of the particles" in run.metadata["caveats"][-1]


def test_unknown_fraction_requires_option(tmp_path):
    files = write_two_beams(tmp_path, deck=None, fraction=0.25)
    with pytest.warns(UserWarning, match=r"every particle.*data\.fraction"):
        open_run(tmp_path)
    files.write("DENSITY", "charge", -2.0)
    with pytest.raises(InputError, match=r"RAW-electrons-000000\.h5 holds 0\.25.*data\.fraction"):
        open_run(tmp_path)[0]["P"]
    assert_allclose(open_run(tmp_path, fraction=0.25)[0]["n_px"], 0.75, rtol=1e-6)


@pytest.mark.parametrize("selection", ["raw_gamma_limit = 1.5", 'raw_math_expr = "p1 > 0"'])
def test_particle_selection_is_rejected(tmp_path, selection):
    files = write_two_beams(tmp_path, f"diag_species {{ {selection} }}")
    with pytest.raises(InputError, match=selection.split()[0]):
        open_run(tmp_path)
    files.write("DENSITY", "charge", -2.0)
    with pytest.warns(UserWarning, match="particles are left out"):
        assert open_run(tmp_path).quantities == ("n",)


def test_empty_dump_gives_zeros_and_nan_is_rejected(tmp_path):
    files = write_two_beams(tmp_path)
    files.write_raw(np.zeros((2, 0)), np.zeros((3, 0)), -1.0, number=1)
    files.write_raw(np.full((2, 1), np.nan), np.zeros((3, 1)), -1.0, number=2)
    run = open_run(tmp_path)
    assert not any(values.any() for values in run[1].values())
    with pytest.raises(InputError, match=r"000002\.h5 has particles with NaN"):
        run[2]["n"]


def test_grid_above_cell_limit_is_rejected(tmp_path):
    OsirisFiles(tmp_path, (5000, 5000)).write_raw(np.zeros((2, 1)), np.zeros((3, 1)), -1.0)
    with pytest.raises(InputError, match="at most 16,777,216"):
        open_run(tmp_path)


def test_the_deposit_reproduces_the_grids_of_osiris(reference, tmp_path):
    source = reference / "osiris-small-1d"
    grids = open_run(source)[2]
    # Without the fields the momenta stay half a step early, as in the grid reports.
    (tmp_path / "MS").mkdir()
    for name in ("MS/RAW", "os-stdin"):
        (tmp_path / name).symlink_to(source / name)
    early = open_run(tmp_path)[1]
    with h5py.File(source / "MS/DENSITY/electrons/ene/ene-electrons-000002.h5") as file:
        assert_allclose(early["n_gamma"] - early["n"], file["ene"][:], atol=2e-6)
    assert_allclose(early["n"], grids["n"], atol=2e-5)
    assert_allclose(early["v"], grids["v"], atol=2e-5)
    centred = open_run(source, series="particles")[1]
    assert centred.time == 10
    assert 1e-4 < abs(centred["v"] - grids["v"]).max() < 0.02
