"""The module and the DataModule under a user's own Trainer."""

import json
import os
import subprocess
import sys

import pytest
from lightning import Trainer
from torch.utils.data import DataLoader

from closures import InputError, write_store
from closures.discovery.two_fluid.datamodule import TwoFluidDataModule
from closures.discovery.two_fluid.module import TwoFluidModule
from tests.discovery.two_fluid.test_module import discover
from tests.particle_runs import make_particle_run

pytestmark = pytest.mark.filterwarnings("ignore:::lightning")

DDP_SCRIPT = """
import json, lightning
from closures.discovery.two_fluid.datamodule import TwoFluidDataModule
from closures.discovery.two_fluid.module import TwoFluidModule

module = TwoFluidModule()
trainer = lightning.Trainer(accelerator="cpu", devices=2, strategy="ddp", barebones=True)
trainer.fit(module, TwoFluidDataModule("run.h5", equations="momentum_z", samples=200))
with open(f"rank{trainer.global_rank}.json", "w") as file:
    json.dump(module.equations["momentum_z"].to_record(), file)
"""


def make_data():
    return TwoFluidDataModule(make_particle_run(), equations="momentum_z", samples=200)


@pytest.fixture(scope="module")
def fitted(tmp_path_factory):
    module = TwoFluidModule()
    trainer = Trainer(default_root_dir=tmp_path_factory.mktemp("logs"), enable_progress_bar=False)
    trainer.fit(module, datamodule=make_data())
    return module, trainer


def test_default_arguments_give_the_two_fluid_experiment(fitted):
    overrides = ("data.equations=momentum_z", "data.samples=200")
    expected = discover(make_particle_run(), "two_fluid", *overrides)[0]["momentum_z"]
    equation = fitted[0].equations["momentum_z"]
    assert {str(term): value for term, value in equation.terms.items()} == expected["terms"]
    assert equation.trusted and expected["exact"]


def test_load_from_checkpoint_restores_the_equations(fitted):
    module, trainer = fitted
    restored = TwoFluidModule.load_from_checkpoint(trainer.checkpoint_callback.best_model_path)
    assert (
        restored.equations["momentum_z"].to_record() == module.equations["momentum_z"].to_record()
    )


def test_module_needs_no_datamodule(fitted):
    module, loader = TwoFluidModule(), DataLoader(make_data().dataset, batch_size=None)
    Trainer(accelerator="cpu", precision="64-true", barebones=True).fit(module, loader)
    assert module.equations == fitted[0].equations


def test_incomplete_pass_is_refused():
    with pytest.raises(InputError, match="limit_train_batches"):
        Trainer(barebones=True, limit_train_batches=3).fit(TwoFluidModule(), make_data())


def test_two_ddp_ranks_give_the_result_of_one_process(fitted, tmp_path):
    write_store(make_particle_run(), tmp_path / "run.h5")
    (tmp_path / "fit.py").write_text(DDP_SCRIPT)
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    subprocess.run(
        [sys.executable, "fit.py"], cwd=tmp_path, env=environment, check=True, timeout=300
    )
    expected = fitted[0].equations["momentum_z"]
    record = json.loads((tmp_path / "rank0.json").read_text())
    assert [value for *_, value in record["terms"]] == pytest.approx(
        [*expected.terms.values()], 1e-10
    )
    for key in ("drift", "excess_residual", "noise_residual"):
        assert record["verdict"][key] == pytest.approx(getattr(expected.verdict, key), abs=1e-10)
