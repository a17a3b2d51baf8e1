import shutil

import h5py
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from closures import InputError, open_run
from closures.io.run import Species
from closures.physics.pressure import compute_gyrotropic_pressures
from tests.osiris_files import PAIRS, OsirisFiles

TEMPERATURE = np.array([[11, 12, 13], [12, 22, 23], [13, 23, 33]]) / 1000


@pytest.fixture
def files(tmp_path):
    return OsirisFiles(tmp_path / "my run, é").write_plasma()


def test_open_run_gives_signs_components_and_grid(files):
    run = open_run(files.root)
    snapshot = run[0]
    assert (run.grid.shape, run.spacing, run.periodic) == ((6, 10), (0.5, 1.0), (True, True))
    assert run.grid.origin == (-1.25, -4.5)
    assert run.species == Species("electrons", -1, 1)
    assert_allclose(snapshot["n"], np.full((6, 10), 2))
    assert_allclose(snapshot["v"][:, 1, 7], [0.1, -0.2, 0.3], rtol=1e-6)
    assert_allclose(snapshot["E"][:, 1, 7], [1, 2, 3], rtol=1e-6)
    assert_allclose(snapshot["B"][:, 1, 7], [4, 5, 6], rtol=1e-6)
    assert_allclose(snapshot["P"][..., 1, 7], 2 * TEMPERATURE, rtol=1e-6)
    assert run.metadata["caveats"][0].startswith("P is m n T")


@pytest.mark.parametrize(
    "inside", ["MS", "MS/FLD/b1", "MS/UDIST/electrons/T11/T11-electrons-000000.h5"]
)
def test_open_run_accepts_paths_inside_the_run(files, inside):
    assert open_run(files.root / inside).source == str(files.root)


@given(
    cells=st.lists(st.integers(5, 9), min_size=1, max_size=3, unique=True),
    offset=st.sampled_from([0.0, 0.5]),
    periodic=st.booleans(),
)
def test_staggered_fields_are_collocated_with_moments(tmp_path_factory, cells, offset, periodic):
    box = np.array([2.0, 3.0, 5.0])[: len(cells)]
    files = OsirisFiles(tmp_path_factory.mktemp("run"), cells, box, offset, periodic)

    def evaluate_field(*position):
        shape = np.sin if periodic else np.positive
        return sum(k * shape(2 * np.pi * x / box[k - 1] + k) for k, x in enumerate(position, 1))

    files.write("DENSITY", "charge", -1.0)
    for name in ("e1", "e2", "e3", "b1", "b2", "b3"):
        files.write("FLD", name, evaluate_field)
    run = open_run(files.root)
    points = np.meshgrid(*map(run.grid.get_coordinates, range(len(cells))), indexing="ij")
    assert_allclose(points, files.get_positions(), atol=1e-12)
    for name in "EB":
        assert_allclose(run[0][name], [evaluate_field(*points)] * 3, atol=2e-5)


def test_spatial_averages_are_at_block_centres(tmp_path):
    files = OsirisFiles(tmp_path, (8, 12), (4.0, 12.0), periodic=False)
    files.write("DENSITY", "charge", lambda x, y: -20 - x - y, average=4)
    for name, average in (("b1", 4), ("b2", 2), ("b3", None)):
        files.write("FLD", name, lambda x, y: x - 2 * y, average=average)
    run = open_run(tmp_path)
    x, y = np.meshgrid([-1.0, 1.0], [-4.0, 0.0, 4.0], indexing="ij")
    assert (run.spacing, run.grid.origin) == ((2.0, 4.0), (-1.0, -4.0))
    assert_allclose(run[0]["n"], 20 + x + y, atol=1e-5)
    assert_allclose(run[0]["B"], [x - 2 * y] * 3, atol=1e-5)


def test_the_more_frequent_of_full_grids_and_averages_is_read(files):
    files.write_plasma(0, average=2)
    assert open_run(files.root).grid.shape == (6, 10)
    assert open_run(files.root, averaged=True).grid.shape == (3, 5)
    files.write_plasma(1, average=2)
    assert open_run(files.root).grid.shape == (3, 5)
    assert len(open_run(files.root, averaged=False)) == 1


