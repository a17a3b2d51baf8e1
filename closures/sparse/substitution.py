"""Changes of frame as linear maps between terms.

A polynomial change of variables turns each term into a sum of terms. The rows of any such frame
therefore follow from the rows as measured, or from their factor, without another pass over data.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from math import prod

import numpy as np
from jaxtyping import Float

from closures.sparse.terms import Term

Polynomial = Mapping[tuple[str, ...], float]
_DERIVATIVE = "d_"


@dataclass(frozen=True, eq=False)
class Substitution:
    """The new frame's fields, and derivatives such as "d_x", as polynomials in the old."""

    images: Mapping[str, Polynomial]

    def expand(self, term: Term) -> dict[Term, float]:
        total: dict[tuple[str, ...], float] = {(): 1.0}
        for name in _list_symbols(term):
            expanded: dict[tuple[str, ...], float] = defaultdict(float)
            for factors, a in total.items():
                for more, b in self.images.get(name, {(name,): 1.0}).items():
                    expanded[tuple(sorted(factors + more))] += a * b
            total = expanded
        return {_build_term(names): value for names, value in total.items() if value}

    def compute_sign(self, term: Term) -> float:
        """Return the factor of `term` under a substitution that only flips signs."""
        return prod(
            self.images[name][(name,)] for name in _list_symbols(term) if name in self.images
        )


def _list_symbols(term: Term) -> tuple[str, ...]:
    return (*term.factors, *(_DERIVATIVE + axis for axis in term.derivative))


def _build_term(names: Sequence[str]) -> Term:
    axes = [name.removeprefix(_DERIVATIVE) for name in names if name.startswith(_DERIVATIVE)]
    return Term.of(*(name for name in names if not name.startswith(_DERIVATIVE)), derivative=axes)


def substitute_constants(
    model: Mapping[Term, float], values: Mapping[str, float]
) -> dict[Term, float]:
    """The same sum, with the factors named in `values` taken into the coefficients."""
    total: dict[Term, float] = defaultdict(float)
    for term, coefficient in model.items():
        left = [name for name in term.factors if name not in values]
        if left or not term.derivative:
            scale = prod(values.get(name, 1.0) for name in term.factors)
            total[Term.of(*left, derivative=term.derivative)] += coefficient * scale
    return {term: value for term, value in total.items() if value}


class FrameTransforms:
    """`terms` in several frames, as combinations of the `sources` in the frame of the data.

    The substitutions may hold symbols that get their values later, such as a speed.
    """

    def __init__(
        self, terms: Sequence[Term], changes: Iterable[Substitution], symbols: Sequence[str]
    ) -> None:
        position = {term: index for index, term in enumerate(terms)}
        indices, weights, powers = [], [], []
        for frame, change in enumerate(changes):
            for column, term in enumerate(terms):
                for image, weight in change.expand(term).items():
                    fields = [name for name in image.factors if name not in symbols]
                    if fields or not image.derivative:
                        source = Term.of(*fields, derivative=image.derivative)
                        indices.append((frame, position.setdefault(source, len(position)), column))
                        weights.append(weight)
                        powers.append([image.factors.count(name) for name in symbols])
        self.sources, self.symbols = tuple(position), tuple(symbols)
        self._shape = (indices[-1][0] + 1, len(position), len(terms))
        self._indices = np.ravel_multi_index(np.transpose(indices), self._shape)
        self._weights, self._powers = np.array(weights), np.array(powers)

    def build_matrices(
        self, values: Mapping[str, float]
    ) -> Float[np.ndarray, "frames sources terms"]:
        scales = (np.array([values[name] for name in self.symbols]) ** self._powers).prod(axis=1)
        flat = np.bincount(self._indices, self._weights * scales, prod(self._shape))
        return flat.reshape(self._shape)
