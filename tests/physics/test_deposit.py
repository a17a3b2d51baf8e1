import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.interpolate import BSpline

from closures.physics.deposit import MomentDeposit
from closures.physics.moments import FLUID_MOMENTS, MOMENTS


def compute_particle_moment(name, p):
    """A moment's summand, read from its name."""
    gamma = np.sqrt(1 + (p * p).sum(0))
    factors = {"n": np.ones_like(gamma), "gamma": gamma}
    for axis, component in zip("xyz", p, strict=True):
        factors |= {f"p{axis}": component, f"v{axis}": component / gamma}
    return np.prod([factors[part] for part in name.split("_")], axis=0)


@pytest.mark.parametrize(("shape", "order"), [((7,), 0), ((9,), 3), ((5, 7), 1), ((4, 5, 7), 2)])
def test_moments_match_sums_over_b_splines(shape, order):
    rng = np.random.default_rng(0)
    positions = rng.uniform(-12, 12, (len(shape), 50))
    momenta, weights = rng.normal(size=(3, 50)), rng.random(50)
    deposit = MomentDeposit(shape, [True] * len(shape), order)
    for batch in (np.s_[:20], np.s_[20:20], np.s_[20:]):
        deposit.add(positions[:, batch], momenta[:, batch], weights[batch])

    spline = BSpline.basis_element(np.arange(order + 2) - (order + 1) / 2, extrapolate=False)
    shares = weights
    for at, n in zip(positions, shape, strict=True):
        along = np.nan_to_num(spline((np.arange(n)[:, None] - at + n / 2) % n - n / 2))
        shares = shares[..., None, :] * along
    assert tuple(deposit.moments) == MOMENTS
    for name, moment in deposit.moments.items():
        assert moment == pytest.approx(shares @ compute_particle_moment(name, momenta), abs=1e-12)


@given(st.floats(-30, 30), st.floats(-30, 30), st.booleans(), st.booleans())
def test_no_weight_is_lost_at_any_boundary(x, y, periodic_x, periodic_y):
    deposit = MomentDeposit((3, 5), (periodic_x, periodic_y), 1, third_order=False)
    deposit.add(np.array([[x], [y]]), np.zeros((3, 1)), 2.5)
    assert tuple(deposit.moments) == FLUID_MOMENTS
    assert deposit.moments["n"].sum() == pytest.approx(2.5)
    if not periodic_x and x < 0:
        assert deposit.moments["n"][0].sum() == pytest.approx(2.5)


def test_two_momenta_count_half_each():
    earlier, later = np.random.default_rng(1).normal(size=(2, 3, 1))
    deposit = MomentDeposit((3, 3), (True, True), 2)
    deposit.add(np.ones((2, 1)), earlier, 1.0, later)
    for name, moment in deposit.moments.items():
        assert moment.sum() == pytest.approx(
            compute_particle_moment(name, np.hstack([earlier, later])).mean()
        )


@pytest.mark.parametrize("positions", [np.zeros((1, 4)), np.zeros((2, 3)), np.full((2, 4), np.nan)])
def test_positions_that_would_write_out_of_bounds_are_refused(positions):
    with pytest.raises(ValueError, match=r"shape|finite"):
        MomentDeposit((3, 3), (True, True), 1).add(positions, np.zeros((3, 4)), 1.0)
