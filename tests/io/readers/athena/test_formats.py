"""Each format gives back the fields that were written."""

import h5py
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from closures import open_run
from closures.errors import InputError
from tests.io.readers.athena.writers import GAMMA, LOWER, UPPER, Writer, compute_expected

pytestmark = pytest.mark.filterwarnings("error")
every_format = pytest.mark.parametrize("suffix", ["athdf", "vtk", "tab"])


def assert_fields_equal(snapshot, fields, tolerance=1e-4):
    assert list(snapshot) == list(fields)
    for name, values in fields.items():
        np.testing.assert_allclose(snapshot[name], values, atol=tolerance, err_msg=name)


@every_format
@given(
    axes=st.lists(st.tuples(st.integers(1, 2), st.integers(4, 6)), min_size=1, max_size=3),
    ghosts=st.sampled_from([0, 2, 3]),
    conserved=st.booleans(),
)
def test_any_mesh_round_trips(tmp_path_factory, suffix, axes, ghosts, conserved):
    shape = tuple(count * size for count, size in axes)
    block = (*(size for _, size in axes), 1, 1)[:3]
    ghosts *= len(axes) < 3 or suffix != "tab"  # keeps the tables short
    writer = Writer(tmp_path_factory.mktemp("run"), (*shape, 1, 1)[:3], block, ghosts, conserved)
    writer.write_athinput()
    run = open_run(writer.write_series(suffix, times=[0.13]))
    spacing = (UPPER - LOWER)[: len(shape)] / shape
    assert run.grid.shape == shape
    assert run.periodic == (True, False, True)[: len(shape)]
    assert run.spacing == pytest.approx(spacing, rel=1e-4)
    assert run.grid.origin == pytest.approx(LOWER[: len(shape)] + spacing / 2, abs=1e-4)
    assert_fields_equal(run[0], compute_expected(shape, 0.13))


@every_format
def test_open_run_gives_times_steps_and_gamma(tmp_path, suffix):
    writer = Writer(tmp_path / "a run, café [2]")
    writer.write_athinput()
    run = open_run(writer.write_series(suffix))
    assert run.times.tolist() == [0.0, 0.11, 0.2]
    assert run.steps.tolist() == [0, 11, 20]
    assert (run.metadata["gamma"], run.units.system) == (GAMMA, "mhd")


@pytest.mark.parametrize(("dtype", "tolerance"), [("f4", 5e-6), ("f8", 1e-14)])
def test_precision_is_kept(tmp_path, dtype, tolerance):
    directory = Writer(tmp_path, dtype=dtype, conserved=True).write_series("athdf")
    snapshot = open_run(directory, gamma=GAMMA, periodic=[True, True])[1]
    assert {values.dtype for values in snapshot.values()} == {np.dtype(dtype)}
    assert_fields_equal(snapshot, compute_expected((12, 8), 0.11), tolerance)


@every_format
@pytest.mark.parametrize("ghosts", [0, 2])
def test_adaptive_mesh_is_resampled_to_the_finest_level(tmp_path, suffix, ghosts):
    writer = Writer(tmp_path, ghosts=ghosts)
    writer.write_athinput()
    writer.write_dump(suffix, 0, 0.0)
    writer.write_dump(suffix, 1, 0.1, refined=[(1, 0, 0)])
    writer.write_dump(suffix, 2, 0.2, refined=[(0, 0, 0), (1, 0, 0), (0, 1, 0), (1, 1, 0)])
    run = open_run(tmp_path)
    for snapshot, finer in zip(run, [np.s_[:0], np.s_[12:, :8], np.s_[:]], strict=True):
        rho = np.kron(compute_expected((12, 8), snapshot.time)["rho"], np.ones((2, 2)))
        rho[finer] = compute_expected((24, 16), snapshot.time)["rho"][finer]
        np.testing.assert_allclose(snapshot["rho"], rho, atol=1e-5)


