"""The Lightning classes under a user's own Trainer."""

import pickle
import runpy
from pathlib import Path

import numpy as np
import pytest
import torch
from lightning import Callback, Trainer
from lightning.pytorch.callbacks import EarlyStopping, ModelCheckpoint
from numpy.testing import assert_allclose
from torch.utils.data import DataLoader

import closures
from closures import ClosureDataModule, ClosureModule, RegressionModule, STLSModule
from closures.models.analytic import CGL
from closures.models.base import BaseClosure
from closures.models.invariant import Invariant
from closures.models.mlp import MLP
from closures.models.nonlocal_network import NonLocal
from closures.models.polynomial import Polynomial
from closures.models.rational import Rational
from tests.plasmas import make_synthetic_arrays, make_synthetic_run, make_trainer


def flatten_weights(module):
    return torch.cat([x.detach().flatten() for x in module.closure.parameters()])


class RateRecorder(Callback):
    def __init__(self):
        self.rates = []

    def on_before_optimizer_step(self, trainer, module, optimizer):
        self.rates.append(optimizer.param_groups[0]["lr"])


def test_defaults_fit_each_output_to_its_own_target(synthetic_store):
    module, trainer = ClosureModule(Invariant()), make_trainer(max_steps=150)
    datamodule = ClosureDataModule(synthetic_store)
    trainer.fit(module, datamodule=datamodule)
    (metrics,) = trainer.test(module, datamodule=datamodule, verbose=False)
    assert metrics["heldout/relative_error_p_perp"] < 0.02
    assert metrics["heldout/mae_p_par"] < 0.3 * metrics["baseline/isothermal/mae_p_par"]


def test_one_step_is_one_update_of_a_one_cycle_schedule(synthetic_store):
    recorder = RateRecorder()
    trainer = make_trainer(max_steps=40, callbacks=[recorder], accumulate_grad_batches=2)
    trainer.fit(ClosureModule(Invariant()), datamodule=ClosureDataModule(synthetic_store))
    assert trainer.global_step == len(recorder.rates) == 40
    assert min(recorder.rates) > 0
    assert max(recorder.rates) == pytest.approx(0.01, rel=0.01)
    assert recorder.rates[-1] < 1e-4 and np.argmax(recorder.rates) == 6


def test_gradient_accumulation_equals_a_larger_batch(synthetic_store):
    weights = []
    for size, count in ((64, 1), (32, 2)):
        module = ClosureModule(Invariant())
        datamodule = ClosureDataModule(
            synthetic_store, batch_size=size, batches_per_epoch=6 * count
        )
        make_trainer(max_epochs=2, accumulate_grad_batches=count).fit(module, datamodule=datamodule)
        weights.append(flatten_weights(module))
    assert_allclose(*weights, atol=1e-5)


def test_gradients_are_clipped(synthetic_store):
    module = ClosureModule(Invariant())
    trainer = make_trainer(max_steps=1, gradient_clip_val=1e-3)
    norms = []
    module.optimizer_step = lambda *args: (
        ClosureModule.optimizer_step(module, *args),
        norms.append(torch.cat([x.grad.flatten() for x in module.parameters()]).norm()),
    )
    trainer.fit(module, datamodule=ClosureDataModule(synthetic_store))
    assert norms == [pytest.approx(1e-3, rel=1e-3)]


@pytest.mark.parametrize(("max_steps", "min_delta"), [(1000, 1e3), (3, 0)])
def test_stopping_early_gives_a_finished_checkpoint(
    synthetic_store, tmp_path, max_steps, min_delta
):
    checkpoint = ModelCheckpoint(tmp_path)
    callbacks = [EarlyStopping("val/loss", min_delta=min_delta, patience=2), checkpoint]
    trainer = make_trainer(max_steps=max_steps, callbacks=callbacks, enable_checkpointing=True)
    datamodule = ClosureDataModule(synthetic_store, batches_per_epoch=5)
    trainer.fit(ClosureModule(Invariant()), datamodule=datamodule)
    assert trainer.global_step == min(max_steps, 15)
    assert {"train/loss", "train/lr", "val/loss"} <= set(trainer.callback_metrics)
    assert torch.load(checkpoint.best_model_path, weights_only=True)["closures"]["finished"]


@pytest.mark.parametrize(
    ("module_class", "closure_class"),
    [
        (ClosureModule, CGL),
        (ClosureModule, NonLocal),
        (STLSModule, Rational),
        (RegressionModule, Polynomial),
    ],
)
def test_fit_validate_predict_and_reload(synthetic_store, tmp_path, module_class, closure_class):
    run = closures.open_run(synthetic_store)
    module, datamodule = module_class(closure_class()), ClosureDataModule(run)
    trainer = make_trainer(max_steps=6, enable_checkpointing=True, default_root_dir=tmp_path)
    trainer.fit(module, datamodule=datamodule)
    (validated,) = trainer.validate(module, datamodule=datamodule, verbose=False)
    assert validated == pytest.approx(module.validation_metrics)

    path = trainer.checkpoint_callback.best_model_path
    expected = closures.load_closure(path).predict(run[8], run.spacing)["p_par"]
    for loaded in (
        module_class.load_from_checkpoint(path),
        ClosureModule.load_from_checkpoint(path),
    ):
        predictions = make_trainer().predict(loaded, datamodule=ClosureDataModule(synthetic_store))
        assert len(predictions) == 3
        assert_allclose(predictions[-1]["p_par"], expected, rtol=1e-5, atol=1e-8)
    restored = make_trainer().predict(
        module_class(closure_class()), datamodule=ClosureDataModule(run), ckpt_path=path
    )
    assert_allclose(restored[-1]["p_par"], expected, rtol=1e-5, atol=1e-8)


