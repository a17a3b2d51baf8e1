import numpy as np
import pytest
from scipy.ndimage import gaussian_filter

from closures.sparse.modes import ModalRegression
from closures.sparse.noise import WHITE, NoiseEstimator
from closures.sparse.samples import Samples
from closures.sparse.terms import Term
from closures.sparse.weak import WeakForm, Windowing

T, X = np.ix_(np.linspace(0, 2, 100), np.linspace(0, 2 * np.pi, 128, endpoint=False))
SIGNAL = np.exp(np.sin(X - T))


def draw_noise(sigma, lengths=(0, 0), seed=0):
    noise = np.random.default_rng(seed).normal(size=SIGNAL.shape)
    noise = gaussian_filter(noise, lengths, mode="wrap")
    return sigma * noise / noise.std()


def estimate_noise(values):
    samples = Samples.from_arrays({"u": values}, 0.02, 0.05)
    estimator = NoiseEstimator(samples)
    for start, chunk in samples.iter_chunks():
        estimator.add(start, chunk)
    model = estimator.estimate()
    return model.variances["u"] ** 0.5, model.correlations["u"]


@pytest.mark.parametrize("sigma", [1e-4, 0.3])
def test_white_noise_is_measured_beside_a_shock(sigma):
    deviation, correlations = estimate_noise(SIGNAL + (X > 2 + T) + draw_noise(sigma))
    assert deviation == pytest.approx(sigma, rel=0.15)
    assert correlations == (WHITE, WHITE)


def test_smooth_signal_has_no_noise():
    assert estimate_noise(SIGNAL)[0] < 1e-7


@pytest.mark.parametrize("lengths", [(0, 1.5), (1.0, 0), (1.0, 1.0)])
def test_correlated_noise_is_measured(lengths):
    deviation, (in_space, in_time) = estimate_noise(SIGNAL + draw_noise(0.05, lengths))
    assert deviation == pytest.approx(0.05, rel=0.15)
    for correlation, length in zip((in_time, in_space), lengths, strict=True):
        expected = np.exp(-1 / (4 * length**2)) if length else 0
        assert (*correlation, 0)[1] == pytest.approx(expected, abs=0.05)


@pytest.mark.parametrize("periodic", [True, False])
@pytest.mark.parametrize("lengths", [(0, 0), (0, 1.5)])
def test_propagated_noise_is_the_residual_of_the_true_equation(periodic, lengths):
    """u^2 is advected like u, so d_t(u^2) + d_x(u^2) has only the noise of a product."""
    target, flux = (Term.of("u", "u", derivative=axis) for axis in "tx")
    ratios = []
    for seed in range(8):
        values = SIGNAL + draw_noise(0.05, lengths, seed)
        samples = Samples.from_arrays({"u": values}, T.ravel(), X[0, 1], periodic)
        layout = Windowing(10, 3).build_layout(samples, 3)
        form = WeakForm.from_layout(layout, [Term.of("u"), flux, target])
        modal, model = ModalRegression(form.lattices, target, [flux]), np.array([-1.0])
        modal.reweight(model)
        regression = modal.build_regression()
        residual = regression.factor.compute_relative_residual(model)
        ratios.append(residual / regression.compute_noise_residual(model))
    assert np.mean(ratios) == pytest.approx(1, abs=0.15)


def test_powers_are_corrected_for_the_variance_of_the_noise():
    samples = Samples.from_arrays({"u": 1 + draw_noise(0.5)}, 0.02, 0.05, True)
    terms = [Term.of(*"u" * power) for power in range(4)]
    (lattice,) = WeakForm.from_layout(Windowing(10).build_layout(samples, 4), terms).lattices
    assert lattice.rows[terms[3]].mean() == pytest.approx(1.75, abs=0.05)
    assert lattice.compute_unbiased_rows(terms).mean(axis=1) == pytest.approx([1] * 4, abs=0.08)
