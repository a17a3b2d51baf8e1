"""Smilei's diagnostics give the fields and the central moments that they were made from."""

import shutil

import h5py
import numpy as np
import pytest

from closures import open_run
from closures.errors import InputError
from closures.io.operations.resample import compute_block_mean
from closures.io.run import Grid, Species
from tests.io.readers.raw_moments.particles import assert_snapshot_equals
from tests.io.readers.smilei.writers import FIELD_NAMES, Writer

pytestmark = pytest.mark.filterwarnings("error")
SPECIES_MESHES = ("Rho_eon", "Jx_eon", "Jy_eon", "Jz_eon")


@pytest.fixture
def writer(tmp_path):
    return Writer(tmp_path).write_namelist()


@pytest.mark.parametrize("cells", [(32,), (32, 16), (24, 16, 20)])
@pytest.mark.parametrize("digits", [1, 10])
def test_staggered_meshes_are_moved_to_the_nodes(tmp_path, cells, digits):
    writer = Writer(tmp_path, cells).write_namelist()
    writer.write_fields(FIELD_NAMES + SPECIES_MESHES, digits=digits)
    run = open_run(tmp_path)
    assert (run.grid.shape, run.periodic) == (cells, (True,) * len(cells))
    assert (run.times.tolist(), run.units.density_si) == ([0, 2], None)
    nodes = [run.grid.get_coordinates(axis) for axis in range(len(cells))]
    charge, *current = (writer.evaluate_mesh(name, nodes) for name in SPECIES_MESHES)
    expected = writer.evaluate_fields(run.grid) | {"n": -charge, "v": np.array(current) / charge}
    assert_snapshot_equals(run[1], expected, 1e-6)
    assert "P" not in run.quantities


def test_non_periodic_meshes_keep_their_last_node(tmp_path):
    writer = Writer(tmp_path, (64, 64), boundary="open").write_fields()
    run = open_run(tmp_path)
    assert (run.grid.shape, run.periodic) == ((65, 65), (False, False))
    assert_snapshot_equals(run[0], writer.evaluate_fields(run.grid), 3e-3)


@pytest.mark.parametrize(
    ("cells", "bins"), [((32,), (8,)), ((32, 16), (8, 4)), ((16,) * 3, (4, 8, 16))]
)
def test_binnings_give_relativistic_moments_and_fields_averaged_over_bins(tmp_path, cells, bins):
    writer = Writer(tmp_path, cells, bins).write_namelist().write_fields()
    writer.write_binnings("eon").write_binnings("ion")
    run = open_run(tmp_path)
    ions = run.open_species("ion")
    assert run.all_species == (Species("eon", -1, 1), Species("ion", 2, 25))
    assert_snapshot_equals(run[1], writer.draw_particles("eon", 10).compute_central_moments())
    assert_snapshot_equals(ions[1], writer.draw_particles("ion", 10).compute_central_moments())
    ndim = len(cells)
    fields = writer.evaluate_fields(Grid(cells, [0.5] * ndim, [0.25] * ndim, [True] * ndim))
    blocks = np.floor_divide(cells, bins)
    assert_snapshot_equals(
        run[1], {k: compute_block_mean(x, blocks) for k, x in fields.items()}, 1e-6
    )


def test_bins_need_not_align_with_cells(tmp_path):
    writer = Writer(tmp_path, (64, 64), (50, 70)).write_namelist().write_fields()
    run = open_run(writer.write_binnings("eon").directory)
    assert_snapshot_equals(run[0], writer.evaluate_fields(run.grid), 3e-4)


@pytest.mark.parametrize("groups", [[("eon", "background")], [("eon",), ("background",)]])
def test_populations_of_one_kind_are_centred_together(writer, groups):
    for names in groups:
        writer.write_binnings(*names)
    run = open_run(writer.write_fields().directory)
    both = writer.draw_particles("eon", 0) + writer.draw_particles("background", 0)
    assert run.species.name == "eon+background"
    assert_snapshot_equals(run[0], both.compute_central_moments())


def test_binning_of_two_kinds_gives_no_moments(writer):
    assert open_run(writer.write_fields().write_binnings("eon", "ion").directory).quantities == (
        "E",
        "B",
    )


def test_bin_axes_may_have_any_order_and_an_inclusive_extra_axis(writer):
    axes = ["y 0 8 4 0 0 []", "px -1 1 2 0 1 []", "x 0 16 8 0 0 []"]
    writer.write_binnings("eon", axes=axes, arrange=lambda x: np.stack([x.T / 4, x.T * 0.75], 1))
    run = open_run(writer.write_fields().directory)
    assert_snapshot_equals(run[0], writer.draw_particles("eon", 0).compute_central_moments())


