import numpy as np
import pytest
from scipy.stats import norm

from closures.sparse import diagnostics
from closures.sparse.diagnostics import compute_entropies, compute_entropy, compute_gram_matrix
from closures.sparse.factor import Factor
from closures.sparse.samples import Samples
from closures.sparse.terms import Term

GAUSSIAN = norm.ppf(np.linspace(0, 1, 200_001)[1:-1])


@pytest.mark.parametrize("bins", [40, 100, 1000])
@pytest.mark.parametrize("scale", [1e-30, 2, -1e30])
def test_entropy_is_independent_of_scale_and_bins(bins, scale):
    found, exact = compute_entropy(scale * (GAUSSIAN + 7), bins), np.log(2 * np.pi * np.e) / 2
    assert found.differential == pytest.approx(exact, rel=3e-3)
    assert found.shannon == pytest.approx(exact / np.ptp(GAUSSIAN), rel=3e-3)


def test_entropy_of_even_and_of_constant_values():
    assert compute_entropy(np.linspace(0, 5, 10**5)).differential == pytest.approx(
        np.log(12) / 2, rel=1e-4
    )
    assert np.isnan(compute_entropy(np.ones(9)).shannon)


def test_a_sample_of_a_large_run_gives_nearly_the_same_entropy(monkeypatch):
    a, b = np.random.default_rng(0).normal(size=(2, 50, 4000))
    samples, expected = Samples.from_arrays({"a": a, "b": b}, 1.0, 1.0), compute_entropy(a * b)
    assert compute_entropies(samples, {"ab": Term.of("a", "b")}) == {"ab": expected}
    monkeypatch.setattr(diagnostics, "_MAX_VALUES", 50_000)
    sampled = compute_entropies(samples, {"ab": Term.of("a", "b")})["ab"]
    assert sampled.shannon == pytest.approx(expected.shannon, rel=0.02)


def test_gram_holds_the_cosines_between_columns():
    columns = np.array([[2.0, -3, 0, 0], [0, -3, 5, 0], [0, 0, 0, 0]])
    half = 0.5**0.5
    expected = [[1, half, 0, 0], [half, 1, half, 0], [0, half, 1, 0], [0, 0, 0, 0]]
    np.testing.assert_allclose(
        compute_gram_matrix(Factor.from_rows(columns, np.ones(3))), expected, atol=1e-12
    )
