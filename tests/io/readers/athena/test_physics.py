"""Settings that change the equations or the meaning of the variables."""

import h5py
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from closures import InputError, open_run
from closures.io.readers.athena import can_read
from closures.io.readers.athena.relativistic import recover_primitives
from tests.io.readers.athena.writers import GAMMA, Writer, compute_expected

pytestmark = pytest.mark.filterwarnings("error")
EXPECTED = compute_expected((12, 8), 0.0)


def write_run(directory, settings="", suffix="athdf", **layout):
    writer = Writer(directory, **layout)
    with writer.write_athinput().open("a") as file:
        file.write(settings)
    return writer.write_dump(suffix, 0, 0.0)


def rename_field(path, stem):
    with h5py.File(path, "r+") as file:
        file.attrs["VariableNames"] = np.char.replace(file.attrs["VariableNames"], b"Bcc", stem)
    return path


def compute_conserved(rho, p, v, B, gamma):
    """Return the time components of the mass current and of the stress-energy tensor."""
    lorentz = 1 / np.sqrt(1 - np.sum(v * v, axis=0))
    enthalpy = (rho + gamma / (gamma - 1) * p) * lorentz**2
    E = np.cross(B, v, axis=0)
    energy = enthalpy - p + np.sum(E * E + B * B, axis=0) / 2
    return rho * lorentz, energy, enthalpy * v + np.cross(E, B, axis=0)


@given(seed=st.integers(0, 2**32 - 1), gamma=st.sampled_from([4 / 3, 5 / 3, 2.0]))
def test_recover_primitives_inverts_the_stress_energy_tensor(seed, gamma):
    rng = np.random.default_rng(seed)
    rho, p, speed, strength = 10 ** rng.uniform(-2, 1, (4, 50))
    u, B = speed * rng.normal(size=(3, 50)), strength * rng.normal(size=(3, 50))
    v = u / np.sqrt(1 + np.sum(u * u, axis=0))
    found = recover_primitives(*compute_conserved(rho, p, v, B, gamma), B, gamma)
    assert_allclose(np.vstack(found), np.vstack([rho, p, v]), rtol=1e-6, atol=1e-9)


def test_relativistic_conserved_variables_are_converted(tmp_path):
    path = write_run(tmp_path, "<comment>\nconfigure = -b -s\n", conserved=True, dtype="f8")
    v = np.array([0.8, 0.1, -0.3])
    D, E, M = compute_conserved(2.0, 0.5, v, np.array([1.0, 2.0, 3.0]), GAMMA)
    with h5py.File(path, "r+") as file:
        file["cons"][:] = np.reshape([D, E, *M], (5, 1, 1, 1, 1))
        file["B"][:] = np.reshape([1, 2, 3], (3, 1, 1, 1, 1))
    run = open_run(tmp_path)
    assert_allclose([run[0]["rho"][1, 2], run[0]["p"][1, 2], *run[0]["v"][:, 1, 2]], [2, 0.5, *v])
    assert run.metadata["relativistic"]
    (tmp_path / "athinput").unlink()
    with pytest.raises(InputError, match=r"not Newtonian.*data\.relativistic"):
        open_run(tmp_path, gamma=GAMMA, periodic=[True, True])[0]["p"]


@pytest.mark.parametrize("setting", ["<comment>\nconfigure = -s\n", "<hydro>\ngamma_max = 50\n"])
def test_four_velocity_is_converted(tmp_path, setting):
    path, u = write_run(tmp_path, setting), EXPECTED["v"]
    assert_allclose(open_run(path)[0]["v"], u / np.sqrt(1 + np.sum(u * u, axis=0)), atol=1e-6)
    assert_allclose(open_run(path, relativistic=False)[0]["v"], u, atol=1e-6)
    with h5py.File(path, "r+") as file:
        file["prim"][2:] = np.reshape([0.75, 0, 0], (3, 1, 1, 1, 1))
    with pytest.raises(InputError, match=r"relativistic run.*21\.0.*data\.relativistic"):
        open_run(path)
    assert_allclose(open_run(path, relativistic=True)[0]["v"][0], 0.6, rtol=1e-6)


def test_old_name_of_the_field_is_read(tmp_path):
    snapshot = open_run(rename_field(write_run(tmp_path, conserved=True), b"cc-B"))[0]
    assert_allclose([*snapshot["B"], snapshot["p"]], [*EXPECTED["B"], EXPECTED["p"]], atol=1e-5)


def test_missing_field_beside_unknown_variables_is_not_zero(tmp_path):
    path = rename_field(write_run(tmp_path, conserved=True), b"H")
    assert not {"B", "p"} & set(open_run(path).quantities)
    with pytest.raises(InputError, match=r"lacks B.*H1.*data\.names\.B"):
        open_run(path).having(["B"])
    assert_allclose(open_run(path, names={"B": "H%"})[0]["p"], EXPECTED["p"], atol=1e-5)
    assert not open_run(path, names={"B": 0})[0]["B"].any()
    with pytest.raises(InputError, match=r"data\.names\.B.*no variable F1"):
        open_run(path, names={"B": "F"})


