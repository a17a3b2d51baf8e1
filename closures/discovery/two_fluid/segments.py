"""Segments of evenly spaced snapshots, held in memory with every variable at the same times."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache, reduce
from math import prod

import numpy as np
from jaxtyping import Float

from closures.discovery.two_fluid.variables import Variable
from closures.errors import InputError
from closures.io.run import Run
from closures.runtime.resources import require_memory
from closures.sparse.terms import Term

# The narrowest smooth window, and a snapshot on each side for differences.
MIN_POINTS = 5
# Longer segments are split, so that memory does not grow with the length of a run.
_MAX_SNAPSHOTS = 64
# As fractions of the dump interval: the largest jitter, and the largest rounding error of times.
_JITTER, _ROUNDING = 0.3, 0.01


@dataclass(frozen=True, eq=False)
class TimeSegment:
    """Evenly spaced `snapshots` of `run`. Aligning `variables` in time uses `margin` of them."""

    run: Run
    variables: Mapping[str, Variable]
    snapshots: range
    margin: int

    @property
    def shape(self) -> tuple[int, ...]:
        return (len(self.snapshots) - self.margin, *self.run.grid.shape)

    @property
    def spacing(self) -> tuple[float, ...]:
        first, last = self.run.times[[self.snapshots[0], self.snapshots[-1]]]
        return (float(last - first) / (len(self.snapshots) - 1), *self.run.grid.spacing)

    @property
    def periodic(self) -> tuple[bool, ...]:
        return (False, *self.run.grid.periodic)

    @property
    def is_consecutive(self) -> bool:
        return self.run.steps[self.snapshots[1]] - self.run.steps[self.snapshots[0]] == 1

    @property
    def has_pic_steps(self) -> bool:
        return self.is_consecutive and self.run.units.system == "plasma"

    def read_products(
        self, products: Sequence[Term], padding: Sequence[int]
    ) -> Float[np.ndarray, "product time *grid"]:
        """Return `products` of variables, with each grid axis wrapped by `padding` points."""
        times, *cells = self.shape
        shape = (len(products), times, *np.add(cells, padding).tolist())
        require_memory(
            f"{self.run.source}: a segment of {times} snapshots",
            4 * prod(shape),
            "Name fewer data.equations, or use a smaller run.",
        )
        values = np.empty(shape, np.float32)
        interior = values[tuple(map(slice, (*shape[:2], *cells)))]
        names = list(dict.fromkeys(name for product in products for name in product.factors))
        for time, state in enumerate(self._interpolate_states(names)):
            for index, product in enumerate(products):
                interior[index, time] = reduce(np.multiply, (state[f] for f in product.factors))
        for axis, size in enumerate(cells, start=2):
            lines = values.swapaxes(0, axis)
            for start in range(size, len(lines), size):
                lines[start : start + size] = lines[: min(size, len(lines) - start)]
        return values

    def _interpolate_states(self, names: Sequence[str]) -> Iterator[dict[str, np.ndarray]]:
        """Yield the variables `names` at evenly spaced times that are common to all of them."""
        read_state = lru_cache(maxsize=3)(lambda i: self._read_state(self.snapshots[i], names))
        times, steps = self.run.times[self.snapshots], self.run.steps[self.snapshots]
        even = np.arange(len(times))
        actual = (times - times[0]) / self.spacing[0]
        actual = even if np.abs(actual - even).max() < _ROUNDING else actual
        latest = max(variable.offset for variable in self.variables.values())
        lags = {
            name: (latest - self.variables[name].offset) / (steps[1] - steps[0]) for name in names
        }
        indices = {name: np.interp(even + lag, actual, even) for name, lag in lags.items()}
        for time in range(self.shape[0]):
            state = {}
            for name in names:
                before, weight = int(indices[name][time]), float(indices[name][time] % 1)
                state[name] = read_state(before)[name]
                if weight:
                    after = read_state(before + 1)[name]
                    state[name] = state[name] + weight * (after - state[name])
            yield state

    def _read_state(self, index: int, names: Sequence[str]) -> dict[str, np.ndarray]:
        snapshot = self.run[index]
        for quantity in dict.fromkeys(q for name in names for q in self.variables[name].quantities):
            snapshot.get_finite(quantity)
        return {name: self.variables[name].read(snapshot) for name in names}


def find_segments(run: Run, variables: Mapping[str, Variable]) -> list[TimeSegment]:
    """Return the segments of consecutive steps or, if there are none, of any constant interval."""
    run = run.select(run.having({q: None for v in variables.values() for q in v.quantities}))
    margin = int(len({variable.offset for variable in variables.values()}) > 1)
    for candidates in (run.windows(), [range(len(run))]):
        even = [part for span in candidates for part in _split_at_gaps(run.times, span)]
        if usable := [part for part in even if len(part) >= MIN_POINTS + margin]:
            pieces = [piece for part in usable for piece in _split_long_range(part)]
            return [TimeSegment(run, variables, piece, margin) for piece in pieces]
    raise InputError(
        f"{run.source} has no {MIN_POINTS + margin} evenly spaced snapshots in a row, which "
        "the time derivatives need. Dump about 30 consecutive steps, or raise data.t_max."
    )


def _split_at_gaps(times: np.ndarray, snapshots: range) -> Iterator[range]:
    start = snapshots.start
    for index in snapshots[2:]:
        gap = times[start + 1] - times[start]
        if abs(times[index] - times[index - 1] - gap) > _JITTER * gap:
            yield range(start, index)
            start = index - 1
    yield range(start, snapshots.stop)


def _split_long_range(snapshots: range) -> list[range]:
    pieces = np.array_split(snapshots, -(-len(snapshots) // _MAX_SNAPSHOTS))
    return [range(piece[0], piece[-1] + 1) for piece in pieces]
