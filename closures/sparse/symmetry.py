"""A regression with the rows of mirrored and moving frames added."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import compress

import numpy as np
from jaxtyping import Float

from closures.sparse.factor import Factor
from closures.sparse.search import Search
from closures.sparse.substitution import FrameTransforms, Substitution
from closures.sparse.terms import Term
from closures.sparse.weak import WeakForm


@dataclass(frozen=True, eq=False)
class Symmetries:
    """`flips` only change signs, `swaps` exchange axes, and `boosts` contain `speed_symbol`.

    `speed` is the unit of the boosts. They may also contain `constants`: fields that have one
    value and no columns.
    """

    flips: Sequence[Substitution]
    swaps: Sequence[Substitution]
    boosts: Sequence[Substitution]
    speed_symbol: str
    speed: float
    constants: Mapping[str, float]


class AugmentedRegression:
    """Poses a search's regression in all frames at once, with its nuisance terms first.

    Flipped rows would make a term of the wrong parity exactly orthogonal to the target and the
    other terms, so such terms are left out of `allowed` instead.
    """

    def __init__(self, search: Search, symmetries: Symmetries) -> None:
        target, library = search.target, (*search.nuisance, *search.library)
        parity = [flip.compute_sign(target) for flip in symmetries.flips]
        self.allowed = np.array(
            [[f.compute_sign(t) for f in symmetries.flips] == parity for t in library]
        )
        terms = [*compress(library, self.allowed), target]
        symbols = (symmetries.speed_symbol, *symmetries.constants)
        self._boosted = FrameTransforms(terms, symmetries.boosts or [Substitution({})], symbols)
        self._swapped = FrameTransforms(self._boosted.sources, symmetries.swaps, ())
        self._width, self._symmetries = len(terms), symmetries

    @property
    def sources(self) -> tuple[Term, ...]:
        """The terms that the weak form has to hold."""
        return self._swapped.sources

    def build_regressions(self, form: WeakForm, boosts: Sequence[float]) -> list[Factor]:
        """For each boost, the measured and swapped rows, and those seen from the moving frames."""
        measured = form.build_regression(self.sources[-1], self.sources[:-1])
        mirrored = _stack_frames(measured, self._swapped.build_matrices({}))
        at_rest = np.eye(len(mirrored.r), self._width)[None]
        symbol, speed = self._symmetries.speed_symbol, self._symmetries.speed
        values = ({symbol: boost * speed, **self._symmetries.constants} for boost in boosts)
        moving = map(self._boosted.build_matrices, values)
        return [_stack_frames(mirrored, np.concatenate([at_rest, frames])) for frames in moving]


def _stack_frames(factor: Factor, matrices: Float[np.ndarray, "frames old new"]) -> Factor:
    rows = (factor.r @ matrices).reshape(-1, matrices.shape[2])
    sums = (factor.sums @ matrices).sum(axis=0)
    return Factor(Factor.from_rows(rows[:, :-1], rows[:, -1]).r, sums, factor.rows * len(matrices))
