import numpy as np
import pysindy
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from closures.errors import RegressionError
from closures.sparse.layer import STLS


def make_regression(seed, rows=60, columns=8, noise=0.3):
    random = np.random.default_rng(seed)
    library = random.normal(size=(rows, columns)) @ (
        np.eye(columns) + random.normal(0, 0.3, (columns, columns))
    )
    truth = random.normal(size=columns) * (random.random(columns) < 0.5)
    return torch.tensor(library), torch.tensor(library @ truth + noise * random.normal(size=rows))


@pytest.mark.filterwarnings("ignore")
@settings(max_examples=150)
@given(
    seed=st.integers(0, 10**6),
    threshold=st.sampled_from([0.0, 0.03, 0.1, 0.5, 2.0, 50.0]),
    alpha=st.sampled_from([0.0, 0.05, 5.0]),
    max_iter=st.sampled_from([1, 2, 20]),
    normalise=st.booleans(),
    unbias=st.booleans(),
)
def test_forward_equals_pysindy(seed, threshold, alpha, max_iter, normalise, unbias):
    columns, target = make_regression(seed)
    peer = pysindy.STLSQ(threshold, alpha, max_iter, normalize_columns=normalise, unbias=unbias)
    expected = peer.fit(columns.numpy(), target.numpy()[:, None]).coef_[0]
    layer = STLS(threshold, alpha, max_iter, "columns" if normalise else "none", unbias)
    assert_allclose(layer(columns, target).coefficients, expected, rtol=1e-8, atol=1e-10)


@pytest.mark.parametrize("scaling", ["relative", "columns", "none"])
@pytest.mark.parametrize("unbias", [True, False])
def test_backward_equals_finite_differences(scaling, unbias):
    inputs = [part.requires_grad_() for part in make_regression(3, rows=12, columns=5, noise=0.01)]
    layer = STLS(0.1, 0.01, scaling=scaling, unbias=unbias)
    assert 0 < layer(*inputs).support.sum() < 5
    assert torch.autograd.gradcheck(lambda *parts: layer(*parts).coefficients, inputs)


@given(st.integers(0, 10**6))
def test_units_do_not_matter_by_default(seed):
    columns, target = make_regression(seed)
    units = torch.tensor(10 ** np.random.default_rng(seed).uniform(-6, 6, 9))
    plain, scaled = STLS()(columns, target), STLS()(columns * units[1:], target * units[0])
    assert_allclose(scaled.coefficients * units[1:] / units[0], plain.coefficients, rtol=1e-7)


def test_repeated_and_empty_columns_are_dropped():
    columns, _ = make_regression(0, columns=3)
    library = torch.cat([columns, 2 * columns[:, :1], 0 * columns[:, :1]], dim=1)
    solution = STLS()(library, 3 * columns[:, 0] - columns[:, 2])
    assert_allclose(solution.coefficients, [3, 0, -1, 0, 0], atol=1e-10)


def test_the_status_says_what_to_change():
    columns, target = make_regression(1)
    assert STLS()(columns, target).status == "converged"
    stopped = STLS(max_iter=1)(columns, target)
    assert (stopped.converged, stopped.iterations) == (False, 1)
    assert "raise max_iter" in stopped.status
    assert "lower it" in STLS(threshold=100)(columns, target).status


def test_nan_is_refused():
    columns, target = make_regression(1)
    target[3] = torch.nan
    with pytest.raises(RegressionError, match="NaN"):
        STLS()(columns, target)
