"""Selection and verdicts on exact solutions, and on those of simple difference schemes."""

import numpy as np
import pytest
from scipy.ndimage import gaussian_filter

from closures.sparse import weak
from closures.sparse.discovery import wsindy

TIMES = np.linspace(0, 2, 101)
X, SPACING = np.linspace(0, 2 * np.pi, 128, endpoint=False, retstep=True)
K = np.arange(65)
INITIAL = np.sin(X) + 0.5 * np.cos(2 * X + 1) + 0.3 * np.sin(3 * X) + 0.2 * np.sin(5 * X)


def solve_linear(growth_rates):
    return np.fft.irfft(np.fft.rfft(INITIAL) * np.exp(growth_rates * TIMES[:, None]))


def add_noise(values, ratio, seed=0, correlation_length=0):
    noise = np.random.default_rng(seed).normal(size=values.shape)
    noise = gaussian_filter(noise, correlation_length, mode="wrap")
    return values + ratio * values.std() * noise / noise.std()


def discover(values, **options):
    equation = wsindy({"u": values}, TIMES, SPACING, periodic=True, **options)["u"]
    return {str(term): value for term, value in equation.terms.items()}, equation


@pytest.mark.parametrize(
    ("term", "symbol"), [("u", 1), ("d_xx(u)", -(K**2)), ("d_xxx(u)", -1j * K**3)], ids="012"
)
def test_weak_term_is_kept_in_clean_data(term, symbol):
    terms, equation = discover(solve_linear(-1j * K + 0.002 * symbol))
    assert terms == pytest.approx({"d_x(u)": -1, term: 0.002}, rel=1e-3)
    assert equation.trusted


@pytest.mark.parametrize("correlation_length", [0, 1])
def test_noise_adds_no_terms_and_intervals_hold_the_true_values(correlation_length):
    clean, covered = solve_linear(-1j * K - 0.05 * K**2), []
    for seed in range(10):
        terms, equation = discover(add_noise(clean, 0.05, seed, correlation_length))
        assert (list(terms), equation.trusted) == (["d_x(u)", "d_xx(u)"], True)
        intervals = equation.verdict.intervals.values()
        covered += [low < x < high for (low, high), x in zip(intervals, (-1, 0.05), strict=True)]
    assert np.mean(covered) >= 0.85


@pytest.mark.parametrize("ratio", [0, 0.1])
def test_speed_that_varies_by_a_tenth_is_not_trusted(ratio):
    shifts = TIMES + 0.1 * np.sin(3 * TIMES) / 3
    values = np.fft.irfft(np.fft.rfft(INITIAL) * np.exp(-1j * K * shifts[:, None]))
    verdict = discover(add_noise(values, ratio))[1].verdict
    assert "missing" in verdict.reason
    # The omitted term is 0.1 / sqrt(2) of the left side, and the excess is a lower bound of it.
    assert 0.03 < verdict.excess_residual < 0.08


def test_truncation_error_of_central_differences_is_a_nuisance_term():
    terms, equation = discover(solve_linear(-1j * np.sin(K * SPACING) / SPACING))
    assert terms == pytest.approx({"d_x(u)": -1}, rel=1e-4)
    assert equation.details["nuisance"] == pytest.approx({"d_xxx(u)": -(SPACING**2) / 6}, rel=0.02)
    assert equation.trusted


def test_error_of_euler_steps_is_a_nuisance_term():
    history = [0.5 + 0.2 * INITIAL]
    for _ in range(200):
        u = history[-1]
        history.append(u + 0.01 * (2 * u * (1 - u) + np.fft.irfft(-0.02 * K**2 * np.fft.rfft(u))))
    terms, equation = discover(np.array(history[::2]))
    assert terms == pytest.approx({"u": 2, "d_xx(u)": 0.02, "u^2": -2}, rel=2e-3)
    assert equation.details["nuisance"] == pytest.approx({"d_tt(u)": -0.005}, rel=0.05)


@pytest.mark.parametrize(("offset", "dtype"), [(300, "f4"), (1e6, "f8")])
def test_offset_changes_nothing(offset, dtype):
    terms, equation = discover((offset + solve_linear(-0.1 * K**2)).astype(dtype))
    assert (terms, equation.trusted) == (pytest.approx({"d_xx(u)": 0.1}, rel=1e-4), True)


def test_second_order_left_side_has_a_damping_term():
    frequencies = np.sqrt(1.5 * K**2 + 0.99)
    values = solve_linear(-0.1 + 1j * frequencies) + 0.5 * solve_linear(-0.1 - 1j * frequencies)
    terms, _ = discover(values, left_side="d_tt")
    assert terms == pytest.approx({"u": -1, "d_xx(u)": 1.5, "d_t(u)": -0.2}, rel=1e-3)


def test_complex_field_and_static_coefficient():
    potential = 1 + np.cos(X)
    fields = {
        "psi": INITIAL * np.exp(1j * np.sin(X) - 1j * potential * TIMES[:, None]),
        "V": potential,
    }
    equations = wsindy(fields, TIMES, SPACING, periodic=True, degree=2, order=1)
    assert list(map(str, equations.values())) == [
        "d_t(psi_re) = 1 psi_im V",
        "d_t(psi_im) = -1 psi_re V",
    ]


def test_thinned_lattice_gives_the_same_verdict(monkeypatch):
    monkeypatch.setattr(weak, "_MAX_LATTICE_VALUES", 4000)
    terms, equation = discover(add_noise(solve_linear(-1j * K - 0.05 * K**2), 0.01))
    assert terms == pytest.approx({"d_x(u)": -1, "d_xx(u)": 0.05}, rel=0.02)
    assert equation.trusted
