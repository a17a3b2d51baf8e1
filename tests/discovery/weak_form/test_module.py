import pickle

import numpy as np
import pytest
from lightning import Trainer
from torch.utils.data import DataLoader

from closures.discovery.weak_form.datamodule import WSINDyDataModule
from closures.discovery.weak_form.module import WSINDyModule
from closures.sparse.mstls import MSTLS
from closures.sparse.terms import Term

ADVECTION = {Term.of("u", derivative="x"): -1.5}


@pytest.fixture
def paths(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    t, x = np.linspace(0, 3, 60), np.linspace(0, 6, 80)
    for k in (1, 2):
        np.savez(f"wave{k}.npz", u=np.exp(np.sin(k * (x - 1.5 * t[:, None]))), t=t, x=x)
    return ["wave1.npz", "wave2.npz"]


def test_plain_trainer_fits_and_checkpoint_restores_the_equations(paths):
    module, trainer = WSINDyModule(rule=MSTLS(count=20)), Trainer(max_epochs=1)
    trainer.fit(module, datamodule=WSINDyDataModule(paths, noise=0.01, draws=3))
    assert len(module.draws) == 3
    assert module.equations["u"].terms == pytest.approx(ADVECTION, rel=0.01)
    assert len(module.form.windows) == 2

    trainer.save_checkpoint("fit.ckpt")
    restored = WSINDyModule.load_from_checkpoint("fit.ckpt", weights_only=True)
    assert (restored.method, restored.draws) == (module.method, module.draws)


def test_pickled_dataset_feeds_the_module_without_a_datamodule(paths):
    dataset = WSINDyDataModule(paths[0], noise=0.01).train_dataloader().dataset
    loader = DataLoader(pickle.loads(pickle.dumps(dataset)), batch_size=None)
    module = WSINDyModule()
    Trainer(max_epochs=1).fit(module, loader)
    assert module.equations["u"].terms == pytest.approx(ADVECTION, rel=0.01)