def test_bins_of_part_of_the_box_are_not_periodic(writer):
    writer.write_fields().write_binnings("eon", axes=["x 4 12 8 0 0 []", "y 0 8 4 0 0 []"])
    run = open_run(writer.directory)
    assert run.grid == Grid((8, 4), (1, 2), (4.5, 1), (False, True))
    assert_snapshot_equals(run[0], {"n": 2 * writer.draw_particles("eon", 0).integrate()})


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"axis2": "ekin 1 9 1 0 0 []"}, "ekin selects particles"),
        ({"axis0": "x 1 16 8 1 0 []"}, "logscale"),
        ({"axis0": "x auto auto 8 0 0 []"}, "auto limits"),
        ({"axis0": "x 4 12 8 0 1 []"}, "edge_inclusive"),
        ({"axis0": "x 0 32 8 0 0 []"}, "outside the box"),
        ({"axes": ["x 0 16 8 0 0 []"]}, "axes are not x, y"),
        ({"Version": "v3.4-1"}, "before Smilei 4.1"),
        ({"deposited_quantity": "user_function"}, "user_function"),
    ],
)
def test_binnings_that_give_no_moments_are_named_with_the_cause(writer, options, cause):
    run = open_run(writer.write_fields().write_binnings("eon", **options).directory)
    assert run.quantities == ("E", "B")
    with pytest.raises(InputError, match=cause):
        run.having(["P"])


def test_heat_flux_needs_the_energy_and_pressure_all_six_components(tmp_path):
    for name, omit, expected in [("a", "weight_ekin", "nvPu"), ("b", "weight_vy_pz", "nvu")]:
        writer = (
            Writer(tmp_path / name).write_namelist().write_fields().write_binnings("eon", omit=omit)
        )
        assert open_run(writer.directory).quantities == (*expected, "E", "B")


def test_flow_without_binned_currents_comes_from_meshes_or_momentum(writer):
    writer.write_fields().write_binnings("eon", omit="weight_charge")
    run, particles = open_run(writer.directory), writer.draw_particles("eon", 0)
    u = particles.integrate(particles.u) / particles.integrate()
    assert_snapshot_equals(run[0], {"u": u, "v": u / np.sqrt(1 + (u**2).sum(0))})
    assert "q" not in run.quantities
    run = open_run(writer.write_fields(SPECIES_MESHES).directory)
    assert run[0]["v"].mean() == pytest.approx(-0.2, abs=0.01)
    assert "J / Rho" in run.metadata["caveats"][0]


def test_instantaneous_diagnostics_are_preferred_to_time_averages(writer):
    writer.write_namelist("DiagFields(time_average=4)\nDiagFields()")
    writer.write_fields(steps=(3, 13)).write_fields()
    assert open_run(writer.directory).steps.tolist() == [0, 10]
    run = open_run(writer.directory / "Fields0.h5")
    assert (run.steps.tolist(), run.metadata["time_offsets"]["B"]) == ([3, 13], -1.5)
    assert "time_average" in run.metadata["caveats"][0]


def test_subgrid_sets_origin_stride_and_periodicity(tmp_path):
    writer = Writer(tmp_path, (128, 32)).write_fields(subgrid=np.s_[4:61, ::2])
    with pytest.raises(InputError, match="subgrid"):
        open_run(tmp_path)
    run = open_run(writer.write_namelist().directory)
    assert run.grid == Grid((57, 16), (0.5, 1), (2, 0), (False, True))
    assert_snapshot_equals(run[0], writer.evaluate_fields(run.grid), 1e-3)


def test_slice_is_refused(writer):
    with pytest.raises(InputError, match="slices"):
        open_run(writer.write_fields(subgrid=np.s_[:, 3:4]).directory)


def test_moving_window_needs_moving_bins(writer):
    writer.write_fields(x_moved=4.0).write_binnings("eon")
    assert "n" not in open_run(writer.directory).quantities
    run = open_run(writer.write_binnings("eon", axis0="moving_x 0 16 8 0 0 []").directory)
    assert "P" in run.quantities
    assert (run.periodic, run.metadata["moving_window"]) == ((False, True), True)


def test_magnetic_field_at_the_half_step_lacks_a_prescribed_field(writer):
    writer.write_fields(("Ex", "Ey", "Ez", "Bx", "By", "Bz"))
    assert open_run(writer.directory).metadata["time_offsets"]["B"] == 0.5
    writer.write_namelist("PrescribedField(field='Bz_m', profile=lambda x, y, t: t)")
    assert open_run(writer.directory).quantities == ("E",)


@pytest.mark.parametrize("setting", ["is_test=True", "ionization_model='tunnel'"])
def test_species_without_a_fixed_charge_or_weight_is_refused(writer, setting):
    writer.write_namelist(ion=setting).write_fields().write_binnings("ion")
    with pytest.raises(InputError, match=setting.partition("=")[0]):
        open_run(writer.directory, species="ion")


