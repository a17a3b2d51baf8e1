"""The heat flux and the third moment against direct particle sums and closed forms."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from closures.physics.heat_flux import (
    THIRD_MOMENT_INDICES,
    compute_heat_flux,
    compute_third_moment,
)
from closures.physics.moments import FLUID_MOMENTS, INDICES, MOMENTS

drifts = st.tuples(*[st.floats(-0.5, 0.5)] * 3).map(np.array)


def add_gamma(momenta):
    return np.vstack([np.sqrt(1 + (momenta**2).sum(0)), momenta])


def sum_moments(p, weights):
    """The moments of particles with four-momenta `p`, on a grid of one cell."""
    sums = (np.sum(weights * p[list(indices)].prod(0) / p[0], keepdims=True) for indices in INDICES)
    return dict(zip(MOMENTS, sums, strict=True))


def boost(p, velocity):
    """Four-momenta in the frame that moves at `velocity`."""
    G, along = 1 / np.sqrt(1 - velocity @ velocity), velocity @ p[1:]
    shift = G * G / (G + 1) * along - G * p[0]
    return np.vstack([G * (p[0] - along), p[1:] + velocity[:, None] * shift])


@given(st.integers(0, 1000), drifts, st.floats(0.01, 2))
def test_both_equal_their_sums_over_particles(seed, drift, width):
    rng = np.random.default_rng(seed)
    p = add_gamma(drift[:, None] + width * rng.exponential(size=(3, 50)))
    weights = rng.uniform(0.5, 2, 50)
    moments, v = sum_moments(p, weights), p[1:] / p[0]
    V = np.average(v, 1, weights)
    rest = boost(p, V)
    q = 7 * np.sqrt(1 - V @ V) * (weights * (rest[0] - 1) * (v - V[:, None])).sum(1)
    Q = 7 * np.einsum("n,in,jn,kn->ijk", weights / p[0], *[rest[1:]] * 3)
    fluid = {name: moments[name] for name in FLUID_MOMENTS}
    assert compute_heat_flux(fluid, 7)[:, 0] == pytest.approx(q, rel=1e-6, abs=1e-11)
    expected = [Q[indices] for indices in THIRD_MOMENT_INDICES]
    assert compute_third_moment(moments, 7)[:, 0] == pytest.approx(expected, rel=1e-6, abs=1e-11)


@given(drifts)
def test_both_vanish_for_a_hot_plasma_that_is_isotropic_in_its_own_frame(drift):
    rest = add_gamma(np.hstack([np.eye(3), -np.eye(3), 2 * np.eye(3), -2 * np.eye(3)]))
    p = boost(rest, -drift)
    moments = sum_moments(p, p[0] / rest[0])
    assert np.abs(compute_heat_flux(moments)).max() < 1e-12
    assert np.abs(compute_third_moment(moments)).max() < 1e-12


def test_two_slow_beams_give_the_non_relativistic_values():
    """Densities 1 and 2 at 2 w and -w from the mean: the third moment is m (8 - 2) w w w."""
    w = 1e-3 * np.array([1.0, -2.0, 3.0])
    moments = sum_moments(add_gamma(np.transpose([2 * w, -w]) + 1e-3), np.array([1, 2]))
    expected = [25 * 6 * w[list(indices)].prod() for indices in THIRD_MOMENT_INDICES]
    assert compute_third_moment(moments, 25)[:, 0] == pytest.approx(expected, rel=1e-3)
    assert compute_heat_flux(moments, 25)[:, 0] == pytest.approx(25 * 3 * (w @ w) * w, rel=1e-3)


def test_empty_cells_give_zeros():
    moments = dict.fromkeys(MOMENTS, np.zeros((2, 5)))
    np.testing.assert_array_equal(compute_heat_flux(moments), np.zeros((3, 2, 5)))
    np.testing.assert_array_equal(compute_third_moment(moments), np.zeros((10, 2, 5)))
