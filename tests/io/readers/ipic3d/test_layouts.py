"""Each layout of the iPIC3D family gives the central moments of the particles behind it."""

import pickle

import h5py
import numpy as np
import pytest

from closures import open_run
from closures.errors import InputError
from closures.io.run import Species
from tests.io.readers.ipic3d.writers import DT, FREQUENCY, LAYOUTS, Writer
from tests.io.readers.raw_moments.particles import assert_snapshot_equals

pytestmark = pytest.mark.filterwarnings("error")


def select(*prefixes):
    return lambda arrays: {k: x for k, x in arrays.items() if k.startswith(prefixes)}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("cells", [(6, 1, 1), (6, 4, 1), (6, 4, 3)])
def test_layouts_give_moments_and_fields_in_plasma_units(tmp_path, layout, cells):
    writer = Writer(tmp_path, layout, cells)
    ndim = sum(count > 1 for count in cells)
    run = open_run(writer.write(), periodic=[True] * ndim if layout == "vtk" else None)
    assert (run.grid.shape, run.periodic) == (cells[:ndim], (True,) * ndim)
    assert run.spacing == pytest.approx((4.0, 5.0, 8 / 3)[:ndim])
    assert run.times.tolist() == [0, 10 * DT * FREQUENCY]
    for index, opened in enumerate((run, run.open_species("ions"))):
        expected = writer.compute_expected(10, [index])
        if layout == "vtk":
            assert "q" not in opened.quantities
            del expected["q"]
        assert_snapshot_equals(opened[1], expected, 1e-5 if layout == "vtk" else 1e-10)


def test_populations_of_one_kind_are_centred_together(tmp_path):
    writer = Writer(tmp_path, ratios=(-64, 1, -64, 1))
    run = open_run(writer.write())
    assert run.all_species == (Species("electrons", -1, 1), Species("ions", 1, 64))
    assert run.other_species == ("ions",)
    assert_snapshot_equals(run[0], writer.compute_expected(0, [0, 2]))
    assert_snapshot_equals(run.open_species("ions")[0], writer.compute_expected(0, [1, 3]))
    assert_snapshot_equals(open_run(tmp_path, species=2)[0], writer.compute_expected(0, [2]))


def test_population_without_moments_leaves_its_kind_without_them(tmp_path):
    writer = Writer(tmp_path, ratios=(-64, 1, -64, 1))
    run = open_run(writer.write(lambda arrays: {k: x for k, x in arrays.items() if k != "Jy_2"}))
    assert run.quantities == ("n", "E", "B")


def test_electrons_need_not_be_the_first_species(tmp_path):
    writer = Writer(tmp_path, ratios=(1, 0.5, -64))
    run = open_run(writer.write())
    assert run.other_species == ("ions_0", "ions_1")
    assert_snapshot_equals(run[0], writer.compute_expected(0, [2]))


def test_stated_charge_changes_mass_and_density_only(tmp_path):
    writer = Writer(tmp_path)
    run, expected = (
        open_run(writer.write(), species="ions", charge=2),
        writer.compute_expected(0, [1]),
    )
    assert run.species == Species("ions", 2, 128)
    assert_snapshot_equals(run[0], expected | {"n": expected["n"] / 2})
    with pytest.raises(InputError, match="contradict qom"):
        open_run(tmp_path, species="ions", charge=2, mass=64)


def test_non_periodic_axes_keep_their_last_node(tmp_path):
    writer = Writer(tmp_path, periodic=False)
    run = open_run(writer.write())
    assert (run.grid.shape, run.periodic) == ((7, 5), (False, False))
    assert_snapshot_equals(run[1], writer.compute_expected(10))


def test_last_nodes_that_a_converter_zeroed_are_dropped(tmp_path):
    writer = Writer(tmp_path)
    writer.write(lambda arrays: {k: np.pad(x[:-1, :-1, :-1], (0, 1)) for k, x in arrays.items()})
    with pytest.warns(UserWarning, match="data.periodic"):
        assert_snapshot_equals(open_run(tmp_path)[0], writer.compute_expected(0))


def test_x_z_run_is_rotated_into_x_y(tmp_path):
    writer = Writer(tmp_path, cells=(6, 1, 4))
    run, expected = open_run(writer.write()), writer.compute_expected(0)
    rotation = np.array([[1, 0, 0], [0, 0, 1], [0, -1, 0]])
    rotated = {name: np.tensordot(rotation, expected[name], 1) for name in "vqEB"}
    rotated["P"] = np.einsum("ai,bj,ij...->ab...", rotation, rotation, expected["P"])
    assert run.metadata["frame"] == ["x", "z", "-y"]
    assert_snapshot_equals(run[0], rotated)


