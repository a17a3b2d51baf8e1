import errno
from dataclasses import replace
from pathlib import Path

import h5py
import numpy as np
import pytest
import xarray
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from closures import InputError, Run, open_run, write_store
from closures.io.run import Grid, Species, Units
from closures.io.store.writer import Series, StoreCopy, StoreWriter, Variable

IONS = Species("ions", 1.0, 25.0)


def make_random_run(shape=(4, 5), count=6, dtype="float32"):
    random = np.random.default_rng(0)
    components = {"n": (), "v": (3,), "P": (3, 3), "B": (3,)}
    axes = len(shape)
    return Run.from_arrays(
        {k: random.random((count, *c, *shape)).astype(dtype) for k, c in components.items()},
        times=np.cumsum(random.random(count)),
        steps=[0, 5, 6, 7, 20, 21][:count],
        grid=Grid(shape, (0.1, 0.2, 0.3)[:axes], (-1, 0, 2)[:axes], (True, False, True)[:axes]),
        units=Units("plasma", 1e18),
        species=IONS,
        metadata={"dt": 0.125},
    )


@given(
    shape=st.lists(st.integers(1, 5), min_size=1, max_size=3),
    count=st.integers(1, 6),
    dtype=st.sampled_from(["float32", "float64"]),
)
def test_store_round_trip_preserves_run(tmp_path_factory, shape, count, dtype):
    run, path = (
        make_random_run(tuple(shape), count, dtype),
        tmp_path_factory.mktemp("store") / "run.h5",
    )
    write_store(run, path)
    stored = open_run(path)
    for name in ("grid", "units", "species", "metadata"):
        assert getattr(stored, name) == getattr(run, name)
    for before, after in zip(run, stored, strict=True):
        assert (after.time, after.step, set(after)) == (before.time, before.step, set(before))
        for name in before:
            assert_array_equal(after[name], before[name], strict=True)
    assert list(path.parent.iterdir()) == [path]


def test_xarray_reads_dimension_scales(tmp_path):
    run = make_random_run()
    write_store(run, tmp_path / "run.h5")
    with xarray.open_dataset(tmp_path / "run.h5", engine="h5netcdf") as dataset:
        assert dataset["P_ions"].dims == ("time", "i", "j", "x", "y")
        assert dataset["B"].sel(time=run.times[2], i=1, x=-1, y=0.4) == run[2]["B"][1, 0, 2]


def test_windows_and_select_use_steps():
    run = make_random_run()
    assert run.windows() == [range(1, 4), range(4, 6)]
    selection = run.select([1, 4])
    assert selection.steps.tolist() == [5, 20]
    assert_array_equal(selection[1]["v"], run[4]["v"])


def test_store_preserves_availability_gaps(tmp_path):
    run = make_random_run()
    write_store(
        replace(run, availability=run.availability | {"P": np.arange(6) % 2 == 1}),
        tmp_path / "run.h5",
    )
    stored = open_run(tmp_path / "run.h5")
    assert stored.having(["n", "P"]).tolist() == [1, 3, 5]
    assert_array_equal(stored[3]["P"], run[3]["P"])


