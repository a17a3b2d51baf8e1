import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from closures.sparse.samples import Samples
from closures.sparse.widths import choose_half_widths, find_corner, solve_half_width


@pytest.mark.parametrize(
    ("wavenumber", "points", "tau_hat", "width"),
    [(24, 256, 3, 23.612), (24, 256, 2, 16.758), (10, 100, 1, 9.057)],
)
def test_half_width_solves_its_equation(wavenumber, points, tau_hat, width):
    assert solve_half_width(np.array([wavenumber]), points, tau_hat) == pytest.approx(
        width, abs=1e-3
    )


@pytest.mark.parametrize("last_signal", [6, 20, 50])
def test_corner_is_where_the_signal_ends(last_signal):
    spectrum = 1 + 300.0 * (np.arange(129) <= last_signal)
    assert find_corner(spectrum[None]) == last_signal + 1


@given(st.integers(0, 1000))
def test_corner_matches_a_search_over_all_chords(seed):
    spectrum = np.random.default_rng(seed).uniform(1, 2, 40) * (1 + 50 * 0.7 ** np.arange(40))
    total, steps = np.cumsum(spectrum[:0:-1]), np.arange(39)

    def misfit(at):
        chords = np.interp(steps, [0, at, 38], total[[0, at, 38]])
        return np.square(chords / total - 1).sum()

    assert find_corner(spectrum[None]) == 39 - min(range(1, 38), key=misfit)


def test_noise_widens_the_windows_and_units_do_not():
    t, x = np.linspace(0, 6, 150), np.linspace(0, 2 * np.pi, 200, endpoint=False)
    u = np.exp(3 * np.sin(x - t[:, None] * np.pi))
    noise = np.random.default_rng(0).normal(size=u.shape)

    def widths(values):
        return choose_half_widths(Samples.from_arrays({"u": values}, t, x[1]), 2)

    assert widths(u + noise)[0] > widths(u + 1e-4 * noise)[0]
    assert widths(1e-20 * (u + noise)) == widths(u + noise)
