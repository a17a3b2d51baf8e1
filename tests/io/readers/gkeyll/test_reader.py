"""Gkeyll's frames give the moments and fields that they were made from, in plasma units."""

import numpy as np
import pytest

from closures import open_run
from closures.errors import InputError
from closures.io.readers.gkeyll.lua import UNKNOWN, read_app
from closures.io.run import Species
from tests.io.readers.gkeyll.writers import Writer
from tests.io.readers.raw_moments.particles import assert_snapshot_equals

pytestmark = pytest.mark.filterwarnings("error")
SI = {"e": 1.602176634e-19, "mass": 9.1093837e-31, "epsilon0": 8.8541878e-12, "mu0": 1.256637e-6}


@pytest.mark.parametrize("cells", [(6,), (6, 4), (5, 3, 4)])
@pytest.mark.parametrize("range_count", [0, 1, 3])
def test_ten_moment_frames_are_centred_and_normalised(tmp_path, cells, range_count):
    writer = Writer(tmp_path, cells)
    run = open_run(writer.write(range_count=range_count))
    assert run.all_species == (Species("elc", -1, 1), Species("ion", 2, 25))
    assert run.periodic == (True, False, False)[: len(cells)]
    assert (*run.times, run.spacing[0], run.grid.origin[0]) == pytest.approx((0, 10, 0.5, 0.25))
    assert_snapshot_equals(run[1], writer.compute_expected("elc", 1))
    assert_snapshot_equals(run.open_species("ion")[1], writer.compute_expected("ion", 1))
    assert "q" not in run.quantities


def test_five_moment_pressure_uses_the_adiabatic_index_of_its_species(tmp_path):
    writer = Writer(tmp_path, equation="Euler")
    run = open_run(writer.write())
    assert_snapshot_equals(run[0], writer.compute_expected("elc", 0))
    expected = writer.compute_expected("ion", 0)["P"] * 0.4 / (2 / 3)  # The default is 1.4.
    assert_snapshot_equals(run.open_species("ion")[0], {"P": expected})


def test_isothermal_pressure_follows_the_density(tmp_path):
    writer = Writer(tmp_path, equation="IsoEuler")
    snapshot = open_run(writer.write())[0]
    np.testing.assert_allclose(snapshot["p_perp"], snapshot["n"] * (0.5 / writer.c) ** 2)


def test_si_runs_take_n0_from_the_option_or_the_first_frame(tmp_path):
    writer = Writer(tmp_path, n0=1e18, **SI)
    assert_snapshot_equals(open_run(writer.write(), n0=1e18)[1], writer.compute_expected("elc", 1))
    run = open_run(tmp_path, species="ion")
    assert run.units.density_si == pytest.approx(
        1e18 * writer.compute_expected("elc", 0)["n"].mean(), 1e-5
    )
    assert tmp_path / "gem-elc_0.gkyl" in run.source_files


@pytest.mark.parametrize(("frames", "ramp_frames"), [([0], 0), ([0], 4), ([0, 1], 0)])
def test_external_fields_are_added(tmp_path, frames, ramp_frames):
    writer = Writer(tmp_path)
    writer.write()
    writer.write_deck(field=f"externalFieldRampTime = {10 * ramp_frames / writer.frequency}")
    for frame in frames:
        writer.write_series("ext_em", frame, writer.scale_fields(np.full((6, 6, 4), frame + 1.0)))
    expected, external = writer.compute_expected("elc", 1), frames[-1] + 1
    expected["E"] += external / (ramp_frames or 1)
    expected["B"] += external
    assert_snapshot_equals(open_run(tmp_path)[1], expected)


def test_fields_are_absent_without_their_external_part(tmp_path):
    writer = Writer(tmp_path)
    writer.write()
    run = open_run(writer.write_deck(field="externalFieldInit = function (t, xn) return 0 end"))
    with pytest.raises(InputError, match="externalFieldInit"):
        run.having(["B"])


def test_settings_that_change_the_equations_are_recorded(tmp_path):
    writer = Writer(tmp_path)
    writer.write()
    writer.write_deck(
        "hasCollision = true,", "evolve = false, hasFriction = false", "appliedCurrent = f"
    )
    expected = ["hasCollision", "appliedCurrent", "evolve = false (elc)"]
    assert open_run(tmp_path).metadata["source_terms"] == expected


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("tEnd", "mapc2p = function (t, z) return z end, tEnd", "mapc2p"),
        ("Eq.TenMoment", "Eq.SrEuler", "SrEuler"),
        ("Eq.TenMoment", "Eq.Euler", "10 components"),
        ("G0.Moments\n", "G0.Vlasov\n", "Vlasov"),
        ("mass = me,", "mass = read_mass(),", "mass of Species is not a constant"),
        ("app:run()", "if x then", "not valid Lua"),
    ],
)
def test_unsupported_input_files_are_refused_by_name(tmp_path, old, new, cause):
    deck = Writer(tmp_path).write() / "gem.lua"
    deck.write_text(deck.read_text().replace(old, new))
    with pytest.raises(InputError, match=cause):
        open_run(tmp_path)