def test_write_store_replaces_file_only_with_overwrite(tmp_path):
    path = tmp_path / "run.h5"
    path.write_text("user data")
    with pytest.raises(InputError, match="overwrite=true"):
        write_store(make_random_run(), path)
    with pytest.raises(ZeroDivisionError):
        valid = make_random_run()
        write_store(
            replace(valid, read=lambda s, k: valid[0][k] + 1 // (3 - s.index)), path, overwrite=True
        )
    assert [(file, file.read_text()) for file in tmp_path.iterdir()] == [(path, "user data")]
    write_store(make_random_run(), path, overwrite=True)
    assert len(open_run(path)) == 6


def test_incomplete_store_is_rejected_and_can_be_resumed(tmp_path):
    path, grid = tmp_path / "run.h5", Grid((3,), (1,), (0,), (True,))
    layout = {None: Series(grid, 2, [Variable("rho")])}
    with StoreWriter(path, layout, units=Units("mhd")) as writer:
        writer.write(0, 0.0, 0, {"rho": np.full(3, 7)})
        with pytest.raises(InputError, match="Another process"):
            StoreWriter(path, layout, units=Units("mhd"))
    assert not path.exists()
    with pytest.raises(InputError, match="half-written"):
        open_run(writer.partial)
    with StoreWriter(path, layout, units=Units("mhd"), resume=True) as writer:
        writer.write(1, 1.0, 1, {"rho": np.full(3, 8)})
        writer.finish()
    assert [snapshot["rho"][0] for snapshot in open_run(path)] == [7, 8]


def test_newer_format_is_rejected(tmp_path):
    write_store(make_random_run(), tmp_path / "run.h5")
    with h5py.File(tmp_path / "run.h5", "r+") as file:
        file.attrs["format_version"] += 1
    with pytest.raises(InputError, match=r"format 2.*Upgrade"):
        open_run(tmp_path / "run.h5")


def test_open_run_rejects_paths_without_run(tmp_path):
    with pytest.raises(InputError, match="does not exist"):
        open_run(tmp_path / "absent")
    with pytest.raises(InputError, match="no known format"):
        open_run(tmp_path)
    (tmp_path / "truncated.h5").write_bytes(b"")
    with pytest.raises(InputError, match=r"one of its files: truncated\.h5"):
        open_run(tmp_path)
    with pytest.raises(InputError, match=r"truncated\.h5.*half-written"):
        open_run(tmp_path / "truncated.h5")


def test_format_1_fixture_opens():
    """The file is never written again: a change of layout gets a new version and a new file."""
    path = Path(__file__).parents[2] / "fixtures" / "store-format-1.h5"
    run = open_run(path)
    assert run.grid == Grid((2, 3), (0.5, 0.25), (-1, 2), (True, False))
    assert (run.units, run.metadata) == (Units("plasma", 1e18), {"dt": 0.125})
    assert (run.times.tolist(), run.steps.tolist()) == ([0, 1, 2], [0, 8, 16])
    assert (run.species, run.other_species) == (Species("electrons", -1, 1), ("ions",))
    assert (run[1]["n"][1, 2], run[2]["B"][2, 0, 1]) == (11, 49)
    assert (run.having(["P"]).tolist(), run[2]["P"][0, 1, 1, 0]) == ([0, 2], 117)
    ions = open_run(path, species="ions")
    assert (ions.species, set(ions.quantities), ions[1]["n"][1, 2]) == (IONS, {"n", "B"}, 111)
    windows = open_run(path, series="windows")
    assert (windows.windows(), windows.metadata) == ([range(2)], {"dt": 0.125, "particle_shape": 2})
    assert windows[1]["n_vx"][3] == 7


def test_write_store_rejects_reserved_names(tmp_path):
    run = replace(make_random_run(), species=None)
    with pytest.raises(InputError, match="name step is reserved"):
        write_store(
            replace(run, availability={"step": run.availability["n"]}, read=lambda *_: run[0]["n"]),
            tmp_path / "a.h5",
        )
    assert not list(tmp_path.iterdir())


def test_virtual_dataset_with_missing_source_is_rejected(tmp_path):
    run, source, path = make_random_run(), tmp_path / "source.h5", tmp_path / "run.h5"
    for file in (source, path):
        write_store(run, file)
    with h5py.File(path, "r+") as file:
        layout = h5py.VirtualLayout(file.pop("B").shape, "f4")
        layout[...] = h5py.VirtualSource("source.h5", "B", layout.shape)
        file.create_virtual_dataset("B", layout).attrs["quantity"] = "B"
    assert_array_equal(open_run(path)[2]["B"], run[2]["B"])
    source.unlink()
    with pytest.raises(InputError, match=r"from source\.h5, which is missing"):
        open_run(path)


@pytest.mark.parametrize("name", ["D/T", "/", "a//b/", ".", "He³ 2+", "50%2F"])
def test_any_species_or_series_name_round_trips(tmp_path, name):
    run = replace(make_random_run(), species=Species(name, 1, 2))
    run = replace(run, availability=run.availability | {"P": np.arange(6) > 1})
    StoreCopy({None: [run], name: [run[:3]]}).write(tmp_path / "a.h5", overwrite=False)
    stored = open_run(tmp_path / "a.h5")
    assert (stored.species, stored.other_series) == (run.species, (name,))
    for series in (stored, stored.open_series(name)):
        assert_array_equal(series[2]["P"], run[2]["P"])
        assert set(series[0]) == {"n", "v", "B"}


def test_format_1_variable_with_unescaped_slash_is_read(tmp_path):
    run = replace(make_random_run(), species=Species("D/T", 1, 2))
    write_store(run, tmp_path / "a.h5")
    with h5py.File(tmp_path / "a.h5", "r+") as file:
        file.move("n_D%2FT", "n_D/T")
    stored = open_run(tmp_path / "a.h5")
    assert stored.other_series == ()
    assert_array_equal(stored[1]["n"], run[1]["n"])


@pytest.mark.parametrize("spelling", ["a.h5", "new/../a.h5", "symlink.h5", "hardlink.h5"])
def test_write_store_never_replaces_its_input(tmp_path, monkeypatch, spelling):
    monkeypatch.chdir(tmp_path)
    write_store(make_random_run(), "a.h5")
    Path("symlink.h5").symlink_to("a.h5")
    Path("hardlink.h5").hardlink_to("a.h5")
    with pytest.raises(InputError, match="is an input"):
        write_store(open_run("a.h5")[:2], spelling, overwrite=True)
    assert len(open_run("a.h5")) == 6


def test_write_store_keeps_foreign_partial_file(tmp_path):
    (tmp_path / "a.h5.partial").write_text("user data")
    with pytest.raises(InputError, match=r"a\.h5\.partial exists"):
        write_store(make_random_run(), tmp_path / "a.h5")
    assert (tmp_path / "a.h5.partial").read_text() == "user data"


def test_write_store_keeps_resumable_simulation(tmp_path):
    for name in ("a.h5.partial", "a.h5.partial.state"):
        h5py.File(tmp_path / name, "w").close()
    with pytest.raises(InputError, match="unfinished simulation"):
        write_store(make_random_run(), tmp_path / "a.h5")


@pytest.mark.parametrize("code", [errno.ENOLCK, errno.EOPNOTSUPP, 524])
def test_store_round_trip_without_flock(tmp_path, monkeypatch, code):
    def fail(*_):
        raise OSError(code, "flock is not supported")

    monkeypatch.setattr("fcntl.flock", fail)
    write_store(make_random_run(), tmp_path / "a.h5")
    assert_array_equal(open_run(tmp_path / "a.h5")[5]["P"], make_random_run()[5]["P"])
    assert [path.name for path in tmp_path.iterdir()] == ["a.h5"]


def test_write_store_checks_memory_before_reading(tmp_path):
    grid = Grid((2**14,) * 3, (1,) * 3, (0,) * 3, (True,) * 3)
    run = replace(make_random_run(), grid=grid, read=lambda *_: pytest.fail("A snapshot was read."))
    with pytest.raises(InputError, match="of memory"):
        write_store(run, tmp_path / "a.h5")
