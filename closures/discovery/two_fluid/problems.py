"""Regression problems: a target, and a library of all products of some building blocks."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from jaxtyping import Int

from closures.discovery.two_fluid.library import list_building_blocks
from closures.errors import ParameterError
from closures.physics.lorentz import FIELD_COMPONENTS
from closures.physics.moment_equations import EQUATIONS, format_left_side
from closures.sparse.terms import Term, list_monomials


@dataclass(frozen=True)
class RegressionProblem:
    """Regress `target` on all products of up to `degree` (1 or 2) of `blocks`.

    The target and each block is a product of variables, under at most one first derivative.
    """

    target: Term
    blocks: tuple[Term, ...]
    degree: int = 2

    @classmethod
    def from_text(cls, target: str, blocks: Sequence[str], degree: int = 2) -> RegressionProblem:
        # The constant is in every library.
        parsed = dict.fromkeys(parse_block(block) for block in blocks if str(block) != "1")
        if (left_side := parse_block(target, "target")) in parsed:
            raise ParameterError("blocks", f" contains the target, {target}. Remove it.")
        return cls(left_side, tuple(parsed), degree)

    @property
    def factors(self) -> tuple[Term, ...]:
        return (*self.blocks, self.target)

    @property
    def variables(self) -> list[str]:
        return list(dict.fromkeys(name for term in self.factors for name in term.factors))

    @cached_property
    def library(self) -> list[Term]:
        return list_monomials([format_block(block) for block in self.blocks], self.degree)

    @cached_property
    def pairs(self) -> Int[np.ndarray, "columns+1 2"]:
        """The two factors of each column and of the target, as indices of (1, *blocks, target)."""
        index = {format_block(block): i for i, block in enumerate(self.blocks, start=1)}
        columns = [[*(index[name] for name in term.factors), 0, 0][:2] for term in self.library]
        return np.array([*columns, [len(self.blocks) + 1, 0]])


def parse_block(text: object, key: str = "blocks") -> Term:
    """Parse `Bz`, `n vx^2`, `n*vx` or `d_x(n vx)`. An error names the parameter `key`."""
    derivative = re.fullmatch(r"\s*d_([txyz])\((.*)\)\s*", str(text))
    axis, product = derivative.groups() if derivative else ("", str(text))
    words = product.replace("**", "^").replace("*", " ").split()
    powers = [re.fullmatch(r"([^\W\d]\w*)(?:\^([1-9]))?", word) for word in words]
    if not powers or not all(powers):
        raise ParameterError(
            key,
            f": {text!r} is not a building block. Give a product of variables under at most one "
            "first derivative, as in Bz, 'n vx^2' or 'd_x(n vx)'.",
        )
    factors = [power[1] for power in powers if power for _ in range(int(power[2] or 1))]
    return Term.of(*factors, derivative=axis)


def format_block(block: Term) -> str:
    """Return the name of `block`. A product is in parentheses, so that its powers are clear."""
    return f"({block})" if block.degree > 1 and not block.derivative else str(block)


def build_two_fluid_problems(
    names: Sequence[str] | None, axes: Sequence[str], variables: Collection[str], degree: int = 2
) -> tuple[dict[str, RegressionProblem], Mapping[str, list[str]]]:
    """Return the problems of the equations that `variables` allow, and what the others lack.

    `names` selects from the ten equations; None selects all.
    """
    problems, missing = {}, {}
    for name in names or EQUATIONS:
        blocks = list_building_blocks(name, axes)
        if name == "continuity":
            blocks = [b for b in blocks if b not in FIELD_COMPONENTS or b in variables]
        problem = RegressionProblem.from_text(format_left_side(name), blocks, degree)
        if absent := [variable for variable in problem.variables if variable not in variables]:
            missing[name] = absent
        else:
            problems[name] = problem
    return problems, missing
