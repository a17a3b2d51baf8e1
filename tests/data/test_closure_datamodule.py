import pickle
from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.stats import kstest

from closures import ClosureDataModule, InputError, open_run
from closures.data import draws
from closures.data.sampling import CellSampler
from closures.data.transforms import RandomGalileanBoost
from closures.io.run import RunView, Units
from closures.models.analytic import CGL
from closures.models.invariant import Invariant
from closures.models.nonlocal_network import NonLocal
from tests.plasmas import make_synthetic_arrays, make_synthetic_run

PAPER = {"sampling": "top", "recency": 0, "validation_fraction": 0, "target": "p_par"}


def gather_all_rows(datamodule, epoch=0):
    dataset = datamodule.train_dataset
    return dataset.gather_rows(torch.arange(dataset.row_count), epoch)


def list_held_out_times(datamodule):
    return [info.time for info in datamodule.test_dataset.snapshots if info.is_held_out]


def test_top_sampling_takes_the_top_30_percent_of_each_training_snapshot(synthetic_store):
    expected = [np.sort(x["p_par"].ravel())[-96:] for x in open_run(synthetic_store)[:6]]
    targets = gather_all_rows(ClosureDataModule(synthetic_store, **PAPER))["targets"]
    assert sorted(targets[0].tolist()) == sorted(np.concatenate(expected).tolist())


def test_uniform_sampling_reaches_low_pressures_and_skips_vacuum():
    target, random = np.arange(1000.0), np.random.default_rng(0)
    cells = CellSampler("uniform", 300).choose_cells(target, target >= 100, random)
    assert len(set(cells)) == 300
    assert 100 <= cells.min() < 120
    assert len(CellSampler().choose_cells(np.ones(50), np.ones(50, bool), random)) == 50


@pytest.mark.parametrize(("target", "size"), [("p_par", 0.4), ("p_perp", 0.1)])
def test_boosts_have_the_papers_size_and_keep_the_physics(synthetic_store, target, size):
    settings = PAPER | {"target": target, "boost": {"copies": 1}, "reference": {"B": 0.6}}
    rows = gather_all_rows(ClosureDataModule(synthetic_store, **settings))
    lab, moved = ({k: x.chunk(2, -1)[half] for k, x in rows["inputs"].items()} for half in (0, 1))
    beta = (lab["v"] - moved["v"]).numpy()
    assert kstest(beta.ravel(), "uniform", (-size, 2 * size)).pvalue > 0.01
    assert_allclose(moved["E"], lab["E"].numpy() + np.cross(beta, lab["B"], axis=0), atol=1e-6)
    for unchanged in (rows["inputs"]["n"], rows["inputs"]["B"], rows["targets"], rows["sample"]):
        assert torch.equal(*unchanged.chunk(2, -1))


def test_a_boost_also_serves_as_a_transform_of_every_row(synthetic_store):
    plain, boosted = (
        gather_all_rows(ClosureDataModule(synthetic_store, transforms=x))["inputs"]["v"]
        for x in ([], [RandomGalileanBoost(size=0.2)])
    )
    assert kstest((boosted - plain).ravel(), "uniform", (-0.2, 0.4)).pvalue > 0.01


@pytest.mark.parametrize("redraw", [True, False])
def test_boosts_change_with_the_epoch_unless_fixed(synthetic_store, redraw):
    datamodule = ClosureDataModule(synthetic_store, boost={"copies": 1, "redraw": redraw})
    first, second = (gather_all_rows(datamodule, epoch)["inputs"]["v"] for epoch in (0, 1))
    assert torch.equal(first, second) != redraw


@given(st.integers(0, 2**32 - 1), st.integers(0, 10**4))
def test_a_draw_depends_only_on_seed_epoch_and_index(seed, epoch):
    together = draws.uniform(seed, epoch, torch.arange(2000), 3)
    assert torch.equal(draws.uniform(seed, epoch, torch.tensor([77, 5]), 3), together[:, [77, 5]])
    others = torch.cat([together, draws.uniform(seed + 1, epoch, torch.arange(2000), 3)])
    assert_allclose(np.corrcoef(others), np.eye(6), atol=0.12)


