"""AthenaK's dumps give the state that was written, under each setting that they record."""

import numpy as np
import pytest

from closures import open_run
from closures.errors import InputError
from closures.io.run import Grid
from tests.io.readers.athenak.writers import GAMMA, VARIABLES, Writer
from tests.io.readers.raw_moments.particles import assert_snapshot_equals

pytestmark = pytest.mark.filterwarnings("error")


@pytest.mark.parametrize("suffix", ["bin", "athdf"])
@pytest.mark.parametrize("variable", ["mhd_w_bcc", "mhd_u_bcc", "hydro_w", "hydro_u"])
@pytest.mark.parametrize(("cells", "block"), [((8, 1, 1), (4, 1, 1)), ((8, 12, 4), (4, 6, 2))])
def test_primitive_and_conserved_dumps_give_the_state(tmp_path, suffix, variable, cells, block):
    writer = Writer(tmp_path, cells, block, is_magnetised=variable.startswith("mhd"))
    run = open_run(writer.write(variable, suffix))
    ndim = 1 if cells[1] == 1 else 3
    assert run.grid == Grid(
        cells[:ndim], [0.25] * ndim, [-0.875] * ndim, [True, False, False][:ndim]
    )
    assert (run.times.tolist(), run.metadata["gamma"]) == ([0, 0.25], GAMMA)
    assert set(run.quantities) == {"rho", "v", "p", "B"}
    assert_snapshot_equals(run[1], writer.compute_expected(1), 1e-6)


@pytest.mark.parametrize("options", [{"ghosts": 2}, {"ranks": 3}, {"id": "state"}])
def test_ghost_zones_rank_files_and_ids_change_nothing(tmp_path, options):
    writer = Writer(tmp_path)
    files = sorted(writer.write(**options).rglob("*.bin"))
    for path in (tmp_path, tmp_path / "bin", files[-1]):
        run = open_run(path)
        assert_snapshot_equals(run[1], writer.compute_expected(1), 1e-6)
        assert sorted(run.source_files) == files


def test_refined_blocks_set_the_resolution(tmp_path):
    def refine_last_block(blocks):
        fine = blocks[1][1].repeat(2, axis=-1)
        return [blocks[0], ((2, 0, 0, 1), fine[..., :4]), ((3, 0, 0, 1), fine[..., 4:])]

    writer = Writer(tmp_path, (8, 1, 1), (4, 1, 1), {"mesh_refinement/refinement": "static"})
    run = open_run(writer.write(edit=refine_last_block))
    assert_snapshot_equals(run[0], {"rho": writer.compute_expected(0)["rho"].repeat(2)}, 1e-6)


@pytest.mark.parametrize(
    ("variable", "expected"), [("mhd_w", {"rho", "v", "p"}), ("mhd_u", {"rho", "v", "Etot"})]
)
def test_field_is_absent_unless_another_stream_holds_it(tmp_path, variable, expected):
    writer = Writer(tmp_path)
    assert set(open_run(writer.write(variable)).quantities) == expected
    run = open_run(writer.write("mhd_bcc"))
    assert_snapshot_equals(run[1], writer.compute_expected(1), 1e-6)


def test_full_mesh_is_preferred_to_a_slice_with_more_dumps(tmp_path):
    writer = Writer(tmp_path)
    writer.write(count=3, id="slice", slice_x1=0.0)
    with pytest.warns(UserWarning, match="reading run.mhd_w_bcc.bin"):
        assert len(open_run(writer.write())) == 2


def test_isothermal_pressure_follows_the_density(tmp_path):
    writer = Writer(tmp_path, parameters={"mhd/eos": "isothermal", "mhd/iso_sound_speed": 2})
    run = open_run(writer.write())
    assert "gamma" not in run.metadata
    assert_snapshot_equals(run[0], {"p": 4 * writer.compute_expected(0)["rho"]}, 1e-6)


class RelativisticWriter(Writer):
    """Takes the drawn v as gamma v, and writes the conserved variables D, M and E - D."""

    def compute_variables(self, variable, number):
        variables = super().compute_variables(variable, number)
        if "ener" not in variables:
            return variables
        rho, u, p, B = self.draw_state(number).values()
        lorentz, b0 = np.sqrt(1 + (u**2).sum(0)), (u * B).sum(0)
        b = (B + b0 * u) / lorentz
        b_squared = (b**2).sum(0) - b0**2
        enthalpy = rho + GAMMA / (GAMMA - 1) * p + b_squared
        energy = enthalpy * lorentz**2 - b0**2 - p - b_squared / 2
        values = rho * lorentz, *(enthalpy * lorentz * u - b0 * b), energy - rho * lorentz
        return variables | dict(zip(VARIABLES["u"], values, strict=True))


