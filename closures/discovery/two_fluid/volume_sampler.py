"""Sampling of the positions of measurement volumes, after Appendix C of arXiv:2506.14048."""

from collections.abc import Iterator, Sequence
from math import ceil, prod

import numpy as np
from jaxtyping import Int

from closures.discovery.two_fluid.product_means import SegmentArray
from closures.discovery.two_fluid.segments import TimeSegment
from closures.discovery.two_fluid.windows import Window
from closures.errors import InputError
from closures.sparse.terms import Term


class VolumeSampler:
    """Draws from the volumes whose centre has a |target| above `percentile` of its segment.

    The number of these candidates is known before any value is read. So a draw is a segment and
    a candidate index within it, and does not depend on how batches are distributed over ranks.
    """

    def __init__(
        self, segments: Sequence[TimeSegment], window: Window, percentile: float = 0
    ) -> None:
        self.segments, self.percentile = segments, percentile
        self.weights = [window.compute_weights(segment) for segment in segments]
        self.candidate_counts = [
            ceil(prod(self._count_positions(index)) * (100 - percentile) / 100)
            for index in range(len(segments))
        ]
        self.volume_count = sum(self.candidate_counts)
        if self.volume_count < 2:
            raise InputError(
                f"{segments[0].run.source}: data.window.cells={window.cells}, data.window.steps="
                f"{window.steps} and data.percentile={percentile:g} leave 1 volume; at least 2 "
                "are required. Lower one of them."
            )
        self._candidates: dict[tuple[int, Term], np.ndarray] = {}

    @property
    def independent_count(self) -> float:
        """The effective number of non-overlapping volumes in the data."""
        pairs = zip(self.segments, self.weights, strict=True)
        return sum(prod(segment.shape) * np.square(w.values).sum() for segment, w in pairs)

    def get_padding(self, index: int) -> list[int]:
        """Return the points to append to each grid axis of segment `index` for volumes to wrap."""
        periodic, extent = self.segments[index].periodic, self.weights[index].extent
        return [wraps * (size - 1) for wraps, size in zip(periodic, extent, strict=True)][1:]

    def draw_candidates(
        self, count: int, rng: np.random.Generator
    ) -> Iterator[tuple[int, Int[np.ndarray, " volumes"], Int[np.ndarray, " volumes"]]]:
        """Draw `count` volumes, and yield (segment index, sample numbers, sorted candidates)."""
        drawn = rng.choice(self.volume_count, min(count, self.volume_count), replace=False)
        sample, starts = np.argsort(drawn), np.cumsum([0, *self.candidate_counts])
        parts = np.split(sample, np.searchsorted(drawn[sample], starts[1:-1]))
        for index, part in enumerate(parts):
            yield index, part, drawn[part] - starts[index]

    def find_corners(
        self, index: int, candidates: Int[np.ndarray, " volumes"], array: SegmentArray, target: Term
    ) -> Int[np.ndarray, "volumes axes"]:
        """Return the first point of each of `candidates` in segment `index`, held in `array`."""
        counts = self._count_positions(index)
        if self.percentile:
            if (index, target) not in self._candidates:
                self._candidates = {k: x for k, x in self._candidates.items() if k[0] == index}
                first_centre = [size // 2 for size in self.weights[index].extent]
                centres = np.abs(array.read_region(target, first_centre, counts)).ravel()
                excluded_count = centres.size - self.candidate_counts[index]
                self._candidates[index, target] = _find_largest(centres, excluded_count)
            candidates = self._candidates[index, target][candidates]
        return np.column_stack(np.unravel_index(candidates, counts))

    def _count_positions(self, index: int) -> list[int]:
        padded = np.add(self.segments[index].shape, [0, *self.get_padding(index)])
        return (padded - self.weights[index].extent + 1).tolist()


def _find_largest(values: np.ndarray, excluded_count: int) -> Int[np.ndarray, " kept"]:
    """Return the sorted indices of all but the `excluded_count` smallest `values`."""
    threshold = np.partition(values, excluded_count)[excluded_count]
    kept = values > threshold
    kept[np.flatnonzero(values == threshold)[: len(values) - excluded_count - kept.sum()]] = True
    return np.flatnonzero(kept)
