"""Write the HDF5 store, snapshot by snapshot.

All datasets are laid out before the first snapshot. Unless a variable has gaps, later writes change
values and no HDF5 metadata, so a killed writer leaves a file that can be continued.
"""

import errno
import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import asdict
from math import prod
from os import PathLike
from pathlib import Path
from typing import Any, Self

import h5py
import numpy as np

from closures.errors import InputError
from closures.io.hdf5 import WritableHDF5, open_hdf5
from closures.io.options import ReadOptions
from closures.io.provenance import Provenance, compute_content_digest
from closures.io.run import COMPONENT_SHAPES, Run, Snapshot, Species, Units
from closures.io.store.layout import Series, Variable, create_store, escape_name
from closures.io.store.reader import PARTIAL_SUFFIX, open_stored_series
from closures.runtime.files import commit_file, refuse_overwrite, refuse_replacing_inputs
from closures.runtime.locks import lock_output
from closures.runtime.progress import ProgressCallback
from closures.runtime.resources import require_disk, require_memory

# Peak memory while copying. Plain arrays are often float64, and are transposed as they are read.
_BYTES_PER_VALUE, _BYTES_PER_ARRAY_VALUE = 6, 24


class StoreWriter:
    """Fills `path.partial`, which `finish` renames to `path`. Use it in a `with` block.

    `series` maps None to the main series and names to any others. With `resume`, the values
    already in the partial file are kept; the caller knows from its own state where to continue.
    Without `keep_partial`, a failure removes that file.
    """

    def __init__(
        self,
        path: Path,
        series: Mapping[str | None, Series],
        *,
        units: Units,
        species: Sequence[Species] = (),
        metadata: Mapping[str, Any] | None = None,
        overwrite: bool = False,
        resume: bool = False,
        keep_partial: bool = True,
    ) -> None:
        refuse_overwrite(path, overwrite)
        self.path = path
        self.partial = get_partial_path(path)
        self._overwrite = overwrite
        with ExitStack() as stack:
            stack.enter_context(lock_output(path))
            if not resume:
                _remove_stale_partial(self.partial, overwrite)
            if not keep_partial:
                stack.callback(self.partial.unlink, missing_ok=True)
            if not resume:
                create_store(self.partial, series, units, species, metadata or {})
            self._target = stack.enter_context(closing(WritableHDF5(self.partial, "r+")))
            self._cleanup = stack.pop_all()
        self._datasets: dict[tuple[str | None, str], h5py.Dataset] = {}

    def write(
        self,
        index: int,
        time: float,
        step: int,
        values: Mapping[str, np.ndarray],
        series: str | None = None,
    ) -> None:
        """Store one snapshot. `values` is keyed by `Variable.name`."""
        for name, array in {"time": np.array(time), "step": np.array(step), **values}.items():
            if (series, name) not in self._datasets:
                self._datasets[series, name] = self._target.file[escape_name(series or "") or "/"][
                    name
                ]
            self._datasets[series, name][index] = array
        self._target.raise_deferred_error()

    def flush(self) -> None:
        """Pass everything written so far to the operating system."""
        self._target.file.flush()
        self._target.raise_deferred_error()

    def finish(self, provenance: Provenance | None = None) -> None:
        """Mark the store as complete and rename it. `provenance` is that of a copied run."""
        self.flush()
        if provenance:
            with open_hdf5(self.partial) as file:
                digest = compute_content_digest(open_stored_series(self.path, file, ReadOptions()))
            record = asdict(provenance) | {"content_digest": digest}
            self._target.file.attrs["provenance"] = json.dumps(record)
            self.flush()
        self._target.file["complete"][()] = 1
        self._target.close()
        refuse_overwrite(self.path, self._overwrite)
        commit_file(self.partial, self.path)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()


def get_partial_path(path: Path) -> Path:
    return path.with_name(path.name + PARTIAL_SUFFIX)


def _remove_stale_partial(partial: Path, overwrite: bool) -> None:
    """A killed writer's file starts with the HDF5 signature, or with zeros before any flush."""
    if partial.is_file():
        with partial.open("rb") as file:
            is_stale = file.read(4).strip(b"\0") in (b"", b"\x89HDF")
        refuse_overwrite(partial, overwrite or is_stale)
    partial.unlink(missing_ok=True)


