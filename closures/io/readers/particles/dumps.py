"""The description of one species' particle dumps that a reader supplies."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from closures.errors import InputError
from closures.io.options import ReadOptions

BATCH_SIZE = 1 << 18
"""The number of particles in memory at a time."""


class Batch(NamedTuple):
    """In normalised units. Momenta are gamma v, and a weight is density times volume."""

    positions: Float[np.ndarray, "axis particle"]
    momenta: Float[np.ndarray, "3 particle"]
    weights: Float[np.ndarray, " particle"]


@dataclass(frozen=True, eq=False)
class ParticleDumps:
    """`files`, `times`, `lags` and `read_batches` are keyed by step.

    A lag is the time by which the momenta trail the positions. `low` and `high` are the corners
    of the box, `order` is that of the particle shape, and `fraction` is the unbiased fraction of
    the particles that was dumped, if it is known. `caveats` are added to the run's.
    """

    files: Mapping[int, Path]
    times: Mapping[int, float]
    lags: Mapping[int, float]
    read_batches: Callable[[int], Iterator[Batch]]
    low: Float[np.ndarray, " axis"]
    high: Float[np.ndarray, " axis"]
    order: int
    fraction: float | None
    caveats: tuple[str, ...] = ()


def reject_selection(source: object, setting: str, options: ReadOptions) -> None:
    """Raise because `setting` selects particles by their state, unless `fraction` is set."""
    if options.fraction is None:
        raise InputError(
            f"{source} selects the particles by {setting}, so their moments are not the "
            "plasma's. Dump them all, or set data.fraction=1 for the moments of the selection."
        )
