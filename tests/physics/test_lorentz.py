import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from closures.physics.lorentz import (
    VARIABLES,
    build_boost_matrix,
    build_derivative_matrix,
    build_variable_matrix,
)
from closures.physics.moments import INDICES

velocities = st.tuples(*[st.floats(-0.55, 0.55)] * 3).map(np.array)
speeds = st.floats(-0.95, 0.95)


def build_matrix(velocity):
    return build_variable_matrix(build_boost_matrix(np.asarray(velocity, float)))


def compute_moments(four_momenta, densities):
    """Return the moments of cold beams, each with its density in the frame of its four-momentum."""
    gamma = four_momenta[0]
    return np.array([densities / gamma @ four_momenta[list(i)].prod(axis=0) for i in INDICES])


@given(velocities)
def test_boosted_moments_are_the_moments_of_boosted_particles(velocity):
    rng = np.random.default_rng(0)
    p, densities = rng.normal(0.2, 0.6, (3, 50)), rng.uniform(0.5, 1, 50)
    energy, gamma = np.sqrt(1 + (p**2).sum(0)), (1 - velocity @ velocity) ** -0.5
    along = velocity @ p
    boosted_energy = gamma * (energy - along)
    boosted_p = p + velocity[:, None] * (gamma**2 / (1 + gamma) * along - gamma * energy)
    # A beam's proper density, n / gamma, is the same in every frame.
    boosted = compute_moments(
        np.vstack([boosted_energy, boosted_p]), densities * boosted_energy / energy
    )

    lab = compute_moments(np.vstack([energy, p]), densities)
    assert build_matrix(velocity)[:30, :30] @ lab == pytest.approx(boosted, rel=1e-10, abs=1e-10)


@given(velocities)
def test_fields_follow_the_textbook_and_keep_their_invariants(velocity):
    E, B = np.array([[0.3, -0.2, 0.7], [-0.5, 0.4, 0.1]])
    gamma = (1 - velocity @ velocity) ** -0.5
    boosted_E, boosted_B = (build_matrix(velocity)[30:, 30:] @ np.append(E, B)).reshape(2, 3)

    along = gamma**2 / (1 + gamma) * velocity
    assert boosted_E == pytest.approx(gamma * (E + np.cross(velocity, B)) - along * (velocity @ E))
    assert boosted_B == pytest.approx(gamma * (B - np.cross(velocity, E)) - along * (velocity @ B))
    assert boosted_E @ boosted_B == pytest.approx(E @ B)
    assert boosted_E @ boosted_E - boosted_B @ boosted_B == pytest.approx(E @ E - B @ B)


@given(velocities)
def test_the_length_of_n_and_the_trace_of_t_are_invariant(velocity):
    def compute_invariants(values):
        m = dict(zip(VARIABLES, values, strict=True))
        return (
            m["n"] ** 2 - m["n_vx"] ** 2 - m["n_vy"] ** 2 - m["n_vz"] ** 2,
            m["n_gamma"] - m["n_vx_px"] - m["n_vy_py"] - m["n_vz_pz"],
        )

    lab = np.random.default_rng(1).normal(size=36)
    assert compute_invariants(build_matrix(velocity) @ lab) == pytest.approx(
        compute_invariants(lab)
    )


@given(velocities)
def test_the_opposite_velocity_undoes_a_boost(velocity):
    assert build_matrix(-velocity) @ build_matrix(velocity) == pytest.approx(np.eye(36), abs=1e-9)


@given(speeds, speeds, st.integers(0, 2))
def test_boosts_along_one_axis_add_relativistically(first, second, axis):
    along = np.eye(3)[axis]
    both = build_matrix(along * (first + second) / (1 + first * second))
    assert build_matrix(along * second) @ build_matrix(along * first) == pytest.approx(
        both, abs=1e-7
    )


@given(velocities, velocities)
def test_any_two_boosts_compose_with_their_rotation(first, second):
    both = build_variable_matrix(build_boost_matrix(second) @ build_boost_matrix(first))
    assert build_matrix(second) @ build_matrix(first) == pytest.approx(both, abs=1e-8)


def test_derivatives_under_a_boost_along_x():
    expected = [[1.25, 0.75, 0, 0], [0.75, 1.25, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1]]
    assert build_derivative_matrix(build_boost_matrix(np.array([0.6, 0, 0]))) == pytest.approx(
        np.array(expected)
    )


@given(velocities)
def test_the_divergence_of_a_four_vector_is_invariant(velocity):
    gradient, boost = np.random.default_rng(2).normal(size=(4, 4)), build_boost_matrix(velocity)
    boosted = build_derivative_matrix(boost) @ gradient @ build_variable_matrix(boost)[:4, :4].T
    assert np.trace(boosted) == pytest.approx(np.trace(gradient))


def test_many_boosts_at_once_and_none_at_the_speed_of_light():
    many = np.random.default_rng(3).uniform(-0.5, 0.5, (2, 5, 3))
    assert build_matrix(many)[1, 3] == pytest.approx(build_matrix(many[1, 3]))
    with pytest.raises(ValueError, match="below the speed of light"):
        build_boost_matrix(np.array([0.0, 1.0, 0.0]))
