"""`Run`: a lazy sequence of simulation snapshots, independent of the file format."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import Any, overload

import numpy as np
from jaxtyping import Bool, Float, Int

from closures.errors import InputError
from closures.io.derived import compute_derived, find_derived_inputs
from closures.io.descriptors import Grid, Species, Units
from closures.io.metadata import RunMetadata
from closures.io.options import ReadOptions
from closures.io.provenance import Provenance, compute_content_digest

AXES = ("x", "y", "z")
FIELDS = ("E", "B")
RANKS = {"v": 1, "u": 1, "P": 2, "q": 1, "E": 1, "B": 1}
"""The rank of each standard vector and tensor. `q` is the centred heat flux."""
THIRD_MOMENT_COMPONENTS = ("xxx", "xxy", "xxz", "xyy", "xyz", "xzz", "yyy", "yyz", "yzz", "zzz")
"""The order of the components of `Q`, the symmetric third central moment."""
COMPONENT_SHAPES = {name: (3,) * rank for name, rank in RANKS.items()} | {"Q": (10,), "J": (3,)}
"""The leading dimensions of each standard quantity that is not a scalar."""


class Snapshot(Mapping[str, np.ndarray]):
    """The quantities at one time, components first. Each is read on first use.

    Iteration and `len` cover the stored quantities. Lookup and `in` also cover those of
    `Run.derived_availability`.
    """

    def __init__(self, run: Run, index: int) -> None:
        self.run = run
        self.index = index
        self.time = float(run.times[index])
        self.step = int(run.steps[index])
        self._loaded: dict[str, np.ndarray] = {}

    def __getitem__(self, name: str) -> np.ndarray:
        if (values := self._loaded.get(name)) is not None:
            return values
        mask = self.run.availability.get(name)
        if mask is not None and mask[self.index]:
            values = self.run.read(self, name)
        elif name in self:
            values = compute_derived(self, name)
        else:
            raise KeyError(
                f"{self.run.source} has no {name} at t = {self.time:g}; it has {', '.join(self)}"
            )
        self._loaded[name] = values
        return values

    def __contains__(self, name: object) -> bool:
        masks = self.run.availability
        if name not in masks:
            masks = self.run.derived_availability
        return name in masks and bool(masks[str(name)][self.index])

    def __iter__(self) -> Iterator[str]:
        return (name for name in self.run.availability if name in self)

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def __repr__(self) -> str:
        return f"Snapshot(t={self.time:g}, {', '.join(self)})"

    def get_finite(self, name: str) -> np.ndarray:
        """Return the quantity, or raise an error that locates its first NaN or infinity."""
        values = self[name]
        is_finite = np.isfinite(values)
        if not is_finite.all():
            cell = np.argwhere(~is_finite)[0][-self.run.grid.ndim :].tolist()
            raise InputError(
                f"{self.run.source}: {name} has {np.sum(~is_finite)} NaN or infinite values "
                f"at t = {self.time:g} (snapshot {self.index}), the first in cell {cell}. "
                "Repair or remove that dump."
            )
        return values


@dataclass(frozen=True, eq=False, repr=False)
class Run(Sequence[Snapshot]):
    """Snapshots on one collocated grid, in normalised units, with axes ordered x, y, z.

    Attributes:
        source: The name of the run in messages.
        availability: For each quantity, the snapshots that hold it.
        read: Returns one quantity of a snapshot, and may use the snapshot's other quantities.
        species: The species of the moments, one of `all_species`.
        missing_quantity_hints: For an absent quantity, how to obtain it.
        shared: The quantities that belong to no species.
        other_species, other_series: The arguments that `open_species` and `open_series` accept.
        trajectories: The indices of the selected trajectories, if the file has such an axis.
            This run is the first of them.
        source_files: Every file that the reader reads, input decks included.
        path, options: The arguments of `open_run`. `path` is None for data in memory.
    """

    source: str
    format: str
    grid: Grid
    times: Float[np.ndarray, " time"]
    steps: Int[np.ndarray, " time"]
    availability: Mapping[str, Bool[np.ndarray, " time"]]
    read: Callable[[Snapshot, str], np.ndarray]
    units: Units
    species: Species | None = None
    all_species: tuple[Species, ...] = ()
    metadata: RunMetadata = field(default_factory=lambda: RunMetadata())
    missing_quantity_hints: Mapping[str, str] = field(default_factory=dict)
    shared: tuple[str, ...] = FIELDS
    other_species: tuple[str, ...] = ()
    other_series: tuple[str, ...] = ()
    trajectories: tuple[int, ...] = ()
    source_files: tuple[Path, ...] = ()
    path: Path | None = None
    options: ReadOptions = field(default_factory=ReadOptions)

    @classmethod
    def from_arrays(
        cls,
        arrays: Mapping[str, np.ndarray],
        *,
        times: Iterable[float],
        grid: Grid,
        units: Units,
        steps: Iterable[int] | None = None,
        source: str = "arrays",
        **details: Any,
    ) -> Run:
        """Wrap arrays of shape [time, *components, *grid] that are already in memory."""
        time_values = np.fromiter(times, float)
        for name, values in arrays.items():
            if len(values) != len(time_values) or values.shape[1:][-grid.ndim :] != grid.shape:
                raise InputError(
                    f"{source}: {name} has shape {values.shape}. "
                    f"Give {len(time_values)} times first and the grid {grid.shape} last."
                )
        return cls(
            source=source,
            format="arrays",
            grid=grid,
            times=time_values,
            steps=np.arange(len(time_values)) if steps is None else np.fromiter(steps, np.int64),
            availability={name: np.ones(len(time_values), bool) for name in arrays},
            read=_ArrayLoader(dict(arrays)),
            units=units,
            **details,
        )

    @property
    def spacing(self) -> tuple[float, ...]:
        return self.grid.spacing

    @property
    def periodic(self) -> tuple[bool, ...]:
        return self.grid.periodic

    @property
    def quantities(self) -> tuple[str, ...]:
        return tuple(self.availability)

    @cached_property
    def derived_availability(self) -> dict[str, Bool[np.ndarray, " time"]]:
        """The snapshots that can compute `p_par`, `p_perp`, `J` and `Az`, where not stored."""
        return {
            name: np.all([self.availability[x] for x in inputs], axis=0)
            for name, inputs in find_derived_inputs(self).items()
            if self.availability.keys() >= set(inputs)
        }

    @cached_property
    def provenance(self) -> Provenance:
        """The simulation that the data comes from. First use may read two snapshots."""
        if isinstance(self.read, Loader):
            return self.read.get_provenance()
        return Provenance(compute_content_digest(self))

    @property
    def identity(self) -> str:
        """A digest that is equal for all species, series, copies and conversions of a run."""
        return self.provenance.identity

    @property
    def original_times(self) -> Float[np.ndarray, "time 2"]:
        """The earliest and latest time that enters each snapshot, in the original run's units.

        The two differ after averaging in time. Runs of equal `identity` share these units.
        """
        return self.times[:, None] / self.provenance.time_scale + self.provenance.time_margins

    def __len__(self) -> int:
        return len(self.times)

    @overload
    def __getitem__(self, index: int) -> Snapshot: ...
    @overload
    def __getitem__(self, index: slice) -> Run: ...
    def __getitem__(self, index: int | slice) -> Snapshot | Run:
        if isinstance(index, slice):
            return self.select(range(len(self))[index])
        return Snapshot(self, range(len(self))[index])

    def __iter__(self) -> Iterator[Snapshot]:
        return (Snapshot(self, index) for index in range(len(self)))

    def __repr__(self) -> str:
        cells = " x ".join(map(str, self.grid.shape))
        names = ", ".join(self.availability)
        return f"Run({self.source!r}, {len(self)} snapshots of {cells}: {names})"

    def having(self, names: Iterable[str]) -> Int[np.ndarray, " found"]:
        """Return the indices of the snapshots that hold all of `names`. There must be one."""
        derived = find_derived_inputs(self)
        names = list(dict.fromkeys(x for name in names for x in derived.get(name, [name])))
        for name in names:
            if name not in self.availability:
                hint = self.missing_quantity_hints.get(name, "Use a run that has it.")
                raise InputError(
                    f"{self.source} lacks {name}; it has {', '.join(self.availability)}. {hint}"
                )
        indices = np.flatnonzero(np.all([self.availability[name] for name in names], axis=0))
        if not len(indices):
            raise InputError(
                f"{self.source}: {', '.join(names)} are never dumped at the same time. "
                "Dump them at a common cadence."
            )
        return indices

    def require_fixed_grid(self) -> None:
        if self.metadata.get("moving_window"):
            raise InputError(
                f"{self.source} has a moving window, so differences between its snapshots are not "
                "time derivatives. Equations need a run on a fixed grid."
            )

    def open_species(self, name: str) -> Run:
        """Open another species of the same files, in the same units and on the same grid.

        After `select`, the result is limited to the same steps.
        """
        if self.species and name == self.species.name:
            return self
        n0 = self.units.density_si
        changes: dict[str, Any] = dict.fromkeys(("mass", "charge", "fraction"))
        changes |= {"species": name, "n0": n0 and n0 / (self.options.unit_density or 1)}
        if self.format == "osiris":
            changes["averaged"] = max(self.metadata["block"]) > 1
        try:
            # `names` also fits the other species if it has the same diagnostics.
            other = self._reopen(**changes)
        except InputError:
            if not self.options.names:
                raise
            other = self._reopen(**changes, names=None)
        loader = self.read
        while isinstance(loader, RunView):
            if isinstance(loader, _Selection) and len(loader.indices) < len(loader.parent):
                return other.select(np.flatnonzero(np.isin(other.steps, self.steps)))
            loader = loader.parent.read
        return other

    def open_series(self, name: str) -> Run:
        """Open all of another output series of the same files, in the same units."""
        n0 = self.units.density_si
        return self._reopen(series=name, n0=n0 and n0 / (self.options.unit_density or 1))

    def open_trajectories(self) -> list[Run]:
        """Return one run for each of `trajectories`, or this run alone if it has no others."""
        if len(self.trajectories) < 2:
            return [self]
        return [self._reopen(trajectories=[index]) for index in self.trajectories]

    def _reopen(self, **changes: Any) -> Run:
        # The registry imports the readers, which import this module.
        from closures.io.registry import open_run

        source = self.read.get_source() if isinstance(self.read, Loader) else None
        if (source := self.path or source) is None:
            raise InputError(
                f"{self.source} was not opened from files, so it has no other species or series. "
                "Pass the path of the run."
            )
        return open_run(source, **self.options.to_mapping() | changes)

    def select(self, indices: Iterable[int]) -> Run:
        """Return the run with only the snapshots at `indices`."""
        selected = np.arange(len(self))[np.fromiter(indices, np.int64)]
        return self._reindex(selected, self.times[selected], self.steps[selected])

    def select_quantities(self, names: Iterable[str]) -> Run:
        """Return the run with only its quantities in `names`. Derived ones then count as stored."""
        # A view reads from this run, whose reader may build one quantity from the omitted ones.
        view, requested = self[:], set(names)
        masks = {**view.availability, **view.derived_availability}
        return replace(
            view,
            availability={name: mask for name, mask in masks.items() if name in requested},
            shared=(*self.shared, *requested & {"J", "Az"} & set(view.derived_availability)),
        )

    def insert_steps(self, times: Mapping[int, float]) -> Run:
        """Return the run with an empty snapshot at each new step. `times` is keyed by step."""
        indices = {step: index for index, step in enumerate(self.steps.tolist())}
        steps = sorted({*indices, *times})
        return self._reindex(
            np.array([indices.get(step, -1) for step in steps]),
            np.array([self.times[indices[k]] if k in indices else times[k] for k in steps]),
            np.array(steps),
        )

    def _reindex(self, indices: np.ndarray, times: np.ndarray, steps: np.ndarray) -> Run:
        """`indices` holds the old index of each new snapshot, or -1 for an empty one."""
        masks = {name: mask[indices] & (indices >= 0) for name, mask in self.availability.items()}
        return replace(
            self,
            times=times,
            steps=steps,
            availability={name: mask for name, mask in masks.items() if mask.any()},
            read=_Selection(self, indices),
            trajectories=self.trajectories[:1],
        )

    def windows(self) -> list[range]:
        """Return the index ranges of two or more snapshots taken at consecutive steps."""
        edges = [0, *(np.flatnonzero(np.diff(self.steps) != 1) + 1).tolist(), len(self)]
        return [range(start, stop) for start, stop in pairwise(edges) if stop - start > 1]


class Loader(ABC):
    """A `Run.read` that knows the run's provenance. With any other, the values determine it."""

    @abstractmethod
    def __call__(self, snapshot: Snapshot, name: str) -> np.ndarray: ...

    @abstractmethod
    def get_provenance(self) -> Provenance: ...

    def get_source(self) -> Any:
        """Return the path or xarray Dataset that `open_run` was given, if it made this loader."""
        return None


class RunView(Loader):
    """Base of the loaders that read from `parent` and show the same simulation."""

    def __init__(self, parent: Run) -> None:
        self.parent = parent
        self._latest: Snapshot | None = None

    def get_provenance(self) -> Provenance:
        return self.parent.provenance

    def get_parent_snapshot(self, index: int) -> Snapshot:
        """The latest snapshot is reused, since its quantities are built from one another."""
        snapshot = self._latest
        if snapshot is None or snapshot.index != index:
            snapshot = self._latest = self.parent[index]
        return snapshot

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_latest": None}


class _Selection(RunView):
    def __init__(self, parent: Run, indices: np.ndarray) -> None:
        super().__init__(parent)
        self.indices = indices

    def __call__(self, snapshot: Snapshot, name: str) -> np.ndarray:
        return self.get_parent_snapshot(int(self.indices[snapshot.index]))[name]


@dataclass(frozen=True)
class _ArrayLoader:
    arrays: Mapping[str, np.ndarray]

    def __call__(self, snapshot: Snapshot, name: str) -> np.ndarray:
        return self.arrays[name][snapshot.index]
