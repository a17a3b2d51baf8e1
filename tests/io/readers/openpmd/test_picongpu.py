"""Conventions of PIConGPU that depart from the standard."""

import h5py
import numpy as np
import pytest
from numpy.testing import assert_allclose

from closures import InputError, open_run
from closures.io.run import Species
from tests.openpmd_files import DT, N0, WP, C, OpenPMDFiles

pytest.importorskip("openpmd_api")
pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture
def files(tmp_path):
    files = OpenPMDFiles(tmp_path / "simOutput/openPMD", "yx", software="PIConGPU")
    files.low *= 0
    files.iteration_attributes = {"dt": DT, "cell_depth": 1.0, "unit_length": 1.0}
    return files


def test_position_is_in_the_order_x_y_z(files):
    files.write_plasma().write_mesh(
        "E/x", lambda x, y: np.cos(2 * np.pi * x / 3), "E", position=[0, 0.5]
    )
    with h5py.File(files.get_path(0), "r+") as file:
        file["data/0/meshes/E/x"].attrs["position"] = [0.5, 0]
    assert_allclose(
        open_run(files.directory)[0]["E"][0, :, 1], np.cos(np.pi * np.arange(6) / 3), atol=1e-6
    )


def test_2d_weights_refer_to_one_cell_depth_and_momenta_lag(files):
    files.iteration_attributes |= {"cell_depth": 3.0, "unit_length": C / WP}
    for axis, value in zip("xyz", (0.2, 0, 0), strict=True):
        files.write_mesh(f"E/{axis}", value, "E").write_mesh(f"B/{axis}", 0.0, "B")
    files.write_particles(
        (0.5, 0, 0), name="e_all", density=3 * C / WP, displacement=np.c_[[2, 1.5]]
    )
    run = open_run(files.directory)
    assert (run.species, run.units.density_si) == (Species("e", -1, 1), N0)
    assert_allclose(run[0]["n_px"], 0.5 - 0.2 * DT / 2, rtol=1e-6)
    assert_allclose(open_run(files.directory, momentum_lag=False)[0]["n_px"], 0.5, rtol=1e-6)


def test_range_of_a_periodic_domain_is_not_periodic(files, tmp_path):
    assert open_run(files.write_plasma(displacement=np.array([1.6, 0])).directory).periodic == (
        True,
        False,
    )
    (tmp_path / "tbg").mkdir()
    (tmp_path / "tbg/submit.start").write_text("# -g 6 5\npicongpu -d 1 1 -g 12 5 --periodic 1 1\n")
    run = open_run(files.write_plasma().directory)
    assert (run.periodic, run.source_files[-1].name) == ((False, True), "submit.start")


def test_omitted_background_field_is_rejected(files):
    files.mesh_attributes = {"BackgroundFieldIncluded": np.uint8(0)}
    with pytest.raises(InputError, match=r"influencesDumps.*data\.names"):
        open_run(files.write_plasma().directory)
    assert "B" in open_run(files.directory, names={"E": "E", "B": "B"}).quantities


def test_filtered_output_is_rejected(files):
    files.write_mesh("e_hot_chargeDensity", -0.1, "rho")
    with pytest.raises(InputError, match="filter in the name e_hot"):
        open_run(files.directory, charge=-1, mass=1)
    run = open_run(files.write_mesh("e_all_chargeDensity", -1.0, "rho").directory)
    assert (run.species.name, run.units.density_si) == ("e", N0)
    assert "assumed to be electrons" in run.metadata["caveats"][0]


def test_species_with_bound_electrons_is_rejected(files):
    files.write_plasma().write_particles((0, 0, 0), name="C", charge=6, mass=100)
    with h5py.File(files.get_path(0), "r+") as file:
        file.move("data/0/particles/C/charge", "data/0/particles/C/boundElectrons")
    with pytest.raises(InputError, match=r"charge of 'C' varies.*boundElectrons"):
        open_run(files.directory, species="C")


def test_staggering_case_matches_reference_values(reference):
    run = open_run(reference / "reader-cases/picongpu_staggering")
    i, j = np.indices(run.grid.shape)
    assert run.units.density_si == 1e24
    assert_allclose(run[1]["B"][0], 0.311767 * np.sin(np.pi * j / 2), atol=2e-6)
    assert_allclose(run[1]["E"][0], 0.103994 * np.cos(np.pi * i / 3), atol=2e-6)


def test_real_file_matches_reference_values(reference):
    run = open_run(reference / "reader-cases/picongpu_real", charge=-1, mass=1)
    assert run.grid.shape == (20, 16, 12)
    assert_allclose(
        [run.units.density_si, run[0]["E"][0, 2, 4, 7]], [1.64778e24, -1.21048e-4], 1e-5
    )


@pytest.mark.parametrize("case", ["particles_only", "with_density"])
def test_2d_weights_cases_match_reference_values(reference, case):
    run = open_run(reference / "reader-cases/picongpu_2d_weights" / case)
    assert_allclose([run.units.density_si, *run.spacing], [1e24, 0.188179, 0.282268], rtol=1e-5)
    for snapshot in run:
        found = np.reshape([snapshot["B"][0], snapshot["n"], *snapshot["v"]], (5, -1)).T
        assert_allclose(found, [[0.311767, 1, 0.1, 0, 0]] * 96, atol=1e-5)
