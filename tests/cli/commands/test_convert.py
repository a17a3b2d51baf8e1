import resource
import subprocess
import sys
from dataclasses import replace

import h5py
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from closures import Run, open_run, write_store
from closures.io.operations.reduce import Reduction
from closures.io.run import Grid, Units
from tests.osiris_files import OsirisFiles


@pytest.fixture
def files(tmp_path):
    files = OsirisFiles(tmp_path / "my run, é", (6, 12), (3.0, 12.0))
    for number in range(4):
        files.write_plasma(number).write("DENSITY", "charge", lambda x, y: -10 - x - y, number)
    files.write_plasma(2, species="positrons", sign=1)
    files.write("DENSITY", "charge", 3.0, 5, species="positrons")
    return files


def make_ramp_run(shape=(7, 12), count=6):
    """n = 100 + t + x + 2 y, and a flow that carries the flux n v = (1, 1, 1)."""
    grid = Grid(shape, (0.5, 0.25), (-1, 2), (True, True))
    t, x, y = np.meshgrid(np.arange(count) / 10, *map(grid.get_coordinates, (0, 1)), indexing="ij")
    n = 100 + t + x + 2 * y
    arrays = {"n": n, "v": np.stack([1 / n] * 3, axis=1)}
    return Run.from_arrays(arrays, times=t[:, 0, 0], grid=grid, units=Units("plasma"))


def assert_runs_equal(stored, source):
    assert (stored.grid, stored.species, stored.units) == (
        source.grid,
        source.species,
        source.units,
    )
    for before in source:
        after = stored[stored.steps.tolist().index(before.step)]
        assert (after.time, set(after)) == (before.time, set(before))
        for name in before:
            assert_array_equal(after[name], before[name], strict=True)