def test_settings_that_change_the_equations_are_recorded(writer):
    writer.write_namelist("Collisions(species1=['eon'])\nAntenna()", ion="time_frozen=5")
    run = open_run(writer.write_fields().directory)
    assert run.metadata["source_terms"] == ["Collisions", "Antenna", "time_frozen"]


def test_mass_that_is_not_constant_needs_an_option(writer):
    writer.write_namelist("Species['ion'].mass = read_mass()").write_fields().write_binnings("ion")
    with pytest.raises(InputError, match=r"data\.mass"):
        open_run(writer.directory)
    assert open_run(writer.directory, mass=25).species == Species("ion", 2, 25)


def test_without_a_namelist_the_only_species_is_the_binned_one(tmp_path):
    writer = Writer(tmp_path).write_fields((*FIELD_NAMES, "Rho_electron")).write_binnings("eon")
    assert_snapshot_equals(
        open_run(tmp_path)[0], writer.draw_particles("eon", 0).compute_central_moments()
    )


def test_binnings_without_fields_take_the_box_from_the_namelist(writer):
    writer.write_binnings("eon")
    with pytest.raises(InputError, match=r"data\.spacing\.t"):
        open_run(writer.directory)
    run = open_run(writer.write_namelist("Main.timestep = 0.2").directory)
    assert (run.times.tolist(), run.periodic, "B" in run[0]) == ([0, 2], (True, True), False)
    assert_snapshot_equals(run[0], writer.draw_particles("eon", 0).compute_central_moments())


def test_namelist_of_another_grid_is_rejected(writer):
    writer.write_fields().write_namelist("Main.cell_length = [0.3, 0.5]")
    with pytest.raises(InputError, match="does not fit the grid"):
        open_run(writer.directory)


def test_incomplete_last_step_is_left_out(writer):
    with h5py.File(writer.write_fields().directory / "Fields0.h5", "a") as file:
        del file["data/10/Ez"]
    with pytest.warns(UserWarning, match="lacks Ez at step 10"):
        assert len(open_run(writer.directory)) == 1


def test_source_files_are_the_diagnostics_and_the_namelist(writer):
    writer.write_fields().write_binnings("eon")
    expected = set(writer.directory.iterdir())
    (writer.directory / "Probes0.h5").touch()
    assert set(open_run(writer.directory / "Fields0.h5").source_files) == expected


def test_cylindrical_run_is_refused(tmp_path):
    Writer(tmp_path).write_fields(["Er_mode_1"])
    with pytest.raises(InputError, match="cylindrical"):
        open_run(tmp_path)


def test_spectral_solver_is_refused(tmp_path):
    Writer(tmp_path).write_fields(fieldSolverParameters="spectral")
    with pytest.raises(InputError, match="maxwell_solver = spectral"):
        open_run(tmp_path)


def test_nonlocal_closure_trains_without_options(tmp_path, train):
    writer = Writer(tmp_path / "smilei", (40, 32), (20, 16), range(0, 900, 100))
    writer.write_namelist().write_fields().write_binnings("eon")
    assert (train("nonlocal", path=writer.directory, epochs=1) / "metrics.json").exists()


@pytest.mark.parametrize("path", ["v5.0", "v5.2", "v5.0/Fields0.h5"])
def test_reference_fields(reference, path):
    run = open_run(reference / "reader-cases/smilei_fields" / path)
    assert run.grid == Grid((16, 12), (0.5, 0.5), (0, 0), (True, True))
    assert (run.times.tolist(), run.units.density_si) == ([0, 1], 3.14208e20)
    phase = np.broadcast_to(2 * np.pi * run.grid.get_coordinates(0)[:, None] / 8, (16, 12))
    zero = 0 * phase
    expected = {"n": zero + 1, "E": [zero] * 3, "v": [0.05 * np.cos(phase), zero, zero]}
    assert_snapshot_equals(run[1], expected | {"B": [zero + 0.3, zero, 0.1 * np.sin(phase)]}, 1e-5)


def test_reference_file_beside_an_openpmd_run_opens_as_itself(reference, tmp_path):
    shutil.copytree(reference / "reader-cases/picongpu_staggering", tmp_path, dirs_exist_ok=True)
    shutil.copy(reference / "reader-cases/smilei_fields/v5.0/Fields0.h5", tmp_path)
    assert open_run(tmp_path / "Fields0.h5").source_files == (tmp_path / "Fields0.h5",)


def test_real_cylindrical_run_is_refused(reference):
    with pytest.raises(InputError, match="cylindrical"):
        open_run(reference / "reader-cases/smilei_real_cylindrical")
