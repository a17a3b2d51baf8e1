import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose

from closures import ClosureDataModule, ClosureModule
from closures.models.mlp import MLP
from closures.training.metrics import compute_error_sums
from tests.plasmas import make_synthetic_run, make_trainer


def test_metrics_pool_the_held_out_snapshots_only():
    run, module = make_synthetic_run(), ClosureModule(MLP())
    datamodule = ClosureDataModule(run, p0=0.5)
    datamodule.configure(module.closure)
    module.closure.offset -= module.closure.predict(run[7])["p_par"].mean()
    (metrics,) = make_trainer().test(module, datamodule=datamodule, verbose=False)
    predicted = np.array([module.closure.predict(snapshot)["p_par"] for snapshot in run])
    truth = np.array([snapshot["p_par"] for snapshot in run])
    error = predicted - truth
    assert_allclose(module.scores.errors["model"]["p_par"], abs(error).mean((1, 2)) / 0.5, 1e-5)
    expected = {
        "mae": abs(error[6:]).mean() / 0.5,
        "relative_error": np.mean(abs(error[6:]).sum((1, 2)) / truth[6:].sum((1, 2))),
        "fvu": error[6:].var() / truth[6:].var(),
        "non_positive": (predicted[6:] <= 0).mean(),
    }
    assert 0.1 < expected["non_positive"] < 0.9
    assert {name: metrics[f"heldout/{name}_p_par"] for name in expected} == pytest.approx(
        expected, rel=1e-4
    )


def test_a_nearly_uniform_pressure_keeps_its_variance_in_single_precision():
    truth, noise = (1e-4 * np.random.default_rng(0).normal(size=(2, 1, 10_000))).astype("f4")
    truth, predicted = torch.tensor(truth + 1), torch.tensor(truth + noise / 2 + 1.5)[None]
    means = compute_error_sums(predicted, truth, truth[0] > 0).flatten() / 10_000
    assert_allclose((means[2] - means[1] ** 2) / (means[4] - means[3] ** 2), 0.25, rtol=0.05)
