"""Open HDF5 files for reading and for writing."""

import io
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from threading import Thread
from typing import Any

import h5py

from closures.errors import InputError

# Locks fail on many parallel file systems, and readers need none. But HDF5 refuses to open a file
# both with and without them in one process, and h5py and xarray lock by default.
_LOCKED, _UNLOCKED = (h5py.h5p.create(h5py.h5p.FILE_ACCESS) for _ in range(2))
_UNLOCKED.set_file_locking(False, False)
_SYNC_INTERVAL_BYTES = 64 << 20


def open_hdf5(path: Path, keep_open: bool = False) -> h5py.File:
    """Open `path` read-only. If `keep_open`, other libraries and its writer can still open it."""
    if not keep_open:
        return h5py.File(open_identifier(path))
    identifier = _open_with_any(path, _LOCKED, _UNLOCKED)
    if sys.platform != "win32":
        import fcntl

        with suppress(OSError):
            fcntl.flock(identifier.get_vfd_handle(), fcntl.LOCK_UN)
    return h5py.File(identifier)


def open_identifier(path: Path) -> h5py.h5f.FileID:
    """Open `path` read-only, until the identifier and all objects opened from it are released."""
    return _open_with_any(path, _UNLOCKED, _LOCKED)


def _open_with_any(path: Path, *access_lists: h5py.h5p.PropFAID) -> h5py.h5f.FileID:
    for access in access_lists:
        try:
            return h5py.h5f.open(os.fsencode(path), h5py.h5f.ACC_RDONLY, access)
        except OSError as error:
            cause = str(error)
    raise InputError(
        f"{path} cannot be read as HDF5: {cause}. If it is half-written, move it away."
    )


class WritableHDF5:
    """An HDF5 file whose failed writes are raised by `raise_deferred_error` and `close`.

    HDF5 crashes the process after a failed write, as on a full disk, so errors are deferred.
    """

    def __init__(self, path: Path, mode: str) -> None:
        self._stream = _DeferredErrorFile(path, "w+" if mode == "w" else "r+")
        self.file = h5py.File(self._stream, mode, rdcc_nbytes=0)

    def raise_deferred_error(self) -> None:
        if self._stream.failure:
            raise self._stream.failure

    def close(self) -> None:
        if not self._stream.closed:
            with self._stream:
                self.file.close()
            self.raise_deferred_error()


class _DeferredErrorFile(io.FileIO):
    """Records the first write error. It syncs in the background, to shorten the final sync."""

    failure: OSError | None = None
    _unsynced_bytes = 0
    _sync_thread: Thread | None = None

    def write(self, data: Any) -> int:
        remaining = memoryview(data).cast("B")
        size = len(remaining)
        with self._record_failure():
            while remaining:
                remaining = remaining[super().write(remaining) :]
        self._unsynced_bytes += size
        if self._unsynced_bytes > _SYNC_INTERVAL_BYTES and not (
            self._sync_thread and self._sync_thread.is_alive()
        ):
            self._unsynced_bytes, self._sync_thread = 0, Thread(target=self._sync)
            self._sync_thread.start()
        return size

    def close(self) -> None:
        if self._sync_thread:
            self._sync_thread.join()
        super().close()

    def _sync(self) -> None:
        with self._record_failure():
            os.fsync(self.fileno())

    def truncate(self, size: int | None = None) -> int:
        with self._record_failure():
            super().truncate(size)
        return size or 0

    @contextmanager
    def _record_failure(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            self.failure = self.failure or OSError(error.errno, error.strerror, str(self.name))


def require_sources(path: Path, dataset: h5py.Dataset) -> list[Path]:
    """Return the other files that hold the values of `dataset`, which is in the file `path`.

    A missing one is an error, since HDF5 would read its part of a virtual dataset as zeros.
    """
    names = {source.file_name for source in dataset.virtual_sources()} if dataset.is_virtual else ()
    return [resolve_linked_file(path, dataset.name, name) for name in sorted(set(names) - {"."})]


def resolve_linked_file(path: Path, item: str, name: str) -> Path:
    """Return the file `name`, from which the file `path` takes `item`.

    HDF5 also searches the working directory, which may hold another run with the same file names.
    That is accepted only if it leads into the directory of `path`.
    """
    candidates = [path.parent / name]
    if Path(name).is_absolute():
        candidates.append(path.parent / Path(name).name)
    elif Path(name).resolve().is_relative_to(path.parent.resolve()):
        candidates.append(Path(name))
    for file in filter(Path.is_file, candidates):
        return file
    raise InputError(f"{path} takes {item} from {name}, which is missing. Restore it.")
