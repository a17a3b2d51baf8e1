"""List the numeric variables of a MATLAB file, with those inside cells and structures.

A 1 x 1 cell stands for its content. The elements of a larger cell U are U_1, U_2 and so on, and
the field u of a structure s is s/u.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from closures.io.readers.arrays.inventory import (
    TIME,
    Array,
    Index,
    Inventory,
    is_numeric,
    load_once,
)
from closures.io.run import AXES

Entries = dict[str, Array | None]

_NUMERIC_CLASSES = ("double", "single", "int", "uint")
# A larger cell holds something other than fields, such as one array for each time.
_MAX_CELL_SIZE = 16


def list_mat_arrays(path: Path) -> Entries:
    """List a file from before version 7.3. Cells and structures have to be loaded for that."""
    # Imported here because SciPy takes longer to load than the other readers together.
    from scipy.io import loadmat, matlab, whosmat

    def load_variable(name: str) -> np.ndarray:
        return loadmat(path, variable_names=[name])[name]

    entries: Entries = {}
    try:
        for name, shape, kind in whosmat(path):
            get_array = load_once(path, name, shape, partial(load_variable, name))
            if kind.startswith(_NUMERIC_CLASSES):
                entries[name] = _wrap_variable(shape, get_array)
            else:
                is_container = kind in ("cell", "struct")
                entries |= _list_loaded(name, get_array() if is_container else None)
    except (matlab.MatReadError, TypeError, IndexError) as error:
        raise ValueError(error) from error
    return entries


def _wrap_variable(shape: tuple[int, ...], get_array: Callable[[], np.ndarray]) -> Array:
    return Array(shape, lambda index: get_array()[index], may_be_complex=True)


def _list_loaded(name: str, value: Any) -> Entries:
    if not isinstance(value, np.ndarray):
        return {name: None}
    if is_numeric(value.dtype):
        return {name: _wrap_variable(value.shape, lambda: value)}
    if value.dtype.names and value.size == 1:
        members = (_list_loaded(f"{name}/{key}", value[key].item()) for key in value.dtype.names)
        return {key: array for member in members for key, array in member.items()}
    return _list_cell(name, value.ravel("F") if value.dtype == object else [], _list_loaded)


def _list_cell(
    name: str, elements: Sequence[Any] | np.ndarray, list_element: Callable[[str, Any], Entries]
) -> Entries:
    if not 0 < len(elements) <= _MAX_CELL_SIZE:
        return {name: None}
    entries: Entries = {}
    for number, element in enumerate(elements, start=1):
        entries |= list_element(name if len(elements) == 1 else f"{name}_{number}", element)
    return entries


def list_hdf5_variable(name: str, item: h5py.Dataset | h5py.Group, depth: int = 0) -> Entries:
    """Version 7.3 reverses the dimensions, and splits a complex number into two fields."""
    kind = np.bytes_(item.attrs.get("MATLAB_class", "")).decode()
    if isinstance(item, h5py.Group) or "MATLAB_empty" in item.attrs:
        return {name: None}
    if kind == "cell" and depth < 2 and item.size <= _MAX_CELL_SIZE:
        elements = [item.file[reference] for reference in item[...].ravel()]
        return _list_cell(name, elements, partial(list_hdf5_variable, depth=depth + 1))
    if not kind.startswith(_NUMERIC_CLASSES):
        return {name: None}

    def read(index: Index) -> np.ndarray:
        values = np.transpose(item[index[::-1]])
        return values["real"] + 1j * values["imag"] if values.dtype.names else values

    return {name: Array(item.shape[::-1], read, may_be_complex=bool(item.dtype.names))}


def label_wsindy_cells(inventory: Inventory) -> Inventory:
    """Apply the convention of WSINDy_PDE: U_exact = {u, v, ...} on the axes xs = {x, ..., t}."""
    entries = dict(inventory.entries)
    fields, lines = (
        [key for key, array in entries.items() if array and name in (key, key.rpartition("_")[0])]
        for name in ("U_exact", "xs")
    )
    names = "uvw" if len(fields) <= 3 else [f"u{k + 1}" for k in range(len(fields))]
    aliases = {} if entries.keys() & set(names) else dict(zip(names, fields, strict=False))
    if fields and 2 <= len(lines) <= 4:
        labels = (*AXES[: len(lines) - 1], TIME)
        aliases |= dict(zip(labels, lines, strict=True))
        for key in (key for key in fields if len(inventory[key].shape) == len(labels)):
            entries[key] = replace(inventory[key], dimensions=labels)
    return replace(inventory, entries=entries, aliases=aliases)