def test_a_single_pass_fit_ends_after_one_step_whatever_the_limits(synthetic_store):
    module, trainer = RegressionModule(Polynomial("p_perp")), make_trainer()
    trainer.fit(module, datamodule=ClosureDataModule(synthetic_store))
    assert (trainer.global_step, trainer.current_epoch) == (1, 1)
    assert module.details["p_perp"]["terms"] == pytest.approx({"n": 0.012}, rel=1e-5)


def test_a_regression_is_validated_without_its_validation_rows_and_solved_with_them():
    arrays = make_synthetic_arrays()
    arrays["P"][3] *= 2
    module = RegressionModule(Polynomial("p_perp", blocks=["n"], degree=1))
    make_trainer().fit(module, datamodule=ClosureDataModule(make_synthetic_run(arrays), recency=0))
    assert module.validation_metrics["val/relative_error"] == pytest.approx(0.5, rel=1e-4)
    assert module.details["p_perp"]["terms"]["n"] == pytest.approx(0.012 * 7 / 6, rel=0.1)


def test_the_wrong_module_or_target_is_refused(synthetic_store):
    with pytest.raises(closures.InputError, match=r"Use closures\.RegressionModule"):
        make_trainer().fit(
            ClosureModule(Polynomial()), datamodule=ClosureDataModule(synthetic_store)
        )
    with pytest.raises(closures.InputError, match="target=p_par is not valid"):
        ClosureDataModule(synthetic_store, target="p_par").configure(Invariant())
    loader = ClosureDataModule(synthetic_store, target="p_par").train_dataloader()
    with pytest.raises(closures.InputError, match="predicts p_par, p_perp"):
        make_trainer(max_steps=1).fit(ClosureModule(Invariant()), loader)


def test_plain_dataloaders_need_no_configuration(synthetic_store):
    datamodule = pickle.loads(pickle.dumps(ClosureDataModule(synthetic_store, batch_size=64)))
    dataset = pickle.loads(pickle.dumps(datamodule.train_dataset))
    module = ClosureModule(MLP("p_perp"))
    make_trainer(max_steps=120).fit(
        module, DataLoader(dataset, batch_size=None), datamodule.val_dataloader()
    )
    (metrics,) = make_trainer().test(module, datamodule=datamodule, verbose=False)
    assert metrics["heldout/relative_error_p_perp"] < 0.06
    assert module.closure.calibration.upstream == datamodule.splits[0].reference


def test_a_second_fit_keeps_the_normalisation_and_remembers_the_first_run(synthetic_store):
    module = ClosureModule(Invariant())
    make_trainer(max_steps=2).fit(module, datamodule=ClosureDataModule(synthetic_store, t_max=300))
    mean, other = module.closure.network.mean.clone(), make_synthetic_run(seed=1)
    make_trainer(max_steps=2).fit(module, datamodule=ClosureDataModule(other))
    assert torch.equal(module.closure.network.mean, mean)
    assert len(make_trainer().predict(module, datamodule=ClosureDataModule(synthetic_store))) == 2


class Stencil(BaseClosure, name="test_stencil"):
    """p = p0 times a 3 x 3 convolution of n."""

    def __init__(self, target="p_perp"):
        super().__init__(target)
        self.layer = torch.nn.Conv2d(1, 1, 3, padding=1, padding_mode="circular")

    def compute_outputs(self, inputs):
        return self.calibration.upstream.p * self.layer(inputs["n"][:, None]).movedim(1, 0)[None]


def test_a_field_to_field_closure_trains_on_patches(tmp_path):
    arrays = make_synthetic_arrays()
    arrays["n"] = np.random.default_rng(0).uniform(0.5, 1.5, arrays["n"].shape)
    arrays["P"] = np.einsum("ij,txy->tijxy", np.eye(3), 0.01 * np.roll(arrays["n"], 1, axis=1))
    run = make_synthetic_run(arrays)
    torch.manual_seed(0)
    module, trainer = ClosureModule(Stencil(), 0.1, 0.0), make_trainer(max_steps=150)
    datamodule = ClosureDataModule(run, batch_size=2, batches_per_epoch=75)
    trainer.fit(module, datamodule=datamodule)
    (metrics,) = trainer.test(module, datamodule=datamodule, verbose=False)
    assert metrics["heldout/mae_p_perp"] < 0.15 * metrics["baseline/isothermal/mae_p_perp"]
    trainer.save_checkpoint(tmp_path / "stencil.ckpt")
    predicted = closures.load_closure(tmp_path / "stencil.ckpt").predict(run[8], run.spacing)
    assert abs(predicted["p_perp"] / arrays["P"][8, 0, 0] - 1).mean() < 0.07


def test_the_module_compiles(synthetic_store):
    module = torch.compile(ClosureModule(Invariant()), backend="eager")
    trainer = Trainer(max_steps=2, barebones=True, accelerator="cpu")
    trainer.fit(module, datamodule=ClosureDataModule(synthetic_store, validation_fraction=0))
    assert trainer.global_step == 2


def test_the_documented_script_runs(synthetic_store, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sys.argv", ["own_trainer.py", str(synthetic_store)])
    names = runpy.run_path(str(Path(__file__).parents[2] / "docs/examples/own_trainer.py"))
    metrics = names["trainer"].callback_metrics
    assert metrics["heldout/mae_p_par"] < 0.5 * metrics["baseline/isothermal/mae_p_par"]
    assert closures.load_closure("nonlocal.ckpt").name == "nonlocal"
