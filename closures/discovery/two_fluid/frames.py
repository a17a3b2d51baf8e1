"""The matrices of moving frames, and the variables and derivatives that they mix."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from jaxtyping import Float, Int

from closures.physics.lorentz import (
    VARIABLES,
    build_boost_matrix,
    build_derivative_matrix,
    build_variable_matrix,
)
from closures.physics.moments import SPACETIME_AXES
from closures.sparse.terms import Term


class FrameMatrices(NamedTuple):
    """For each boosted row: the index of its volume in the batch, and the matrices of its boost."""

    volume_index: Int[np.ndarray, " rows"]
    variables: Float[np.ndarray, "rows 36 36"]
    derivatives: Float[np.ndarray, "rows 4 4"]

    @classmethod
    def from_velocities(cls, index: np.ndarray, velocity: Float[np.ndarray, "rows 3"]) -> Self:
        boosts = build_boost_matrix(velocity)
        return cls(index, build_variable_matrix(boosts), build_derivative_matrix(boosts))


def find_mixed_factors(blocks: Sequence[Term], ndim: int) -> list[Term] | None:
    """Return the lab-frame factors that boosts along `ndim` axes mix into `blocks`.

    Return None if a block is not a tensor component or its derivative.
    """
    if any(str(Term(block.powers)) not in VARIABLES for block in blocks):
        return None
    frames = FrameMatrices.from_velocities(np.arange(ndim), 0.5 * np.eye(3)[:ndim])
    mixed: dict[Term, None] = {}
    for variables, derivatives in zip(frames.variables, frames.derivatives, strict=True):
        for variable, axis in map(get_variable_index, blocks):
            axes = [SPACETIME_AXES[a] for a in derivatives[axis].nonzero()[0]]
            for source in variables[variable].nonzero()[0]:
                for derivative in axes if axis >= 0 else [""]:
                    mixed[Term.of(VARIABLES[source], derivative=derivative)] = None
    return list(mixed)


def get_variable_index(block: Term) -> tuple[int, int]:
    """Return the index of `block` in `VARIABLES`, and the axis of its derivative or -1."""
    axis = SPACETIME_AXES.index(block.derivative[0]) if block.derivative else -1
    return VARIABLES.index(block.factors[0]), axis
