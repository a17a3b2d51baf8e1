"""The HDF5 layouts of PDEBench (arXiv:2210.07182) and the Well (arXiv:2412.00568)."""

from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from closures.errors import InputError
from closures.io.options import ReadOptions
from closures.io.readers.arrays.hdf5_arrays import list_hdf5_arrays
from closures.io.readers.arrays.inventory import TIME, TRAJECTORY, Array, Inventory
from closures.io.readers.arrays.trajectories import choose_trajectories
from closures.io.run import AXES


def list_benchmark_arrays(path: Path, file: h5py.File, options: ReadOptions) -> Inventory | None:
    """Return the arrays with labelled dimensions, or None if `file` has none of the layouts."""
    if "dimensions" in file and "spatial_dims" in file["dimensions"].attrs:
        return _label_well(list_hdf5_arrays(path, file), file)
    if "x-coordinate" in file and "t-coordinate" in file:
        return _label_pdebench(list_hdf5_arrays(path, file))
    groups = sorted(filter(str.isdecimal, file), key=int)
    if groups and all(f"{groups[0]}/{name}" in file for name in ("data", "grid/t", "grid/x")):
        indices = choose_trajectories(path, len(groups), options)
        inventory = list_hdf5_arrays(path, file[groups[indices[0]]])
        return replace(_label_pdebench_group(inventory), trajectories=indices)
    return None


def _label_pdebench(inventory: Inventory) -> Inventory:
    """Fields are [trajectory, t, x, ...], and `t-coordinate` may have one entry too many."""
    aliases = {
        x: f"{x}-coordinate" for x in (TIME, *AXES) if f"{x}-coordinate" in inventory.entries
    }
    entries = dict(inventory.entries)
    entries |= {name: replace(inventory[name], dimensions=(x,)) for x, name in aliases.items()}
    labels = (TRAJECTORY, *aliases)
    for name, array in inventory.entries.items():
        if array and len(labels) - len(array.shape) in (0, 1):
            entries[name] = replace(array, dimensions=labels[-len(array.shape) :])
            time_count = array.shape[-len(aliases)]
            if inventory[aliases[TIME]].shape == (time_count + 1,):
                times = inventory.read(aliases[TIME])[:time_count]
                entries[aliases[TIME]] = Array(times.shape, times.__getitem__, (TIME,))
    if "tensor" in entries:
        aliases["u"] = "tensor"
    return replace(inventory, entries=entries, aliases=aliases)


def _label_pdebench_group(inventory: Inventory) -> Inventory:
    """`data` is [t, x, ..., field], and its fields become u, v and w."""
    labels = [label for label in (TIME, *AXES) if f"grid/{label}" in inventory.entries]
    data, entries = inventory["data"], dict(inventory.entries)
    if len(data.shape) != len(labels) + 1:
        return inventory
    del entries["data"]
    data, count = replace(data, dimensions=(*labels, None)), data.shape[-1]
    for index in range(count):
        entries["uvw"[index] if count <= 3 else f"u{index + 1}"] = data.take(len(labels), index)
    return replace(inventory, entries=entries)


def _label_well(inventory: Inventory, file: h5py.File) -> Inventory:
    """Fields are [trajectory, t, x, ..., components], less the axes that their attributes omit."""
    if (grid_type := _read_texts(file.attrs.get("grid_type", "cartesian"))[0]) != "cartesian":
        raise InputError(
            f"{inventory.source} has grid_type {grid_type}. Only Cartesian grids are read."
        )
    names = _read_texts(file["dimensions"].attrs["spatial_dims"])
    space = names if set(names) <= set(AXES) else AXES[: len(names)]
    labels = dict(zip(["time", *names], [TIME, *space], strict=True))
    aliases = {label: f"dimensions/{name}" for name, label in labels.items()}
    entries: dict[str, Array | None] = {}
    for label, name in aliases.items():
        array = inventory[name]
        entries[name] = replace(array, dimensions=(TRAJECTORY, label)[-len(array.shape) :])
    sizes = [inventory[aliases[label]].shape[-1] for label in space]
    for name, entry in inventory.entries.items():
        group = name.partition("/")[0]
        if entry and group in ("t0_fields", "t1_fields", "t2_fields"):
            leading = {TRAJECTORY: "sample_varying", TIME: "time_varying"}
            dimensions = [x for x, key in leading.items() if file[name].attrs.get(key, True)]
            entries |= _split_well_field(name, entry, [*dimensions, *space], sizes, int(group[1]))
        elif group == "scalars":
            entries[name] = None
    types: dict[str, set[str]] = {name: set() for name in names}
    for condition in file.get("boundary_conditions", {}).values():
        for name in _read_texts(condition.attrs["associated_dims"]):
            types[name].add(_read_texts(condition.attrs["bc_type"])[0].lower())
    periodic = frozenset(labels[name] for name in names if types[name] == {"periodic"})
    return replace(inventory, entries=entries, aliases=aliases, periodic=periodic)


def _split_well_field(
    name: str, array: Array, labels: list[str], sizes: list[int], rank: int
) -> dict[str, Array]:
    """Return one scalar per component. A spatial axis of length 1 is broadcast to `sizes`."""
    space = labels[-len(sizes) :]
    while len(array.shape) > len(labels) + rank and array.shape[-1] == 1:
        array = array.take(len(array.shape) - 1, 0)
    if array.shape[len(labels) :] != (len(space),) * rank:
        return {name: array}
    shape = (*array.shape[: len(labels) - len(sizes)], *sizes)

    def select_component(component: tuple[int, ...]) -> Array:
        def read(index: tuple[Any, ...]) -> np.ndarray:
            stored = [
                part if size > 1 else slice(None) if isinstance(part, slice) else 0
                for part, size in zip(index, array.shape, strict=False)
            ]
            selected_shape = np.broadcast_to(0, shape)[index].shape
            return np.broadcast_to(array.read((*stored, *component)), selected_shape)

        return Array(shape, read, tuple(labels))

    return {
        f"{name}_{''.join(space[k] for k in x)}" if rank else name: select_component(x)
        for x in product(range(len(space)), repeat=rank)
    }


def _read_texts(attribute: Any) -> list[str]:
    return [x.decode() if isinstance(x, bytes) else str(x) for x in np.ravel(attribute)]
