"""An equation to look for: its left side, and the candidates for its right side."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations_with_replacement
from math import comb
from typing import Annotated

from pydantic import Field

from closures.errors import RegressionError
from closures.runtime.validation import Count, Integer, validate_arguments
from closures.sparse.terms import Term, list_monomials, require_library_size

Degree = Annotated[Count, Field(le=20)]
LeftSide = Annotated[str, Field(pattern=r"^d_[txyz]{1,4}$")]
Order = Annotated[Integer, Field(ge=0, le=8)]


@dataclass(frozen=True)
class Search:
    """The `library` has the candidates for the right side of `target`.

    `nuisance` terms model the numerical diffusion of a solver, and are always fitted. `probes`
    are never selected: the trust test uses them to see whether the library is too small.
    """

    target: Term
    library: tuple[Term, ...]
    nuisance: tuple[Term, ...] = ()
    probes: tuple[Term, ...] = ()

    @property
    def error_terms(self) -> tuple[Term, ...]:
        """The columns of a solver's error: `nuisance`, or else that of a first-order time step."""
        is_rate = self.target.derivative == ("t",)
        return self.nuisance or (self.target.differentiate("t"),) * is_rate


def build_library(
    blocks: Sequence[str],
    axes: Sequence[str],
    degree: int,
    order: int,
    highest_powers: Mapping[str, int] | None = None,
    steady: Collection[str] = (),
) -> tuple[Term, ...]:
    """Every product of up to `degree` blocks under every derivative of up to `order`.

    Simple products come first. Those of `steady` blocks alone, which are constants or
    coordinates, have no derivative.
    """
    products = list_monomials(blocks, degree, highest_powers)
    require_library_size((len(products) - 1) * comb(len(axes) + order, order) + 1)
    return tuple(
        product.differentiate(derivative)
        for product in products
        for size in range(1 if set(product.factors) <= set(steady) else order + 1)
        for derivative in combinations_with_replacement(axes, size)
    )


@validate_arguments
def build_polynomial_searches(
    names: Sequence[str],
    axes: Sequence[str],
    degree: Degree,
    order: Order | None = None,
    targets: str | Sequence[str] | Mapping[str, Term] | None = None,
    steady: Collection[str] = (),
    left_side: LeftSide = "d_t",
) -> dict[str, Search]:
    """Return one library of all the fields for each target, by default `left_side` of each field.

    A target of higher order in time also gets the lower time derivatives of the fields.
    """
    order = (4 if len(axes) == 1 else 2) if order is None else order
    if not isinstance(targets, Mapping):
        chosen = [targets] if isinstance(targets, str) else targets or names
        targets = {name: Term.of(name, derivative=left_side[2:]) for name in chosen}
    for target in targets.values():
        if not ({*target.factors} <= {*names} and {*target.derivative} <= {*axes, "t"}):
            raise RegressionError(
                f"The target {target} cannot be built. Use the fields {', '.join(names)} "
                f"and the axes {', '.join(axes)}, t."
            )
    library = build_library(names, axes, degree, order, steady=steady)
    probes = tuple(
        Term(((name, power),), derivative)
        for name in names
        for power in (degree + 1, degree + 2)
        for derivative in ((), *zip(axes))
        if name not in steady and len(derivative) <= order
    )
    searches = {}
    for name, target in targets.items():
        rates = (
            Term.of(field, derivative="t" * count)
            for count in range(1, target.derivative.count("t"))
            for field in names
            if field not in steady
        )
        searches[name] = Search(
            target, (*(term for term in library if term != target), *rates), (), probes
        )
    return searches