@pytest.mark.parametrize(
    "deck",
    [
        'species\n{\n  name = "ions",\n  rqm = 25.0,\n}\n',
        "! species { name = 'ions', rqm = 3 }\r\nSPECIES {\r\n RQM=+2.5d1, ! big\r\n Name='Ions' }",
        '\ufeffdiag_species { name = "ions", rqm = 7 }\nspecies{name="ions",rqm=25,}',
    ],
)
def test_ion_mass_is_read_from_deck(files, deck):
    files.write_plasma(species="ions", sign=1)
    (files.root / "os-stdin").write_text(deck, "utf-8", newline="")
    run = open_run(files.root, species="ions")
    assert run.species == Species("ions", 1, 25)
    assert_allclose(run[0]["v"][:, 0, 0], [0.1, -0.2, 0.3], rtol=1e-6)
    assert_allclose(run[0]["P"][..., 0, 0], 25 * 2 * TEMPERATURE, rtol=1e-6)
    assert open_run(files.root).species.name == "electrons"


def test_unknown_mass_requires_option(files):
    files.write_plasma(species="ions", sign=1)
    with pytest.raises(InputError, match=r"mass of 'ions'.*data\.mass"):
        open_run(files.root, species="ions")
    assert open_run(files.root, species="ions", mass=100).species == Species("ions", 1, 100)
    files.write("DENSITY", "m", 8.0, species="ions")
    assert open_run(files.root, species="ions").species == Species("ions", 1, 4)


def test_ambiguous_species_requires_option(tmp_path):
    files = OsirisFiles(tmp_path).write_plasma(species="hot").write_plasma(species="cold")
    with pytest.raises(InputError, match=r"several species.*cold, hot"):
        open_run(files.root)
    with pytest.raises(InputError, match=r"no species 'warm'"):
        open_run(files.root, species="warm")


def test_names_option_maps_reports_of_modified_build(tmp_path):
    files = OsirisFiles(tmp_path)
    files.write("UDIST", "dens", 3.0)
    names = {"n": "dens"}
    for i in (1, 2, 3):
        files.write("UDIST", f"vfl{i}", i / 10)
        files.write("UDIST", f"ufl{i}", i / 5)
        names[f"v{i}"] = f"UDIST/vfl{i}"
    for pair in PAIRS:
        files.write("UDIST", f"second{pair}", int(pair) / 1000)
    centred = open_run(tmp_path, names=names | {f"P{p}": f"second{p}" for p in PAIRS})[0]
    assert_allclose(centred["v"][:, 0, 0], [0.1, 0.2, 0.3], rtol=1e-6)
    assert_allclose(centred["P"][..., 0, 0], TEMPERATURE, rtol=1e-6)
    short = open_run(tmp_path, names={"n": "dens", "v": "vfl", "P": "second%%"})[0]
    assert_allclose(short["P"], centred["P"])
    raw = open_run(tmp_path, names=names | {f"vu{p}": f"second{p}" for p in PAIRS})[0]
    expected = 3 * (TEMPERATURE - np.outer([0.1, 0.2, 0.3], [0.2, 0.4, 0.6]))
    assert_allclose(raw["P"][..., 0, 0], expected, atol=1e-6)
    with pytest.raises(InputError, match=r"data\.names\.n=rho is not a report.*UDIST/dens"):
        open_run(tmp_path, names={"n": "rho"})
    with pytest.raises(InputError, match=r"data\.names\.rho is not known"):
        open_run(tmp_path, names={"rho": "dens"})


def test_vacuum_has_no_flow_and_no_pressure(files):
    for name in ("charge", "j1", "j2", "j3", "ene"):
        files.write("DENSITY", name, 0.0)
    for i in "123":
        files.write("UDIST", f"ufl{i}", 0.0)
    snapshot = open_run(files.root)[0]
    assert not snapshot["v"].any()
    assert not snapshot["P"].any()


