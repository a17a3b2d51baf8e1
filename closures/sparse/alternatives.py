"""Models that differ from a selected one in one term, and fit the data equally well."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Float

from closures.sparse.factor import NoisyRegression
from closures.sparse.parsimony import NEGLIGIBLE_RESIDUAL
from closures.sparse.subsets import compute_exchange_errors
from closures.sparse.terms import Term
from closures.sparse.trust import SIGNIFICANCE

MAX_ALTERNATIVES = 5


def find_alternatives(
    regression: NoisyRegression, model: Float[np.ndarray, " columns"]
) -> list[Float[np.ndarray, " columns"]]:
    """Return the exchanges of one term that the data cannot tell from `model`, best first."""
    factor, support = regression.factor, model != 0
    if not support.any():
        return []
    error, exchanged = compute_exchange_errors(factor, support)
    excess = error - regression.compute_noise_residual(model) ** 2
    margin = max(SIGNIFICANCE**2 * error / factor.rows, 0.2 * excess, NEGLIGIBLE_RESIDUAL**2)
    alternatives = []
    for index in exchanged.argsort(axis=None)[:MAX_ALTERNATIVES]:
        leaving, entering = np.unravel_index(index, exchanged.shape)
        if exchanged[leaving, entering] < error + margin:
            columns = support.copy()
            columns[np.flatnonzero(support)[leaving]], columns[entering] = False, True
            alternatives.append(regression.solve(columns))
    # A column that the others span gets no coefficient, and is no alternative.
    return [other for other in alternatives if other[~support].any()]


def prefer_lowest_degree(
    regression: NoisyRegression, library: Sequence[Term], model: Float[np.ndarray, " columns"]
) -> Float[np.ndarray, " columns"]:
    """Exchange terms for equally good ones of lower degree, for as long as there are any."""
    degrees = np.array([term.degree for term in library])
    candidates = [model, *find_alternatives(regression, model)]
    simplest = min(candidates, key=lambda candidate: degrees @ (candidate != 0))
    return model if simplest is model else prefer_lowest_degree(regression, library, simplest)
