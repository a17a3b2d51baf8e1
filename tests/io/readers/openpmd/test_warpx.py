"""Settings of WarpX that change the meaning of its files."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from closures import InputError, open_run
from closures.io.run import Species
from tests.openpmd_files import DT, N0, OpenPMDFiles

pytest.importorskip("openpmd_api")
pytestmark = pytest.mark.filterwarnings("error")

INPUTS = f"""
my_constants.wp = sqrt(n0 * q_e^2 / (epsilon0 * m_e))  # defined before n0
my_constants.n0 = {N0}
my_constants.de = clight/wp
my_constants.Bu = m_e*wp/q_e
max_step = 8
geometry.prob_lo = -1.5*de -3*de
geometry.prob_hi = 1.5*de \\
    3*de
boundary.field_lo = periodic periodic
particles.species_names = electrons ions
diagnostics.diags_names = fields
fields.format = openpmd
"""
FUNCTION = """
particles.B_ext_particle_init_style = parse_B_ext_particle_function
particles.Bx_external_particle_function(x,y,z,t) = {}
particles.By_external_particle_function(x,y,z,t) = 0
particles.Bz_external_particle_function(x,y,z,t) = "0"
"""
CONSTANTS = "clight=3e8 epsilon0=9e-12 kb=1 m_e=9e-31 m_p=1 m_u=1 mu0=1 pi=3 q_e=2e-19 hbar=1"


@pytest.fixture
def files(tmp_path):
    return OpenPMDFiles(tmp_path / "run/diags/fields", boundary="reflecting", software="WarpX")


def open_with_inputs(files, settings, name="inputs", **options):
    (files.directory.parents[1] / name).write_text(INPUTS + settings, "utf-8", newline="")
    return open_run(files.directory.parents[1], **options)


@pytest.mark.parametrize(
    "settings",
    [
        "particles.B_external_particle = 0 0.5*Bu 0\nparticles.E_external_particle = Bu*clight 0 0",
        "particles.B_external_particle = 1 2 3\r\n"
        ' particles.B_external_particle=0 "Bu / 2" 0 # y\r\n'
        "particles.B_ext_particle_init_style = Constant "
        "particles.E_external_particle = Bu*clight 0 0",
    ],
    ids=["plain", "resaved"],
)
def test_constant_external_field_is_added(files, settings):
    run = open_with_inputs(files.write_plasma(), settings)
    assert_allclose([run[0][name][:, 1, 2] for name in "EB"], [[2, 3, -2], [4, 6, -5.5]], rtol=1e-6)
    assert "particles.B_external_particle" in run.metadata["external_fields"]


def test_external_function_is_evaluated_at_each_point_and_time(files):
    files.write_plasma(0, position=0.5).write_plasma(4, position=0.5)
    run = open_with_inputs(files, FUNCTION.format('"a = z/de;\n Bu*(a*t*wp + x/de + y)"'))
    x, z = np.ix_(*map(run.grid.get_coordinates, (0, 1)))
    assert_allclose([snapshot["B"][0] for snapshot in run], [4 + x + 0 * z, 4 + x + z], atol=1e-6)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (FUNCTION.format("jn(0,x)"), r"Bx_external_particle_function.*function jn"),
        (FUNCTION.format("a") + "my_constants.a = b\nmy_constants.b = a", "circular"),
        (FUNCTION.format("t") + "fields.time_average_mode = dynamic_start", "time average"),
        ("particles.B_ext_particle_init_style = repeated_plasma_lens", "repeated_plasma_lens"),
        ("lattice.elements = q1", r"lattice\.elements"),
        ("particles.B_external_particle = 1 0 0\nwarpx.gamma_boost = 5", "gamma_boost"),
    ],
    ids=["function", "circular", "average", "lens", "lattice", "boost"],
)
def test_undetermined_external_field_is_rejected(files, settings, message):
    with pytest.raises(InputError, match=rf"inputs.*{message}.*data\.names"):
        open_with_inputs(files.write_plasma(), settings)
    dumped = open_with_inputs(files, settings, names={"E": "E", "B": "B"})
    assert_allclose(dumped[0]["B"][0], 4, rtol=1e-6)


def test_part_of_the_domain_is_not_periodic(files):
    settings = "geometry.prob_hi = 4.5*de 3*de\nfields.diag_hi = 1.5*de 3*de"
    assert open_with_inputs(files.write_plasma(), settings).periodic == (False, True)


def test_position_of_a_diagnostic_in_a_moving_window_is_reconstructed(files):
    # The domain starts 3 cells below the diagnostic, and the files state the domain's corner.
    for step, cells in ((0, -3), (8, -1)):
        files.write_plasma(step, position=0.5, displacement=np.array([0.75 * cells, 0]))
    settings = """
    geometry.prob_lo = -1.5*de -5.25*de
    fields.diag_lo = -1.5*de -2.9*de
    warpx.do_moving_window = 1
    warpx.moving_window_dir = z
    warpx.moving_window_v = 0.9
    """
    run = open_with_inputs(files, settings + FUNCTION.format("Bu*z/de"))
    assert_allclose(run.grid.origin, [-1.25, -2.625], rtol=1e-7)
    assert_allclose(run[1]["B"][0, 0], 4 + run.grid.get_coordinates(1) + 1.5, rtol=1e-6)
    with pytest.raises(InputError, match=r"do_moving_window.*fields\.diag_lo"):
        open_with_inputs(files, settings + "warpx.gamma_boost = 2")


def test_stride_and_random_fraction_scale_the_weights(files):
    files.write_mesh("B/x", 1.0, "B").write_particles((0, 0, 0), density=0.125)
    run = open_with_inputs(
        files, "fields.electrons.uniform_stride = 4\nfields.electrons.random_fraction = .5"
    )
    assert run.units.density_si == N0
    assert_allclose(run[0]["n"], 1, rtol=1e-6)


def test_filtered_particles_are_not_used(files):
    files.write_plasma(B=(0, 0, 0)).write_particles((0.75, 0, 0))
    settings = 'fields.electrons.plot_filter_function(t,x,y,z,ux,uy,uz) = "ux > 0.5"\n'
    with pytest.warns(UserWarning, match="plot_filter_function"):
        assert "P" not in open_with_inputs(files, settings).quantities
    OpenPMDFiles(files.directory.parent / "all", software="WarpX").write_particles((0, 0, 0))
    settings += "diagnostics.diags_names = fields all\nall.format = openpmd"
    assert not open_with_inputs(files, settings)[0]["v"].any()


def test_particles_absorbed_at_a_boundary_are_not_used(files):
    scraped = OpenPMDFiles(files.directory.parent / "lost/particles_at_zhi", software="WarpX")
    scraped.write_particles((0, 0, 1))
    open_with_inputs(files.write_plasma(), "")
    assert open_run(files.directory.parent).quantities == ("n", "E", "B")
    with pytest.raises(InputError, match="BoundaryScraping"):
        open_run(scraped.directory)


@pytest.mark.parametrize(
    ("root", "name", "settings", "option", "lagging"),
    [
        ({"softwareVersion": "24.06-3-g1a"}, "inputs", "", None, [0, 1, 0]),
        ({"softwareVersion": "25.07"}, "inputs", "", None, [0, 1, 1]),
        ({"softwareVersion": "25.09"}, "inputs", "", None, [0, 0, 0]),
        ({"date": "2024-01-31 10:00:00 +0000"}, "inputs", "", None, [0, 1, 0]),
        ({}, "warpx_used_inputs", "", None, [0, 1, 0]),
        ({}, "inputs", "warpx.synchronize_velocity_for_diagnostics = 0", None, [0, 1, 1]),
        ({}, "inputs", "", True, [0, 1, 0]),
        ({}, "inputs", "algo.evolve_scheme = theta_implicit_em", True, [0, 0, 0]),
    ],
)
def test_momentum_lag_follows_release_and_settings(files, root, name, settings, option, lagging):
    files.root_attributes = root
    for step in (0, 4, 8):
        files.write_plasma(step, E=(0.2, 0, 0), B=(0, 0, 0)).write_particles((0.5, 0, 0), step)
    run = open_with_inputs(files, settings, name, momentum_lag=option)
    found = [snapshot["n_px"].mean() for snapshot in run]
    assert_allclose(found, 0.5 - 0.2 * DT / 2 * np.array(lagging), rtol=1e-6)
    assert run.metadata["caveats"] == []


def test_unknown_release_is_noted(files):
    files.write_plasma(4).write_particles((0, 0, 0), 4)
    assert "data.momentum_lag" in open_with_inputs(files, "").metadata["caveats"][0]
    constants = "".join(f"my_constants.{entry}\n" for entry in CONSTANTS.split())
    assert open_with_inputs(files, constants, "warpx_used_inputs").metadata["caveats"] == []


def test_species_without_particles_comes_from_the_inputs(files):
    files.write_plasma().write_mesh("rho_ions", 1.0, "rho")
    run = open_with_inputs(
        files,
        "ions.species_type = alpha\nelectrons.species_type = electron\nelectrons.mass = 4*m_e",
        species="ions",
    )
    assert run.all_species == (Species("ions", 2, 7294.3), Species("electrons", -1, 4))
    assert_allclose(run[0]["n"], 0.5, rtol=1e-6)
    with pytest.raises(InputError, match=r"charge of 'ions' varies.*do_field_ionization"):
        open_with_inputs(files, "ions.do_field_ionization = 1", species="ions")


@pytest.mark.parametrize(
    ("settings", "mesh"), [("electrons.do_not_deposit = 1", "T"), ("", "T_lvl1")]
)
def test_density_that_lacks_particles_is_not_read(files, settings, mesh):
    files.write_plasma().write_mesh("rho_electrons", 0.0, "rho").write_mesh(mesh, 0.0)
    assert open_with_inputs(files, settings, n0=N0).quantities == ("E", "B")


def test_particle_fields_are_checked_and_scaled(files):
    options = {"names": {"weights": "w"}, "species": "electrons"}
    files.write_mesh("w_electrons", 7.0)
    mean = 'fields.particle_fields.w(x,y,z,ux,uy,uz) = "1"\n'
    with pytest.raises(InputError, match=r"w\.do_average.*is a mean"):
        open_with_inputs(files, mean, **options)
    total = mean + "fields.particle_fields.w.do_average = 0\n"
    fine, coarse = (
        open_with_inputs(files, total + x, **options) for x in ("", "fields.coarsening_ratio = 2 4")
    )
    assert coarse.units.density_si == pytest.approx(8 * fine.units.density_si, rel=1e-5)
    with pytest.raises(InputError, match=r"selects the particles by .*w\.filter"):
        open_with_inputs(
            files, total + "fields.particle_fields.w.filter(x,y,z,ux,uy,uz) = x>0", **options
        )


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ("warpx.do_electrostatic = labframe", ["warpx.do_electrostatic"]),
        ("algo.maxwell_solver = hybrid", ["algo.maxwell_solver"]),
        ("collisions.collision_names = c\nc.species = ions electrons", ["c.species"]),
        ("ions.ionization_product_species = electrons", ["ions.ionization_product_species"]),
        (
            "electrons.do_classical_radiation_reaction = true",
            ["electrons.do_classical_radiation_reaction"],
        ),
        ("ions.do_not_push = 1\nalgo.maxwell_solver = CKC", None),
    ],
)
def test_source_terms_are_named(files, settings, expected):
    assert open_with_inputs(files.write_plasma(), settings).metadata.get("source_terms") == expected


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ("fields.diag_type = BackTransformed", "diag_type = BackTransformed"),
        ("fields.time_average_mode = fixed_start", "time_average_mode = fixed_start"),
        ("particles.B_external_particle = 0 1", "has 2 values"),
        ("particles.B_external_particle = 0 B0 0", "B0 is not defined"),
        ("FILE = base", "FILE = base, which is missing"),
        ("FILE = inputs", "included repeatedly"),
        ("\0", "UTF-16"),
    ],
    ids=ascii,
)
def test_unsupported_or_damaged_inputs_are_rejected(files, settings, message):
    with pytest.raises(InputError, match=f"inputs.*{message}"):
        open_with_inputs(files.write_plasma(), settings)


def test_radial_geometry_is_rejected(files):
    with pytest.raises(InputError, match=r"geometry\.dims"):
        open_with_inputs(files.write_plasma(), "geometry.dims = RCYLINDER")
    with pytest.raises(InputError, match=r"geometry\.dims"):
        open_with_inputs(files.write_mesh("Br", 1.0, "B"), "")


def test_input_files_must_agree_unless_one_includes_the_other(files):
    root = open_with_inputs(files.write_plasma(), "").path
    with pytest.raises(InputError, match=r"disagree on particles\.B_external_particle.*data\.deck"):
        open_with_inputs(files, "particles.B_external_particle = Bu 0 0", "inputs_b")
    (root / "inputs_b").write_text("FILE = inputs\nparticles.B_external_particle = Bu 0 0")
    run = open_run(root)
    assert_allclose(run[0]["B"][0], 5, rtol=1e-6)
    assert set(run.source_files) == {files.get_path(0), root / "inputs", root / "inputs_b"}
    assert_allclose(open_run(root, deck=str(root / "inputs"))[0]["B"][0], 4, rtol=1e-6)


def test_inputs_are_found_through_symbolic_links(files, tmp_path):
    root = open_with_inputs(files.write_plasma(), "").path
    (tmp_path / "link").symlink_to(files.directory)
    assert root / "inputs" in open_run(tmp_path / "link").source_files


def test_inputs_of_a_neighbouring_run_are_not_used(files):
    root = open_with_inputs(files.write_plasma(), "particles.B_external_particle = Bu 0 0").path
    old = OpenPMDFiles(root / "diags_old/fields", software="WarpX").write_plasma()
    run = open_run(old.directory, periodic=[True, True])
    assert_allclose(run[0]["B"][0], 4, rtol=1e-6)
    assert "No warpx_used_inputs was found" in run.metadata["caveats"][0]


@pytest.fixture
def cases(reference):
    return reference / "reader-cases"


def test_real_external_fields_are_included(cases):
    B = open_run(cases / "warpx_external_field")[2]["B"]
    assert_allclose(B.reshape(3, -1).T, [[0.2, 0, -0.5]] * 128, atol=1e-6)
    run = open_run(cases / "warpx_external_function")
    assert_allclose(
        run[2]["B"][0], [0.3 * np.cos(np.pi * run.grid.get_coordinates(1) / 2)] * 16, atol=1e-6
    )


def test_real_sub_boxes_have_their_boundaries_and_origin(cases):
    run = open_run(cases / "warpx_sub_box")
    assert (run.periodic, run.grid.shape) == ((False, True), (8, 8))
    assert_allclose(run[0]["B"][1, 0], 0.0195090, rtol=1e-5)
    moving = open_run(cases / "warpx_window_sub_box", n0=1e18)
    assert_allclose([*moving.grid.origin, *moving.grid.shape], [0.25, 3.25, 8, 10], rtol=1e-6)


def test_real_particle_stride_gives_the_density(cases):
    run = open_run(cases / "warpx_particle_stride")
    assert_allclose([run.units.density_si, *run.spacing], [1e18, 0.5, 0.5], rtol=1e-6)
    assert_allclose(run[0]["n"], 1, rtol=1e-5)


@pytest.mark.parametrize("release", ["v24.06", "v26.10", "v26.10_unsynchronized"])
def test_real_momenta_are_at_the_time_of_the_dump(cases, release):
    run = open_run(cases / "warpx_momentum_lag" / release)
    angles = [np.arctan2(snapshot["v"][1].mean(), snapshot["v"][0].mean()) for snapshot in run]
    assert_allclose(angles, [0, -0.0999, -0.1998, -0.2997], atol=1e-4)
