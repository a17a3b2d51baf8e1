import pickle
import shutil

import h5py
import numpy as np
import pytest
import xarray
from numpy.testing import assert_allclose, assert_array_equal
from scipy.io import savemat

from closures import InputError, open_run

T, X, Y = np.arange(4) / 2, np.arange(6) / 3, np.arange(6) / 5
U = np.random.default_rng(0).random((3, 4, 6, 6))
"""[trajectory, t, x, y], with x and y of equal length so that only labels tell them apart."""


def write_hdf5(path, datasets, attributes=None):
    with h5py.File(path, "w") as file:
        file.update(datasets)
        for name, values in (attributes or {}).items():
            (file[name] if name in file else file.create_group(name)).attrs.update(values)
    return path


def read_trajectories(run, name):
    return [[snapshot[name] for snapshot in entry] for entry in run.open_trajectories()]


def make_cell(*elements):
    cell = np.empty((1, len(elements)), object)
    for index, element in enumerate(elements):
        cell[0, index] = element
    return cell


@pytest.mark.parametrize("order", ["ntxy", "ytxn", "tnyx"])
def test_axes_option_states_trajectory_axis(tmp_path, order):
    u, V = (
        np.einsum(f"ntxy->{order}", U),
        np.einsum(f"xy->{'xy' if 'xy' in order else 'yx'}", U[0, 0]),
    )
    np.savez_compressed(tmp_path / "a.npz", t=T, x=X, y=Y, u=u, V=V)
    run = open_run(tmp_path / "a.npz", axes=order)
    assert_array_equal(read_trajectories(run, "u"), U)
    assert_array_equal(read_trajectories(run, "V")[2][3], U[0, 0])
    assert len({entry.identity for entry in run.open_trajectories()}) == 3


def test_trajectories_option_selects_from_named_dimension():
    dataset = xarray.Dataset({"u": (("sample", "t", "x", "y"), U)}, {"t": T, "x": X, "y": Y})
    run = pickle.loads(pickle.dumps(open_run(dataset, trajectories=[2, 0])))
    assert_array_equal(read_trajectories(run, "u"), U[[2, 0]])
    assert run.open_trajectories()[0].source.endswith("(trajectory 2)")
    with pytest.raises(InputError, match="trajectories 0 to 2"):
        open_run(dataset, trajectories=[3])


def test_default_number_of_trajectories_is_limited(tmp_path):
    np.savez(tmp_path / "a.npz", t=T, x=X, u=np.ones((40, 4, 6)))
    with pytest.raises(InputError, match="n in it stands for trajectories"):
        open_run(tmp_path / "a.npz")
    with pytest.warns(UserWarning, match="40 trajectories, and the first 32"):
        assert len(open_run(tmp_path / "a.npz", axes="ntx").trajectories) == 32


def test_convert_requires_one_trajectory(cli):
    np.savez("a.npz", t=T, x=X, y=Y, u=U)
    command = ("convert", "a.npz", "out=a.h5", "data.axes=[n,t,x,y]")
    assert "data.trajectories=[0]" in cli(*command)[1]
    assert cli(*command, "data.trajectories=[1]")[0] == 0
    assert_array_equal(read_trajectories(open_run("a.h5"), "u"), U[1:2])


@pytest.mark.parametrize("options", [{}, {"names": {"u": "tensor", "t": "t-coordinate"}}])
def test_pdebench_tensor_layout(tmp_path, options):
    lines = {"t-coordinate": np.arange(5) / 2, "x-coordinate": X, "y-coordinate": Y}
    run = open_run(write_hdf5(tmp_path / "a.hdf5", lines | {"tensor": U}), **options)
    assert_array_equal(read_trajectories(run, "u"), U)
    assert_array_equal(run.times, T)


def test_pdebench_group_layout(tmp_path):
    datasets = {}
    for index, u in enumerate(U):
        group = {"data": np.stack([u, -u], -1), "grid/t": T, "grid/x": X, "grid/y": Y}
        datasets |= {f"{index:04}/{name}": values for name, values in group.items()}
    run = open_run(write_hdf5(tmp_path / "a.h5", datasets))
    assert_array_equal([read_trajectories(run, name) for name in "uv"], [U, -U])


def test_well_layout(tmp_path):
    datasets = {
        **{f"dimensions/{name}": line for name, line in {"time": T, "x": X, "y": Y}.items()},
        "scalars/viscosity": np.ones(3),
        "t0_fields/c": U,
        "t0_fields/speed": U[:, 0],
        "t0_fields/depth": U[0, 0, :1],
        "t1_fields/flow": np.stack([U, 2 * U], -1),
    }
    attributes = {
        "dimensions": {"spatial_dims": ["x", "y"]},
        "t0_fields/speed": {"time_varying": False},
        "t0_fields/depth": {"time_varying": False, "sample_varying": False},
        "boundary_conditions/first": {"associated_dims": ["x"], "bc_type": "WALL"},
        "boundary_conditions/second": {"associated_dims": "y", "bc_type": "PERIODIC"},
    }
    run = open_run(write_hdf5(tmp_path / "a.hdf5", datasets, attributes))
    assert (run.periodic, run.metadata["static"]) == ((False, True), ["depth", "speed"])
    assert_array_equal([read_trajectories(run, x) for x in ("c", "flow_y")], [U, 2 * U])
    assert_array_equal(read_trajectories(run, "speed")[1][2], U[1, 0])
    assert_array_equal(run[1]["depth"], np.tile(U[0, 0, 0], (6, 1)))
    write_hdf5(tmp_path / "b.hdf5", datasets, attributes | {"/": {"grid_type": "spherical"}})
    with pytest.raises(InputError, match="grid_type spherical"):
        open_run(tmp_path / "b.hdf5")


