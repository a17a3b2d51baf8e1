"""How much the data say, and how alike the candidate terms look (arXiv:2312.05339)."""

from collections.abc import Mapping
from dataclasses import dataclass
from math import prod

import numpy as np
from jaxtyping import Float
from scipy.special import entr

from closures.sparse.factor import Factor
from closures.sparse.samples import Samples
from closures.sparse.terms import Term, compute_products

_MAX_VALUES = 2**21


@dataclass(frozen=True)
class Entropy:
    """Shannon entropies of a distribution of values, after scaling them to unit variance.

    With f the density over K equal bins, `shannon` is the paper's -(1/K) sum f ln f, and
    `differential` the integral of -f ln f, which is that times the range. Both are free of
    the values' scale and, where the density is smooth, of K. Both can be negative.
    """

    shannon: float
    differential: float


def compute_entropy(values: np.ndarray, bins: int = 100) -> Entropy:
    """NaN for values that are all equal, which have no density."""
    values = np.ravel(values).astype(float)
    values -= values.min()
    if not values.max() > 0:
        return Entropy(np.nan, np.nan)
    values /= values.max()
    extent = 1 / values.std()
    density = np.histogram(values, bins, (0, 1), density=True)[0] / extent
    mean = float(entr(density).mean())
    return Entropy(mean, mean * float(extent))


def compute_entropies(samples: Samples, quantities: Mapping[str, Term]) -> dict[str, Entropy]:
    """Of each product over all space and time; in a large run, of its extremes and a sample."""
    fraction = _MAX_VALUES / (len(samples.times) * prod(samples.shape))
    rng = np.random.default_rng(0)
    kept: dict[str, list] = {name: [] for name in quantities}
    for _, chunk in samples.iter_chunks():
        flat = chunk.reshape(len(chunk), -1)
        size = flat.shape[1]
        where = slice(None) if fraction >= 1 else rng.integers(size, size=int(fraction * size))
        fields = dict(zip(samples.names, flat, strict=True))
        values = compute_products(list(quantities.values()), fields, np.ones(size))
        for parts, product in zip(kept.values(), values, strict=True):
            parts.append(product[where].copy())
            if fraction < 1:
                parts.append([product.min(), product.max()])
    return {name: compute_entropy(np.concatenate(parts)) for name, parts in kept.items()}


def compute_gram_matrix(factor: Factor) -> Float[np.ndarray, "columns columns"]:
    """|G'G| for columns of unit length: 1 for terms that look alike, 0 for orthogonal ones."""
    unit = factor.r[:, :-1] / np.where(factor.norms > 0, factor.norms, 1.0)[:-1]
    return np.abs(unit.T @ unit).clip(max=1)
