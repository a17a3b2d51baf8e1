"""Frequencies and growth rates of linear waves, against closed forms."""

import numpy as np
import pytest
import torch
from numpy.polynomial import Polynomial
from scipy.optimize import newton
from scipy.special import wofz

from closures.simulate.fluid.heat_flux import HammettPerkinsHeatFlux
from closures.simulate.fluid.state import FluidState
from tests.simulate.fluid.solvers import (
    make_polytrope,
    make_solver,
    make_species,
    make_uniform_plasma,
)

POINT_COUNT = 16
W = Polynomial([0, 1])


def compute_frequencies(k, B=(0, 0, 0), pressures=None, mass_ratio=1.0, dt=0.1, **options):
    """Return the complex frequencies at the wavenumber `k` along x, of a uniform plasma.

    They come from the eigenvalues of the solver's linear response over one step. `pressures`
    holds the diagonal of P for each species, and selects ten moments.
    """
    h = 2 * np.pi / k / POINT_COUNT
    options |= {"species": make_species(mass_ratio), "moments": 10 if pressures else 5}
    solver = make_solver((POINT_COUNT * h, 4 * h), spacing=h, **options)
    plasma = make_uniform_plasma((POINT_COUNT, 4), B)
    for index, diagonal in enumerate(pressures or ()):
        plasma["P"][:, :, index] = torch.tensor(diagonal).double().diag()[..., None, None]
    modes, P = solver.create_state(**plasma)
    uniform = torch.cat([solver.grid.to_values(modes), P.flatten(0, 1)])
    wave = torch.cos(2 * np.pi * torch.arange(POINT_COUNT).double() / POINT_COUNT)[:, None]
    columns, size = [], 1e-6 if pressures is None else 1e-4 * np.min(pressures)
    for index in range(len(uniform)):
        values = uniform.clone()
        values[index] += size * wave
        start = FluidState(solver.grid.to_modes(values[:14]), values[14:].reshape(P.shape))
        _, end = solver.evolve(start, [0.0, dt])
        response = torch.cat([end.modes, *map(solver.grid.to_modes, end.P if pressures else ())])
        columns.append(response[:, 1, 0].numpy() / (size * 2 * POINT_COUNT))
    return 1j * np.log(np.linalg.eigvals(np.transpose(columns))) / dt


def find_nearest(frequencies, expected):
    return frequencies[np.abs(frequencies - expected).argmin()]


def find_lowest_root(polynomial):
    roots = polynomial.roots()
    return roots[roots.real > 1e-9].real.min()


# Along and across B = 0.8, a cold pair plasma has (k^2 - w^2)(B^2 - w^2) = 2 w^2.
COLD_PAIR_FREQUENCY = find_lowest_root((0.25 - W**2) * (0.64 - W**2) - 2 * W**2)


@pytest.mark.parametrize(
    ("B", "law", "expected"),
    [
        ((0, 0, 0), make_polytrope(), (0.25 + 2) ** 0.5),
        ((0, 0, 0), make_polytrope(0.02, 0.02, 3), (2 + 0.06 * 0.25) ** 0.5),
        ((0.5, 0, 0), make_polytrope(0.05, 0.02, 2), (0.1 * 0.25) ** 0.5),
        ((0.8, 0, 0), make_polytrope(0, 0), COLD_PAIR_FREQUENCY),
        ((0, 0, 0.8), make_polytrope(0, 0), COLD_PAIR_FREQUENCY),
    ],
    ids=["light", "langmuir", "sound", "alfven", "magnetosonic"],
)
def test_pair_plasma_waves_with_five_moments(B, law, expected):
    frequencies = compute_frequencies(0.5, B, law=law)
    assert find_nearest(frequencies, expected) == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize("moments", [5, 10])
