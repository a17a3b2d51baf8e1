"""Crop, average and stride a run, lazily."""

from collections.abc import Sequence
from dataclasses import field, replace
from typing import Annotated, Any
from warnings import warn

import numpy as np
from pydantic import BeforeValidator, Field

from closures.errors import ParameterError
from closures.io.operations.resample import compute_block_mean, divide_by_density
from closures.io.provenance import Provenance
from closures.io.run import AXES, Grid, Run, RunView, Snapshot
from closures.runtime.validation import Count, Number, validated_dataclass

Range = Annotated[list[Number | None], Field(min_length=2, max_length=2)] | None
Factor = Annotated[Count, Field(le=10**9)]
Factors = Annotated[
    list[Factor], BeforeValidator(lambda x: x if np.iterable(x) and not isinstance(x, str) else [x])
]

# Flows are averaged with the density as weight, which conserves the flux of each block.
_FLOWS, _DENSITIES = ("v", "u"), ("n", "rho")


@validated_dataclass
class Reduction:
    """Crops, then averages, then strides.

    Attributes:
        t, x, y, z: The ranges to keep, in the run's units, ends included. None is an open end.
        average, stride: In cells, as one number or one for each axis.
        t_average, t_stride: In snapshots.
    """

    t: Range = None
    x: Range = None
    y: Range = None
    z: Range = None
    average: Factors = field(default_factory=lambda: [1])
    stride: Factors = field(default_factory=lambda: [1])
    t_average: Factor = 1
    t_stride: Factor = 1

    def get_crop(self) -> "Reduction":
        """Return the reduction without its averaging and striding."""
        return Reduction(self.t, self.x, self.y, self.z)

    def find_snapshots(self, run: Run) -> np.ndarray:
        """Return the indices of the snapshots in the range `t`."""
        return _find_in_range(run.times, self.t, 1e-6 * np.diff(run.times).min(initial=1))

    def __call__(self, run: Run) -> Run:
        if self == Reduction():
            return run
        groups, (slices, blocks, strides) = self._group_snapshots(run), self._select_cells(run)
        masks = {name: mask[groups].all(axis=1) for name, mask in run.availability.items()}
        if omitted := [name for name, mask in masks.items() if not mask.any()]:
            warn(
                f"{run.source}: {', '.join(omitted)} are left out, since the selected times "
                "lack them.",
                stacklevel=2,
            )
        metadata = run.metadata.copy()
        if max(strides) > 1:
            # The shape is counted in cells, which are no longer the simulation's.
            metadata.pop("particle_shape", None)
        if max(blocks) > 1:
            metadata["block"] = np.multiply(metadata.get("block", 1), blocks).tolist()
        return replace(
            run,
            grid=_reduce_grid(run.grid, slices, blocks, strides),
            times=run.times[groups].mean(axis=1),
            steps=run.steps[groups[:, self.t_average // 2]],
            availability={name: mask for name, mask in masks.items() if mask.any()},
            read=_ReducedView(run, groups, slices, blocks, strides),
            metadata=metadata,
            path=None,
            trajectories=run.trajectories[:1],
        )

    def _group_snapshots(self, run: Run) -> np.ndarray:
        """Return the indices [new snapshot, t_average] of the snapshots that are averaged."""
        indices = self.find_snapshots(run)
        if not len(indices):
            raise _make_empty_range_error("t", self.t, run, run.times)
        count = _truncate_to_blocks(run, "t_average", "t", len(indices), self.t_average)
        return indices[:count].reshape(-1, self.t_average)[:: self.t_stride]

    def _select_cells(self, run: Run) -> tuple[list[slice], list[int], list[int]]:
        """Return the cropped cells, the block size and the stride of each axis."""
        grid = run.grid
        for key in (key for key in AXES[grid.ndim :] if getattr(self, key) is not None):
            raise ParameterError(key, f" is set, but the {grid.ndim}D run has no axis {key}.")
        blocks, strides = (
            _expand_to_axes(key, getattr(self, key), grid.ndim) for key in ("average", "stride")
        )
        slices = []
        for axis, key in enumerate(AXES[: grid.ndim]):
            points = grid.get_coordinates(axis)
            indices = _find_in_range(points, getattr(self, key), 1e-6 * grid.spacing[axis])
            if not len(indices):
                raise _make_empty_range_error(key, getattr(self, key), run, points)
            count = _truncate_to_blocks(run, "average", key, len(indices), blocks[axis])
            slices.append(slice(indices[0], indices[0] + count))
        return slices, blocks, strides


class _ReducedView(RunView):
    def __init__(
        self,
        parent: Run,
        groups: np.ndarray,
        slices: list[slice],
        blocks: list[int],
        strides: list[int],
    ) -> None:
        super().__init__(parent)
        self._groups, self._blocks = groups, blocks
        self._cropped: Any = (..., *slices)
        self._strided: Any = (..., *(slice(None, None, stride) for stride in strides))
        self._means: dict[tuple[int, str], np.ndarray] = {}

    def __call__(self, snapshot: Snapshot, name: str) -> np.ndarray:
        if (snapshot.index, name) not in self._means:
            means = self._compute_means(snapshot.index)
            self._means = {(snapshot.index, key): values for key, values in means.items()}
        return self._means[snapshot.index, name]

    def _compute_means(self, index: int) -> dict[str, np.ndarray]:
        """Average all quantities together, so that each snapshot of the parent is read once."""
        group = self._groups[index]
        names = [name for name, mask in self.parent.availability.items() if mask[group].all()]
        density = next((name for name in _DENSITIES if name in names), "")
        flows = set(_FLOWS) & set(names) if density and max(*self._blocks, len(group)) > 1 else ()
        means: dict[str, Any] = dict.fromkeys(names, 0)
        for source in map(self.parent.__getitem__, group):
            for name in names:
                values = source[name] * source[density] if name in flows else source[name]
                block_means = compute_block_mean(values[self._cropped], self._blocks)
                means[name] += block_means[self._strided] / len(group)
        return means | {name: divide_by_density(means[name], means[density]) for name in flows}

    def get_provenance(self) -> Provenance:
        times = self.parent.times[self._groups]
        offsets = times - times.mean(axis=1, keepdims=True)
        return self.parent.provenance.widen_margins(float(offsets.min()), float(offsets.max()))


def _find_in_range(points: np.ndarray, ends: Range, tolerance: float) -> np.ndarray:
    low, high = ends or (None, None)
    margin = tolerance + 1e-7 * abs(points)
    inside = np.ones(len(points), bool) if low is None else points >= low - margin
    return np.flatnonzero(inside if high is None else inside & (points <= high + margin))


def _make_empty_range_error(key: str, ends: Range, run: Run, points: np.ndarray) -> ParameterError:
    return ParameterError(
        key,
        f"={ends} selects nothing of {run.source}, where {key} runs from {points[0]:g} to "
        f"{points[-1]:g}. Widen the range.",
    )


def _expand_to_axes(key: str, counts: list[int], ndim: int) -> list[int]:
    if len(counts) not in (1, ndim):
        raise ParameterError(
            key, f"={counts} does not fit a {ndim}D run. Give one number, or {ndim}."
        )
    return np.broadcast_to(counts, ndim).tolist()


def _truncate_to_blocks(run: Run, key: str, axis: str, count: int, block: int) -> int:
    """Return the largest multiple of `block` that is at most `count`."""
    if block > count:
        raise ParameterError(key, f"={block} exceeds the {count} points along {axis}. Lower it.")
    if count % block:
        warn(
            f"{run.source}: the last {count % block} of {count} points along {axis} fill no block "
            f"of {block} and are left out.",
            stacklevel=2,
        )
    return count - count % block


def _reduce_grid(
    grid: Grid, slices: Sequence[slice], blocks: Sequence[int], strides: Sequence[int]
) -> Grid:
    starts, stops = np.array([(cells.start, cells.stop) for cells in slices]).T
    factors = np.multiply(blocks, strides)
    return Grid(
        shape=tuple(-((starts - stops) // factors)),
        spacing=tuple(factors * grid.spacing),
        origin=tuple(grid.origin + (starts + (np.array(blocks) - 1) / 2) * grid.spacing),
        # The points have to span the full period evenly.
        periodic=tuple(
            grid.periodic & (stops - starts == grid.shape) & (grid.shape % factors == 0)
        ),
    )
