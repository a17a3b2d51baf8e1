import os
import pickle
import shutil
from collections.abc import Sequence
from dataclasses import replace

import h5py
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from closures import InputError, Run, open_run, write_store
from closures.io import registry
from closures.io.operations.reduce import Reduction
from closures.io.run import Grid, Species, Units
from closures.io.store.writer import StoreCopy

SHAPES = {"n": (), "P": (3, 3), "q": (3,), "Q": (10,), "B": (3,)}


def make_arrays(seed=0, count=8):
    """The first snapshot does not depend on `seed`, as after a quiet start."""
    generators = [np.random.default_rng([seed * (index > 0), index]) for index in range(count)]
    return {
        name: np.array([1 + 1e-3 * g.normal(size=(*shape, 6, 8)) for g in generators], np.float32)
        for name, shape in SHAPES.items()
    }


def make_run(arrays=None, species="electrons"):
    arrays = arrays or make_arrays()
    return Run.from_arrays(
        arrays,
        times=10 * np.arange(len(arrays["B"])),
        grid=Grid((6, 8), (1, 1), (0, 0), (True, True)),
        units=Units("plasma"),
        species=Species(species, -1, 1),
    )


@pytest.fixture
def store(tmp_path):
    ions = make_run(make_arrays(1), "ions").select_quantities(["n", "P"])
    series = {None: [make_run(), ions], "late": [make_run()[5:]]}
    StoreCopy(series).write(tmp_path / "run.h5", overwrite=False)
    return tmp_path / "run.h5"


def test_run_is_a_sequence():
    run = make_run()
    assert isinstance(run, Sequence)
    assert [snapshot.time for snapshot in reversed(run[1:6:2])] == [50, 30, 10]
    with pytest.raises(IndexError):
        run[8]


def test_views_of_runs_survive_pickling_and_chdir(store, monkeypatch):
    monkeypatch.chdir(store.parent)
    runs = [make_run(), open_run(store.name, species="ions", unit_density=4)]
    monkeypatch.chdir(store.parent.parent)
    for run in runs:
        for view in (
            run,
            run[2:].select_quantities(["P", "J"]),
            Reduction(average=2, t_average=2)(run),
        ):
            expected = view[1]["P"]
            restored = pickle.loads(pickle.dumps(view))
            assert_array_equal(restored[1]["P"], expected)
            assert restored.identity == view.identity


def test_unpickled_run_opens_its_files_once_per_process(store, monkeypatch):
    pickled, calls, open_files = pickle.dumps(open_run(store)), [], registry._open_normalised
    monkeypatch.setattr(registry, "_open_normalised", lambda *a: calls.append(a) or open_files(*a))
    assert [pickle.loads(pickled)[index]["n"].shape for index in range(3)] == [(6, 8)] * 3
    assert len(calls) == 1


def test_unpickled_run_accepts_growth_and_rejects_replacement(tmp_path):
    path = tmp_path / "a.h5"
    write_store(make_run()[:4], path)
    first, second = (pickle.dumps(open_run(path)) for _ in range(2))
    write_store(make_run(), path, overwrite=True)
    assert_array_equal(pickle.loads(first)[-1]["n"], make_run()[3]["n"])
    write_store(make_run()[2:], path, overwrite=True)
    with pytest.raises(InputError, match="was replaced"):
        pickle.loads(second)[0]["n"]


def test_open_species_and_series_keep_options_and_selection(store):
    run = open_run(store, unit_density=4, periodic=[False, True])
    ions = run[2:4].open_species("ions")
    assert (ions.species.name, ions.times.tolist()) == ("ions", [40, 60])
    assert_array_equal(ions[0]["n"], make_arrays(1)["n"][2] / 4)
    assert (len(run.open_series("late")), ions.periodic) == (3, (False, True))
    assert run.options.to_mapping() == {"unit_density": 4, "periodic": [False, True]}
    assert run.source_files == (store,)
    with pytest.raises(InputError, match="not opened from files"):
        make_run().open_species("ions")


