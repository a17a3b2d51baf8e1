"""Present the components of Smilei's Fields diagnostics on the run's grid."""

from collections.abc import Callable, Sequence, Set
from math import prod
from pathlib import Path

import numpy as np

from closures.errors import InputError
from closures.io.readers.raw_moments.quantities import Quantity, Slot
from closures.io.readers.smilei.box import Box
from closures.io.readers.smilei.diagnostics import Fields
from closures.io.run import AXES, Grid, Snapshot


class Meshes:
    """Takes each component from the diagnostic that fits best, and records those in `used`.

    The best one covers `grid`, is the `anchor` that the user named, has the `time_average` and
    most of the `steps` of the moments, and has the finest nodes. If `is_binned`, the points of
    `grid` are the centres of bins, and a component is averaged over each.
    """

    def __init__(
        self,
        fields: Sequence[Fields],
        box: Box,
        grid: Grid,
        time_average: int,
        steps: Set[int],
        anchor: object,
        is_binned: bool = False,
    ) -> None:
        self.grid, self.time_average = grid, time_average
        self.used: list[Fields] = []
        self.staggering: dict[str, list[float]] = {}
        self._box, self._is_binned = box, is_binned
        self._candidates = sorted(
            (entry for entry in fields if box.covers(entry, grid)),
            key=lambda entry: (
                entry is not anchor,
                entry.time_average != time_average,
                -len(entry.groups.keys() & steps),
                prod(entry.spacing),
            ),
        )

    @classmethod
    def from_nodes(
        cls,
        source: Path,
        fields: Sequence[Fields],
        box: Box,
        members: Sequence[str],
        anchor: object,
    ) -> "Meshes":
        """Use the nodes of `anchor`, or else of the diagnostic with the species' density."""
        offered = [anchor] if isinstance(anchor, Fields) else fields
        candidates = [entry for entry in offered if min(entry.shape) > 1]
        if not candidates:
            raise InputError(
                f"{source} has no binned density, and no Fields but slices (subgrid), which obey "
                "no equations of their own. Dump a diagnostic that extends along all axes."
            )
        best = max(
            candidates,
            key=lambda x: (
                any(f"Rho_{name}" in x.names for name in members),
                -x.time_average,
                prod(x.shape),
                len(x.groups),
            ),
        )
        return cls(
            fields, box, box.get_node_grid(best), best.time_average, best.groups.keys(), best
        )

    def get_slots(self, names: Sequence[str]) -> list[Slot]:
        """Return a slot for each of the meshes `names`, or none if one is not dumped."""
        return [
            Slot(entry.groups.keys(), self._make_reader(entry, name))
            for name, entry in self._find_sources(names).items()
        ]

    def get_vector(self, names: Sequence[str]) -> Quantity | None:
        if not (sources := self._find_sources(names)):
            return None
        readers = [self._make_reader(entry, name) for name, entry in sources.items()]
        dtype = np.result_type(np.float32, *(entry.dtype for entry in sources.values()))

        def build(snapshot: Snapshot) -> np.ndarray:
            vector = np.empty((3, *self.grid.shape), dtype)
            for read, out in zip(readers, vector, strict=True):
                read(snapshot.step, out)
            return vector

        return Quantity(set.intersection(*(set(x.groups) for x in sources.values())), build)

    def _find_sources(self, names: Sequence[str]) -> dict[str, Fields]:
        sources = {x: next((y for y in self._candidates if x in y.names), None) for x in names}
        found = {name: entry for name, entry in sources.items() if entry}
        if len(found) < len(names):
            return {}
        self.used += [entry for entry in dict.fromkeys(found.values()) if entry not in self.used]
        return found

    def _make_reader(self, entry: Fields, name: str) -> Callable[..., np.ndarray]:
        """On the Yee mesh, a staggered sample i lies half a cell before node i."""
        # Importing Numba takes half a second, which other formats should not pay.
        from closures.io.readers.smilei.resampling import build_stencil, resample

        grid, nodes = self.grid, self._box.get_node_grid(entry)
        is_along = [name[1] == AXES[axis] for axis in range(grid.ndim)]
        offsets = [-0.5 * (name[0] != "R" and flag != (name[0] == "B")) for flag in is_along]
        if any(offsets):
            self.staggering[name] = offsets
        stencils = []
        for axis, offset in enumerate(offsets):
            first = grid.origin[axis] - nodes.origin[axis] - offset * self._box.spacing[axis]
            step = grid.spacing[axis] / nodes.spacing[axis]
            stencils.append(
                build_stencil(
                    first / nodes.spacing[axis],
                    step,
                    grid.shape[axis],
                    step * self._is_binned,
                    nodes.shape[axis],
                    nodes.periodic[axis],
                )
            )
        is_collocated = grid == nodes and not any(offsets)

        def read(step: int, out: np.ndarray | None = None) -> np.ndarray:
            values = entry.read(name, step)
            if out is None and is_collocated:
                return values[tuple(map(slice, grid.shape))]
            out = np.empty(grid.shape, np.result_type(np.float32, values)) if out is None else out
            resample(values, stencils, out)
            return out

        return read
