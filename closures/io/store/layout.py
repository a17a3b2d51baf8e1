"""Create the datasets of a store. docs/data.md describes the layout."""

import json
from collections.abc import Container, Mapping, Sequence
from contextlib import closing
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from closures.errors import InputError
from closures.io.hdf5 import WritableHDF5
from closures.io.run import AXES, Grid, Species, Units
from closures.io.store.reader import FORMAT_NAME, FORMAT_VERSION


def escape_name(name: str) -> str:
    """Return `name` as one HDF5 link, in which a slash or a lone dot would be a path."""
    return "%2E" if name == "." else name.replace("/", "%2F")


@dataclass(frozen=True)
class Variable:
    """One quantity of one species, or of none. `availability` marks its snapshots if not all."""

    quantity: str
    components: tuple[int, ...] = ()
    species: str | None = None
    dtype: str = "float32"
    availability: Sequence[bool] | None = None

    @property
    def name(self) -> str:
        """The name of the dataset."""
        return escape_name(
            self.quantity if self.species is None else f"{self.quantity}_{self.species}"
        )


@dataclass(frozen=True)
class Series:
    """`length` snapshots of some variables on one grid. `metadata` replaces the store's."""

    grid: Grid
    length: int
    variables: Sequence[Variable]
    metadata: Mapping[str, Any] | None = None

    @property
    def nbytes(self) -> int:
        cell_bytes = sum(
            np.prod(v.components)
            * np.dtype(v.dtype).itemsize
            * (sum(v.availability) if v.availability else self.length)
            for v in self.variables
        )
        return int(cell_bytes * np.prod(self.grid.shape))


def create_store(
    path: Path,
    series: Mapping[str | None, Series],
    units: Units,
    species: Sequence[Species],
    metadata: Mapping[str, Any],
) -> None:
    """Create an incomplete store. `series` maps None to the main series and names to others."""
    with closing(WritableHDF5(path, "w")) as writable:
        file = writable.file
        file.attrs["format"] = FORMAT_NAME
        file.attrs["format_version"] = FORMAT_VERSION
        file.attrs["normalisation"] = json.dumps(asdict(units))
        file.attrs["species"] = json.dumps([asdict(entry) for entry in species])
        file.attrs["metadata"] = json.dumps(dict(metadata))
        file["complete"] = np.int8(0)
        _create_datasets(file, series[None])
        for name in filter(None, series):
            _require_unused(escape_name(name), file, "Convert it on its own with data.series.")
            group = file.create_group(escape_name(name))
            group.attrs["series"] = name
            _create_datasets(group, series[name])


def _require_unused(name: str, used: Container[str], remedy: str) -> None:
    if name in used:
        raise InputError(f"The name {name} is reserved in a store, or occurs twice. {remedy}")


def _create_datasets(group: h5py.Group, series: Series) -> None:
    """Create the datasets with the dimension scales by which xarray knows their axes."""
    group.attrs["grid"] = json.dumps(asdict(series.grid))
    if series.metadata is not None:
        group.attrs["metadata"] = json.dumps(dict(series.metadata))

    def require_scale(name: str, values: np.ndarray) -> h5py.Dataset:
        if name not in group:
            group.create_dataset(name, data=values).make_scale(name)
        return group[name]

    time = require_scale("time", np.zeros(series.length))
    group.create_dataset("step", data=np.zeros(series.length, np.int64)).dims[0].attach_scale(time)
    space = [
        require_scale(AXES[axis], series.grid.get_coordinates(axis))
        for axis in range(series.grid.ndim)
    ]
    for variable in series.variables:
        _require_unused(variable.name, (*group, *"ijk"), "Rename the quantity with data.names.")
        snapshot = (*variable.components, *series.grid.shape)
        dataset = group.create_dataset(
            variable.name,
            (series.length, *snapshot),
            variable.dtype,
            **_choose_storage(variable, snapshot),
        )
        dataset.attrs["quantity"] = variable.quantity
        if variable.species is not None:
            dataset.attrs["species"] = variable.species
        if variable.availability is not None:
            dataset.attrs["dumped"] = f"has_{variable.name}"
            flags = group.create_dataset(
                f"has_{variable.name}", data=variable.availability, dtype="i1"
            )
            flags.dims[0].attach_scale(time)
        components = [
            require_scale(letter if size == 3 else f"{letter}{size}", np.arange(size))
            for letter, size in zip("ijk", variable.components, strict=False)
        ]
        for dimension, axis in zip(dataset.dims, [time, *components, *space], strict=True):
            dimension.attach_scale(axis)


def _choose_storage(variable: Variable, snapshot: tuple[int, ...]) -> dict[str, Any]:
    if variable.availability is not None:
        # Unwritten chunks take no disk space. One component keeps them under HDF5's size limit.
        components = len(variable.components)
        return {"chunks": (1, *[1] * components, *snapshot[components:]), "fillvalue": np.nan}
    allocate_now = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
    allocate_now.set_alloc_time(h5py.h5d.ALLOC_TIME_EARLY)
    return {"dcpl": allocate_now}
