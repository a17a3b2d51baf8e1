"""Settings of the input deck that change the meaning of the dumps."""

import zlib

import numpy as np
import pytest
from numpy.testing import assert_allclose

from closures import InputError, open_run
from closures.io.run import Species
from tests.osiris_files import OsirisFiles


@pytest.fixture
def files(tmp_path):
    return OsirisFiles(tmp_path).write_plasma()


def open_with_deck(files, deck, **options):
    (files.root / "os-stdin").write_text(deck, "utf-8", newline="")
    return open_run(files.root, **options)


@pytest.mark.parametrize(
    "setting",
    [
        "ext_b0(1:3) = 0.0, 0.0, -0.5, ext_e0(1) = 2,",
        "EXT_B0 = 2*0. -5.d-1 ! ext_b0(2) = 9\r\n ext_e0( 1 )=+2",
        "ext_b0(:) = , , -0.5, ext_e0(1:2) = 2, 7, type_ext_e(2) = 'none'",
        "ext_b0(2:3) = 0, 1, ext_b0(3) = -0.5, type_ext_e(1) = 'math func',"
        'ext_e_mfunc(1) = "if(x1 != 99,\n 2, 0)"',
    ],
)
def test_uniform_external_field_is_added(files, setting):
    run = open_with_deck(files, f'el_mag_fld {{ ext_fld = "static", {setting} }}')
    assert_allclose([run[0][name][:, 1, 2] for name in "EB"], [[3, 2, 3], [4, 5, 5.5]], rtol=1e-6)
    assert run.metadata["external_fields"] == ["ext_fld"]
    disabled = open_with_deck(files, f"el_mag_fld {{ {setting} }}")
    assert_allclose(disabled[0]["B"][2], 6, rtol=1e-6)


def test_external_function_is_averaged_like_the_reports(tmp_path):
    files = OsirisFiles(tmp_path).write_plasma(0, average=2).write_plasma(1, average=2)
    run = open_with_deck(
        files,
        'el_mag_fld { ext_fld = "dynamic", type_ext_b(1) = "math func",'
        'ext_b_mfunc(1) = "t*x1^2 + x2" }',
    )
    x, y = files.get_positions()
    for snapshot, time in zip(run, (0, 10), strict=True):
        expected = (4 + time * x**2 + y).reshape(3, 2, 5, 2).mean(axis=(1, 3))
        assert_allclose(snapshot["B"][0], expected, atol=1e-5)


def test_external_function_follows_a_moving_window(tmp_path):
    files = OsirisFiles(tmp_path, periodic=False)
    files.attributes = {"MOVE C": [1, 0]}
    files.write_plasma(0).displacement = [10, 0]
    deck = 'el_mag_fld { ext_fld = "static", type_ext_e(2) = "math func", ext_e_mfunc(2) = "x1" }'
    run = open_with_deck(files.write_plasma(1), deck)
    assert_allclose(run[1]["E"][1], 12 + files.get_positions()[0], rtol=1e-6)


def test_external_dipole_has_the_field_of_a_dipole(files):
    run = open_with_deck(
        files,
        'el_mag_fld { ext_fld = "static", type_ext_b = 3*"dipole", ext_dipole_b_m = 0, 8, 16,'
        "ext_dipole_b_x0(1:2) = 0.25, 0.5 }",
    )
    external = run[0]["B"] - np.reshape([4, 5, 6], (3, 1, 1))
    assert_allclose(external[:, 3, 7], [0, 2, -2], atol=1e-5)
    assert_allclose(external[:, 5, 5], [0, -8, -16], atol=1e-5)
    assert_allclose(external[:, 3, 5], np.array([0, 8, 16]) * 8 * np.pi / 3, atol=1e-4)


@pytest.mark.parametrize(("prefix", "expected"), [("part_", [1, 1, 1]), ("ext_", [5, 6, 7])])
def test_reports_of_the_external_field_need_no_deck(files, prefix, expected):
    paths = [files.write("FLD", f"{prefix}b{i}", 1.0) for i in "123"]
    run = open_run(files.root)
    assert_allclose(run[0]["B"][:, 0, 0], expected, rtol=1e-6)
    assert set(paths) < set(run.source_files)
    with_deck = open_with_deck(files, 'el_mag_fld { ext_fld = "static", ext_b0 = 3*1 }')
    assert_allclose(with_deck[0]["B"][:, 0, 0], expected, rtol=1e-6)


def test_part_reports_are_not_staggered_with_grid_center(tmp_path):
    files = OsirisFiles(tmp_path, periodic=False).write_plasma()
    x = files.get_positions()[0]
    for i in "123":
        files.write("FLD", f"part_b{i}", x)
    assert_allclose(open_with_deck(files, "particles { grid_center = .true. }")[0]["B"], [x] * 3)


def test_undetermined_external_field_is_rejected(files):
    files.write("FLD", "ext_b3", 1.0)
    with pytest.raises(InputError, match=r"b1 that ext_fld adds.*data\.deck.*part_b1"):
        open_run(files.root)
    deck = 'el_mag_fld { ext_fld = "static", type_ext_b = "math func", ext_b_mfunc = "jn(0, x1)" }'
    with pytest.raises(InputError, match=r"ext_fld.*function jn.*part_b1"):
        open_with_deck(files, deck)


