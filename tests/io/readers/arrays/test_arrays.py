import fcntl
import gc

import h5py
import numpy as np
import pytest
import xarray
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import constants
from scipy.io import savemat

from closures import InputError, open_run, write_store
from closures.io.run import THIRD_MOMENT_COMPONENTS, Grid, Species, Units

COORDINATES = {"t": np.array([0, 0.5, 1.5, 2]), "x": np.linspace(-1, 1, 5), "y": np.arange(6) / 4}
U = np.random.default_rng(0).random((4, 5, 6))
V = np.random.default_rng(1).random((4, 3, 5, 6))


def save_hdf5(path, arrays):
    with h5py.File(path, "w") as file:
        for name, values in arrays.items():
            file[f"group/{name}"] = values


def save_matlab_73(path, arrays):
    with h5py.File(path, "w", userblock_size=512) as file:
        for name, values in arrays.items():
            file[name] = np.atleast_2d(values).T
            file[name].attrs["MATLAB_class"] = np.bytes_("double")


SAVERS = {
    "plain.npz": lambda path, arrays: np.savez(path, **arrays),
    "packed.npz": lambda path, arrays: np.savez_compressed(path, **arrays),
    "old.mat": savemat,
    "new.mat": save_matlab_73,
    "run.h5": save_hdf5,
}


@pytest.fixture
def save_npz(tmp_path):
    def save(**arrays):
        path = tmp_path / "my run, é.npz"
        np.savez(path, **{name: x for name, x in (COORDINATES | arrays).items() if x is not None})
        return path

    return save


@given(name=st.sampled_from(list(SAVERS)), order=st.permutations("tixy"), pass_axes=st.booleans())
def test_every_container_and_axis_order_reads_the_same(tmp_path_factory, name, order, pass_axes):
    path = tmp_path_factory.mktemp("arrays") / name
    scalar = np.einsum(f"txy->{''.join(order).replace('i', '')}", U)
    SAVERS[name](path, COORDINATES | {"u": scalar, "v": np.einsum(f"tixy->{''.join(order)}", V)})
    run = open_run(path, axes=order if pass_axes else None)
    assert run.grid == Grid((5, 6), (0.5, 0.25), (-1, 0), (False, False))
    assert (run.units, run.times.tolist()) == (Units("arbitrary"), [0, 0.5, 1.5, 2])
    assert_array_equal([snapshot["u"] for snapshot in run], U)
    assert_array_equal([snapshot["v"] for snapshot in run], V)


def test_ambiguous_axis_order_requires_axes_option(save_npz):
    path = save_npz(y=COORDINATES["x"], u=U[..., :5])
    with pytest.raises(InputError, match=r"u has the shape.*\[t,x,y\] or \[t,y,x\].*data\.axes"):
        open_run(path)
    assert_array_equal(open_run(path, axes=["t", "y", "x"])[1]["u"], U[1, :, :5].T)
    with pytest.raises(InputError, match=r"does not fit the axes"):
        open_run(path, axes="xyt", names={"u": "u"})


@pytest.mark.parametrize("through_file", [False, True])
def test_dimension_names_determine_axis_order(tmp_path, through_file):
    dataset = xarray.Dataset(
        {
            "u": (("y", "time", "x"), U[..., :5].transpose(2, 0, 1).copy()),
            "w": ("other", np.ones(4)),
        },
        {"time": COORDINATES["t"], "x": COORDINATES["x"], "y": COORDINATES["x"]},
    )
    dataset["u"][0, 1, 0] = np.nan
    if through_file:
        packed = {"dtype": "i2", "scale_factor": 1e-4, "add_offset": 0.5, "_FillValue": -9999}
        dataset.to_netcdf(tmp_path / "run.nc", engine="h5netcdf", encoding={"u": packed})
    run = open_run(tmp_path / "run.nc" if through_file else dataset)
    assert_allclose(run[2]["u"], U[2, :, :5], atol=1e-4)
    assert np.isnan(run[1]["u"][0, 0])
    assert run.metadata["unread"] == ["w"]


def test_spacing_replaces_coordinates(save_npz):
    path = save_npz(t=None, x=None, y=None, u=U)
    with pytest.raises(InputError, match=r"no coordinates for t.*u \[4, 5, 6\].*data\.spacing\.t"):
        open_run(path)
    spacing = {"t": 2, "x": 0.1, "y": 0.2}
    with pytest.raises(InputError, match=r"data\.axes"):
        open_run(path, spacing=spacing)
    run = open_run(path, spacing=spacing, axes="ytx", periodic=[True, False])
    assert run.grid == Grid((6, 4), (0.1, 0.2), (0, 0), (True, False))
    assert (run.times[3], run[3]["u"][5, 1]) == (6, U[1, 3, 5])


