from itertools import islice

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from closures.sparse.factor import Factor
from closures.sparse.parsimony import Parsimony
from closures.sparse.subsets import extend_support, find_best_subsets


def make_collinear_regression(seed):
    rng = np.random.default_rng(seed)
    g = rng.normal(size=(50, 4)) @ rng.normal(size=(4, 10)) + 0.3 * rng.normal(size=(50, 10))
    return g, g[:, [1, 6, 7]] @ [1.0, -1.0, 1.0] + 0.01 * rng.normal(size=50)


@given(st.integers(0, 1000))
def test_no_exchange_improves_a_subset(seed):
    g, b = make_collinear_regression(seed)

    def compute_error(columns):
        return np.linalg.lstsq(g[:, list(columns)], b)[1][0]

    supports = list(islice(find_best_subsets(Factor.from_rows(g, b)), 5))
    assert [support.sum() for support in supports] == [0, 1, 2, 3, 4]
    for support in supports[1:]:
        inside, outside = set(np.flatnonzero(support)), np.flatnonzero(~support)
        exchanged = [compute_error(inside - {i} | {j}) for i in inside for j in outside]
        assert compute_error(inside) <= min(exchanged) * (1 + 1e-6)


def test_the_later_of_dependent_columns_is_never_used():
    g = np.random.default_rng(0).normal(size=(20, 3))
    g[:, 2] = g[:, 0] + g[:, 1]
    supports = np.array(list(find_best_subsets(Factor.from_rows(g, g[:, 2]))))
    assert supports[-1].tolist() == [True, True, False]
    assert not supports[:, 2].any()


def test_extensions_add_the_missing_column_first():
    g, b = make_collinear_regression(0)
    start = np.isin(np.arange(10), [1, 6])
    _, grown, *_, last = extend_support(Factor.from_rows(g, b), start)
    assert np.flatnonzero(grown).tolist() == [1, 6, 7]
    assert last.all()


@given(st.integers(0, 1000))
def test_parsimony_finds_the_model_in_any_units(seed):
    g, b = make_collinear_regression(seed)
    units = 10 ** np.random.default_rng(seed).uniform(-30, 30, 10)
    model = Parsimony()(Factor.from_rows(g * units, 1e-9 * b)) * units * 1e9
    np.testing.assert_allclose(model, [0, 1, 0, 0, 0, 0, -1, 1, 0, 0], atol=0.03)
