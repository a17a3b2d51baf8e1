"""Assemble a Run from plain arrays."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from itertools import compress
from math import prod
from pathlib import Path
from typing import Any
from warnings import warn

import numpy as np

from closures.errors import InputError
from closures.io.metadata import RunMetadata
from closures.io.options import ReadOptions
from closures.io.readers import si
from closures.io.readers.arrays.axes import Axes
from closures.io.readers.arrays.containers import list_arrays, list_dataset_arrays
from closures.io.readers.arrays.end_points import has_repeated_end_point
from closures.io.readers.arrays.fields import Field, build_quantities
from closures.io.readers.arrays.inventory import TIME, Inventory
from closures.io.readers.arrays.quantities import (
    STANDARD_RANKS,
    STEP,
    choose_parts,
    choose_unit_system,
    compute_si_units,
)
from closures.io.readers.arrays.trajectories import select_trajectory
from closures.io.readers.frame import Frame
from closures.io.readers.species import get_stated_species
from closures.io.run import Grid, Run, Snapshot, Units
from closures.runtime.resources import require_memory

_HINTS = dict.fromkeys(
    STANDARD_RANKS["plasma"] | STANDARD_RANKS["mhd"],
    "Name the arrays as in data.names.n=density, and state data.units.",
)


def open_arrays(path: Path, options: ReadOptions) -> Run:
    return _build_run(select_trajectory(list_arrays(path, options), options), options)


def open_dataset(dataset: Any, options: ReadOptions) -> Run:
    return _build_run(select_trajectory(list_dataset_arrays(dataset), options), options)


def _build_run(inventory: Inventory, options: ReadOptions) -> Run:
    source, axes = inventory.source, Axes.from_inventory(inventory, options)
    system = choose_unit_system(inventory, options)
    ranks = STANDARD_RANKS[system]
    quantities = build_quantities(axes, choose_parts(axes, system, options), ranks)
    fields = {name: field for x in quantities.values() for name, field in x.fields.items()}
    lines = _get_coordinates(axes, fields.values(), options)
    times = lines.pop(TIME).astype(float)
    indices = _drop_repeated_times(source, times)
    frame, shape = Frame.from_labels(lines), tuple(map(len, lines.values()))
    if frame.metadata and any(name.startswith("n_") for name in quantities.keys() & ranks):
        raise InputError(
            f"{source} has kinetic moments on the axes {', '.join(lines)}. Name its axes and "
            "moments so that the grid spans x first and then y."
        )
    grid = _build_grid(inventory, lines, options)
    repeats = [
        is_periodic
        and has_repeated_end_point(x.sample_lines(label) for x in fields.values() if x.is_complete)
        for label, is_periodic in zip(lines, grid.periodic, strict=True)
    ]
    grid = replace(grid, shape=tuple(np.subtract(shape, repeats)))
    # A falling coordinate only lists the points backwards, so no component changes sign.
    slices = (
        slice(None, 0 if repeated else None, -1) if line[-1] < line[0] else slice(size)
        for line, size, repeated in zip(lines.values(), grid.shape, repeats, strict=True)
    )
    selection: Any = (..., *slices)

    def read_stored(name: str, index: int) -> np.ndarray:
        return quantities[name].read(index, frame, shape)[selection]

    metadata = RunMetadata()
    n0 = options.n0
    units: dict[str, float] = {}
    if options.units == "si":
        if system == "plasma" and n0 is None:
            require_memory(f"A snapshot of {source}", 8 * prod(shape), "Use a coarser grid.")
            density = read_stored("n", 0).mean(dtype=np.float64) if "n" in quantities else 0
            if not (n0 := si.round_significant(density)) > 0:
                raise InputError(f"{source} starts with no density. Set data.n0, per cubic metre.")
        units, metadata["file_units"] = compute_si_units(n0 if system == "plasma" else None)
        spacing, origin = np.divide([grid.spacing, grid.origin], units.get("x", 1))
        grid = replace(grid, spacing=tuple(spacing), origin=tuple(origin))

    def read(snapshot: Snapshot, name: str) -> np.ndarray:
        values = read_stored(name, indices[snapshot.index])
        if name in units:
            return (values / np.float64(units[name])).astype(values.dtype, order="C")
        return np.ascontiguousarray(values)

    species = None
    if system == "plasma" and (options.species or options.mass or options.charge):
        species = get_stated_species(source, options.species or "particles", None, options)
    step_entry = _find_step_entry(inventory, options, len(times))
    used = {*fields, step_entry, *(axis.source for axis in axes.axes.values())}
    metadata["unread"] = [name for name in inventory.entries if name not in used]
    if static := [
        k for k, x in quantities.items() if {y.is_static for y in x.fields.values()} == {True}
    ]:
        metadata["static"] = static
    if frame.metadata:
        metadata["frame"] = list(frame.directions)
    if options.gamma is not None:
        metadata["gamma"] = options.gamma
    if caveats := _list_caveats(axes, fields.values(), compress(lines, repeats)):
        metadata["caveats"] = caveats
    steps = inventory.read(step_entry).ravel()[indices] if step_entry else np.arange(len(indices))
    is_one_of_several = options.trajectories and len(inventory.trajectories) == 1
    return Run(
        source=f"{source} (trajectory {inventory.trajectories[0]})"
        if is_one_of_several
        else source,
        format="arrays",
        grid=grid,
        times=times[indices] / units.get(TIME, 1.0),
        steps=steps.astype(np.int64),
        availability={name: np.ones(len(indices), bool) for name in quantities},
        read=read,
        units=Units(system, n0),
        species=species,
        all_species=(species,) if species else (),
        metadata=metadata,
        missing_quantity_hints=_HINTS,
        trajectories=inventory.trajectories,
        source_files=inventory.files,
    )


def _list_caveats(axes: Axes, fields: Iterable[Field], repeated_axes: Iterable[str]) -> list[str]:
    caveats = [
        f"The last point along {x} repeats the first, and is left out." for x in repeated_axes
    ]
    for field in fields:
        if absent := [x for x in axes.labels if x != TIME and x not in field.sizes]:
            caveats.append(f"{field.name} is taken as uniform along {', '.join(absent)}.")
    return caveats


def _get_coordinates(
    axes: Axes, fields: Collection[Field], options: ReadOptions
) -> dict[str, np.ndarray]:
    if not any(field.is_complete for field in fields):
        if not fields:
            raise InputError(f"data.names sets every component of {axes.inventory} to 0. Name one.")
        raise axes.make_shape_error(next(iter(fields)).name)
    lines = {}
    for label, axis in axes.axes.items():
        sizes = {field.sizes[label]: field.name for field in fields if label in field.sizes}
        if len(sizes) > 1 or 0 in sizes:
            found = ", ".join(f"{name} has {size}" for size, name in sizes.items())
            raise InputError(
                f"{axes.inventory.source}: the arrays differ along {label}: {found}. "
                "Give them one grid and one set of times."
            )
        values = axis.values
        lines[label] = options.spacing[label] * np.arange(min(sizes)) if values is None else values
    return lines


def _drop_repeated_times(source: str, times: np.ndarray) -> list[int]:
    """Return the index of the last snapshot at each time, since a restart repeats some."""
    intervals = np.diff(times, append=np.inf)
    for index in np.flatnonzero(intervals < 0):
        raise InputError(
            f"{source}: the times do not rise after snapshot {index}, at t = {times[index]:g}. "
            "Sort them, and remove those of another run."
        )
    if not intervals.all():
        warn(
            f"{source} repeats {np.sum(intervals == 0)} of its times, the first being "
            f"{times[intervals == 0][0]:g}. The later snapshots are read.",
            stacklevel=2,
        )
    return np.flatnonzero(intervals).tolist()


def _find_step_entry(inventory: Inventory, options: ReadOptions, count: int) -> str | None:
    mapped = options.names.get(STEP)
    name = inventory.find(STEP) if mapped is None else inventory.require(STEP, mapped)
    array = inventory.entries[name] if name else None
    if array and prod(array.shape) == count:
        return name
    if mapped is not None:
        raise InputError(f"data.names.step={mapped} is not {count} numbers. Give one per time.")
    return None


def _build_grid(
    inventory: Inventory, lines: Mapping[str, np.ndarray], options: ReadOptions
) -> Grid:
    spacing = []
    for label, line in lines.items():
        uniform, step = np.linspace(float(line[0]), float(line[-1]), len(line), retstep=True)
        tolerance = 1e-2 * abs(step) + 2 * np.spacing(abs(line).max())
        if not (step and (abs(line - uniform) <= tolerance).all()):
            raise InputError(
                f"{inventory.source}: the coordinates of {label} are not evenly spaced. "
                "Interpolate onto a uniform grid."
            )
        spacing.append(options.spacing.get(label, abs(step)))
    return Grid(
        shape=tuple(len(line) for line in lines.values()),
        spacing=tuple(spacing),
        origin=tuple(float(line.min()) for line in lines.values()),
        periodic=options.resolve_periodic([label in inventory.periodic for label in lines]),
    )