def test_plasma_names_require_units_and_all_components(save_npz):
    path = save_npz(dens=U, p=U, vx=U, vy=2 * U, b1=U, b2=2 * U, b3=3 * U)
    names = {"rho": "dens", "B": "b%"}
    with pytest.raises(InputError, match=r"does not state its units.*data\.units"):
        open_run(path, names=names)
    with pytest.raises(InputError, match=r"no vz.*data\.names\.vz=0"):
        open_run(path, names=names, units="mhd")
    run = open_run(path, names=names | {"vz": 0}, units="mhd", gamma=2)
    assert (run.quantities, run.metadata["gamma"]) == (("rho", "v", "p", "B"), 2)
    assert_array_equal(run[1]["v"], [U[1], 2 * U[1], 0 * U[1]])
    si = open_run(path, names=names | {"vz": 0}, units="si")
    assert_allclose(si[1]["B"][2] ** 2 / 2, (3 * U[1]) ** 2 / (2 * constants.mu_0))


def test_si_plasma_in_x_z_plane_is_converted_and_rotated(save_npz):
    n0, one = 1e18, np.ones_like(U)
    wp = np.sqrt(n0 * constants.e**2 / (constants.epsilon_0 * constants.m_e))
    pairs = {"xx": 11, "yy": 22, "zz": 33, "xy": 12, "xz": 13, "yz": 23}
    path = save_npz(
        t=COORDINATES["t"] / wp,
        x=COORDINATES["x"] * constants.c / wp,
        y=None,
        z=COORDINATES["y"] * constants.c / wp,
        n=n0 * one,
        B=V * constants.m_e * wp / constants.e,
        **{f"P{k}": x * one * n0 * constants.m_e * constants.c**2 for k, x in pairs.items()},
    )
    run = open_run(path, units="si", species="positrons")
    assert (run.units, run.species) == (Units("plasma", n0), Species("positrons", 1, 1))
    assert_allclose([*run.spacing, *run.times], [0.5, 0.25, *COORDINATES["t"]])
    assert_allclose(run[1]["B"], [V[1, 0], V[1, 2], -V[1, 1]])
    assert_allclose(run[1]["P"][..., 0, 0], [[11, 13, -12], [13, 33, -23], [-12, -23, 22]])


def test_axes_option_frees_other_coordinate_names(save_npz):
    run = open_run(save_npz(y=U[..., 0]), axes=["t", "x"])
    assert_array_equal(run[1]["y"], U[1, :, 0])


def test_descending_coordinates_and_singleton_axes(save_npz):
    run = open_run(
        save_npz(x=COORDINATES["x"][::-1], z=np.array([0.0]), u=U[..., None].astype(">f4"))
    )
    assert run.grid.origin == (-1, 0)
    assert_array_equal(run[2]["u"], U[2, ::-1].astype("f4"), strict=True)


def test_repeated_time_keeps_later_snapshot(save_npz):
    with pytest.warns(UserWarning, match="repeats 1 of its times"):
        run = open_run(save_npz(t=np.array([0, 1, 1, 2]), step=np.array([0, 7, 7, 8]), u=U))
    assert (run.steps.tolist(), run.windows()) == ([0, 7, 8], [range(1, 3)])
    assert_array_equal(run[1]["u"], U[2])


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"t": np.array([0, 2, 1, 3])}, "times do not rise after snapshot 1"),
        ({"x": np.arange(5) ** 2}, "coordinates of x are not evenly spaced"),
        ({"x": np.ones((5, 6))}, r"x has the shape \[5, 6\]"),
        ({"t": np.array([0, 1, 2, np.nan])}, r"t\[3\] is missing"),
        ({"u": U[1:]}, "No array fits"),
    ],
)
def test_invalid_arrays_are_rejected(save_npz, arrays, message):
    with pytest.raises(InputError, match=message):
        open_run(save_npz(**{"u": U} | arrays))[0]["u"]


class FailOnUnpickle:
    def __reduce__(self):
        return pytest.fail, ("The file was unpickled.",)


def test_pickled_objects_are_never_loaded(save_npz):
    path = save_npz(u=U, settings=np.array([FailOnUnpickle()]))
    assert open_run(path).metadata["unread"] == ["settings"]
    with pytest.raises(InputError, match="settings is not an array of numbers"):
        open_run(path, names={"u": "settings"})