@pytest.mark.parametrize("variable", ["mhd_w_bcc", "mhd_u_bcc", "hydro_u"])
def test_relativistic_dumps_give_the_rest_frame_state(tmp_path, variable):
    parameters = {"coord/special_rel": "true"}
    writer = RelativisticWriter(tmp_path, parameters=parameters, is_magnetised="mhd" in variable)
    run, expected = open_run(writer.write(variable)), writer.compute_expected(0)
    assert run.metadata["relativistic"]
    expected["v"] /= np.sqrt(1 + (expected["v"] ** 2).sum(0))
    assert_snapshot_equals(run[0], expected, 1e-5)


def test_relativistic_conserved_dump_without_the_field_is_refused(tmp_path):
    with pytest.raises(InputError, match="special_rel"):
        open_run(Writer(tmp_path, parameters={"coord/special_rel": "true"}).write("mhd_u"))


@pytest.mark.parametrize(
    ("key", "value", "cause"),
    [
        ("coord/general_rel", "true", "general_rel"),
        ("z4c/diss", 0.1, "<z4c>"),
        ("mhd/eos", "cgl", "mhd/eos = cgl"),
        ("output1/slice_x2", 0.5, "slice_x2"),
        ("output1/gid", 0, "gid"),
    ],
)
def test_unsupported_settings_are_refused_by_name(tmp_path, key, value, cause):
    with pytest.raises(InputError, match=cause):
        open_run(Writer(tmp_path, parameters={key: value}).write())


def test_settings_that_change_the_equations_are_recorded(tmp_path):
    parameters = {"mhd/eta_ohm": 0.1, "mhd/nu_iso": 0.0, "mhd_srcterms/const_accel": "true"}
    parameters |= {"shearing_box/qshear": 1.5, "mesh/ix1_bc": "shear_periodic"}
    run = open_run(Writer(tmp_path, parameters=parameters).write())
    assert run.periodic == (False, False)
    expected = ["<shearing_box>", "mhd/eta_ohm", "mhd_srcterms/const_accel"]
    assert run.metadata["source_terms"] == expected


def test_neutral_fluid_of_a_magnetised_run_has_its_own_gamma_and_no_field(tmp_path):
    writer = Writer(tmp_path, parameters={"hydro/gamma": 1.2, "ion-neutral/drag_coeff": 1})
    run = open_run(writer.write("hydro_w"))
    assert "B" not in run.quantities
    assert_snapshot_equals(run[0], {"p": writer.compute_expected(0)["p"] / 2}, 1e-6)


def test_truncated_last_dump_is_left_out(tmp_path):
    last = Writer(tmp_path).write() / "bin/run.mhd_w_bcc.00001.bin"
    last.write_bytes(last.read_bytes()[:-9])
    with pytest.warns(UserWarning, match="ends within a block"):
        assert len(open_run(tmp_path)) == 1


def test_missing_rank_is_rejected(tmp_path):
    (Writer(tmp_path).write(ranks=2) / "bin/rank_00000001/run.mhd_w_bcc.00000.bin").unlink()
    with pytest.raises(InputError, match="do not fill the box"):
        open_run(tmp_path)


def test_reference_dumps_from_the_converter(reference):
    run = open_run(reference / "reader-cases/athenak_athdf")
    assert (run.grid.shape, run.spacing, run.periodic) == ((16, 8), (0.0625,) * 2, (True,) * 2)
    assert run.metadata["gamma"] == pytest.approx(5 / 3)
    for snapshot in run:
        one = np.ones((16, 8))
        phase = 2 * np.pi * (run.grid.get_coordinates(0)[:, None] - snapshot.time) * one
        B = np.array([one, 0.1 * np.sin(phase), 0.1 * np.cos(phase)])
        expected = {"rho": one, "p": 0.1 * one, "B": B, "v": [0 * one, -B[1], -B[2]]}
        assert_snapshot_equals(snapshot, expected, 1e-5)
