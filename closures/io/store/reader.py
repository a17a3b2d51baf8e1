"""Read the HDF5 store. docs/data.md describes its layout."""

import json
import os
from collections import deque
from collections.abc import Callable, Mapping
from functools import lru_cache
from math import prod
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from closures.errors import InputError
from closures.io.hdf5 import open_hdf5, require_sources
from closures.io.options import ReadOptions
from closures.io.provenance import Provenance, compute_content_digest
from closures.io.readers.species import find_named_species
from closures.io.run import Grid, Loader, Run, Snapshot, Species, Units

FORMAT_NAME = "closures-store"
FORMAT_VERSION = 1
PARTIAL_SUFFIX = ".partial"
_HEAP_LIMIT = 32 << 20
_MAX_OPEN_SOURCES = 32


def is_store(path: Path) -> bool:
    if not path.is_file() or not h5py.is_hdf5(path):
        return False
    try:
        with open_hdf5(path) as file:
            return str(file.attrs.get("format")) == FORMAT_NAME
    except InputError:
        # It may be a truncated dump of another format. If not, the last reader reports it.
        return False


def open_store(path: Path, options: ReadOptions) -> Run:
    file = open_hdf5(path, keep_open=True)
    try:
        _require_readable(path, file)
        return open_stored_series(path, file, options)
    except (KeyError, OSError, json.JSONDecodeError) as error:
        raise InputError(f"{path} is a damaged store: {error}. Write it again.") from error


def open_stored_series(path: Path, file: h5py.File, options: ReadOptions) -> Run:
    """Return the series and species of the open store `file` that `options` select."""
    group, (variables, series) = file, _list_members(file)
    if options.series is not None:
        if options.series not in series:
            known = ", ".join(series) or "none"
            raise InputError(f"{path} has no series {options.series!r}. Its series: {known}.")
        group = series[options.series]
        variables, series = _list_members(group)[0], {}

    owners = [v.attrs["species"] if _has_attribute(v.id, "species") else None for v in variables]
    all_species = tuple(Species(**entry) for entry in json.loads(file.attrs["species"]))
    stored = [species for species in all_species if species.name in owners]
    species = _choose_species(path, stored, options.species)
    selected = {
        variable.attrs["quantity"]: (variable, owner)
        for variable, owner in zip(variables, owners, strict=True)
        if owner in (None, species and species.name)
    }
    datasets = {name: variable for name, (variable, _) in selected.items()}
    sources = [source for dataset in datasets.values() for source in require_sources(path, dataset)]
    times, grid = group["time"][:], json.loads(group.attrs["grid"])
    metadata = json.loads(
        (group if _has_attribute(group.id, "metadata") else file).attrs["metadata"]
    )
    if options.gamma is not None:
        metadata["gamma"] = options.gamma

    def read_availability(dataset: h5py.Dataset) -> np.ndarray:
        if not _has_attribute(dataset.id, "dumped"):
            return np.ones(len(times), bool)
        return group[dataset.attrs["dumped"]][:].astype(bool)

    return Run(
        source=str(path),
        format="store",
        grid=Grid(**grid | {"periodic": options.resolve_periodic(grid["periodic"])}),
        times=times,
        steps=group["step"][:],
        availability={name: read_availability(dataset) for name, dataset in datasets.items()},
        read=_StoreLoader(path, file, datasets),
        units=Units(**json.loads(file.attrs["normalisation"])),
        species=species,
        all_species=all_species,
        metadata=metadata,
        shared=tuple(name for name, (_, owner) in selected.items() if owner is None),
        other_species=tuple(entry.name for entry in stored if entry != species),
        other_series=tuple(series),
        source_files=(path, *sources),
    )