@pytest.mark.parametrize("name", SAVERS)
def test_truncated_file_is_named_in_error(tmp_path, name):
    path = tmp_path / name
    SAVERS[name](path, COORDINATES | {"u": U})
    path.write_bytes(path.read_bytes()[:-300])
    with pytest.raises(InputError, match=name):
        open_run(path)[3]["u"]


def test_pysindy_examples_are_read(reference):
    run = open_run(reference / "pysindy-pde/burgers.mat", names={"u": "usol"})
    assert (len(run), run.times[-1], run.spacing) == (101, 10, (0.0625,))
    assert_allclose(run[0]["u"], np.exp(-((run.grid.get_coordinates(0) + 2) ** 2)), atol=1e-12)
    masses = [snapshot["usol"].sum() for snapshot in open_run(reference / "pysindy-pde/kdv.mat")]
    assert_allclose(masses, [masses[0]] * 201, rtol=1e-5)


def test_letter_case_matters_only_in_single_letters(tmp_path):
    vectors = {f"{stem}{x}": V[:, i] for stem in ("b", "V") for i, x in enumerate("xyz")}
    lines = {"Time": COORDINATES["t"], "X": COORDINATES["x"], "Y": COORDINATES["y"]}
    np.savez(tmp_path / "a.npz", RHO=U, P=U, **vectors, **lines)
    run = open_run(tmp_path / "a.npz", units="mhd")
    assert (run.quantities, run.metadata["unread"]) == (("rho", "v", "B"), ["P"])
    assert_array_equal(run.times, COORDINATES["t"])
    assert_array_equal(run[2]["B"], V[2])


@pytest.mark.parametrize("open_run_first", [True, False])
@pytest.mark.parametrize("name", ["plain.h5", "store.h5"])
def test_file_can_be_open_in_h5py_concurrently(tmp_path, name, open_run_first):
    save_hdf5(tmp_path / "plain.h5", COORDINATES | {"u": U})
    write_store(open_run(tmp_path / "plain.h5"), tmp_path / "store.h5")
    gc.collect()
    run = open_run(tmp_path / name) if open_run_first else None
    with h5py.File(tmp_path / name) as file:
        assert len(file)
        run = run or open_run(tmp_path / name)
    assert_array_equal(run[1]["u"], U[1])


def test_open_run_holds_no_file_lock(tmp_path):
    path = tmp_path / "a.h5"
    save_hdf5(path, COORDINATES | {"u": U})
    run = open_run(path)
    with path.open("r+b") as writer:
        fcntl.flock(writer, fcntl.LOCK_EX | fcntl.LOCK_NB)
        assert_array_equal(run[1]["u"], U[1])
        del run
        gc.collect()
        assert_array_equal(open_run(path)[2]["u"], U[2])


def test_names_that_are_no_identifiers_are_converted(save_npz):
    run = open_run(save_npz(**{"n-e": U, "2 T": 2 * U, "θ": 3 * U}))
    assert run.quantities == ("n_e", "_2_T", "θ")
    assert_array_equal(run[1]["n_e"], U[1])


def test_array_that_is_not_read_draws_a_warning(save_npz):
    with pytest.warns(UserWarning, match=r"n-e \[4, 5, 6\], w \[2, 5, 6\] are not read"):
        run = open_run(save_npz(**{"n_e": U, "n-e": U, "w": U[:2]}))
    assert run.metadata["unread"] == ["n-e", "w"]


def test_coefficient_without_time_axis_is_static(save_npz):
    mesh = np.meshgrid(COORDINATES["x"], COORDINATES["y"])[0]
    path = save_npz(u=U, V=U[0].T, X=mesh, profile=U[0, 0], force=U[:, 0, 0])
    run = open_run(path)
    assert (run.quantities, run.metadata["static"]) == (("u", "V"), ["V"])
    assert_array_equal([snapshot["V"] for snapshot in run], [U[0]] * 4)
    run = open_run(path, names={"u": "u", "a": "profile", "f": "force"})
    assert_array_equal(run[2]["a"] * run[2]["f"], np.tile(U[0, 0], (5, 1)) * U[2, 0, 0])
    assert run.metadata["caveats"][0] == "profile is taken as uniform along x."
    with pytest.raises(InputError, match="does not fit the axes"):
        open_run(path, names={"V": "V"})