@every_format
@pytest.mark.parametrize("conserved", [False, True])
def test_a_build_without_fields_has_zero_field(tmp_path, suffix, conserved):
    directory = Writer(tmp_path, omit=("Bcc",), conserved=conserved).write_series(suffix)
    run = open_run(directory, gamma=GAMMA, periodic=[True, True])
    assert_fields_equal(run[0], compute_expected((12, 8), 0.0) | {"B": np.zeros((3, 12, 8))})


def test_missing_pressure_has_a_hint(tmp_path):
    run = open_run(Writer(tmp_path, omit=("press",)).write_series("athdf"), periodic=[True, True])
    with pytest.raises(InputError, match=r"lacks p.*adiabatic"):
        run.having(["rho", "p"])


def test_further_variables_keep_their_names(tmp_path):
    with h5py.File(Writer(tmp_path).write_dump("athdf", 0, 0.0), "r+") as file:
        file["extra"] = 2 * file["prim"][:1]
        file.attrs["DatasetNames"] = np.array(["prim", "B", "extra"], "S21")
        file.attrs["VariableNames"] = np.array([*file.attrs["VariableNames"], b"r0"], "S21")
    snapshot = open_run(tmp_path, periodic=[True, True])[0]
    np.testing.assert_array_equal(snapshot["r0"], 2 * snapshot["rho"])


@every_format
def test_stretched_grids_are_refused(tmp_path, suffix):
    with pytest.raises(InputError, match="uneven width"):
        open_run(Writer(tmp_path, stretch=1.2).write_series(suffix))


@pytest.mark.parametrize(
    ("attribute", "value", "message"),
    [
        ("Coordinates", np.bytes_("cylindrical"), "cylindrical"),
        ("MeshBlockSize", [6, 1, 1], "slice"),
        ("RootGridSize", [12, 12, 1], "do not fill"),
        ("MaxLevel", 14, "limit"),
        ("RootGridX2", None, "RootGridX2"),
    ],
)
def test_unusable_hdf5_is_refused(tmp_path, attribute, value, message):
    with h5py.File(Writer(tmp_path).write_dump("athdf", 0, 0.0), "r+") as file:
        del file.attrs[attribute]
        if value is not None:
            file.attrs[attribute] = value
    with pytest.raises(InputError, match=rf"00000\.athdf.*{message}"):
        open_run(tmp_path)


def test_values_scaled_to_integers_are_refused(tmp_path):
    with h5py.File(Writer(tmp_path).write_dump("athdf", 0, 0.0), "r+") as file:
        file["prim"] = file.pop("prim")[()].astype("u1")
    with pytest.raises(InputError, match="integers"):
        open_run(tmp_path)


@pytest.mark.parametrize("suffix", ["vtk", "tab"])
def test_slice_is_detected_from_the_input_file(tmp_path, suffix):
    Writer(tmp_path, root=(12, 8, 4)).write_athinput()
    with pytest.raises(InputError, match="slice"):
        open_run(Writer(tmp_path).write_series(suffix))


def test_ghost_zones_of_a_single_table_require_the_input_file(tmp_path):
    with pytest.raises(InputError, match="ghost zones of unknown depth"):
        open_run(Writer(tmp_path, block=(12, 8, 1), ghosts=2).write_series("tab"))


@pytest.mark.parametrize(
    "resave",
    [
        lambda text: text.replace("\n", "\r\n"),
        lambda text: "\ufeff" + text.replace("\n", "\n\n"),
        lambda text: text.replace("  ", "\t").rstrip(),
    ],
)
def test_resaved_tables_read_the_same(tmp_path, resave):
    for path in list(Writer(tmp_path).write_series("tab").iterdir()):
        path.write_bytes(resave(path.read_text()).encode())
    assert_fields_equal(
        open_run(tmp_path, periodic=[True, True])[2], compute_expected((12, 8), 0.2)
    )