@pytest.mark.parametrize(
    ("statements", "expected"),
    [
        ("x = -2^2 + math.sqrt(9) * math.pi / math.pi", -1),
        ("\ufefflocal a, x = 1, 2\r\n", 2),
        ("p = { m = 4 } p.m = p.m + 1; x = p.m", 5),
        ("x = 1 local function f(a) local x = 2 return x end print('x = 3')", 1),
        ("x = 1 if flag then x = 2 end", UNKNOWN),
        ("x = 1 for i = 1, 3 do y, x = 0, x + i end", UNKNOWN),
        ("x = tonumber(os.getenv('X')) or 2", UNKNOWN),
    ],
)
def test_lua_values_are_constant_or_unknown(tmp_path, statements, expected):
    (tmp_path / "a.lua").write_bytes(f"{statements}\nG0.Moments.App.new({{ x = x }})".encode())
    assert read_app(tmp_path / "a.lua").fields["x"] == expected


def test_without_an_input_file_values_keep_their_units(tmp_path):
    writer = Writer(tmp_path)
    (writer.write() / "gem.lua").unlink()
    run, expected = open_run(tmp_path, periodic=[True, True]), writer.compute_expected("elc", 0)
    assert (run.units.system, run.species) == ("arbitrary", None)
    assert_snapshot_equals(run[0], {"rho": 0.04 * expected["n"], "P": 0.04 * 16 * expected["P"]})
    with pytest.raises(InputError, match=r"data\.deck"):
        run.having(["n"])


def test_frames_without_times_are_spaced_as_the_input_file_says(tmp_path):
    writer = Writer(tmp_path)
    assert open_run(writer.write(metadata={})).times[1] == pytest.approx(2 * writer.frequency)


def test_basis_coefficients_are_refused(tmp_path):
    with pytest.raises(InputError, match="polyOrder"):
        open_run(Writer(tmp_path).write(metadata={"time": 0.0, "polyOrder": 1}))


def test_truncated_last_frame_is_left_out(tmp_path):
    last = Writer(tmp_path).write() / "gem-elc_1.gkyl"
    last.write_bytes(last.read_bytes()[:-8])
    with pytest.warns(UserWarning, match="truncated"):
        assert len(open_run(tmp_path)) == 1


def test_field_frame_of_an_older_run_is_rejected(tmp_path):
    writer = Writer(tmp_path)
    writer.write()
    writer.write_series("field", 1, np.ones((8, 6, 4)), metadata={"time": 99.0})
    with pytest.raises(InputError, match="belongs to another run"):
        open_run(tmp_path)[1]["B"]


def test_path_of_a_frame_opens_only_its_own_run_and_species(tmp_path):
    Writer(tmp_path).write()
    Writer(tmp_path, name="gem-2").write(frames=[3])
    (tmp_path / "gem-field-energy.gkyl").touch()
    with pytest.raises(InputError, match=r"several runs.*: gem-2, gem\.$"):
        open_run(tmp_path)
    names = {file.name for file in open_run(tmp_path / "gem-2-ion_3.gkyl").source_files}
    assert names == {"gem-2-ion_3.gkyl", "gem-2-field_3.gkyl", "gem-2.lua"}


def test_real_euler_frame(reference):
    path = reference / "reader-cases/gkeyll_real"
    run = open_run(path, periodic=[False, False])
    assert (run.grid.shape, run.spacing) == ((50, 50), (0.02, 0.02))
    assert run.quantities == ("rho", "v", "energy")
    rho, v, energy = (run[0][name][..., 30, 10] for name in run.quantities)
    assert (run.times[0], run[0]["rho"].mean()) == pytest.approx((0.806754, 0.902842), 1e-5)
    assert (rho, *rho * v, energy) == pytest.approx(
        (0.719734, 0.103396, 0.662505, 0, 1.497876), 1e-5
    )
    pressure = open_run(path / "hll-euler.gkyl", gamma=1.4, periodic=[False, False])[0]["p"][30, 10]
    assert pressure == pytest.approx(0.4 * (energy - rho * (v @ v) / 2))