def test_identity_survives_copying_growth_and_reader_options(store, tmp_path):
    copy = shutil.copy(store, tmp_path / "copy.h5")
    options = [{}, {"species": "ions"}, {"series": "late"}, {"unit_density": 9}]
    identities = {open_run(copy, **entry).identity for entry in options}
    assert identities == {make_run(make_arrays(count=2)).identity}


def test_identity_ignores_rounding_error():
    random = np.random.default_rng(0)
    rounded = {
        name: np.nextafter(values, random.choice(np.float32([0, 2]), values.shape))
        for name, values in make_arrays().items()
    }
    assert make_run(rounded).identity == make_run().identity


def test_identity_differs_with_seed_beta_and_density():
    arrays = make_arrays()
    variants = [make_arrays(seed) for seed in range(20)]
    variants += [arrays | {name: 1.01 * arrays[name]} for name in ("P", "n")]
    assert len({make_run(variant).identity for variant in variants}) == 22


def test_editing_a_store_changes_its_identity(tmp_path):
    write_store(make_run()[3:], tmp_path / "a.h5")
    with h5py.File(tmp_path / "a.h5", "r+") as file:
        file["P_electrons"][...] *= 3
    assert open_run(tmp_path / "a.h5").identity != make_run().identity
    assert replace(make_run(), read=lambda *_: np.ones((6, 8))).identity != make_run().identity


@given(
    start=st.integers(0, 3),
    t_average=st.sampled_from([1, 2, 4]),
    densities=st.tuples(*[st.sampled_from([1, 0.01, 9])] * 2),
    quantity=st.sampled_from(["n", "B", "q"]),
)
def test_conversion_keeps_identity_and_original_times(
    tmp_path_factory, start, t_average, densities, quantity
):
    directory, scale = tmp_path_factory.mktemp("convert"), densities[0] ** 0.5
    write_store(make_run(), directory / "a.h5")
    reduction = Reduction(
        t=[10 * start * scale, 10 * (start + 3) * scale],
        x=[2 * scale, None],
        average=2,
        t_average=t_average,
    )
    source = open_run(directory / "a.h5", unit_density=densities[0])
    write_store(reduction(source.select_quantities([quantity])), directory / "b.h5")
    converted = open_run(directory / "b.h5", unit_density=densities[1])
    assert converted.identity == make_run().identity
    expected = 10 * np.arange(start, start + 4).reshape(-1, t_average)[:, [0, -1]]
    assert_allclose(converted.original_times, expected, atol=1e-9)


def test_n0_changes_neither_identity_nor_original_times(reference):
    pytest.importorskip("openpmd_api")
    default, other = (open_run(reference / "warpx-small", n0=n0) for n0 in (None, 3e20))
    assert other.identity == default.identity
    assert_allclose(other.original_times[:, 0], default.times)


@pytest.mark.parametrize("name", ["q", "Q"])
def test_heat_flux_is_averaged_and_rescaled_like_pressure(store, name):
    run = Reduction(average=[6, 8])(open_run(store, unit_density=4))
    assert_allclose(run[1][name].ravel(), make_arrays()[name][1].mean((1, 2)) / 4, rtol=1e-6)


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("mass", float("nan")),
        ("mass", True),
        ("gamma", 1),
        ("periodic", "xy"),
        ("spacing", {"w": 1}),
        ("names", 3),
        ("trajectories", [-1]),
        ("specie", "ions"),
    ],
)
def test_open_run_names_invalid_option(key, value):
    with pytest.raises(InputError, match=rf"^data\.{key}\b"):
        open_run("unread.h5", **{key: value})


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_forked_process_reopens_files(store):
    run = open_run(store)
    if not (process_id := os.fork()):
        try:
            os._exit(run.read._run is not None or not (run[1]["n"] == make_run()[1]["n"]).all())
        finally:
            os._exit(2)
    assert os.waitpid(process_id, 0)[1] == 0
