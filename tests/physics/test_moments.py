import numpy as np
import pytest

from closures.physics.moments import FLUID_MOMENTS, MOMENTS, compute_fluid_state, get_moment_name
from tests.physics.test_deposit import compute_particle_moment


def test_there_are_thirty_names_and_index_order_does_not_matter():
    assert len(set(MOMENTS)) == 30
    assert get_moment_name(0, 0) == "n_gamma"
    assert get_moment_name(2, 0, 1) == "n_px_py"
    assert get_moment_name(3, 1, 2) == get_moment_name(1, 2, 3) == "n_vx_py_pz"


def test_fluid_state_is_the_particles_covariance_and_empty_cells_are_zero():
    p = np.random.default_rng(0).normal([[1], [0], [-2]], [[1], [2], [0.5]], (3, 200))
    v = p / np.sqrt(1 + (p * p).sum(0))
    sums = {name: np.array([compute_particle_moment(name, p).sum(), 0]) for name in FLUID_MOMENTS}
    state = compute_fluid_state(sums, mass=3.0)
    assert state["v"][:, 0] == pytest.approx(v.mean(1))
    assert state["P"][..., 0] == pytest.approx(3 * 200 * np.cov(v, p, bias=True)[:3, 3:])
    assert not any(values[..., 1].any() for values in state.values())
