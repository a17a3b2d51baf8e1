import numpy as np
import pytest

from closures import ClosureDataModule, RegressionModule
from closures.models.polynomial import Polynomial
from tests.plasmas import make_synthetic_arrays, make_synthetic_run, make_trainer


def fit_verdict(arrays, noise=0.0):
    module = RegressionModule(Polynomial("p_perp", blocks=["n", "Bx"]))
    datamodule = ClosureDataModule(make_synthetic_run(arrays), recency=0, noise=noise)
    make_trainer().fit(module, datamodule=datamodule)
    return module.details["p_perp"]["verdict"]


@pytest.fixture
def arrays():
    return make_synthetic_arrays((40, 32))


def test_the_true_formula_is_trusted_with_the_true_value_in_its_interval(arrays):
    arrays["P"] *= np.random.default_rng(0).normal(1, 0.1, arrays["n"].shape)[:, None, None]
    verdict = fit_verdict(arrays)
    assert verdict["reason"] == ""
    assert verdict["noise_residual"] == pytest.approx(0.1, rel=0.1)
    low, high = verdict["intervals"]["n"]
    assert 0.0115 < low < 0.012 < high < 0.0125


def test_a_pressure_that_depends_on_another_input_is_not_trusted(arrays):
    arrays["P"] *= (1 + 6 * arrays["v"][:, 1])[:, None, None]
    assert "A term is missing" in fit_verdict(arrays)["reason"]
