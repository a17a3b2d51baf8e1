import numpy as np
import pytest
from scipy.stats import linregress, t

from closures.sparse.factor import Factor
from closures.sparse.terms import Term
from closures.sparse.trust import Evidence, TrustTest, Verdict

LIBRARY = [Term(), Term.of("a")]
A = np.random.default_rng(0).normal(size=400)
COLUMNS = np.column_stack([np.ones(400), A])


def judge(target, sigma=None, columns=COLUMNS, with_halves=True, **options):
    lab = Factor.from_rows(columns, target)
    halves = {
        "on the first half": Factor.from_rows(columns[:200], target[:200]),
        "on the second half": Factor.from_rows(columns[200:], target[200:]),
    }
    noise_residual = sigma and sigma * 20 / np.linalg.norm(target)
    evidence = Evidence(lab, halves if with_halves else {}, noise_residual, **options)
    return TrustTest()(LIBRARY, lab.solve(np.ones(2, bool)), evidence)


def draw_noise(sigma, seed=1):
    return sigma * np.random.default_rng(seed).normal(size=400)


def test_interval_without_subsets_is_that_of_least_squares():
    target = 3 + 2 * A + draw_noise(0.3)
    fit = linregress(A, target)
    expected = t.interval(0.95, 398, fit.slope, fit.stderr)
    assert judge(target, with_halves=False).intervals["a"] == pytest.approx(expected)


def test_intervals_cover_the_true_coefficient_and_right_models_are_trusted():
    verdicts = [judge(3 + 2 * A + draw_noise(0.5, seed), 0.5) for seed in range(1, 201)]
    coverage = np.mean([v.intervals["a"][0] < 2 < v.intervals["a"][1] for v in verdicts])
    assert 0.93 <= coverage <= 0.995
    assert all(verdict.trusted and verdict.excess_residual == 0 for verdict in verdicts)


def test_correlated_rows_widen_the_interval():
    target = 3 + 2 * A + draw_noise(0.3)
    widths = [
        np.ptp(judge(target, with_halves=False, independent_rows=rows).intervals["a"])
        for rows in (400, 100)
    ]
    assert widths[1] / widths[0] == pytest.approx(2, rel=0.03)


def test_missing_term_is_an_excess_only_if_the_noise_is_known():
    target = 3 + 2 * A + 0.5 * np.sin(np.arange(400)) + draw_noise(0.05)
    verdict = judge(target, 0.05)
    assert verdict.excess_residual == pytest.approx(0.5 / np.sqrt(2 * 13), rel=0.05)
    assert verdict.reason.startswith("A term is missing")
    assert judge(target).trusted


def test_coefficient_that_differs_between_halves_drifts():
    verdict = judge(10 + np.where(np.arange(400) < 200, 0.5, 3.5) * A)
    assert verdict.drift == pytest.approx(0.75, abs=0.08)
    assert verdict.reason.startswith("The coefficient of a changes by")


def test_term_that_vanishes_on_one_half_does_not_drift():
    columns = COLUMNS * (np.arange(400)[:, None] < [400, 200])
    assert judge(columns @ [3, 2] + draw_noise(0.01), 0.01, columns).trusted


def test_insignificant_term_and_empty_model_are_not_trusted():
    assert "coefficient of a" in judge(3 + draw_noise(0.1), 0.1).reason
    assert judge(np.zeros(400)).reason == "No term explains the left side."


def test_reject_keeps_the_first_reason():
    assert Verdict().reject("first").reject("second").reason == "first"


def test_tolerated_error_excuses_the_drift_of_a_weak_term():
    target = 10 + np.where(np.arange(400) < 200, 0.01, 0.19) * A
    assert not judge(target).trusted
    assert judge(target, tolerated_error=0.05).trusted
