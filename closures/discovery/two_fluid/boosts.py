"""Random Lorentz boosts of measurement volumes, drawn in chunks."""

from collections.abc import Iterator
from typing import Annotated

import numpy as np
import torch
from jaxtyping import Float, Int
from pydantic import Field

from closures.data import draws
from closures.discovery.two_fluid.frames import FrameMatrices
from closures.runtime.validation import NonNegative, Number, validated_dataclass

_ROWS_PER_CHUNK = 4096
CopyCount = Annotated[NonNegative, Field(le=1_000_000)]
# Beyond 100, float32 data has too few digits for the cancellations in a boosted equation.
LorentzFactor = Annotated[Number, Field(ge=1, lt=100)]


@validated_dataclass
class LorentzBoosts:
    """Each sample gives rows in `copies` moving frames and, with `keep_lab`, in the lab frame.

    A frame moves forward or backward along one of the grid's axes, with a Lorentz factor that
    is uniform between 1 and `gamma_max`. A fractional copy boosts that fraction of the samples.
    """

    copies: CopyCount = 4
    gamma_max: LorentzFactor = 1.5
    keep_lab: bool = True

    def draw_frames(
        self, sample: Int[np.ndarray, " volumes"], sample_count: int, ndim: int, seed: int
    ) -> Iterator[FrameMatrices]:
        """Yield the frames of the volumes numbered `sample`, in a fit to `sample_count` volumes."""
        row_count = round(self.copies * sample_count)
        copies_per_chunk = max(1, _ROWS_PER_CHUNK // len(sample))
        for first in range(0, -(-row_count // sample_count), copies_per_chunk):
            row = np.arange(first, first + copies_per_chunk)[:, None] * sample_count + sample
            is_used = (row < row_count) & (sample < sample_count)
            if is_used.any():
                velocities = self.draw_velocities(row[is_used], ndim, seed)
                yield FrameMatrices.from_velocities(is_used.nonzero()[1], velocities)

    def draw_velocities(
        self, row: Int[np.ndarray, " rows"], ndim: int, seed: int
    ) -> Float[np.ndarray, "rows 3"]:
        """Return velocities in units of c, which depend only on `seed` and the index `row`."""
        quantile, direction = draws.uniform(seed, 0, torch.from_numpy(row), 2).double().numpy()
        speed = np.sqrt(1 - (1 + (self.gamma_max - 1) * quantile) ** -2)
        axis, is_backward = np.divmod((2 * ndim * direction).astype(int), 2)
        return np.eye(3)[axis] * (speed * (1 - 2 * is_backward))[:, None]
