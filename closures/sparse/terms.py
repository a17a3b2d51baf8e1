"""Library terms: products of named factors, under an optional derivative."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations_with_replacement
from math import comb
from typing import Any, TypeVar

import numpy as np

from closures.errors import RegressionError

MAX_TERMS = 2000
Array = TypeVar("Array", bound=Any)


@dataclass(frozen=True, eq=False)
class Term:
    """`Term((("rho", 1), ("vx", 2)), ("x",))` is d_x(rho vx^2); `Term()` is the constant 1.

    Terms are equal whatever the order of their factors, which only matters for printing.
    """

    powers: tuple[tuple[str, int], ...] = ()
    derivative: tuple[str, ...] = ()

    @classmethod
    def of(cls, *factors: str, derivative: Sequence[str] = ()) -> Term:
        return cls(tuple(Counter(factors).items()), tuple(derivative))

    @cached_property
    def factors(self) -> tuple[str, ...]:
        """The names of the factors, each repeated by its power."""
        return tuple(name for name, power in self.powers for _ in range(power))

    @property
    def degree(self) -> int:
        return sum(power for _, power in self.powers)

    def differentiate(self, axes: Sequence[str]) -> Term:
        return Term(self.powers, (*self.derivative, *axes))

    def __mul__(self, other: Term) -> Term:
        if self.derivative or other.derivative:
            raise ValueError("A derivative cannot be multiplied. Define it as a factor.")
        return Term.of(*self.factors, *other.factors)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Term) and self._key == other._key

    def __hash__(self) -> int:
        return self._hash

    def __reduce__(self) -> tuple:
        # The hash of a string differs between processes, so the cached one must not travel.
        return Term, (self.powers, self.derivative)

    def __str__(self) -> str:
        product = " ".join(name if p == 1 else f"{name}^{p}" for name, p in self.powers) or "1"
        return f"d_{''.join(self.derivative)}({product})" if self.derivative else product

    @cached_property
    def _hash(self) -> int:
        return hash(self._key)

    @cached_property
    def _key(self) -> tuple[tuple[str, ...], tuple[str, ...]]:
        return tuple(sorted(self.factors)), tuple(sorted(self.derivative))


def list_monomials(
    blocks: Sequence[str], degree: int, highest_powers: Mapping[str, int] | None = None
) -> list[Term]:
    """The constant and all products of up to `degree` blocks, simplest first."""
    require_library_size(comb(len(blocks) + degree, degree))
    limits = highest_powers or {}
    terms = (
        Term.of(*factors)
        for size in range(degree + 1)
        for factors in combinations_with_replacement(blocks, size)
    )
    return [t for t in terms if all(power <= limits.get(name, power) for name, power in t.powers)]


def collect_terms(library: Sequence[Term], coefficients: Iterable[float]) -> dict[Term, float]:
    """Map the terms of `library` to their coefficients, without those that are zero."""
    return {term: float(c) for term, c in zip(library, coefficients, strict=True) if c}


def expand_terms(model: Mapping[Term, float], library: Sequence[Term]) -> np.ndarray:
    """Return the coefficient in `model` of each term of `library`, or zero."""
    return np.array([model.get(term, 0.0) for term in library])


def require_library_size(terms: int) -> None:
    if terms > MAX_TERMS:
        raise RegressionError(
            f"The library would have {terms:,} terms, and the limit is {MAX_TERMS:,}. "
            "Lower its degree or use fewer fields."
        )


def compute_products(
    terms: Sequence[Term], blocks: Mapping[str, Array], one: Array
) -> Iterator[Array]:
    """Each term's product, before any derivative, for NumPy arrays or tensors."""
    for term in terms:
        value = one
        for position, name in enumerate(term.factors):
            value = blocks[name] if position == 0 else value * blocks[name]
        yield value
