import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from closures.errors import ParameterError, RegressionError
from closures.sparse.factor import Factor, Folds
from closures.sparse.paths import Elimination, Thresholding
from closures.sparse.printing import format_latex, format_text
from closures.sparse.selection import CrossValidation, compute_form_variance
from closures.sparse.terms import Term, list_monomials

seeds = st.integers(0, 10**6)


def make_folds(columns, target, sample=None):
    folds = Folds(columns.shape[1])
    folds.add(columns, target, np.arange(len(target)) if sample is None else sample)
    return folds


def solve_least_squares(columns, target, support):
    coefficients = np.zeros(columns.shape[1])
    coefficients[support] = np.linalg.lstsq(columns[:, support], target)[0]
    return coefficients


@given(seeds, st.integers(1, 39))
def test_streamed_factors_solve_any_subset(seed, cut):
    random = np.random.default_rng(seed)
    columns, target, support = (
        random.normal(1, 2, (40, 7)),
        random.normal(size=40),
        random.random(7) < 0.6,
    )
    factor = Factor.from_rows(columns[:cut], target[:cut]) + Factor.from_rows(
        columns[cut:], target[cut:]
    )
    expected = solve_least_squares(columns, target, support)
    assert_allclose(factor.solve(support), expected, atol=1e-10)
    assert_allclose(
        factor.compute_squared_error(expected), np.sum((columns @ expected - target) ** 2)
    )
    assert_allclose(factor.spreads, [*columns.std(axis=0), target.std()])


@given(seeds, st.sampled_from([0.0, np.inf]))
def test_elimination_equals_refitting_from_rows(seed, negligible):
    random = np.random.default_rng(seed)
    columns = random.normal(0.5, 1, (50, 6)) @ (np.eye(6) + random.normal(0, 0.2, (6, 6)))
    target, support = random.normal(size=50), np.ones(6, bool)
    path = Elimination(negligible)(Factor.from_rows(columns, target))
    for size in range(6, 0, -1):
        coefficients = solve_least_squares(columns, target, support)
        assert_allclose(path[size], coefficients, atol=1e-7)
        without = [
            solve_least_squares(columns, target, support & (np.arange(6) != j)) for j in range(6)
        ]
        errors = np.square(without @ columns.T - target).sum(axis=1)
        ranking = errors if negligible else abs(coefficients) * columns.std(axis=0)
        support[np.where(support, ranking, np.inf).argmin()] = False
    assert not path[0].any()


@pytest.mark.parametrize("path", [Elimination(), Thresholding()])
@given(seed=seeds)
def test_the_knee_finds_the_terms_in_any_units(path, seed):
    random = np.random.default_rng(seed)
    columns = random.normal(size=(400, 20))
    target = columns[:, [2, 7, 15]] @ [1.0, -0.5, 0.2] + 0.02 * random.normal(size=400)
    units = 10 ** random.uniform(-6, 6, 21)
    selection = CrossValidation(path)(make_folds(columns * units[1:], target * units[0]))
    assert np.flatnonzero(selection.support).tolist() == [2, 7, 15]
    found = (selection.coefficients * units[1:] / units[0])[selection.support]
    assert_allclose(found, [1.0, -0.5, 0.2], atol=0.01)


@pytest.mark.parametrize("slip", [0.0, 1e-7, 1e-4, 1e-2])
@given(seed=seeds)
def test_an_electric_field_beside_v_cross_b(slip, seed):
    random = np.random.default_rng(seed)
    n, v, B = random.uniform(0.5, 2, 600), *random.normal(size=(2, 3, 600))
    E = -np.cross(v, B, axis=0) + slip * random.normal(size=(3, 600))
    products = [v[i] * B[j] for i in range(3) for j in range(3)]
    columns = np.column_stack([np.ones(600), n, n**2, B[0] ** 2, *E, *products, 0 * n])
    target = n**2 - 0.1 * B[0] ** 2 + 0.05 * random.normal(size=600)
    assert np.flatnonzero(CrossValidation()(make_folds(columns, target)).support).tolist() == [2, 3]


def test_copies_of_a_sample_share_a_fold():
    random = np.random.default_rng(0)
    columns, noise = (
        np.tile(random.normal(size=(30, 25)), (10, 1)),
        np.tile(random.normal(size=30), 10),
    )
    together = CrossValidation()(make_folds(columns, noise, np.tile(np.arange(30), 10)))
    apart = CrossValidation()(make_folds(columns, noise, np.repeat(np.arange(10), 30)))
    assert apart.fvu[:, -1].mean() < 0.5 < 1 < together.fvu[:, -1].mean()


def test_the_error_of_a_fold_is_that_of_its_held_out_rows():
    random = np.random.default_rng(0)
    columns, target = random.normal(size=(50, 4)), random.normal(3, 1, 50)
    held = np.arange(50) % 10 == 4
    fitted = solve_least_squares(columns[~held], target[~held], slice(None))
    expected = np.mean((columns[held] @ fitted - target[held]) ** 2) / target.var()
    assert CrossValidation()(make_folds(columns, target)).fvu[4, -1] == pytest.approx(expected)


def test_form_variance():
    supports = np.array([[[1, 0, 1], [1, 1, 0]], [[1, 0, 1], [1, 0, 1]]], bool)
    assert compute_form_variance(supports).tolist() == [0, 1]


@pytest.mark.parametrize(("blocks", "size"), [(7, 36), (12, 91), (15, 136), (18, 190), (21, 253)])
def test_library_sizes(blocks, size):
    assert len(set(list_monomials([f"q{i}" for i in range(blocks)], 2))) == size


def test_an_oversized_library_is_refused():
    with pytest.raises(RegressionError, match="limit"):
        list_monomials(list("abcdefghij"), 30)


@pytest.mark.parametrize("price", [float("nan"), -1, "abc", True])
def test_cross_validation_rejects_invalid_price(price):
    with pytest.raises(ParameterError, match="price"):
        CrossValidation(price=price)


@pytest.mark.parametrize("count", [1, 10**9])
def test_folds_reject_invalid_count(count):
    with pytest.raises(ParameterError, match="count"):
        Folds(3, count)


def test_printing():
    model = {Term(): -0.5, Term.of("n", "n", "Bx"): 2e-7, Term.of("a_b", derivative="x"): -3}
    assert format_text(model) == "-0.5 + 2e-07 n^2 Bx - 3 d_x(a_b)"
    assert format_latex(model, {"Bx": "B_x"}) == (
        r"-0.5 + 2 \times 10^{-7} \,n^{2} B_x - 3 \,\partial_{x}(\mathrm{a\_b})"
    )
