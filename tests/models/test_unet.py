import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import closures
from closures import ClosureDataModule, ClosureModule
from closures.models.unet import UNet
from closures.physics.coarsening import resample_cells
from closures.physics.galilean import boost
from closures.physics.reference_state import ReferenceState
from tests.models.test_symmetric_closures import transform_grid
from tests.plasmas import (
    make_synthetic_arrays,
    make_synthetic_fields,
    make_synthetic_run,
    make_trainer,
    read_metrics,
)

SMALL = {"widths": [2, 2, 2], "line_count": 2}


@pytest.fixture(scope="module")
def closure():
    """Large random weights, so that every path through the network matters."""
    unet, generator = UNet(**SMALL), torch.Generator().manual_seed(0)
    for parameter in unet.parameters():
        size = 1.2 * parameter[0].numel() ** -0.5
        parameter.data = size * torch.randn(parameter.shape, generator=generator)
    unet.calibration.upstream = ReferenceState(1.0, 0.5, 0.01)
    return unet


@settings(max_examples=16)
@given(
    order=st.permutations([0, 1]),
    flips=st.tuples(*[st.booleans()] * 3),
    periodic=st.tuples(st.booleans(), st.booleans()),
    spacing=st.sampled_from([(0.8, 0.8), (1.0, 0.55), (0.15, 2.0)]),
    seed=st.integers(0, 999),
)
def test_boosts_rotations_and_reflections(closure, order, flips, periodic, spacing, seed):
    random = np.random.default_rng(seed)
    fields = make_synthetic_fields(random, (24, 17))
    expected = transform_grid(closure.predict(fields, spacing, periodic), order, flips)
    image = boost(transform_grid(fields, order, flips), random.uniform(-0.4, 0.4, (3, 1, 1)))
    actual = closure.predict(image, np.array(spacing)[order], np.array(periodic)[order])
    for name, values in expected.items():
        assert abs(actual[name] - values).mean() < 1e-3 * values.std()
    assert abs(expected["P"][0, 2]).mean() > 1e-4


def test_a_positive_species_sees_the_reversed_field(closure):
    fields = make_synthetic_fields(np.random.default_rng(0), (16, 12))
    positrons = closure.with_reference(ReferenceState(1.0, 0.5, 0.01, charge=1.0))
    geometry = (0.8, 0.8), (True, True)
    expected = closure.predict(fields | {"B": -fields["B"]}, *geometry)["P"]
    assert_allclose(positrons.predict(fields, *geometry)["P"], expected, atol=1e-8)
    assert abs(closure.predict(fields, *geometry)["P"] - expected).mean() > 1e-5


@pytest.mark.parametrize("shape", [(8, 7), (1, 5), (40, 3)])
def test_the_tensor_is_positive_definite_with_vacuum_and_nulls(closure, shape):
    random = np.random.default_rng(0)
    fields = {"n": 10 ** random.uniform(-2, 1, shape), "v": random.normal(0, 0.1, (3, *shape))}
    fields["B"] = random.normal(size=(3, *shape)) * 10 ** random.uniform(-2, 0, shape)
    fields["n"][0, 0] = fields["B"][:, 0, 1] = 0
    P = closure.predict(fields, (0.8, 0.8), (True, False))["P"]
    assert np.linalg.eigvalsh(P.T.astype(float)).min() > 0


def test_it_sees_lengths_and_not_cells(closure):
    fine = make_synthetic_fields(np.random.default_rng(0), (96, 96))

    def predict(block, length):
        means = {
            k: x.reshape(*x.shape[:-2], -1, block, 96 // block, block) for k, x in fine.items()
        }
        fields = {name: values.mean(axis=(-3, -1)) for name, values in means.items()}
        trace = np.trace(closure.predict(fields, (length * block / 96,) * 2, (True, True))["P"])
        return trace.reshape(24, -1, 24, 4 // block).mean(axis=(1, 3))

    expected = predict(1, 25.6)
    assert abs(predict(4, 25.6) - expected).mean() < 0.2 * abs(predict(1, 6.4) - expected).mean()


@pytest.mark.parametrize(("old", "new"), [(64, 80), (80, 36)])
def test_resampling_gives_the_cell_means_of_a_wave(old, new):
    def compute_means(count):
        return torch.sin(6 * np.pi * torch.arange(count + 1.0).double() / count).diff() * count

    actual = resample_cells(compute_means(old), [new], [True])
    assert_allclose(actual, compute_means(new), atol=2e-2)
    assert abs(actual.mean()) < 1e-12


def test_it_learns_the_pressure_and_the_size_of_its_own_error():
    arrays = make_synthetic_arrays((16, 16))
    arrays["P"] *= np.random.default_rng(0).normal(1, 0.15, arrays["n"].shape)[:, None, None]
    module, trainer = (
        ClosureModule(UNet(**SMALL, resolution=1.25), 0.02, loss="absolute"),
        make_trainer(max_epochs=1),
    )
    datamodule = ClosureDataModule(make_synthetic_run(arrays), batch_size=2, batches_per_epoch=100)
    trainer.fit(module, datamodule=datamodule)
    (metrics,) = trainer.test(module, datamodule=datamodule, verbose=False)
    assert metrics["heldout/mae_p_par"] < 0.6 * metrics["baseline/isothermal/mae_p_par"]
    error = metrics["heldout/mae_p_perp"]
    assert metrics["heldout/p_perp_uncertainty"] == pytest.approx(error, rel=0.3)


def test_a_corpus_streams_both_grids_in_bounded_memory():
    runs = [make_synthetic_run(make_synthetic_arrays(shape)) for shape in ((20, 16), (24, 24))]
    settings = {"t_max": "all", "batch_size": 3, "batches_per_epoch": 30, "crop_fraction": 0.3}
    datasets = []
    for size in (0, 1):
        datamodule = ClosureDataModule(runs, cache_gigabytes=size, **settings)
        datamodule.configure(UNet(**SMALL))
        datasets.append(datamodule.train_dataset)
    assert [len(dataset._cache) for dataset in datasets] == [0, 16]
    grids = set()
    for streamed, cached in zip(*datasets, strict=True):
        assert torch.equal(streamed["targets"], cached["targets"])
        grids.add((streamed["targets"].shape[2:], streamed["inputs"]["periodic"]))
    assert {((20, 16), (True, True)), ((24, 24), (True, True)), ((16, 24), (False, True))} < grids


def test_the_command_trains_and_continues_from_a_checkpoint(cli, train, tmp_path):
    keys = ("model.closure.widths=[2,2]", "data.batches_per_epoch=3", "trainer.max_epochs=1")
    first = train("unet", *keys, directory="first")
    second = train("unet", *keys[1:], f"model.init_from={first}", directory="second")
    assert closures.load_closure(second).settings["widths"] == [2, 2]
    errors = [read_metrics(directory)["val/relative_error"] for directory in (first, second)]
    assert 0.7 * errors[0] < errors[1] < errors[0]
    code, output = cli("train", "experiment=nonlocal", f"model.init_from={first}")
    assert (code, "holds the closure unet" in output) == (1, True)
