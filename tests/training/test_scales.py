"""Closures work in units of each run's reference state."""

import warnings

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import closures
from closures import ClosureDataModule, ClosureModule, RegressionModule, STLSModule
from closures.models.analytic import Le
from closures.models.invariant import Invariant
from closures.models.mlp import MLP
from closures.models.nonlocal_network import NonLocal
from closures.models.polynomial import Polynomial
from closures.models.rational import Rational
from tests.plasmas import make_synthetic_arrays, make_synthetic_run, make_trainer

FACTORIES = {
    "le": lambda: ClosureModule(Le()),
    "mlp": lambda: ClosureModule(MLP()),
    "invariant": lambda: ClosureModule(Invariant()),
    "nonlocal": lambda: ClosureModule(NonLocal("tensor", members=1)),
    "rational": lambda: STLSModule(Rational()),
    "polynomial": lambda: RegressionModule(Polynomial(blocks=["n", "vx", "By"])),
}


def score(module, run):
    (metrics,) = make_trainer().test(module, datamodule=ClosureDataModule(run), verbose=False)
    return metrics


def fit_and_score(name, run, **settings):
    module = FACTORIES[name]()
    datamodule = ClosureDataModule(run, boost={"copies": 1}, **settings)
    make_trainer(max_steps=8).fit(module, datamodule=datamodule)
    return module, score(module, run)


@pytest.fixture(scope="module", params=FACTORIES)
def fitted(request):
    return request.param, *fit_and_score(request.param, make_synthetic_run())


@settings(max_examples=3)
@given(exponent=st.floats(-3, 3).filter(lambda x: abs(x) > 0.5))
def test_rescaling_the_density_changes_no_relative_error(fitted, exponent):
    name, module, expected = fitted
    _, metrics = fit_and_score(name, make_synthetic_run(density=10**exponent))
    key = "heldout/relative_error_p_par"
    assert metrics[key] == pytest.approx(expected[key], rel=0.01)
    # The same closure on another plasma, in either unit of density.
    plain, rescaled = (make_synthetic_run(seed=1, density=x) for x in (1, 10**exponent))
    assert score(module, rescaled)[key] == pytest.approx(score(module, plain)[key], rel=1e-3)


def test_a_colder_plasma_has_the_same_relative_error(fitted):
    name, _, expected = fitted
    _, metrics = fit_and_score(name, make_synthetic_run(speed=0.01))
    key = "heldout/relative_error_p_par"
    assert metrics[key] == pytest.approx(expected[key], rel=0.01)
    assert metrics["heldout/mae_p_par"] == pytest.approx(1e-4 * expected["heldout/mae_p_par"], 0.01)


def test_another_beta_scales_the_pressure_and_leaves_the_training_range(fitted, tmp_path):
    _, module, _ = fitted
    arrays = make_synthetic_arrays()
    run, hot = make_synthetic_run(arrays), make_synthetic_run(arrays | {"P": 3 * arrays["P"]})
    trainer = make_trainer()
    (metrics,) = trainer.test(module, datamodule=ClosureDataModule(hot), verbose=False)
    assert metrics["heldout/outside_training_range"] == 1
    trainer.save_checkpoint(tmp_path / "fit.ckpt")
    with pytest.warns(UserWarning, match="outside the training range: beta"):
        bound = closures.load_closure(tmp_path / "fit.ckpt", run=hot)
    with warnings.catch_warnings(action="error"):
        own = closures.load_closure(tmp_path / "fit.ckpt", run=run)
    expected = 3 * own.predict(run[7], run.spacing)["p_par"]
    assert_allclose(bound.predict(hot[7], hot.spacing)["p_par"], expected, rtol=1e-4, atol=1e-7)


def test_a_run_of_another_beta_and_law_does_not_spoil_a_pool():
    def make_run(seed, is_hot):
        arrays = make_synthetic_arrays(seed=seed)
        # The hot plasma is not heated after its first snapshot, and the others are.
        arrays["P"][1:] *= 1 if is_hot else 2
        return make_synthetic_run(arrays | {"P": (3 if is_hot else 1) * arrays["P"]})

    errors, cold = [], [make_run(seed, False) for seed in (0, 1)]
    for pool in (cold, [*cold, make_run(2, True)]):
        module = ClosureModule(Invariant("p_par"), learning_rate=0.03)
        datamodule = ClosureDataModule(pool, batches_per_epoch=150)
        make_trainer(max_epochs=2).fit(module, datamodule=datamodule)
        errors.append(score(module, cold)["heldout/relative_error_p_par"])
    assert errors[1] < 1.2 * errors[0]
    assert np.ptp(module.closure.calibration.get_parameter_range(), axis=0)[0] > 0.1