def test_missing_field_of_a_magnetic_build_is_not_zero(tmp_path):
    assert "B" not in open_run(write_run(tmp_path, "<comment>\nconfigure = -b", omit=("Bcc",)))[0]


def test_isothermal_pressure_comes_from_the_sound_speed(tmp_path):
    setting = "<hydro>\niso_sound_speed = 3\n"
    run = open_run(write_run(tmp_path, setting, omit=("press",)))
    assert_allclose(run[0]["p"], 9 * EXPECTED["rho"], rtol=1e-6)
    assert (run.metadata["sound_speed"], "gamma" in run.metadata) == (3, False)
    assert_allclose(open_run(write_run(tmp_path, setting))[0]["p"], EXPECTED["p"], rtol=1e-6)


def test_general_equation_of_state_has_no_gamma(tmp_path):
    setting = "<comment>\nconfigure = --eos=general/hydrogen\n"
    metadata = open_run(write_run(tmp_path, setting)).metadata
    assert (metadata["source_terms"], "gamma" in metadata) == (["--eos=general/hydrogen"], False)
    with pytest.raises(InputError, match=r"general equation of state \(--eos\)"):
        open_run(write_run(tmp_path, setting, conserved=True))


@pytest.mark.parametrize(("block", "shear"), [("output1", -3), ("output2", 0)])
def test_orbital_flow_is_restored(tmp_path, block, shear):
    settings = "<orbital_advection>\nOAorder = 2\nqshear = 1.5\nOmega0 = 2\n"
    run = open_run(write_run(tmp_path, f"{settings}<{block}>\norbital_system = true\n"))
    assert_allclose(
        run[0]["v"][1], EXPECTED["v"][1] + shear * np.c_[run.grid.get_coordinates(0)], atol=1e-6
    )
    assert run.metadata["source_terms"] == ["orbital_advection/Omega0"]


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ("nu_iso = 0.01\neta_ohm = 0.0\n", ["problem/nu_iso"]),
        ("<hydro>\ngrav_acc2 = -0.1\n<turbulence>\nturb_flag = 1\n", ["hydro/grav_acc2"]),
        ("<turbulence>\nturb_flag = 3\n", ["turbulence/turb_flag"]),
        ("<comment>\nconfigure = -sts --grav=fft -cr\n", ["--grav=fft", "-cr"]),
        ("<comment>\nconfigure = --prob=a-s -b -sts\n", None),
    ],
)
def test_source_terms_are_named(tmp_path, settings, expected):
    assert open_run(write_run(tmp_path, settings)).metadata.get("source_terms") == expected


def test_general_relativity_is_rejected(tmp_path):
    with pytest.raises(InputError, match="configured with -g"):
        open_run(write_run(tmp_path, "<comment>\nconfigure = -g -t\n", "vtk"))


def test_utf16_input_file_is_rejected(tmp_path):
    write_run(tmp_path)
    (tmp_path / "athinput").write_text((tmp_path / "athinput").read_text(), "utf-16")
    with pytest.raises(InputError, match=r"athinput.*UTF-16"):
        open_run(tmp_path)


def test_source_files_are_the_dumps_and_the_input_file(tmp_path):
    path = write_run(tmp_path / "run", suffix="tab")
    expected = set(path.parent.iterdir())
    for name in ("Run.hst", "athinput.log", "athinput.notes"):
        (path.parent / name).write_text("cycle=1 time=0.1")
    (tmp_path / "last.tab").symlink_to(path)
    for location in (path.parent, path, tmp_path / "last.tab"):
        assert set(open_run(location).source_files) == expected
    deck = (path.parent / "athinput").rename(tmp_path / "parameters")
    assert deck in open_run(path, deck=str(deck)).source_files


def test_athenak_files_are_not_claimed(tmp_path):
    with h5py.File(path := write_run(tmp_path), "r+") as file:
        file.attrs["Header"] = np.array(["<mhd>"], "S")
    assert not can_read(path)
    assert not can_read(tmp_path)


@pytest.mark.parametrize(("case", "speed"), [("cons", 0), ("prim", 0.8)])
def test_relativistic_shock_tube_matches_its_initial_state(reference, case, speed):
    run = open_run(reference / "reader-cases/athena_relativistic" / case)
    found = [*run[0]["p"][[0, -1]], *run[0]["rho"][[0, -1]], run[0]["v"][0, 0]]
    assert_allclose(found, [1, 0.1, 1, 0.125, speed], atol=1e-9)
    assert run[1]["p"].min() > 0


def test_old_file_has_its_field(reference):
    path = reference / "reader-cases/athena_old_names/sr_mhd_shock1_hlld.vtk"
    B = open_run(path, gamma=2, periodic=[False])[0]["B"]
    assert_allclose(B[:, [0, -1]].T, [[0.5, 1, 0], [0.5, -1, 0]], atol=1e-5)
    p = open_run(path, gamma=2, periodic=[False], relativistic=True)[0]["p"]
    assert_allclose(p[[0, -1]], [1, 0.1], rtol=1e-5)
