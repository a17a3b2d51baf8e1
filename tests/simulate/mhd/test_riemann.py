"""HLLD against the fluxes that it must give exactly. States are rho, p, vn, vt, vz, Bt, Bz."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from numba import njit

from closures.simulate.mhd.layout import B_N, PENCIL, SPAN
from closures.simulate.mhd.riemann import FAN, solve_hlld

GAMMA = 1.4
positive, signed = st.floats(0.1, 5), st.floats(-2, 2)
states = st.tuples(positive, positive, *[signed] * 5).map(np.array)


@njit
def _call_hlld(left, right, fan, flux, faces):
    solve_hlld(left, right, fan, flux, faces, GAMMA)


def solve(left, right, b_n):
    pencils = np.zeros((3, PENCIL))
    pencils[:2, :B_N:SPAN] = left, right
    pencils[0, B_N] = b_n
    _call_hlld(pencils[0], pencils[1], np.zeros(FAN), pencils[2], 1)
    return pencils[2, :B_N:SPAN]


def compute_physical_flux(state, b_n):
    rho, p, v, field = state[0], state[1], state[2:5], np.array([b_n, *state[5:]])
    total = p + field @ field / 2
    energy = p / (GAMMA - 1) + rho * v @ v / 2 + field @ field / 2
    stress = rho * v[0] * v - b_n * field + [total, 0, 0]
    induction = v[0] * field - b_n * v
    return [rho * v[0], (energy + total) * v[0] - b_n * v @ field, *stress, *induction[1:]]


@given(states, signed)
def test_equal_states_give_the_physical_flux(state, b_n):
    np.testing.assert_allclose(
        solve(state, state, b_n), compute_physical_flux(state, b_n), atol=1e-11
    )


@given(states, states, signed)
def test_supersonic_flow_takes_the_upwind_flux(left, right, b_n):
    left[2] = right[2] = 30
    np.testing.assert_allclose(solve(left, right, b_n), compute_physical_flux(left, b_n), atol=1e-9)


@given(states, positive, signed)
def test_a_contact_is_exact(left, density, b_n):
    right = np.array([density, *left[1:]])
    upwind = left if left[2] >= 0 else right
    np.testing.assert_allclose(
        solve(left, right, b_n), compute_physical_flux(upwind, b_n), atol=1e-11
    )


@given(states, st.floats(0, 6), st.sampled_from([-1.5, 0.4]), st.sampled_from([-1, 1]))
def test_a_rotational_discontinuity_is_exact(left, angle, b_n, direction):
    left[5] = 1.0  # a transverse field keeps the fast waves apart from it
    right = left.copy()
    right[5:] = [[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]] @ left[5:]
    right[3:5] -= direction * np.sign(b_n) * (right[5:] - left[5:]) / np.sqrt(left[0])
    upwind = left if left[2] + direction * abs(b_n) / np.sqrt(left[0]) >= 0 else right
    np.testing.assert_allclose(
        solve(left, right, b_n), compute_physical_flux(upwind, b_n), atol=1e-10
    )


def test_the_flux_has_no_spike_where_fast_and_alfven_waves_meet():
    left, right = np.array([[0.1, 0.06, 0, 0.1, 0, -0.02, 0], [0.08, 0.04, 0, 0.3, 0, 0.05, 0]])
    fluxes = []
    for right[2] in np.linspace(-0.4, 0.4, 4001):
        fluxes.append(solve(left, right, -0.35))
    assert abs(np.diff(fluxes, axis=0))[:, 1].max() < 1e-3  # 5e-3 with the pole left in


@given(states, states, signed)
def test_mirror_images_give_mirrored_fluxes(left, right, b_n):
    mirror = np.array([1, 1, -1, 1, 1, -1, -1])
    mirrored = solve(mirror * right, mirror * left, b_n)
    np.testing.assert_allclose(mirrored, -mirror * solve(left, right, b_n), atol=1e-11)
