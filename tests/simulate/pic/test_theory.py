"""Orbits, waves and instabilities against closed forms."""

import numpy as np
import pytest
from scipy.optimize import curve_fit

from closures.io.run import Species
from closures.simulate.pic.diagnostics import deposit_moments, get_node_fields
from closures.simulate.pic.populations import Population, sample_momenta
from tests.simulate.pic.plasmas import (
    ELECTRONS,
    advance_steps,
    get_particles,
    make_plasma,
    make_uniform_field,
)

VACUUM = 1e-30


def make_beam_sampler(*momentum):
    return lambda _, x, y: np.outer(momentum, np.ones_like(x))


def record_history(plasma, steps, probe):
    values = []
    for _ in range(steps):
        plasma.advance()
        values.append(probe(plasma))
    return plasma.dt * np.arange(1, steps + 1), np.array(values)


def fit_frequency(times, values, guess):
    def compute_wave(t, omega, a, b):
        return a * np.cos(omega * t) + b * np.sin(omega * t)

    scaled = values / np.abs(values).max()
    return curve_fit(compute_wave, times, scaled, [guess, scaled[0], 0.5])[0][0]


def test_relativistic_gyration_has_the_right_rate_and_sense():
    ion = Species("ion", 2.0, 5.0)
    with make_plasma(
        make_beam_sampler(2, 0, 1), species=[ion], B=make_uniform_field(0, 0, 1.5), density=VACUUM
    ) as plasma:
        advance_steps(plasma, 100)
    angle = 2 / 5 * 1.5 / np.sqrt(6) * 10
    expected = [[2 * np.cos(angle)], [-2 * np.sin(angle)], [1]]
    assert np.abs(get_particles(plasma, 0)[1] - expected).max() < 5e-4


def test_a_particle_at_the_relativistic_drift_velocity_keeps_it():
    u = 0.6 / 0.8
    fields = {"E": make_uniform_field(0, 0.6, 0), "B": make_uniform_field(0, 0, 1)}
    with make_plasma(
        make_beam_sampler(u, 0, 0), species=[ELECTRONS], density=VACUUM, dt=0.05, **fields
    ) as plasma:
        before = get_particles(plasma, 0)[0]
        advance_steps(plasma, 100)
    after, momenta = get_particles(plasma, 0)
    assert np.abs(momenta - [[u], [0], [0]]).max() < 3e-4
    moved = (before[0] + 0.6 * 5 / 0.2) % 13
    assert np.sort(after[0] % 13) == pytest.approx(np.sort(moved), abs=5e-3)


@pytest.mark.parametrize("order", [1, 2])
@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.parametrize("component", [0, 1, 2])
def test_cold_waves_have_the_plasma_and_light_frequencies(order, axis, component):
    species = (ELECTRONS, Species("ions", 1.0, 4.0))
    shape, k = ((64, 4), (4, 64))[axis], 2 * np.pi / 6.4

    def sample(index, *position):
        u = np.zeros((3, *position[0].shape))
        u[component] = 1e-3 * np.sin(k * position[axis]) * (1, -0.25)[index]
        return u

    options = {"shape": shape, "spacing": (0.1, 0.1), "dt": 0.05, "order": order}
    with make_plasma(sample, species=species, **options) as plasma:
        times, field = record_history(plasma, 300, lambda p: p.E[component].take(16, axis).mean())
    expected = np.sqrt(1.25 + (0 if component == axis else k**2))
    assert fit_frequency(times, field, 1.03 * expected) == pytest.approx(expected, rel=2e-3)


def fit_growth_rate(times, amplitude, low, high):
    linear = (amplitude > low) & (np.maximum.accumulate(amplitude) < high)
    assert linear.sum() > 20
    return np.polyfit(times[linear], np.log(amplitude[linear]), 1)[0]


def make_counter_streams(u, component, k, order):
    """Two cold electron beams of density 1/2 over a fixed background, perturbed along x."""

    def sample(index, x, y):
        values = np.zeros((3, *x.shape))
        values[component] = u * (1, -1)[index]
        values[0] += 1e-5 * np.sin(k * x) * (1, -0.5)[index]
        return values

    dx = 2 * np.pi / k / 64
    options = {"shape": (64, 4), "spacing": (dx, dx), "dt": dx / 2, "per_cell": 32, "order": order}
    return make_plasma(sample, species=[ELECTRONS] * 2, density=0.5, smooth=True, **options)


