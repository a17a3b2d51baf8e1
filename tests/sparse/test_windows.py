from math import factorial

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.ndimage import correlate1d

from closures.sparse.windows import (
    Windows,
    compute_bump_degree,
    compute_bump_weights,
    compute_exact_weights,
    compute_window_sums,
    list_centres,
)


@pytest.mark.parametrize(("half_width", "degree"), [(10, 14), (19, 11), (23, 10), (45, 8), (60, 7)])
def test_degree_follows_the_decay_rule(half_width, degree):
    assert compute_bump_degree(half_width) == degree


def test_degree_exceeds_the_highest_derivative():
    assert compute_bump_degree(60, highest_order=9) == 10


def test_weights_give_the_mean_of_each_derivative():
    x = 0.3 + 0.05 * np.arange(-20, 21)
    means = compute_bump_weights(20, 0.05, highest_order=4) @ np.exp(2 * x)
    np.testing.assert_allclose(means / means[0], [1, 2, 4, 8, 16], rtol=1e-4)
    np.testing.assert_allclose(compute_bump_weights(20, 0.05) @ x, [0.3, 1], rtol=1e-9)


@given(st.integers(11, 300), st.integers(1, 5), st.integers(1, 14), st.booleans())
def test_sums_match_scipy(points, half_width, stride, wrap):
    rng = np.random.default_rng(points)
    values, weights = rng.normal(size=(3, points)), rng.normal(size=(2, 2 * half_width + 1))
    sums = Windows.from_weights(weights, points, stride, wrap).compute_sums(values)
    for kind in range(2):
        expected = correlate1d(values, weights[kind], mode="wrap")
        where = list_centres(points, half_width, stride, wrap)
        np.testing.assert_allclose(sums[:, kind], expected[:, where].T, atol=1e-12)


def test_axes_keep_their_order():
    x, y = np.meshgrid(0.1 * np.arange(31), 0.2 * np.arange(43), indexing="ij")
    axes = [
        Windows.from_weights(compute_bump_weights(9, h), n, 4) for h, n in ((0.1, 31), (0.2, 43))
    ]
    sums = compute_window_sums(np.stack([2 * x + 3 * y, x * y]), axes)
    assert sums.shape == (2, 2, 4, 7, 2)
    np.testing.assert_allclose(sums[1, 0, ..., 0], 2, rtol=1e-6)
    np.testing.assert_allclose(sums[0, 1, ..., 0], 3, rtol=1e-6)
    np.testing.assert_allclose(sums[1, 1, ..., 1], 1, rtol=1e-6)


@given(st.integers(0, 1000))
def test_uneven_windows_are_exact_for_a_line_and_close_for_a_wave(seed):
    t = 5 + np.cumsum(np.random.default_rng(seed).choice([0.01, 0.02, 0.05], 90))
    windows = Windows.from_positions(t, 15, 5, order=1)
    middles = np.linspace(t[0], t[-1], 90)[list_centres(90, 15, 5)]
    np.testing.assert_allclose(
        windows.compute_sums(7 + 3 * t).T, [7 + 3 * middles, 3 + 0 * middles]
    )
    np.testing.assert_allclose(
        windows.compute_sums(np.sin(t))[:, 1], windows.compute_sums(np.cos(t))[:, 0], atol=2e-3
    )


@given(st.integers(5, 80), st.integers(1, 8))
def test_exact_weights_sum_to_zero_and_differentiate_a_power(half_width, order):
    weights = compute_exact_weights(half_width, 1 / half_width, order)[order]
    z = np.linspace(-1, 1, 2 * half_width + 1)
    assert abs(weights.sum()) < 1e-13 * np.abs(weights).sum()
    assert weights @ z**order == pytest.approx(factorial(order), rel=1e-6)
