import shutil
import sys

import h5py
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from closures import InputError, open_run
from closures.io.readers.openpmd import can_read
from closures.io.run import Species, Units
from closures.physics.moments import MOMENTS
from tests.openpmd_files import BOX, CELLS, DT, KINDS, N0, C, OpenPMDFiles

openpmd_api = pytest.importorskip("openpmd_api")

LABELS = st.permutations("xyz").flatmap(lambda p: st.sampled_from([p[:1], p[:2], p]))


@pytest.fixture
def files(tmp_path):
    return OpenPMDFiles(tmp_path / "my run, é" / "diags" / "fields").write_plasma(0).write_plasma(8)


def test_open_run_gives_units_grid_and_times(files):
    run = open_run(files.directory)
    assert (run.units, run.species) == (Units("plasma", N0), Species("electrons", -1, 1))
    assert (run.grid.shape, run.periodic, run.steps.tolist()) == ((6, 8), (True, True), [0, 8])
    found = [*run.spacing, *run.grid.origin, *run.times, run.metadata["dt"]]
    assert_allclose(found, [0.5, 0.75, -1.5, -3, 0, 2, DT], rtol=1e-7)
    assert_allclose([run[1]["n"][2, 3], *run[1]["E"][:, 2, 3]], [1, 1, 3, -2], rtol=1e-7)
    denser = open_run(files.directory, n0=4 * N0)
    found = [denser[1]["n"][0, 0], denser[1]["B"][0, 0, 0], denser.times[1], denser.spacing[0]]
    assert_allclose(found, [0.25, 2, 4, 1], rtol=1e-7)


@settings(max_examples=15)
@given(labels=LABELS, order=st.sampled_from("CF"))
def test_any_layout_keeps_amperes_law(tmp_path_factory, labels, order):
    """A Yee mesh with j = curl B in the files' frame must have it in ours."""
    files = OpenPMDFiles(tmp_path_factory.mktemp("run"), "".join(labels), order)
    k = np.array([2 * np.pi / BOX[axis] * (axis in labels) for axis in "xyz"])
    amplitude = np.array([1.0, -2.0, 0.5])

    def make_wave(size, shape):
        return lambda **x: size * shape(sum(k["xyz".index(a)] * x[a] for a in x) + 1)

    files.write_mesh("rho_electrons", -1.0, "rho")
    for axis, b, j in zip("xyz", amplitude, np.cross(k, amplitude), strict=True):
        along = np.array([label == axis for label in labels])
        files.write_mesh(f"B/{axis}", make_wave(b, np.sin), "B", position=0.5 * ~along)
        files.write_mesh(f"j_electrons/{axis}", make_wave(j, np.cos), "j", position=0.5 * along)
    run = open_run(files.directory)
    assert run.grid.shape == tuple(CELLS[axis] for axis in sorted(labels))
    axes = range(1, run.grid.ndim + 1)
    lines = [np.fft.fftfreq(n, h) for n, h in zip(run.grid.shape, run.spacing, strict=True)]
    waves = np.zeros((3, *run.grid.shape))
    waves[: len(lines)] = np.meshgrid(*lines, indexing="ij")
    curl = np.cross(2j * np.pi * waves, np.fft.fftn(run[0]["B"], axes=axes), axis=0)
    assert_allclose(np.fft.ifftn(curl, axes=axes).real, -run[0]["v"], atol=1e-6)


def test_staggering_option_overrides_positions(tmp_path):
    files = OpenPMDFiles(tmp_path, boundary="open").write_plasma()
    files.write_mesh("B/x", lambda x, z: x + z + 0.375, "B")
    run = open_run(tmp_path, staggering="yee")
    x, z = np.meshgrid(*map(run.grid.get_coordinates, (0, 1)), indexing="ij")
    assert (run.periodic, run.metadata["staggering"]["b1"]) == ((False, False), [0, 0.5])
    assert_allclose(run[0]["B"][0], x + z, atol=1e-6)


def test_mapped_tensor_is_rotated_with_the_frame(files):
    for pair, value in {"xx": 11, "yy": 22, "zz": 33, "xy": 12, "xz": 13, "yz": 23}.items():
        files.write_mesh(f"p{pair}_electrons", value, "P").write_mesh(f"bare{pair}", value)
    rotated = [[11, 13, -12], [13, 33, -23], [-12, -23, 22]]
    assert_allclose(open_run(files.directory, names={"P": "p%%"})[0]["P"][..., 0, 0], rotated, 1e-7)
    with pytest.raises(InputError, match=r"barexx states no unit.*data\.units"):
        open_run(files.directory, names={"P": "bare"})
    stated = open_run(files.directory, names={"P": "bare"}, units="plasma")
    assert_allclose(stated[0]["P"][..., 0, 0], rotated)