def test_whistler_frequency(moments):
    k, electrons, ions = 0.7, W - 0.5, W + 0.005
    expected = find_lowest_root((W**2 - k**2) * electrons * ions - W * ions - W * electrons / 100)
    model = {"law": make_polytrope(0, 0)} if moments == 5 else {"pressures": [(1e-5,) * 3] * 2}
    frequencies = compute_frequencies(k, (0.5, 0, 0), mass_ratio=100.0, **model)
    assert find_nearest(frequencies, expected) == pytest.approx(expected, rel=1e-3)


@pytest.mark.parametrize(("moments", "gamma"), [(5, 1), (10, 3)])
def test_ion_acoustic_frequency(moments, gamma):
    k, T = 2.0, 0.05
    electrons, ions = W**2 - gamma * T * k**2, W**2 - gamma * T / 100 * k**2
    expected = find_lowest_root(electrons * ions - ions - electrons / 100)
    model = {"law": make_polytrope(T, T)} if moments == 5 else {"pressures": [(T,) * 3] * 2}
    frequencies = compute_frequencies(k, mass_ratio=100.0, **model)
    assert find_nearest(frequencies, expected) == pytest.approx(expected, rel=1e-3)


def test_kinetic_alfven_frequency():
    """At low beta with cold ions, w = k_par v_A sqrt((1 + k^2 rho_s^2) / (1 + k^2 d_e^2))."""
    k, B, angle, T, mass = 0.4, 0.5, 0.01, 0.001, 900.0
    # Without a heat flux, compression along B has the adiabatic index 3.
    rho_squared = 3 * T * mass / B**2
    expected = k * angle * B * ((1 + k**2 * rho_squared) / (1 + k**2) / mass) ** 0.5
    field = (B * angle, 0, B * (1 - angle**2) ** 0.5)
    frequencies = compute_frequencies(k, field, [(T,) * 3, (T / 100,) * 3], mass, dt=2.0)
    assert find_nearest(frequencies, expected) == pytest.approx(expected, rel=0.02)


@pytest.mark.parametrize(("p_par", "is_unstable"), [(0.09, True), (0.06, False)])
def test_firehose_growth_rate(p_par, is_unstable):
    k, B, p_perp = 0.02, 0.3, 0.02
    # The inertia is that of both species and of the field.
    expected = k * (max(2 * (p_par - p_perp) - B**2, 0) / (2 + B**2)) ** 0.5
    frequencies = compute_frequencies(k, (B, 0, 0), [(p_par, p_perp, p_perp)] * 2, dt=0.5)
    assert (expected > 0) == is_unstable
    assert frequencies.imag.max() == pytest.approx(expected, rel=0.01, abs=1e-5)


def test_hammett_perkins_gives_the_landau_damping_of_ion_sound():
    k, temperatures, masses = 1.0, (0.04, 0.01), (1.0, 100.0)

    def solve_dispersion(response):
        def compute_permittivity(w):
            pairs = zip(temperatures, masses, strict=True)
            return 1 + sum(response(w / k / (2 * T / m) ** 0.5) / (k**2 * T) for T, m in pairs)

        return newton(compute_permittivity, 0.027 - 0.003j, x1=0.027 - 0.0031j)

    chi = 2 / np.pi**0.5
    three_pole = solve_dispersion(
        lambda z: (chi - 1j * z) / (chi - 3j * z - 2 * chi * z**2 + 2j * z**3)
    )
    kinetic = solve_dispersion(lambda z: 1 + 1j * np.pi**0.5 * z * wofz(z))
    frequencies = compute_frequencies(
        k,
        pressures=[(T,) * 3 for T in temperatures],
        mass_ratio=100.0,
        dt=0.02,
        heat_flux_laws=[HammettPerkinsHeatFlux()],
    )
    found = find_nearest(frequencies, kinetic)
    assert (found.real, found.imag) == pytest.approx((three_pole.real, three_pole.imag), rel=0.01)
    assert abs(found - kinetic) < 0.15 * abs(kinetic)
