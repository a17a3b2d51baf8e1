import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.spatial.transform import Rotation

from closures.physics import analytic
from closures.physics.galilean import boost, cross
from closures.physics.pressure import (
    compute_gyrotropic_pressures,
    compute_heat_flux,
    compute_heat_flux_from_temperature,
    compute_pressure_from_temperature,
)

seeds = st.integers(0, 10**6)


@given(seeds)
def test_gyrotropic_pressures_are_eigenvalues_of_gyrotropic_tensor(seed):
    rotation = Rotation.random(random_state=seed).as_matrix()
    P = rotation @ np.diag([5.0, 2.0, 2.0]) @ rotation.T
    assert_allclose(compute_gyrotropic_pressures(P, -3 * rotation[:, 0]), [5, 2])


def test_gyrotropic_pressures_are_isotropic_at_magnetic_null():
    assert_allclose(compute_gyrotropic_pressures(np.diag([1.0, 2, 6]), np.zeros(3)), [3, 3])


@given(seeds)
def test_pressure_and_heat_flux_equal_those_of_particles(seed):
    random = np.random.default_rng(seed)
    u = random.normal(0, 0.6, (3, 1)) + random.normal(0, 0.3, (3, 3)) @ random.normal(size=(3, 200))
    gamma = np.sqrt(1 + (u**2).sum(axis=0))
    flow, momentum = (u / gamma).mean(axis=1), u.mean(axis=1)
    lorentz = 1 / np.sqrt(1 - flow @ flow)
    rest = u + flow[:, None] * (lorentz**2 / (1 + lorentz) * (flow @ u) - lorentz * gamma)
    T = lorentz * (rest / gamma) @ rest.T / 200
    direct = 2.0 * (u / gamma - flow[:, None]) @ (u - momentum[:, None]).T / 200
    assert_allclose(
        compute_pressure_from_temperature(2.0, T, flow, momentum, gamma.mean()), direct, atol=1e-12
    )
    rest_gamma = np.sqrt(1 + (rest**2).sum(axis=0))
    expected = 2.0 / lorentz * ((rest_gamma - 1) * (u / gamma - flow[:, None])).mean(axis=1)
    moments = 2.0 * ((gamma - 1) * u / gamma).mean(axis=1), 2.0 * (gamma - 1).mean(), flow
    assert_allclose(compute_heat_flux(*moments, direct), expected, atol=1e-12)
    assert_allclose(compute_heat_flux_from_temperature(*moments, 2.0 * T), expected, atol=1e-12)


@given(seeds)
def test_boosts_compose_and_keep_the_lorentz_force(seed):
    v, E, B, first, second = np.random.default_rng(seed).normal(size=(5, 3, 4))
    fields = {"v": v, "E": E, "B": B}
    twice, once = boost(boost(fields, first), second), boost(fields, first + second)
    assert_allclose(list(twice.values()), list(once.values()), atol=1e-12)
    assert_allclose(once["v"], v - first - second, atol=1e-12)
    assert_allclose(once["E"] + cross(once["v"], B), E + np.cross(v, B, axis=0), atol=1e-12)


@pytest.mark.parametrize(
    ("law", "state", "expected"),
    [
        (analytic.isothermal, (2, 0.5), (2, 2)),
        (analytic.cgl, (2, 0.5), (32, 1)),
        (analytic.le, (1, 1), (1.016, 1.0)),
        (analytic.le, (2, 1), (4.342, 2.0)),
        (analytic.le, (1, 0.5), (2.195, 0.6)),
    ],
)
def test_analytic_closures(law, state, expected):
    assert_allclose(law(*state), expected, atol=5e-4)