@pytest.mark.parametrize(
    ("names", "message"),
    [
        ({"v": "flow"}, r"flowx is not a mesh.*rho_electrons"),
        ({"v": "B"}, r"B/x has the unitDimension.*not that of v"),
        ({"v": "fast"}, r"dump_0000\.h5: fastx exceeds the speed of light"),
        ({"speed": "fast"}, r"data\.names\.speed is not known"),
    ],
)
def test_invalid_mapping_is_rejected(files, names, message):
    for axis in "xyz":
        files.write_mesh(f"fast{axis}", 3e5)
    with pytest.raises(InputError, match=message):
        open_run(files.directory, names=names)[0]["v"]


def test_particles_are_read_from_a_separate_series(files):
    dumps = OpenPMDFiles(files.directory.parent / "particles")
    dumps.write_particles((0.0, 0.75, 0.0), step=8, name="ions", charge=2, mass=100, density=0.5)
    run = open_run(files.directory.parents[1], species="ions", fraction=1)
    assert (run.species, run.units.density_si) == (Species("ions", 2, 100), N0)
    assert run.having([*MOMENTS, "v", "P", "E", "B"]).tolist() == [1]
    assert_allclose(run[1]["n"], np.full((6, 8), 0.5), rtol=1e-6)
    assert_allclose(run[1]["v"][:, 2, 2], [0, 0, -0.6], atol=1e-6)
    assert open_run(dumps.directory, fraction=1).steps.tolist() == [8]


@pytest.mark.parametrize(("labels", "rotated"), [("z", [2, 0, 1]), ("zyx", [0, 1, 2])])
def test_particles_are_deposited_in_1d_and_3d(tmp_path, labels, rotated):
    u = np.array([0.1, 0.2, 0.3])
    OpenPMDFiles(tmp_path, labels).write_plasma(B=(0, 0, 0)).write_particles(u)
    snapshot = open_run(tmp_path)[0]
    assert_allclose(snapshot["n"], np.ones([CELLS[axis] for axis in sorted(labels)]), rtol=1e-6)
    assert_allclose([snapshot[f"n_p{axis}"].mean() for axis in "xyz"], u[rotated], rtol=1e-6)


def test_time_offset_of_momenta_is_applied(tmp_path):
    files = OpenPMDFiles(tmp_path).write_plasma(E=(0.2, 0, 0), B=(0, 0, 0))
    files.write_particles((0.5, 0, 0), lag=DT / 2)
    assert_allclose(open_run(tmp_path)[0]["n_px"], 0.5 - 0.2 * DT / 2, rtol=1e-6)


def test_particles_follow_a_moving_window(tmp_path):
    files = OpenPMDFiles(tmp_path, boundary="open").write_plasma(position=0.5)
    files.write_plasma(4, position=0.5, displacement=10.0).write_particles(
        (0, 0, 0), step=4, displacement=10.0
    )
    assert_allclose(open_run(tmp_path)[1]["n_gamma"], 1, rtol=0.03)
    assert open_run(tmp_path).metadata["moving_window"]


def test_incomplete_particle_dump_is_rejected(files):
    files.write_particles((0, 0, 0), density=0.1)
    with pytest.raises(InputError, match=r"dump_0000\.h5 holds 0\.1 .*data\.fraction"):
        open_run(files.directory)[0]["P"]
    assert_allclose(open_run(files.directory, fraction=0.1)[0]["n"], 1, rtol=1e-6)


def test_undetermined_values_require_options(tmp_path):
    files = OpenPMDFiles(tmp_path, boundary=None)
    for axis in "xyz":
        files.write_mesh(f"B/{axis}", 1.0, "B")
    with pytest.raises(InputError, match=r"data\.n0"):
        open_run(tmp_path)
    with pytest.warns(UserWarning, match=r"data\.periodic"):
        assert open_run(tmp_path, n0=N0).periodic == (False, False)
    files.write_mesh("rho_argon", 1.0, "rho")
    with pytest.raises(InputError, match=r"'argon'.*data\.charge.*data\.mass"):
        open_run(tmp_path)
    run = open_run(tmp_path, charge=4, mass=400, periodic=[True, False])
    assert_allclose(run[0]["n"], 0.25)