def test_an_epoch_holds_every_row_once_in_an_order_of_its_own(synthetic_store):
    datamodule = ClosureDataModule(synthetic_store, **PAPER, boost={"copies": 2}, batch_size=8)
    loader, orders = datamodule.train_dataloader(), []
    for epoch in (0, 1):
        loader.sampler.set_epoch(epoch)
        orders.append(torch.cat([batch["inputs"]["v"][0] for batch in loader]))
        expected = gather_all_rows(datamodule, epoch)["inputs"]["v"][0]
        assert torch.equal(orders[-1].sort().values, expected.sort().values)
    assert not torch.equal(*orders)


class RecordingLoader(RunView):
    def __init__(self, parent):
        super().__init__(parent)
        self.times = set()

    def __call__(self, snapshot, name):
        self.times.add(snapshot.time)
        return self.parent[snapshot.index][name]


@pytest.mark.parametrize(("method", "time"), [("interleaved", 150), ("latest", 250)])
def test_training_and_validation_read_separate_early_snapshots(method, time):
    loader = RecordingLoader(make_synthetic_run())
    datamodule = ClosureDataModule(replace(loader.parent, read=loader), validation=method)
    datamodule.configure(Invariant())
    list(datamodule.train_dataloader())
    assert loader.times == {0, 50, 100, 150, 200, 250} - {time}
    loader.times.clear()
    list(datamodule.val_dataloader())
    assert loader.times == {time}


def test_whole_runs_serve_for_validation():
    runs = [make_synthetic_run(seed=seed) for seed in range(3)]
    for datamodule in (
        ClosureDataModule(runs, t_max=250, validation="runs"),
        ClosureDataModule(runs[:2], t_max=250, validation_path=runs[2]),
    ):
        counts = [(len(split.training), len(split.validation)) for split in datamodule.splits]
        assert counts == [(6, 0), (6, 0), (0, 6)]
    with pytest.raises(InputError, match="also in path"):
        ClosureDataModule(runs, validation_path=runs[0]).configure(CGL())


def test_all_of_a_test_run_is_held_out_except_the_times_that_were_trained_on():
    run, other = make_synthetic_run(), make_synthetic_run(seed=1)
    assert list_held_out_times(ClosureDataModule(run, test_path=other)) == other.times.tolist()
    assert list_held_out_times(ClosureDataModule(run, test_path=run[4:])) == [300, 350, 400]


@pytest.mark.parametrize("key", ["path", "test_path", "validation_path"])
def test_pooled_and_test_runs_must_have_the_same_species_and_units(key):
    run, other = make_synthetic_run(), make_synthetic_run(seed=1)
    ions, mhd = make_synthetic_run(seed=1, mass=25.0), replace(other, units=Units("mhd"))
    for unlike, message in ((ions, "mass 25"), (mhd, "in mhd units")):
        sources = {"path": [run, unlike]} if key == "path" else {"path": run, key: unlike}
        with pytest.raises(InputError, match=message):
            ClosureDataModule(**sources).configure(CGL())


def test_a_configured_datamodule_and_its_datasets_can_be_pickled(synthetic_store):
    datamodule = ClosureDataModule(synthetic_store, boost={"copies": 1})
    datamodule.configure(NonLocal())
    copy = pickle.loads(pickle.dumps(datamodule))
    for name in ("train_dataset", "val_dataset", "test_dataset"):
        dataset = pickle.loads(pickle.dumps(getattr(copy, name)))
        assert torch.equal(dataset[0]["inputs"]["n"], getattr(datamodule, name)[0]["inputs"]["n"])


def test_a_dump_stamped_a_rounding_error_late_is_still_training():
    run = make_synthetic_run()
    late = replace(run, times=run.times * (1 + 1e-7))
    (split,) = ClosureDataModule(late, t_max=250, t_end=350).splits
    assert (split.early, split.held_out) == (tuple(range(6)), (6, 7))


def test_noise_is_a_fraction_of_the_rms():
    run = make_synthetic_run(make_synthetic_arrays((40, 40)))
    clean, noisy = (
        gather_all_rows(ClosureDataModule(run, recency=0, noise=x))["inputs"]["n"] for x in (0, 0.5)
    )
    assert_allclose(noisy.var() - clean.var(), 0.25 * clean.square().mean(), rtol=0.1)
