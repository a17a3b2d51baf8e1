"""The settings of iPIC3D and ECsim are applied, or refused by name."""

import h5py
import numpy as np
import pytest

from closures import open_run
from closures.errors import InputError
from tests.io.readers.ipic3d.writers import FREQUENCY, Writer
from tests.io.readers.raw_moments.particles import assert_snapshot_equals

pytestmark = pytest.mark.filterwarnings("error")


def open_with_deck(directory, text, edit=lambda arrays: arrays, **options):
    Writer(directory, **options).write(edit)
    (directory / "run.inp").write_text(f"nxc = 6 # cells\nqom = -64 1 -64\n{text}\n")
    return open_run(directory)


def add_external_fields(arrays):
    return arrays | {"Bz_ext": np.full_like(arrays["Bz"], 0.5), "Ex_ext": arrays["Ex"]}


def test_dumped_external_fields_are_added(tmp_path):
    writer = Writer(tmp_path)
    run, expected = open_run(writer.write(add_external_fields)), writer.compute_expected(0)
    expected["B"][2] += 0.5 * FREQUENCY
    expected["E"][0] *= 2
    assert_snapshot_equals(run[0], expected)
    assert run.metadata["external_fields"] == ["Ex_ext", "Bz_ext"]


def test_total_field_replaces_the_plasma_field(tmp_path):
    def add_total(arrays):
        return arrays | {f"Bt{axis}": 3 * arrays[f"B{axis}"] for axis in "xyz"}

    run = open_with_deck(tmp_path, "B0z_ext = 1", add_total)
    assert_snapshot_equals(run[0], {"B": 3 * Writer(tmp_path).compute_expected(0)["B"]})


@pytest.mark.parametrize(
    ("setting", "quantity", "cause"),
    [
        ("B0z_ext = 1e-2", "B", "B0z_ext"),
        ("E0x_ext = -0.1", "E", "E0x_ext"),
        ("Case = Dipole", "B", "Dipole"),
        ("Relativistic = true", "P", "Relativistic = true"),
        ("Case = GEMRelativity", "q", "GEMRelativity"),
    ],
)
def test_quantity_that_a_setting_makes_unknown_is_absent(tmp_path, setting, quantity, cause):
    run = open_with_deck(tmp_path, setting)
    with pytest.raises(InputError, match=cause):
        run.having([quantity])
    assert "v" in run.quantities


def test_disabled_settings_change_nothing(tmp_path):
    run = open_with_deck(
        tmp_path, "B0z_ext = 0.0\nRelativistic = false\nLambdaDamping = no\nc = 1.0"
    )
    assert run.quantities == ("n", "v", "P", "q", "E", "B")
    assert run.metadata["caveats"] == []


def test_relativistic_energy_flux_is_recognised_without_a_deck(tmp_path):
    run = open_run(Writer(tmp_path).write(lambda x: x | {"EFx_0": 1.1 * x["Jx_0"] / -64}))
    with pytest.raises(InputError, match="relativistic"):
        run.having(["P"])


def test_gravity_is_a_source_term_and_no_electric_field(tmp_path):
    run = open_with_deck(tmp_path, "Gravity = 1", add_external_fields)
    assert run.metadata["source_terms"] == ["Gravity"]
    assert_snapshot_equals(run[0], {"E": Writer(tmp_path).compute_expected(0)["E"]})


@pytest.mark.parametrize("setting", ["cylindrical = 1", "c = 10"])
def test_unsupported_settings_are_refused_by_name(tmp_path, setting):
    with pytest.raises(InputError, match=f"sets {setting.split()[0]}"):
        open_with_deck(tmp_path, setting)


@pytest.mark.parametrize("setting", ["PERIODICY = 0", "PERIODICY = 1\nPERIODICY_P = 0"])
def test_deck_states_the_boundaries(tmp_path, setting):
    assert open_with_deck(tmp_path, setting).periodic == (True, False)


def test_only_the_deck_that_names_the_directory_is_taken_from_its_parent(tmp_path):
    directory = Writer(tmp_path / "data").write()
    (tmp_path / "other.inp").write_text("SaveDirName = data2\ncylindrical = 1\n")
    (tmp_path / "own.inp").write_text("SaveDirName = ./data  # output\nPERIODICX = 0\n")
    run = open_run(directory)
    assert run.periodic == (False, True)
    assert [file.name for file in run.source_files if file.suffix == ".inp"] == ["own.inp"]


def test_deck_of_another_grid_is_ignored_or_rejected(tmp_path):
    with pytest.warns(UserWarning, match="its nyc is not that of the run"):
        assert "P" in open_with_deck(tmp_path, "nyc = 8\nRelativistic = 1").quantities
    with pytest.raises(InputError, match="disagree on nyc"):
        open_run(tmp_path, deck=str(tmp_path / "run.inp"))


def test_hdf5_settings_have_priority_over_the_rounded_summary(tmp_path):
    with h5py.File(Writer(tmp_path, "shdf5").write() / "settings.hdf", "w") as file:
        file["collective/Lx"], file["topology/periodicY"] = [3.0000012], [0]
    run = open_run(tmp_path)
    assert (run.spacing[0], run.periodic) == (pytest.approx(4.0000016, 1e-12), (True, False))


@pytest.mark.parametrize(
    "change",
    [str.upper, lambda x: "\ufeff" + x, lambda x: x.replace("\n", "\r\n\r\n"), str.rstrip],
)
def test_summary_reads_equally_as_editors_save_it(tmp_path, change):
    path = Writer(tmp_path).write() / "SimulationData.txt"
    expected = open_run(tmp_path)
    path.write_bytes(change(path.read_text()).encode())
    run = open_run(tmp_path)
    assert (run.grid, run.all_species) == (expected.grid, expected.all_species)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("= 0.25", "= 0,25", "dt = 0,25 is not valid"),
        ("QOM = 1", "QOM = 0", "non-zero"),
        ("(x)  = 6", "(x)  = 12", "7 x 5 x 2 samples"),
        ("y-Length", "", "does not state ly"),
    ],
)
def test_invalid_summary_is_rejected(tmp_path, old, new, message):
    path = Writer(tmp_path).write() / "SimulationData.txt"
    path.write_text(path.read_text().replace(old, new))
    with pytest.raises(InputError, match=message):
        open_run(tmp_path)


def test_nonlocal_closure_trains_without_options(tmp_path, train):
    path = Writer(tmp_path / "ecsim", cells=(20, 16, 1), cycles=range(0, 9000, 1000)).write()
    assert (train("nonlocal", path=path, epochs=1) / "metrics.json").exists()