@pytest.mark.parametrize(
    "text",
    [
        "boundary.field_lo = periodic pec",
        '\ufeffboundary.field_lo="Periodic" "PML" # x z\r\n',
        "boundary.field_lo = pec pec\n\tboundary.field_lo = periodic pec\n# boundary.field_lo = a",
    ],
)
def test_the_boundaries_of_warpx_come_from_its_inputs(tmp_path, text):
    OpenPMDFiles(tmp_path / "diags/a", boundary="reflecting", software="WarpX").write_plasma()
    with pytest.warns(UserWarning, match=r"WarpX.*data\.periodic"):
        open_run(tmp_path)
    (tmp_path / "inputs_2d").write_text(text, "utf-8", newline="")
    assert open_run(tmp_path).periodic == (True, False)


def test_open_run_accepts_paths_inside_the_run(files):
    (files.directory / "paraview.pmd").write_text("dump_%04T.h5")
    (files.directory / "._dump_0003.h5").write_text("not HDF5")
    for path in (files.directory.parents[1], files.get_path(8), files.directory / "paraview.pmd"):
        assert open_run(path).steps.tolist() == [0, 8]


def test_missing_repeated_and_truncated_dumps_are_reported(files):
    files.write_plasma(24).write_plasma(32)
    shutil.copy(files.get_path(8), files.directory / "dump_8.h5")
    files.get_path(32).write_bytes(files.get_path(32).read_bytes()[:3000])
    with pytest.warns(UserWarning) as caught:
        assert open_run(files.directory).steps.tolist() == [0, 8, 24]
    messages = "\n".join(str(entry.message) for entry in caught)
    for part in ("dump_0032.h5 cannot be read", "repeats dump_0008.h5", "being iteration 16"):
        assert part in messages
    files.write_plasma(40).get_path(8).unlink()
    with pytest.raises(InputError, match=r"dump_0032\.h5.*half-written"):
        open_run(files.directory)


def test_meshes_may_have_their_own_cadence(files):
    files.write_mesh("rho_electrons", -2.0, "rho", step=4)
    run = open_run(files.directory)
    assert (list(run[1]), run.having(["n", "B"]).tolist()) == (["n"], [0, 2])
    assert_allclose(run[1]["n"], 2)


def test_a_current_that_is_never_dumped_with_the_density_is_named(files):
    for axis in "xyz":
        files.write_mesh(f"j_electrons/{axis}", 0.1, "j", step=4)
    with pytest.raises(InputError, match=r"lacks v.*j3, n are never dumped at the same time"):
        open_run(files.directory).having(["v"])


def test_choice_among_series_gives_a_warning(files):
    OpenPMDFiles(files.directory.parent / "other").write_plasma(3)
    with pytest.warns(UserWarning, match=r"meshes of fields/dump.*data\.series to read other/dump"):
        assert len(open_run(files.directory.parent)) == 2
    assert open_run(files.directory.parent, series="other").steps.tolist() == [3]


def test_other_geometries_are_refused(files):
    with h5py.File(files.get_path(0), "r+") as file:
        file["data/0/meshes/B"].attrs["geometry"] = np.bytes_("thetaMode")
    with pytest.raises(InputError, match=r"dump_0000\.h5: B/x has the geometry thetaMode"):
        open_run(files.directory)


@pytest.mark.parametrize("name", ["run.h5", "run.bp", "run_%T.bp"])
def test_series_written_by_openpmd_api_is_read(tmp_path, name):
    if name.endswith("bp") and not openpmd_api.variants["adios2"]:
        pytest.skip("openpmd-api was built without ADIOS2")
    series = openpmd_api.Series(str(tmp_path / name), openpmd_api.Access.create)
    values = np.arange(1, 13, dtype="f4").reshape(3, 4)
    for step in (0, 5):
        iteration = series.iterations[step]
        iteration.time = 1e-12 * step
        mesh = iteration.meshes["e_density"]
        mesh.axis_labels, mesh.grid_spacing, mesh.grid_global_offset = ["y", "x"], [1, 2], [0, 0]
        mesh.unit_dimension = {openpmd_api.Unit_Dimension.L: -3}
        mesh.reset_dataset(openpmd_api.Dataset(values.dtype, values.shape))
        mesh.store_chunk(values * (1 + step))
        iteration.close()
    series.close()
    run = open_run(tmp_path, charge=-1, mass=1, periodic=[True, True])
    assert run.spacing[0] == pytest.approx(2 * run.spacing[1])
    assert_allclose(run[1]["n"], 6 * values.T / 6.5, rtol=1e-6)


def test_missing_extra_is_named(files, monkeypatch):
    monkeypatch.setitem(sys.modules, "openpmd_api", None)
    with pytest.raises(InputError, match=r"pip install '\.\[openpmd\]'"):
        open_run(files.directory)


