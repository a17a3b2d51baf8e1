"""Search for the best few columns by exchanging one at a time."""

from collections.abc import Iterator

import numpy as np
from jaxtyping import Bool, Float
from scipy.linalg.lapack import dtrtri

from closures.sparse.factor import DEPENDENT, Factor
from closures.sparse.paths import Elimination

Support = Bool[np.ndarray, " columns"]


def find_best_subsets(factor: Factor) -> Iterator[Support]:
    """A support of each size from 0 up that no exchange of one column improves.

    Among collinear columns, backward elimination can lose a term early and never get it back,
    and forward selection can take a wrong one and keep it. So each size starts from both. A
    column that earlier ones span is never used.
    """
    support = np.zeros(factor.columns, bool)
    yield support
    usable = factor.find_independent()
    if not usable.any():
        return
    factor = factor.restrict(usable)
    r, best = _normalise_columns(factor), support[usable]
    for shrunk in Elimination(negligible=np.inf)(factor)[1:] != 0:
        starts = [_add_best_column(r, best)]
        if shrunk.any() and (shrunk != starts[0]).any():
            starts.append(shrunk)
        _, best = min((_exchange_columns(r, start) for start in starts), key=lambda found: found[0])
        support = usable.copy()
        support[usable] = best
        yield support


def extend_support(factor: Factor, support: Support) -> Iterator[Support]:
    """The support, and then the same with the most helpful columns added one at a time."""
    r = _normalise_columns(factor)
    yield support
    while not support.all():
        support = _add_best_column(r, support)
        yield support


def _normalise_columns(factor: Factor) -> np.ndarray:
    return factor.r / np.where(factor.norms > 0, factor.norms, 1.0)


def _add_best_column(r: np.ndarray, support: np.ndarray) -> np.ndarray:
    rest, _ = _project_on_support(r, support)
    gains = (rest[:, -1] @ rest[:, :-1]) ** 2 / (np.square(rest[:, :-1]).sum(axis=0) + DEPENDENT**2)
    return support | (np.arange(len(support)) == np.where(support, -1, gains).argmax())


def compute_exchange_errors(
    factor: Factor, support: Support
) -> tuple[float, Float[np.ndarray, "support columns"]]:
    """Return the squared relative residual, and that with each column in place of each one used."""
    return _compute_exchange_errors(_normalise_columns(factor), support)


def _compute_exchange_errors(r: np.ndarray, support: Support) -> tuple[float, np.ndarray]:
    rest, unique = _project_on_support(r, support)
    error, freed = rest[:, -1] @ rest[:, -1], unique[:, -1:]
    overlap = rest[:, -1] @ rest[:, :-1] + freed * unique[:, :-1]
    length = np.square(rest[:, :-1]).sum(axis=0) + unique[:, :-1] ** 2 + DEPENDENT**2
    return error, np.where(support, np.inf, error + (freed**2 - overlap**2 / length))


def _exchange_columns(r: np.ndarray, support: np.ndarray) -> tuple[float, np.ndarray]:
    """The squared residual and the support that no exchange of one column improves."""
    best = (np.inf, support)
    while True:
        error, exchanged = _compute_exchange_errors(r, support)
        if not error < best[0] * (1 - 1e-9):
            return best
        best = (error, support)
        leaving, entering = np.unravel_index(exchanged.argmin(), exchanged.shape)
        if not exchanged[leaving, entering] < error:
            return best
        support = support.copy()
        support[np.flatnonzero(support)[leaving]], support[entering] = False, True


def _project_on_support(
    r: Float[np.ndarray, "size size"], support: np.ndarray
) -> tuple[Float[np.ndarray, "size size"], Float[np.ndarray, "support size"]]:
    """Return each column's residual, and its component along each support column's dual."""
    if not support.any():
        return r, r[:0]
    q, triangle = np.linalg.qr(r[:, :-1][:, support])
    inside = q.T @ r
    duals = dtrtri(triangle)[0]
    return r - q @ inside, duals @ inside / np.linalg.norm(duals, axis=1, keepdims=True)