class _StoreLoader(Loader):
    def __init__(self, path: Path, file: h5py.File, datasets: Mapping[str, h5py.Dataset]) -> None:
        self._path, self._file = path, file
        self._readers = {name: _make_reader(file, dataset) for name, dataset in datasets.items()}

    def __call__(self, snapshot: Snapshot, name: str) -> np.ndarray:
        return self._readers[name](snapshot.index)

    def get_provenance(self) -> Provenance:
        """The recorded provenance holds only while the values are those that were written."""
        digest = compute_content_digest(open_stored_series(self._path, self._file, ReadOptions()))
        record = json.loads(self._file.attrs.get("provenance", "{}"))
        if record.get("content_digest") != digest:
            return Provenance(digest)
        return Provenance(record["identity"], record["time_scale"], tuple(record["time_margins"]))


def _list_members(group: h5py.Group) -> tuple[list[h5py.Dataset], dict[str, h5py.Group]]:
    """Return the variables and the series. A name with an unescaped slash lies in a subgroup."""
    variables, series = [], {}
    # Low-level identifiers, since h5py's objects take longer to make than a small store to read.
    for member in (h5py.h5o.open(group.id, name) for name in group.id):
        if _has_attribute(member, "quantity"):
            variables.append(h5py.Dataset(member, readonly=True))
        elif isinstance(member, h5py.h5g.GroupID):
            subgroup = h5py.Group(member)
            if _has_attribute(member, "grid"):
                series[subgroup.attrs.get("series", subgroup.name[1:])] = subgroup
            else:
                nested_variables, nested_series = _list_members(subgroup)
                variables += nested_variables
                series |= nested_series
    return variables, series


def _has_attribute(identifier: Any, name: str) -> bool:
    return bool(h5py.h5a.exists(identifier, name.encode()))


def _make_reader(file: h5py.File, dataset: h5py.Dataset) -> Callable[[int], np.ndarray]:
    """A snapshot that is contiguous in the file is read with a single system call."""
    start, shape, dtype = dataset.id.get_offset(), dataset.shape[1:], dataset.dtype
    if dataset.is_virtual:
        return _make_virtual_reader(file, dataset.name)
    if start is None or not hasattr(os, "preadv"):
        return dataset.__getitem__
    descriptor = file.id.get_vfd_handle()
    byte_count = prod(shape) * dtype.itemsize
    # If all of a snapshot is freed at once, malloc unmaps its pages, which is slow.
    latest: deque[np.ndarray] = deque(maxlen=int(byte_count < _HEAP_LIMIT))

    def read(index: int) -> np.ndarray:
        values: Any = np.empty(shape, dtype)
        latest.append(values)
        if os.preadv(descriptor, (values,), start + index * byte_count) == byte_count:
            return values
        return dataset[index]

    return read


def _make_virtual_reader(file: h5py.File, name: str) -> Callable[[int], np.ndarray]:
    """HDF5 keeps every source that it has read open, so the dataset is reopened periodically."""

    @lru_cache(maxsize=1)
    def open_dataset(_period: int) -> h5py.Dataset:
        # The previous handle must be released first, or HDF5 returns the same open dataset.
        open_dataset.cache_clear()
        return file[name]

    return lambda index: open_dataset(index // _MAX_OPEN_SOURCES)[index]


def _require_readable(path: Path, file: h5py.File) -> None:
    version = int(file.attrs["format_version"])
    if version > FORMAT_VERSION:
        raise InputError(
            f"{path} is a store of format {version}, and this release reads up to "
            f"{FORMAT_VERSION}. Upgrade closures."
        )
    if "complete" not in file or not file["complete"][()]:
        raise InputError(f"{path} is half-written. Run the command that made it again.")


def _choose_species(path: Path, stored: list[Species], requested: str | None) -> Species | None:
    if requested is None:
        return next(iter(stored), None)
    names = [species.name for species in stored]
    return stored[names.index(find_named_species(path, names, requested))]


class StoreReader:
    description = "a closures store (.h5)"
    can_read = staticmethod(is_store)
    open = staticmethod(open_store)
