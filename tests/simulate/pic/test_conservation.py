import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from closures.io.run import Species
from closures.simulate.pic.diagnostics import compute_field_energy, deposit_moments
from tests.simulate.pic.plasmas import (
    PAIR,
    advance_steps,
    apply_current_filter,
    compute_charge_density,
    compute_divergence,
    get_particles,
    make_plasma,
    make_thermal_sampler,
    make_uniform_field,
)


@settings(max_examples=12)
@given(
    order=st.sampled_from([1, 2]),
    smooth=st.booleans(),
    shape=st.tuples(st.integers(4, 19), st.integers(4, 9)),
    per_cell=st.sampled_from([1, 7, 8, 61, 130]),
    width=st.sampled_from([0.1, 5.0]),
    threads=st.integers(1, 3),
)
def test_gauss_law_and_div_b_hold_to_rounding(order, smooth, shape, per_cell, width, threads):
    species = (PAIR[0], Species("alphas", 2.0, 7.0), Species("heavy", -1.0, 3.0))
    options = {"order": order, "smooth": smooth, "shape": shape, "threads": threads}
    B = make_uniform_field(0.3, -0.2, 0.5)
    with make_plasma(
        make_thermal_sampler(width), species=species, per_cell=per_cell, B=B, dt=0.16, **options
    ) as plasma:
        advance_steps(plasma, 60)
    rho = compute_charge_density(plasma, species)
    if smooth:
        rho = apply_current_filter(rho)
    assert np.abs(rho).max() > 0.02
    assert np.abs(compute_divergence(plasma.E, plasma.grid.spacing, -1) - rho).max() < 3e-5
    assert np.abs(compute_divergence(plasma.B, plasma.grid.spacing, 1)).max() < 1e-13


def run_collapse(threads):
    """Cold particles that converge on the centre of the make_plasma, which overfills its bins."""

    def sample(_, x, y):
        return np.array([0.3 * (2.4 - x), 0.3 * (1.8 - y), 0 * x])

    with make_plasma(sample, shape=(24, 12), per_cell=20, density=1e-3, threads=threads) as plasma:
        advance_steps(plasma, 45)
    return plasma


def test_bins_grow_without_losing_a_particle_or_its_charge():
    plasma = run_collapse(1)
    assert plasma.bins.counts.max() > 20 * 20
    assert (plasma.bins.counts.sum((0, 1)) == 24 * 12 * 20).all()
    rho = compute_charge_density(plasma, PAIR)
    assert np.abs(compute_divergence(plasma.E, plasma.grid.spacing, -1) - rho).max() < 1e-6


@pytest.mark.parametrize("threads", [2, 5, 64])
def test_the_number_of_threads_changes_no_bit(threads):
    one, many = run_collapse(1), run_collapse(threads)
    assert np.array_equal(one.E, many.E)
    assert np.array_equal(np.vstack(get_particles(one, 0)), np.vstack(get_particles(many, 0)))


@pytest.mark.parametrize("order", [1, 2])
def test_a_warm_plasma_keeps_its_energy(order):
    def compute_energy(plasma):
        sums = [deposit_moments(plasma, s, third_order=False) for s in (0, 1)]
        return compute_field_energy(plasma).mean() + sum(
            (m["n_gamma"] - m["n"]).mean() for m in sums
        )

    options = {"shape": (16, 16), "spacing": (0.2, 0.2), "per_cell": 40, "smooth": True}
    with make_plasma(
        make_thermal_sampler(0.3), B=make_uniform_field(0.1, 0, 0.1), order=order, **options
    ) as plasma:
        before = compute_energy(plasma)
        advance_steps(plasma, 500)
        assert compute_energy(plasma) == pytest.approx(before, rel=2e-3)