def test_cell_centred_parallel_dumps_start_half_a_cell_in(tmp_path):
    writer = Writer(tmp_path)
    writer.write_summary()
    with h5py.File(tmp_path / "GEM_00000.h5", "w") as file:
        file["Fields/Rho_0"] = writer.compute_arrays(0)["rho_0"][:-1, :-1, :-1]
    run = open_run(tmp_path, periodic=[True, True])
    assert run.grid.origin == (2.0, 2.5)
    assert_snapshot_equals(run[0], {"n": writer.compute_expected(0)["n"]})


def test_incomplete_pressure_tensor_gives_only_its_components(tmp_path):
    writer = Writer(tmp_path)
    run = open_run(writer.write(select("rho", "J", "Pxx", "Pyz", "Bx", "By")))
    assert set(run.quantities) == {"n", "v", "Pxx", "Pyz"}
    P = writer.compute_expected(0)["P"]
    assert_snapshot_equals(run[0], {"Pxx": P[0, 0], "Pyz": P[1, 2]})
    with pytest.raises(InputError, match="all six of Pxx"):
        run.having(["P"])


def test_quantities_that_begin_after_a_restart_are_absent_before(tmp_path):
    writer = Writer(tmp_path, cycles=(0, 10, 20))
    writer.write(select("rho", "B"))
    writer.write_dump(20, writer.compute_arrays(20))
    run = open_run(tmp_path)
    assert run.having(["P"]).tolist() == [2]
    for snapshot in run:
        assert_snapshot_equals(snapshot, {"n": writer.compute_expected(snapshot.step)["n"]})


@pytest.mark.parametrize("layout", ["h5hut", "npz"])
def test_truncated_last_dump_is_left_out(tmp_path, layout):
    last = sorted(Writer(tmp_path, layout).write().glob("*-Fields_*"))[-1]
    last.write_bytes(last.read_bytes()[:3000])
    with pytest.warns(UserWarning, match="last dump is left out"):
        assert len(open_run(tmp_path)) == 1


def test_missing_process_file_is_rejected(tmp_path):
    (Writer(tmp_path, "shdf5").write() / "proc3.hdf").unlink()
    with pytest.raises(InputError, match="do not fill the grid"):
        open_run(tmp_path)


def test_cycle_that_one_process_lacks_is_left_out(tmp_path):
    with h5py.File(Writer(tmp_path, "shdf5").write() / "proc2.hdf", "a") as file:
        del file["fields/Ex/cycle_10"]
    with pytest.warns(UserWarning, match="Cycle 10 is left out"):
        assert open_run(tmp_path).steps.tolist() == [0]


def test_pickles_are_never_loaded(tmp_path):
    Writer(tmp_path).write_summary()
    (tmp_path / "T-Fields_000000.h5.pkl").write_bytes(pickle.dumps({"Bx": [0.0]}))
    with pytest.raises(InputError, match="is a pickle"):
        open_run(tmp_path)
    np.savez(tmp_path / "T-Fields_000000.npz", Bx=np.array([{}]))
    with pytest.raises(InputError, match="Cannot read Bx"):
        open_run(tmp_path)


def test_path_of_a_dump_opens_only_its_own_run(tmp_path):
    Writer(tmp_path, name="a").write()
    Writer(tmp_path, name="b", cycles=(5,)).write()
    with pytest.raises(InputError, match="several runs"):
        open_run(tmp_path)
    run = open_run(tmp_path / "b-Fields_000005.h5")
    assert [file.name for file in run.source_files] == ["b-Fields_000005.h5", "SimulationData.txt"]
    assert open_run(tmp_path, series="a").steps.tolist() == [0, 10]


def test_other_hdf5_file_beside_the_dumps_is_no_dump(tmp_path):
    with h5py.File(Writer(tmp_path).write() / "mine_000010.h5", "w") as file:
        file.update(t=np.arange(3.0), x=np.arange(5.0), u=np.ones((3, 5)))
    assert open_run(tmp_path).format == "ipic3d"
    assert open_run(tmp_path / "mine_000010.h5", periodic=[False]).quantities == ("u",)


def test_real_ecsim_sample(reference):
    run = open_run(reference / "reader-cases/ecsim_real")
    assert (run.grid.shape, run.spacing, run.periodic) == ((49, 33), (0.625,) * 2, (False,) * 2)
    assert run.times.tolist() == [1250, 1500, 1750]
    last = run[-1]
    values = last["n"], last["v"][0], last["Pxx"], last["B"][0], last["E"][2]
    expected = [0.822208, -0.0141654, 0.0105654, -0.0789054, 0.00271519]
    assert [array[30, 10] for array in values] == pytest.approx(expected, rel=1e-5)
    assert "P" not in run.quantities
    ions = run.open_species("ions")[-1]
    current = (ions["n"] * ions["v"] - last["n"] * last["v"])[2].ravel()
    assert np.polyfit(current, last["J"][2].ravel(), 1)[0] == pytest.approx(1, abs=0.05)