@pytest.mark.filterwarnings("ignore:.*(fill no block|lacks)")
@given(
    average=st.tuples(st.integers(1, 3), st.integers(1, 4)),
    stride=st.integers(1, 3),
    t_average=st.integers(1, 3),
    t_stride=st.integers(1, 2),
    x=st.sampled_from([None, [-0.5, None], [-9, 1.0]]),
)
def test_reduction_samples_linear_field_at_new_grid_points(average, stride, t_average, t_stride, x):
    keys = {"average": average, "stride": stride, "t_average": t_average, "t_stride": t_stride}
    run = Reduction(t=[0.1, 0.5], x=x, **keys)(make_ramp_run())
    xs, ys = np.meshgrid(*map(run.grid.get_coordinates, (0, 1)), indexing="ij")
    assert len(run) == len(range(0, 5 // t_average, t_stride))
    assert run.periodic == (x is None and average[0] * stride == 1, 12 % (average[1] * stride) == 0)
    for snapshot in run:
        assert_allclose(snapshot["n"], 100 + snapshot.time + xs + 2 * ys)
        assert_allclose(snapshot["n"] * snapshot["v"], 1)


@pytest.mark.filterwarnings("ignore:.*lacks")
def test_convert_keeps_every_species(cli, files):
    assert cli("convert", f"data.path={files.root}", "out=all.h5")[0] == 0
    assert open_run("all.h5").species.name == "electrons"
    for species in ("electrons", "positrons"):
        assert_runs_equal(
            open_run("all.h5", species=species), open_run(files.root, species=species)
        )
    assert cli("convert", files.root, "out=one.h5", "data.species=positrons")[0] == 0
    assert open_run("one.h5").other_species == ()


@pytest.mark.filterwarnings("ignore:.*lacks")
@pytest.mark.parametrize("name", ["n", "v", "P", "B"])
def test_convert_keeps_quantity_without_its_dependencies(cli, files, name):
    assert cli("convert", files.root, "out=a.h5", f"quantities=[{name}]")[0] == 0
    assert open_run("a.h5").quantities == (name,)
    assert_array_equal(open_run("a.h5")[1][name], open_run(files.root)[1][name])


@pytest.mark.filterwarnings("ignore:.*lacks")
def test_convert_warns_about_unreadable_species(cli, files):
    files.write_plasma(species="ions", sign=1)
    with pytest.warns(UserWarning, match=r"Left out: the species ions.*data\.mass"):
        assert cli("convert", files.root, "out=a.h5")[0] == 0


@pytest.mark.filterwarnings("ignore:.*lacks")
def test_convert_only_crops_other_series(cli, files):
    (files.root / "os-stdin").write_text('species { name = "electrons", rqm = -1 }')
    files.write_raw(np.zeros((2, 1)), np.ones((3, 1)), -1.0, number=1)
    assert cli("convert", files.root, "out=a.h5", "data.fraction=1")[0] == 0
    particles = open_run(files.root, series="particles", fraction=1)
    assert_runs_equal(open_run("a.h5", series="particles"), particles)
    assert open_run("a.h5", series="particles").metadata == particles.metadata

    keys = ["y=[-3,3]", "average=2", "quantities=[n,B]"]
    code, output = cli("convert", "a.h5", "out=b.h5", *keys)
    assert (code, "series particles: 1 snapshots of 6 x 6; electrons" in output) == (0, True)
    assert (open_run("b.h5").grid.shape, set(open_run("b.h5").quantities)) == ((3, 3), {"n", "B"})
    assert_array_equal(open_run("b.h5", series="particles")[0]["n"], particles[0]["n"][:, 3:9])
    with pytest.warns(UserWarning, match="series particles is left out"):
        cli("convert", "a.h5", "out=c.h5", "t=[20,null]")
    assert cli("convert", "a.h5", "out=d.h5", "other_series=false")[0] == 0
    assert open_run("c.h5").other_series == open_run("d.h5").other_series == ()


@pytest.mark.parametrize(
    ("key", "message"),
    [
        ("out=null", "out is not set"),
        ("out=ramp.h5", "is an input"),
        ("path=null", "path is not set"),
        ("t=[5,6]", "t runs from 0 to 0.5"),
        ("x=3", "x=3 is not valid"),
        ("z=[0,1]", "no axis z"),
        ("stride=0", "stride=0 is not valid"),
        ("average=[2,2,2]", "does not fit a 2D run"),
        ("average=8", "exceeds the 7 points along x"),
        ("quantities=[P]", "List some of: n, v"),
    ],
)
def test_convert_rejects_invalid_keys(cli, tmp_path, key, message):
    write_store(make_ramp_run(), tmp_path / "ramp.h5")
    code, output = cli("convert", "path=ramp.h5", "out=new.h5", key)
    assert (code, message in output) == (1, True), output
    assert [path.name for path in tmp_path.iterdir()] == ["ramp.h5"]


def convert_in_subprocess(directory, preamble="", **settings):
    script = f"{preamble}\nfrom closures.cli.main import main; main()"
    command = [
        sys.executable,
        "-B",
        "-c",
        script,
        "convert",
        "big.h5",
        "out=out.h5",
        "overwrite=true",
    ]
    return subprocess.run(command, cwd=directory, capture_output=True, text=True, **settings)


@pytest.fixture
def existing_files(tmp_path):
    big = make_ramp_run((64, 64))
    # With a gap in v the file grows as it is written.
    write_store(
        replace(big, availability=big.availability | {"v": big.times > 0}), tmp_path / "big.h5"
    )
    write_store(make_ramp_run(), tmp_path / "out.h5")
    return {path: path.read_bytes() for path in tmp_path.iterdir()}


@pytest.mark.parametrize("size_limit", [1000, 400_000])
def test_full_disk_leaves_existing_files_unchanged(tmp_path, existing_files, size_limit):
    result = convert_in_subprocess(
        tmp_path,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (size_limit, size_limit)),
    )
    assert result.returncode == 1
    assert result.stderr.startswith("error: Cannot write out.h5: File too large.")
    assert result.stderr.count("\n") == 1
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == existing_files


def test_sigkill_leaves_existing_files_unchanged(cli, tmp_path, existing_files):
    kill_at_snapshot_3 = (
        "import os; from closures.io.store.writer import StoreWriter as W; write = W.write\n"
        "W.write = lambda w, i, *rest: os.kill(os.getpid(), 9) if i == 3 else write(w, i, *rest)"
    )
    assert convert_in_subprocess(tmp_path, kill_at_snapshot_3).returncode == -9
    assert all(path.read_bytes() == content for path, content in existing_files.items())
    assert "half-written" in cli("inspect", "out.h5.partial")[1]
    assert cli("convert", "big.h5", "out=out.h5", "overwrite=true")[0] == 0
    assert set(tmp_path.iterdir()) == set(existing_files)
    assert_runs_equal(open_run("out.h5"), open_run("big.h5"))


@pytest.mark.parametrize("command", [("convert", "out=a.h5"), ("train", "experiment=cgl")])
def test_snapshot_larger_than_memory_is_rejected_before_reading(cli, tmp_path, command):
    side = 2**14
    with h5py.File(tmp_path / "huge.h5", "w") as file:
        file.update(t=[0, 300], **dict.fromkeys("xyz", np.arange(side)))
        for name, components in (("n", ()), ("B", (3,)), ("P", (3, 3))):
            file.create_dataset(name, (2, *components, side, side, side), "f4", chunks=True)
    code, output = cli(*command, "data.path=huge.h5", "data.units=plasma", "data.axes=[t,x,y,z]")
    assert (code, "A snapshot of" in output, "of memory" in output) == (1, True, True)


@pytest.mark.filterwarnings("ignore:.*lacks")
def test_convert_stores_listed_derived_quantities_for_every_species(cli, files):
    assert cli("convert", files.root, "out=a.h5", "quantities=[p_par,J]", "t=[10,20]")[0] == 0
    source, stored = (
        open_run(files.root, species="positrons"),
        open_run("a.h5", species="positrons"),
    )
    assert (set(stored.quantities), stored.identity) == ({"p_par", "J"}, source.identity)
    for name in stored.quantities:
        assert_array_equal(stored[1][name], source[source.times.tolist().index(20)][name])


def test_convert_never_replaces_its_input(cli, tmp_path):
    write_store(make_ramp_run(), "a.h5")
    code, output = cli("convert", "a.h5", f"out={tmp_path}/a.h5", "t=[0,0.2]", "overwrite=true")
    assert (code, "is an input" in output, len(open_run("a.h5"))) == (1, True, 6)