@pytest.mark.parametrize(
    ("deck", "expected"),
    [
        ('species { name = "ions", rqm = 50, q_real = -2.0 }', Species("ions", 2, 100)),
        ('species { name = "ions", rqm = 100, rqm = 25 }', Species("ions", 1, 25)),
        ('species { name = "a } !", rqm = 1 } species { rqm = 9 }', Species("species_2", 1, 9)),
        ("species { rqm = 1 } cathode { } species { rqm = 4 }", Species("cathode_1", 1, 4)),
        (
            'neutral_mov_ions { name = "He" } species { rqm = -1 } species { rqm = 7 }',
            Species("He_ions", 1, 7),
        ),
    ],
)
def test_species_is_identified_from_deck(tmp_path, deck, expected):
    run = open_with_deck(OsirisFiles(tmp_path).write_plasma(species=expected.name, sign=1), deck)
    assert run.species == expected
    assert_allclose(run[0]["n"], 2 / expected.charge)


@pytest.mark.parametrize(
    ("before", "setting", "after", "expected"),
    [
        ("", "if_collide = .true.", "collisions { n_collide = 5 }", ["if_collide"]),
        ("", "if_collide = .true.", "", None),
        ("", 'push_type = "radcool"', "", ["push_type = radcool"]),
        ("", "num_pistons = 1", "udist { n_q_incr = 9 }", ["num_pistons", "n_q_incr"]),
        ("neutral { }", "rad_react = T", "", ["neutral", "rad_react"]),
        ("", "", 'species { name = "beam", free_stream = .true. }', None),
    ],
)
def test_settings_that_change_the_equations_are_named(files, before, setting, after, expected):
    deck = f'{before} species {{ name = "electrons", rqm = -1, {setting} }} {after}'
    metadata = open_with_deck(files, deck).metadata
    assert metadata.get("source_terms") == expected
    assert all(term in metadata["caveats"][-1] for term in expected or ())


@pytest.mark.parametrize(
    ("deck", "message"),
    [
        ("simulation { gamma = 10 }", "boosted with gamma = 10"),
        ('el_mag_fld { smooth_type = "stand" }', "smooth_type = stand"),
    ],
)
def test_frame_and_smoothing_are_noted(files, deck, message):
    assert message in open_with_deck(files, deck).metadata["caveats"][-1]


@pytest.mark.parametrize(
    ("deck", "message"),
    [
        ('grid { coordinates = "cylindrical" }', "coordinates = cylindrical"),
        ('simulation { algorithm = "pgc" }', "algorithm = pgc"),
        ("grid { nx_p(1:2) = 6, 12 }", r"nx_p = \[6, 12\].*\[6, 10\]"),
        ('species { name = "electrons", rqm = -1/2 }', "rqm = -1/2 in species is not a number"),
        ('species {\n name = "electrons", rqm', "ends inside species"),
        ("species { rqm = -1\nudist { }", r"line 2: udist \{ is unexpected"),
        ("\n", "is empty"),
        ("some notes", "has no section"),
        ("species { rqm = 1 }".encode("utf-16").decode("latin-1"), "UTF-16"),
    ],
    ids=lambda value: ascii(value[:20]),
)
def test_unsupported_or_damaged_deck_is_rejected(files, deck, message):
    with pytest.raises(InputError, match=f"os-stdin.*{message}"):
        open_with_deck(files, deck)


def test_cylindrical_run_is_rejected_without_deck(tmp_path):
    files = OsirisFiles(tmp_path, periodic=False)
    files.attributes = {"XMIN": [0, -0.5], "XMAX": [3, 9.5]}
    with pytest.raises(InputError, match="cylindrical"):
        open_run(files.write_plasma().root)


def test_deck_is_found_by_checksum_or_option(tmp_path):
    deck = b'species { name = "ions", rqm = 25 }'
    files = OsirisFiles(tmp_path / "run")
    files.attributes = {"INPUT_FILE_CRC32": [float(zlib.crc32(deck))]}
    files.write_plasma(species="ions", sign=1)
    edited = open_with_deck(files, 'species { name = "ions", rqm = 100 }')
    assert "edited after the run" in edited.metadata["caveats"][-1]
    (tmp_path / "elsewhere").write_bytes(deck)
    assert open_run(files.root, deck=str(tmp_path / "elsewhere")).species.mass == 25
    (tmp_path / "elsewhere").rename(files.root / "original.1d")
    assert open_run(files.root).species.mass == 25


def test_deck_of_a_neighbouring_run_is_not_used(files):
    (files.root / "MS").rename(files.root / "MS_old")
    open_with_deck(files.write_plasma(), 'el_mag_fld { ext_fld = "static", ext_b0 = 1 }')
    run = open_run(files.root / "MS_old")
    assert_allclose(run[0]["B"][0], 4, rtol=1e-6)
    assert "os-stdin was not found" in run.metadata["caveats"][-1]