class StoreCopy:
    """Copies runs into a store. Each of `series` has one run per species, with equal steps."""

    def __init__(self, series: Mapping[str | None, Sequence[Run]]) -> None:
        self._main = series[None][0]
        self._sources = {
            name: [
                (run, [_describe_variable(run, quantity) for quantity in run.availability])
                for run in runs
            ]
            for name, runs in series.items()
        }
        self._layout = {
            name: Series(
                runs[0].grid,
                len(runs[0]),
                [variable for _, variables in self._sources[name] for variable in variables],
                runs[0].metadata if name else None,
            )
            for name, runs in series.items()
        }
        species = [run.species for runs in series.values() for run in runs]
        self._species = {s.name: s for s in (*species, *self._main.all_species, *species) if s}

    def write(self, path: Path, overwrite: bool, progress: ProgressCallback | None = None) -> None:
        """Write a snapshot at a time. A failure leaves `path` as it was, and no partial file."""
        runs = [run for sources in self._sources.values() for run, _ in sources]
        inputs = [file for run in runs for file in run.source_files]
        partial = get_partial_path(path)
        refuse_replacing_inputs([path, partial], inputs)
        if partial.with_name(f"{partial.name}.state").exists() and not overwrite:
            raise InputError(
                f"{partial} is an unfinished simulation that can be resumed. Choose another "
                "name, or pass overwrite=true."
            )
        require_disk(
            sum(series.nbytes for series in self._layout.values()),
            path,
            "Write fewer or coarser snapshots, or write to another disk.",
            reused=partial.stat().st_size if partial.is_file() else 0,
        )
        total_count, written_count = sum(map(len, runs)), 0
        try:
            with StoreWriter(
                path,
                self._layout,
                units=self._main.units,
                species=list(self._species.values()),
                metadata=self._main.metadata,
                overwrite=overwrite,
                keep_partial=False,
            ) as writer:
                for series, snapshot, values in self._read_snapshots():
                    writer.write(snapshot.index, snapshot.time, snapshot.step, values, series)
                    written_count += 1
                    if progress:
                        progress(written_count / total_count)
                writer.finish(self._main.provenance)
        except OSError as error:
            is_full = error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
            remedy = (
                "Free disk space, or choose another path." if is_full else "Choose another path."
            )
            raise InputError(f"Cannot write {path}: {error.strerror or error}. {remedy}") from error

    def _read_snapshots(self) -> Iterator[tuple[str | None, Snapshot, dict[str, np.ndarray]]]:
        for series, sources in self._sources.items():
            for run, variables in sources:
                for snapshot in run:
                    present = [v for v in variables if v.quantity in snapshot]
                    yield series, snapshot, {v.name: snapshot[v.quantity] for v in present}


def write_store(run: Run, path: str | PathLike[str], *, overwrite: bool = False) -> None:
    """Copy the stored quantities of `run` into a store, which keeps the run's identity.

    An existing `path` is replaced only with `overwrite`, and never if `run` reads from it.
    """
    if not len(run):
        raise InputError(f"The selection from {run.source} has no snapshots. Select at least one.")
    require_snapshot_memory(run)
    StoreCopy({None: [run]}).write(Path(path).expanduser(), overwrite)


def require_snapshot_memory(run: Run) -> None:
    """Raise `InputError` if one snapshot of `run` cannot be held in memory for copying."""
    component_count = sum(prod(COMPONENT_SHAPES.get(name, ())) for name in run.availability)
    require_memory(
        f"A snapshot of {run.source}",
        (_BYTES_PER_ARRAY_VALUE if run.format == "arrays" and run.path else _BYTES_PER_VALUE)
        * component_count
        * prod(run.grid.shape),
        "List fewer quantities, or use a larger machine.",
    )


def _describe_variable(run: Run, name: str) -> Variable:
    mask = run.availability[name]
    sample = run[int(mask.argmax())][name]
    return Variable(
        quantity=name,
        components=sample.shape[: sample.ndim - run.grid.ndim],
        species=None if name in run.shared or run.species is None else run.species.name,
        dtype=sample.dtype.name,
        availability=None if mask.all() else mask.tolist(),
    )