def test_a_magnetic_null_has_finite_pressures(files):
    for i in "123":
        files.write("FLD", f"b{i}", 0.0)
    snapshot = open_run(files.root)[0]
    p_par, p_perp = compute_gyrotropic_pressures(snapshot["P"], snapshot["B"])
    assert_allclose(p_par + 2 * p_perp, 2 * np.trace(TEMPERATURE), rtol=1e-6)


def test_quantities_may_have_their_own_cadence(files):
    files.write_plasma(2)
    for i in "123":
        files.write("FLD", f"b{i}", 1.0, number=1)
    run = open_run(files.root)
    assert run.times.tolist() == [0, 10, 20]
    assert list(run[1]) == ["B"]
    assert run.having(["P", "B"]).tolist() == [0, 2]


def test_components_that_are_never_dumped_together_are_named(files):
    files.write("FLD", "e2", 2.0, number=1)
    next(files.root.rglob("e2-000000.h5")).unlink()
    with pytest.raises(InputError, match=r"lacks E.*e1, e2, e3 are never dumped at the same time"):
        open_run(files.root).having(["E"])


def test_a_missing_report_is_named(files):
    shutil.rmtree(files.root / "MS/UDIST/electrons/T23")
    with pytest.raises(InputError, match=r"lacks P.*report T23"):
        open_run(files.root).having(["P"])


@pytest.mark.parametrize("size", [0, 900])
def test_truncated_dump_is_reported(files, size):
    path = files.write_plasma(1).write("FLD", "b2", 1.0, number=1)
    path.write_bytes(path.read_bytes()[:size])
    with pytest.warns(
        UserWarning, match=r"last dump is left out.*b2-000001\.h5.*(half-written|truncated)"
    ):
        assert open_run(files.root).times.tolist() == [0]
    files.write_plasma(2)
    with pytest.raises(InputError, match=r"b2-000001\.h5.*(half-written|truncated)"):
        open_run(files.root)[1]["B"]


@pytest.mark.parametrize(("number", "complete"), [(2, [0, 1, 3, 4]), (4, [0, 1, 2, 3])])
def test_a_missing_file_is_reported(files, number, complete):
    for later in range(1, 5):
        files.write_plasma(later)
    files.write("UDIST", "T13", 0.0, number).unlink()
    with pytest.warns(UserWarning, match=rf"T13 lacks 1 of its dumps.*number {number}"):
        assert open_run(files.root).having(["P"]).tolist() == complete


def test_path_of_a_species_selects_it(files):
    files.write_plasma(species="positrons", sign=1)
    assert open_run(files.root / "MS/DENSITY/positrons").species.name == "positrons"


def test_path_never_opens_a_neighbouring_run(files, tmp_path):
    (files.root / "MS/analysis").mkdir()
    with pytest.raises(InputError, match="no known format"):
        open_run(files.root / "MS/analysis")
    other = OsirisFiles(tmp_path / "elsewhere/my run, é", cells=(4, 4)).write_plasma()
    (tmp_path / "link").symlink_to(other.root)
    assert open_run(tmp_path / "link/../my run, é").grid.shape == (4, 4)


def test_source_files_are_the_dumps_and_the_deck(files, tmp_path):
    (files.root / "os-stdin").write_text('species { name = "electrons", rqm = -1 }')
    expected = {path for path in files.root.rglob("*") if path.is_file()}
    files.write_plasma(species="positrons", sign=1).write("FLD", "j1", 0.0)
    (files.root / "osiris.log").write_text("finished")
    (tmp_path / "link").symlink_to(files.root / "MS")
    for path in (files.root, files.root / "MS/FLD/b1", tmp_path / "link"):
        assert {file.resolve() for file in open_run(path).source_files} == expected