def compute_first_mode(field):
    return np.abs(np.fft.rfft(field.mean(1))[1]) / 32


@pytest.mark.parametrize("order", [1, 2])
def test_two_stream_growth_rate(order):
    u, gamma = 0.75, 1.25
    beam_frequency = np.sqrt(0.5 / gamma**3)
    fastest = np.sqrt(3) / 2 * beam_frequency / (u / gamma)
    with make_counter_streams(u, 0, fastest, order) as plasma:
        times, amplitude = record_history(plasma, 600, lambda p: compute_first_mode(p.E[0]))
    assert fit_growth_rate(times, amplitude, 5e-4, 1e-2) == pytest.approx(
        beam_frequency / 2, rel=0.02
    )


@pytest.mark.parametrize(("component", "magnetic"), [(1, 2), (2, 1)])
def test_weibel_growth_rate(component, magnetic):
    u, gamma, k = 0.75, 1.25, 1.0
    b = k**2 + 1 / gamma**3
    expected = np.sqrt((np.sqrt(b**2 + 4 * (k * u / gamma) ** 2 / gamma) - b) / 2)
    with make_counter_streams(u, component, k, 2) as plasma:
        times, amplitude = record_history(plasma, 500, lambda p: compute_first_mode(p.B[magnetic]))
    assert fit_growth_rate(times, amplitude, 2e-4, 1e-2) == pytest.approx(expected, rel=0.02)


@pytest.mark.parametrize("order", [1, 2])
def test_moments_of_a_drifting_maxwellian(order):
    rng, drift, width = np.random.default_rng(0), np.array([0.3, -0.4, 0.2]), 0.05

    def sample(_, x, y):
        return sample_momenta(rng, [Population(1.0, np.outer(drift, np.ones_like(x)), width**2)])

    with make_plasma(
        sample, species=[ELECTRONS], per_cell=3000, density=2.0, order=order
    ) as plasma:
        sums = deposit_moments(plasma, 0, third_order=True)
    assert sums["n"] == pytest.approx(2.0, rel=1e-5)
    mean = {name: values.mean() for name, values in sums.items()}
    # A perfect fluid with p = n T and enthalpy n (1 + 5 T / 2) in its own frame.
    gamma, T = 1 / np.sqrt(1 - drift @ drift), width**2
    n, U = 2 / gamma, gamma * drift
    assert mean["n_gamma"] == pytest.approx(n * ((1 + 2.5 * T) * gamma**2 - T), abs=4e-4)
    for j, a in enumerate("xyz"):
        assert mean[f"n_v{a}"] == pytest.approx(2 * drift[j], abs=4e-4)
        assert mean[f"n_p{a}"] == pytest.approx(n * (1 + 2.5 * T) * gamma * U[j], abs=6e-4)
        assert mean[f"n_v{a}_p{a}"] == pytest.approx(n * ((1 + 2.5 * T) * U[j] ** 2 + T), abs=4e-4)
    assert mean["n_vx_py_pz"] == pytest.approx(n * (1 + 6 * T) * U.prod(), abs=1e-4)


def test_node_fields_are_centred():
    x, y = np.meshgrid(np.arange(40) / 40, np.arange(50) / 50, indexing="ij")

    def compute_wave(half_x, half_y):
        return np.sin(2 * np.pi * (x + half_x / 80 + y + half_y / 100))

    E = np.array([compute_wave(1, 0), compute_wave(0, 1), compute_wave(0, 0)])
    B = np.array([compute_wave(0, 1), compute_wave(1, 0), compute_wave(1, 1)])
    with make_plasma(make_beam_sampler(0, 0, 0), shape=(40, 50), per_cell=1, E=E, B=B) as plasma:
        for field in get_node_fields(plasma).values():
            assert np.abs(field - compute_wave(0, 0)).max() < 6e-3
