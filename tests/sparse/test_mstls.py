import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from closures.errors import ParameterError
from closures.sparse.factor import Factor
from closures.sparse.mstls import MSTLS


def threshold_as_published(g, b, threshold):
    ratios = np.linalg.norm(b) / np.linalg.norm(g, axis=0)
    low, high = threshold * np.maximum(1, ratios), np.minimum(1, ratios) / threshold
    w = np.linalg.lstsq(g, b)[0]
    while True:
        kept = (low <= abs(w)) & (abs(w) <= high)
        if not kept.any() or (kept == (w != 0)).all():
            return w
        w = np.zeros_like(w)
        w[kept] = np.linalg.lstsq(g[:, kept], b)[0]


def make_regression(seed):
    rng = np.random.default_rng(seed)
    g = (rng.normal(size=(60, 14)) + 2 * rng.normal(size=(60, 1))) * 10 ** rng.uniform(-1, 1, 14)
    return g, g[:, [2, 9]] @ [1.0, -0.5] + 0.1 * rng.normal(size=60)


@given(st.integers(0, 1000))
def test_path_and_choice_match_the_algorithm_on_the_rows(seed):
    g, b = make_regression(seed)
    expected = np.array([threshold_as_published(g, b, s) for s in np.geomspace(1e-6, 1, 50)])
    np.testing.assert_allclose(MSTLS().compute_path(Factor.from_rows(g, b))[0], expected, atol=1e-9)
    fit = g @ np.linalg.lstsq(g, b)[0]
    loss = [np.linalg.norm(g @ w - fit) / np.linalg.norm(fit) + np.mean(w != 0) for w in expected]
    np.testing.assert_allclose(
        MSTLS()(Factor.from_rows(g, b)), expected[np.argmin(loss)], atol=1e-9
    )


def test_zero_and_repeated_columns_get_zero_coefficients():
    g = np.random.default_rng(0).normal(size=(30, 5))
    g[:, 1], g[:, 4] = 0, g[:, 0]
    np.testing.assert_allclose(
        MSTLS()(Factor.from_rows(g, 2 * g[:, 0])), [2, 0, 0, 0, 0], atol=1e-12
    )
    assert not MSTLS()(Factor.from_rows(g, np.zeros(30))).any()


@pytest.mark.parametrize("settings", [{"lowest": 0}, {"lowest": "a"}, {"count": 1}, {"count": 2.5}])
def test_mstls_rejects_invalid_settings(settings):
    with pytest.raises(ParameterError, match=next(iter(settings))):
        MSTLS(**settings)