def test_time_averages_are_a_separate_series(files):
    for i in "123":
        files.write("FLD", f"b{i}", 7.0, suffix="-tavg")
    assert_allclose(open_run(files.root)[0]["B"][:, 0, 0], [4, 5, 6], rtol=1e-6)
    run = open_run(files.root, series="tavg")
    assert_allclose(run[0]["B"], 7, rtol=1e-6)
    assert "B are means over the n_tavg steps" in " ".join(run.metadata["caveats"])
    shutil.rmtree(files.root / "MS/FLD/b2")
    with pytest.raises(InputError, match=r"lacks B.*data\.series=tavg"):
        open_run(files.root).having(["B"])


def test_reports_of_another_box_are_rejected(files):
    OsirisFiles(files.root, box=(6.0, 10.0)).write("FLD", "b2", 1.0)
    with pytest.raises(InputError, match=r"b2-000000\.h5 and .* different grids"):
        open_run(files.root)


def test_reader_writes_nothing(files):
    def list_modification_times():
        return {path: path.stat().st_mtime_ns for path in [files.root, *files.root.rglob("*")]}

    before = list_modification_times()
    for path in before:
        path.chmod(0o555)
    try:
        assert set(dict(open_run(files.root)[0])) == set("nvPEB")
        assert list_modification_times() == before
    finally:
        for path in before:
            path.chmod(0o755)


def test_fields_alone_are_read_at_the_nodes(tmp_path):
    files = OsirisFiles(tmp_path, periodic=False)
    for i in "123":
        files.write("FLD", f"b{i}", lambda x, y: x + y)
    run = open_run(tmp_path)
    assert run.grid.origin == (-1.25, -4.5)
    assert_allclose(run[0]["B"], [sum(files.get_positions())] * 3, atol=1e-6)


def test_charge_option_scales_density(files):
    files.write_plasma(species="helium", sign=1)
    (files.root / "os-stdin").write_text('species { name = "helium", rqm = 50 }')
    run = open_run(files.root, species="Helium", charge=2)
    assert run.species == Species("helium", 2, 100)
    assert_allclose([run[0]["n"][0, 0], run[0]["v"][2, 0, 0]], [1, 0.3], rtol=1e-6)
    assert_allclose(run[0]["P"][..., 0, 0], 100 * TEMPERATURE, rtol=1e-6)


def test_options_are_checked(files):
    for options in (
        {"colour": 1},
        {"fraction": 2},
        {"charge": 0},
        {"averaged": "sometimes"},
        {"n0": -1},
    ):
        with pytest.raises(InputError, match=rf"data\.{next(iter(options))}"):
            open_run(files.root, **options)


def test_files_of_another_run_are_refused(files):
    files.write_plasma(1).write("FLD", "b2", 1.0, number=1, step=7)
    with pytest.raises(InputError, match=r"b2-000001\.h5 holds step 7"):
        open_run(files.root)[1]["B"]
    files.write("DENSITY", "charge", -1.0, number=2, step=0)
    with pytest.raises(InputError, match=r"000002\.h5 is at t = 0.*repeated"):
        open_run(files.root)


def test_unrelated_files_are_ignored(files):
    directory = files.root / "MS/FLD/b1"
    for name in ("._b1-000005.h5", "b1-000000 copy.h5", ".DS_Store"):
        (directory / name).write_text("not HDF5")
    (directory.parent / "b1-tavg").mkdir()
    assert len(open_run(files.root)) == 1
    assert open_run(files.root).metadata["unread"] == ["FLD/b1-tavg"]


def test_missing_offsets_require_staggering_option(tmp_path):
    files = OsirisFiles(tmp_path, offset=0.0, periodic=False)
    paths = [files.write("FLD", f"b{i}", lambda x, y: x + y) for i in "123"]
    for path in [*paths, files.write("DENSITY", "charge", -1.0)]:
        with h5py.File(path, "r+") as file:
            del file.attrs["OFFSET_X"]
    with pytest.raises(InputError, match=r"OFFSET_X.*data\.staggering"):
        open_run(tmp_path)
    assert_allclose(open_run(tmp_path, staggering="yee")[0]["B"], [sum(files.get_positions())] * 3)
    assert_allclose(
        open_run(tmp_path, staggering="none")[0]["B"][2], sum(files.get_positions("b3"))
    )
