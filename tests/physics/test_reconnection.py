import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from closures import open_run
from closures.physics.reconnection import (
    compute_flux_function,
    compute_open_flux,
    compute_reconnected_fraction,
)

SPACING = (4 * np.pi / 24, 2 * np.pi / 20)
X, Y = np.meshgrid(SPACING[0] * np.arange(24), SPACING[1] * np.arange(20), indexing="ij")


def make_island_field(size):
    """The field of A = cos y + size cos(x/2), whose X points have A = +-(1 - size)."""
    return np.array([-np.sin(Y), size / 2 * np.sin(X / 2), 0 * X])


def test_flux_function_ignores_mean_field():
    expected = np.cos(Y) + 0.3 * np.cos(X / 2)
    assert compute_flux_function(make_island_field(0.3) + 0.1, SPACING) == pytest.approx(
        expected, abs=1e-12
    )


@given(st.floats(0, 2), st.integers(0, 23), st.integers(0, 19), st.sampled_from([1, -1]))
def test_reconnected_fraction_is_invariant_under_translation(size, x_shift, y_shift, sign):
    B = sign * np.roll(make_island_field(size), (x_shift, y_shift), (1, 2))
    assert compute_open_flux(B, SPACING) == pytest.approx(max(2 - 2 * size, 0), abs=1e-12)
    assert compute_reconnected_fraction(B, make_island_field(0), SPACING) == pytest.approx(
        min(size, 1), abs=1e-12
    )


def test_reconnected_fraction_is_nan_without_current_sheets():
    assert np.isnan(
        compute_reconnected_fraction(make_island_field(0.1), np.ones((3, 24, 20)), SPACING)
    )


def test_reconnected_fraction_of_osiris_reference(reference):
    run = open_run(reference / "osiris-reconnection")
    actual = [
        compute_reconnected_fraction(run[i]["B"], run[0]["B"], run.spacing)
        for i in (10, 25, 50, 100)
    ]
    assert actual == pytest.approx([0.06, 0.32, 0.54, 0.59], abs=0.015)