@pytest.mark.parametrize("version", ["5", "7.3"])
def test_wsindy_cells(tmp_path, version):
    path, cells = (
        tmp_path / "a.mat",
        {"U_exact": list(U[:2].transpose(0, 2, 3, 1)), "xs": [X, Y, T]},
    )
    if version == "5":
        savemat(path, {name: make_cell(*elements) for name, elements in cells.items()})
    else:
        with h5py.File(path, "w") as file:
            for name, elements in cells.items():
                references = file.create_dataset(name, (len(elements), 1), h5py.ref_dtype)
                references.attrs["MATLAB_class"] = np.bytes_("cell")
                for index, element in enumerate(elements):
                    item = file.create_dataset(
                        f"#refs#/{name}{index}", data=np.atleast_2d(element).T
                    )
                    item.attrs["MATLAB_class"], references[index, 0] = np.bytes_("double"), item.ref
    run = open_run(path)
    assert_allclose(run.spacing, [1 / 3, 1 / 5])
    assert_array_equal([run[2]["u"], run[2]["v"]], U[:2, 2])


def test_matlab_structure_and_single_cell(tmp_path):
    content = {"result": {"t": T, "x": X, "c": make_cell(U[0, ..., 0])}, "title": make_cell("text")}
    savemat(tmp_path / "a.mat", content)
    run = open_run(tmp_path / "a.mat")
    assert (run.quantities, run.metadata["unread"]) == (("c",), ["title"])
    assert_array_equal(run[1]["c"], U[0, 1, :, 0])


@pytest.mark.parametrize(
    ("stored", "attributes", "expected"),
    [
        (np.float32([1, 9.96921e36]), {}, [1, np.nan]),
        (np.int16([4, -32767]), {"scale_factor": 0.5}, [2, np.nan]),
        (np.int16([-32767, 7]), {"_FillValue": np.int16(7)}, [-32767, np.nan]),
        (np.int8([-56, -1]), {"_Unsigned": "true", "_FillValue": np.int8(-1)}, [200, np.nan]),
        (np.float32([-9.9, 8]), {"missing_value": [8, -9.9]}, [np.nan, np.nan]),
        (np.float32([3, 4]), {"valid_range": [0, 3], "add_offset": 1}, [4, np.nan]),
    ],
)
def test_netcdf_conventions(tmp_path, stored, attributes, expected):
    datasets = {"t": T, "x": [0, 1], "u": np.tile(stored, (4, 1))}
    path = write_hdf5(tmp_path / "a.nc", datasets, {"u": attributes, "/": {"_NCProperties": "2"}})
    assert_array_equal(open_run(path)[1]["u"], expected)


def test_unwritten_snapshots_are_nan_and_written_zeros_are_zero(tmp_path):
    path = write_hdf5(tmp_path / "a.h5", {"t": T, "x": X})
    with h5py.File(path, "r+") as file:
        file.create_dataset("u", (4, 6), float, chunks=(1, 6))[:2] = [[0], [1]]
        layout = h5py.VirtualLayout((4, 6), float)
        layout[:1] = h5py.VirtualSource(file["u"])[:1]
        layout[1:2] = h5py.VirtualSource("a.h5", "absent", (1, 6))
        file.create_virtual_dataset("w", layout)
    run = open_run(path)
    assert_array_equal([snapshot["u"][0] for snapshot in run], [0, 1, np.nan, np.nan])
    assert_array_equal([snapshot["w"][0] for snapshot in run], [0, np.nan, np.nan, np.nan])


def test_external_link_is_followed_but_never_into_a_neighbouring_run(tmp_path, monkeypatch):
    first, second = tmp_path / "first", tmp_path / "second"
    first.mkdir()
    write_hdf5(first / "fields.h5", {"u": U[0, ..., 0]})
    links = {"u": h5py.ExternalLink("fields.h5", "u"), "loop": h5py.SoftLink("/")}
    run = open_run(write_hdf5(first / "run.h5", {"t": T, "x": X} | links))
    assert_array_equal(run[1]["u"], U[0, 1, :, 0])
    assert run.source_files == (first / "run.h5", first / "fields.h5")
    second.mkdir()
    monkeypatch.chdir(first)
    with pytest.raises(InputError, match=r"takes u from fields\.h5, which is missing"):
        open_run(shutil.copy(first / "run.h5", second))


def test_plain_array_reader_cases(reference):
    cases = reference / "reader-cases"
    filled = cases / "netcdf_fill/default_fill.nc"
    with xarray.open_dataset(filled, engine="h5netcdf") as dataset:
        for run in (open_run(filled), open_run(dataset)):
            assert_array_equal([snapshot["u"][0] for snapshot in run], [1, 1, 1, 1, np.nan])
    assert_allclose(open_run(cases / "netcdf_fill/unsigned.nc")[0]["u"], 2.0)
    assert_allclose(open_run(cases / "hdf5_external_link/run.h5")[4]["u"], 1.0)


@pytest.mark.parametrize(
    ("name", "quantities", "shape", "count"),
    [
        ("static_coefficient/run.npz", ("u", "v", "V"), (128,), 1),
        ("repeated_end_point/run.npz", ("u",), (128,), 1),
        ("trajectory_axis/pdebench.hdf5", ("u",), (64,), 3),
        ("trajectory_axis/well.hdf5", ("c",), (28, 24), 3),
        ("cell_array/run.mat", ("u",), (128,), 1),
    ],
)
def test_discovery_cases_are_read(reference, name, quantities, shape, count):
    run = open_run(
        reference / "discovery-cases" / name, periodic=None if "well" in name else [True]
    )
    assert (run.quantities, run.grid.shape, all(run.periodic)) == (quantities, shape, True)
    assert len(run.open_trajectories()) == count
