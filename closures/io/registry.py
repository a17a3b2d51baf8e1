"""Recognise the format of a path and open it."""

import os
import uuid
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import lru_cache
from math import sqrt
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any
from weakref import WeakValueDictionary

import numpy as np

from closures.errors import InputError, ParameterError
from closures.io.operations.rescale import rescale_density
from closures.io.options import ReadOptions
from closures.io.provenance import Provenance
from closures.io.reader import READERS
from closures.io.readers.arrays import ArrayReader
from closures.io.readers.arrays.reader import open_dataset
from closures.io.run import Loader, Run, Snapshot

if TYPE_CHECKING:
    from xarray import Dataset

# These options change how one simulation is presented, not which simulation is read.
_SPECIES_OPTIONS = ("species", "mass", "charge", "fraction", "series")
_PRESENTATION_OPTIONS = ("unit_density", "n0", "staggering", "averaged", "periodic", "momentum_lag")
_OPEN_LOADERS: "WeakValueDictionary[int, _ReopeningLoader]" = WeakValueDictionary()
_INHERITED_RUNS: list[Run | None] = []


def open_run(path: "str | PathLike[str] | Dataset", **options: Any) -> Run:
    """Open simulation output of any supported format, or an xarray Dataset.

    `options` are the fields of `ReadOptions`. The result can be pickled.
    """
    try:
        validated = ReadOptions.from_mapping(options)
    except ParameterError as error:
        # The readers' messages name every option by its command-line key too.
        raise InputError(f"data.{error}") from None
    run = _open_normalised(path, validated)
    location = Path(path).expanduser().absolute() if isinstance(path, str | PathLike) else None
    return replace(
        run,
        read=_ReopeningLoader(location or path, validated, run),
        source_files=tuple(dict.fromkeys(file.absolute() for file in run.source_files)),
        path=location,
        options=validated,
    )


class _ReopeningLoader(Loader):
    """Reads through a reader's run. It pickles as path and options, and reopens in each process."""

    def __init__(self, path: Any, options: ReadOptions, run: Run) -> None:
        self.path, self.options = path, options
        self._grid, self._steps = run.grid, run.steps
        self._token = uuid.uuid4()
        self._run: Run | None = run
        _OPEN_LOADERS[id(self)] = self

    def __call__(self, snapshot: Snapshot, name: str) -> np.ndarray:
        run = self._get_run() if self._run is None else self._run
        return run.read(snapshot, name)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_run": None}

    def __hash__(self) -> int:
        return hash(self._token)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _ReopeningLoader) and self._token == other._token

    def get_source(self) -> Any:
        return self.path

    def _get_run(self) -> Run:
        if self._run is None:
            self._run, _OPEN_LOADERS[id(self)] = _reopen(self), self
        return self._run

    def get_provenance(self) -> Provenance:
        """Use the run as it opens by default, so that no option changes the identity."""
        run, given = self._get_run(), self.options.to_mapping()
        for omitted in (
            (*_PRESENTATION_OPTIONS, *_SPECIES_OPTIONS),
            (*_PRESENTATION_OPTIONS, "series"),
        ):
            if given.keys().isdisjoint(omitted):
                break
            options = ReadOptions(**{k: x for k, x in given.items() if k not in omitted})
            with suppress(InputError), warnings.catch_warnings(action="ignore"):
                default = _open_normalised(self.path, options)
                density, default_density = run.units.density_si, default.units.density_si
                ratio = self.options.unit_density or 1
                if density and default_density:
                    ratio = density / default_density
                return default.provenance.rescale_time(sqrt(ratio))
        return run.provenance


@lru_cache(maxsize=8)
def _reopen(loader: _ReopeningLoader) -> Run:
    with warnings.catch_warnings(action="ignore"):
        run = _open_normalised(loader.path, loader.options)
    if run.grid != loader._grid or not np.array_equal(
        run.steps[: len(loader._steps)], loader._steps
    ):
        raise InputError(f"{run.source} was replaced while it was in use. Run the command again.")
    return run


def _detach_from_parent_files() -> None:
    """A forked process must not share file positions and library state with its parent."""
    _reopen.cache_clear()
    for loader in _OPEN_LOADERS.values():
        # Destructors of the parent's handles must not run here either.
        _INHERITED_RUNS.append(loader._run)
        loader._run = None


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_detach_from_parent_files)


def _open_normalised(path: "str | PathLike[str] | Dataset", options: ReadOptions) -> Run:
    run = _open_with_reader(path, options)
    if options.unit_density is None or options.unit_density == 1:
        return run
    return rescale_density(run, options.unit_density)


def _open_with_reader(path: "str | PathLike[str] | Dataset", options: ReadOptions) -> Run:
    if not isinstance(path, str | PathLike):
        if not hasattr(path, "data_vars"):
            raise InputError(f"{path!r:.80} is not a run. Give one path or an xarray Dataset.")
        return open_dataset(path, options)
    location = Path(path).expanduser()
    if not location.exists():
        raise InputError(f"{location} does not exist. Give the path of a run's directory or file.")
    for reader in READERS:
        if reader.can_read(location):
            return reader.open(location, options)
    if files := sorted(filter(ArrayReader.can_read, location.glob("*"))):
        raise InputError(
            f"{location} is a directory that holds no run. Give one of its files: "
            f"{', '.join(file.name for file in files[:10])}."
        )
    formats = "; ".join(reader.description for reader in READERS)
    raise InputError(f"{location} is in no known format. Give one of: {formats}.")


@contextmanager
def deduplicate_warnings() -> Iterator[None]:
    """Emit each distinct warning of the block once, as when several species are opened."""
    try:
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", UserWarning)
            yield
    finally:
        for message in {str(entry.message): entry.message for entry in caught}.values():
            warnings.warn(message, stacklevel=3)