def test_warpx_meshes_match_reference_values(reference):
    names = {"weights": "w", "v": "v", "u": "u", "vu": "v%u%"}
    run = open_run(reference / "warpx-small/diags/fields", names=names)
    assert (run.units.density_si, run.periodic, run.times.tolist()) == (
        1e18,
        (True, True),
        [0, 10, 20],
    )
    assert_allclose([*run.spacing, run.metadata["dt"]], [0.4, 0.5, 0.2])
    tesla = run[1]["B"] * 0.32075256
    assert_allclose([tesla[0, 3, 7], tesla[2].mean()], [-0.03301932, 0.09597226], rtol=1e-6)
    pressures = np.diag(run[2]["P"].mean(axis=(2, 3)))
    assert_allclose(pressures, [0.01046575, 0.01060713, 0.01355077], rtol=1e-6)
    # The electrons carry half of the initial current, curl B, and would not in a mirrored frame.
    curl = -np.gradient(run[0]["B"][0], 0.5, axis=1).mean(axis=0)
    assert_allclose(-2 * run[0]["v"][2].mean(axis=0), curl, atol=0.07)


def test_warpx_particles_match_their_raw_moments(reference):
    run = open_run(reference / "warpx-small")
    assert run.having(["n", "v", "P", "E", "B", *MOMENTS]).tolist() == [0, 2]
    with h5py.File(reference / "warpx-small/diags/particles/openpmd_000100.h5") as file:
        electrons = file["data/100/particles/electrons"]
        z = electrons["position/z"][:] / 5.3140933e-3
        uy, uz = (electrons[f"momentum/{axis}"][:] / 2.73092453e-22 for axis in "yz")
    assert_allclose(run[2]["n_py_pz"].mean(), -np.mean(uy * uz), rtol=1e-4)
    # A quadratic shape damps a wave of k = 2 pi / L by sinc(dy / L) cubed.
    found = np.mean(run[2]["n_pz"] * np.exp(2j * np.pi * run.grid.get_coordinates(1) / 16))
    assert_allclose(found, -np.mean(uy * np.exp(2j * np.pi * z / 16)) * np.sinc(1 / 32) ** 3, 1e-4)


def test_heat_flux_mesh_is_mapped_in_si(files):
    for axis, value in zip("xyz", (1, 2, 3), strict=True):
        files.write_mesh(f"flux/{axis}", value * KINDS["P"][0] * C)
    run = open_run(files.directory, names={"q": "flux"}, units="si")
    assert_allclose(run[0]["q"][:, 0, 0], [1, 3, -2], rtol=1e-7)


def test_particles_never_take_the_grid_of_a_neighbouring_run(tmp_path):
    OpenPMDFiles(tmp_path / "a").write_plasma()
    OpenPMDFiles(tmp_path / "b").write_particles((0, 0, 0))
    with pytest.raises(InputError, match="has no mesh"):
        open_run(tmp_path / "b")


def test_directory_of_several_runs_requires_a_choice(tmp_path):
    OpenPMDFiles(tmp_path / "a").write_plasma()
    OpenPMDFiles(tmp_path / "b").write_plasma().write_particles((0, 0, 0))
    with pytest.raises(InputError, match=r"several runs.*a/dump, b/dump"):
        open_run(tmp_path)
    assert open_run(tmp_path, series="a").quantities == ("n", "E", "B")


def test_numbered_files_with_all_iterations_are_separate_runs(tmp_path):
    files = OpenPMDFiles(tmp_path)
    files.root_attributes = {"iterationEncoding": "groupBased", "iterationFormat": "/data/%T/"}
    for number in (1, 2):
        files.write_plasma(B=(number, 0, 0)).get_path(0).rename(tmp_path / f"run{number}.h5")
    run = open_run(tmp_path / "run1.h5")
    assert (run[0]["B"][0, 0, 0], run.source_files) == (pytest.approx(1), (tmp_path / "run1.h5",))
    with pytest.raises(InputError, match=r"several runs.*run1.*run2"):
        open_run(tmp_path)


def test_source_files_are_the_dumps_that_are_read(files):
    particles = OpenPMDFiles(files.directory.parent / "particles").write_particles((0, 0, 0))
    (files.directory / "paraview.pmd").write_text("dump_%04T.h5")
    expected = {files.get_path(0), files.get_path(8), particles.get_path(0)}
    assert set(open_run(files.directory.parent).source_files) == expected


def test_smilei_files_are_not_claimed(tmp_path):
    path = OpenPMDFiles(tmp_path, software="Smilei").write_plasma().get_path(0)
    assert not can_read(path)
    assert not can_read(tmp_path)