def test_possible_time_series_is_not_taken_for_a_coefficient(save_npz):
    path = save_npz(x=np.arange(4), y=None, u=U[:, :4, 0], energy=np.ones(4))
    with pytest.warns(UserWarning, match=r"energy \[4\]"):
        assert open_run(path, axes="tx").quantities == ("u",)


@pytest.mark.parametrize("name", ["plain.npz", "old.mat", "run.h5"])
def test_complex_field_becomes_two_real_ones(tmp_path, name):
    """The first snapshot is real, as is usual for a wave function."""
    psi = U * np.exp(1j * COORDINATES["t"])[:, None, None]
    SAVERS[name](tmp_path / name, COORDINATES | {"psi": psi, "w": U + 1e-9j})
    run = open_run(tmp_path / name)
    assert run.quantities == ("psi_re", "psi_im", "w")
    assert_array_equal(run[2]["psi_re"] + 1j * run[2]["psi_im"], psi[2])
    assert_array_equal(run[2]["w"], U[2], strict=True)
    with pytest.raises(InputError, match="psi is complex"):
        open_run(tmp_path / name, names={"rho": "psi"}, units="mhd")[2]["rho"]


@pytest.mark.parametrize("stacked", [False, True])
def test_heat_flux_and_third_moment_are_converted_from_si_and_rotated(save_npz, stacked):
    n0, ones = 1e18, np.ones_like(U)
    unit = n0 * constants.m_e * constants.c**3
    third = {name: (k + 1) * unit * ones for k, name in enumerate(THIRD_MOMENT_COMPONENTS)}
    arrays = {"q": unit * V, "Q": np.stack(list(third.values()), -1)}
    if not stacked:
        arrays = {f"q{x}": unit * V[:, k] for k, x in enumerate("xyz")}
        arrays |= {f"Q{name}": values for name, values in third.items()}
    run = open_run(save_npz(y=None, z=COORDINATES["y"], n=n0 * ones, **arrays), units="si")
    assert_allclose(run[1]["q"], [V[1, 0], V[1, 2], -V[1, 1]])
    assert_allclose(run[1]["Q"][:, 0, 0], [1, 3, -2, 6, -5, 4, 10, -9, 8, -7])
    assert run.metadata["file_units"]["n"] == n0


@pytest.mark.parametrize("names", [["q"], ["q1", "q2", "q3"], ["Qx", "Qy", "Qz"], ["qx", "qy"]])
def test_other_uses_of_the_letter_q_are_not_taken_for_heat_flux(save_npz, names):
    run = open_run(save_npz(n=U, **dict.fromkeys(names, U)), units="plasma")
    assert (run.quantities, run.metadata["unread"]) == (("n",), names)


@given(
    seed=st.integers(0, 10**6),
    repeated=st.booleans(),
    is_even=st.booleans(),
    offset=st.sampled_from([0, 0.5]),
    noise=st.sampled_from([0, 1e-4]),
)
def test_only_a_repeated_end_point_is_dropped(seed, repeated, is_even, offset, noise):
    """An even field on cell centres (offset 0.5) has equal ends that are no repetition."""
    random, t = np.random.default_rng(seed), np.linspace(0, 1, 20)[:, None]
    x = (np.arange(48 + repeated) + offset) * 2 * np.pi / 48
    phases = random.uniform(0, 6, 3) * (not is_even)
    u = sum(np.exp(-k * t) * np.cos((k + 1) * x + phases[k]) for k in range(3))
    u += random.normal(0, noise, u.shape)
    dataset = xarray.Dataset({"u": (("t", "x"), u)}, {"t": t[:, 0], "x": x})
    run = open_run(dataset, periodic=[True])
    assert_allclose(run.grid.shape[0] * run.spacing[0], 2 * np.pi)
    assert_array_equal(run[3]["u"], u[3, :48])
    assert open_run(dataset).grid.shape == (len(x),)


def test_repeated_end_point_is_found_along_each_axis_of_rough_data(save_npz):
    run = open_run(save_npz(v=V[..., [0, 1, 2, 3, 4, 0]]), periodic=[True, True])
    assert_array_equal(run[1]["v"], V[1, ..., :5])


@pytest.mark.parametrize("name", SAVERS)
def test_modifying_a_snapshot_does_not_change_the_run(tmp_path, name):
    SAVERS[name](tmp_path / name, COORDINATES | {"u": U, "w": U.T, "V": U[0]})
    run = open_run(tmp_path / name)
    for values in run[0].values():
        values[...] = 0
    assert_array_equal(list(run[0].values()), [U[0]] * 3)
