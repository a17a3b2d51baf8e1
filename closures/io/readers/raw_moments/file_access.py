"""Read arrays from files without an intermediate copy.

Large arrays are read-only views of a memory map. A reader converts them into new arrays at once,
so that no snapshot depends on a file that stays unchanged.
"""

import mmap
from contextlib import suppress
from math import prod
from pathlib import Path
from typing import Any, BinaryIO

import h5py
import numpy as np

from closures.errors import InputError
from closures.io.hdf5 import open_hdf5, open_identifier, require_sources
from closures.runtime.resources import require_memory

# Below this size, one read call is faster than creating a map.
_MIN_MAPPED_BYTES = 1 << 16
_MAP_OPTIONS = (
    {"flags": mmap.MAP_SHARED | mmap.MAP_POPULATE, "prot": mmap.PROT_READ}
    if hasattr(mmap, "MAP_POPULATE")
    else {"access": mmap.ACCESS_READ}
)


def read_array(file: BinaryIO, offset: int, shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    """Return the C-ordered array that starts at byte `offset` of `file`."""
    byte_count = prod(shape) * dtype.itemsize
    if offset + byte_count > file.seek(0, 2):
        raise InputError(f"{file.name} is truncated. Restore it, or move it away.")
    if byte_count >= _MIN_MAPPED_BYTES:
        padding = offset % mmap.ALLOCATIONGRANULARITY
        with suppress(OSError):  # Some network file systems do not support maps.
            view = mmap.mmap(
                file.fileno(), padding + byte_count, offset=offset - padding, **_MAP_OPTIONS
            )
            return np.ndarray(shape, dtype, view, padding)
    file.seek(offset)
    return np.ndarray(shape, dtype, file.read(byte_count))


class DatasetFile:
    """An HDF5 file, read through h5py's low-level API, which has a quarter of the overhead."""

    def __init__(self, path: Path, is_kept_open: bool = True) -> None:
        self.path = path
        self.identifier = open_hdf5(path, True).id if is_kept_open else open_identifier(path)

    def list_group(self, name: str) -> list[str]:
        """Return the members of the group `name`, or none if there is no such group."""
        members: list[bytes] = []
        try:
            group = h5py.h5g.open(self.identifier, name.encode())
            group.links.iterate(members.append)
        except (KeyError, ValueError):
            return []
        except (OSError, RuntimeError) as error:
            raise self._make_error(name, error.args[-1]) from None
        return [member.decode(errors="replace") for member in members]

    def get_attribute(self, name: str, key: str) -> Any:
        """Return the attribute `key` of the object `name`, or None."""
        try:
            attribute = h5py.h5a.open(self.identifier, key.encode(), obj_name=name.encode())
        except (KeyError, OSError):
            return None
        if (shape := attribute.shape) is None or 0 in shape:
            return None
        values = np.empty(shape, attribute.dtype)
        attribute.read(values)
        return values[()]

    def require_attribute(self, name: str, key: str) -> Any:
        if (value := self.get_attribute(name, key)) is None:
            raise self._make_error(name, f"its attribute {key} is missing")
        return value

    def get_text(self, name: str, key: str) -> str:
        """Return a string attribute, or "" if there is none."""
        value = self.get_attribute(name, key)
        return value.decode(errors="replace") if isinstance(value, bytes) else ""

    def read(
        self, name: str, shape: tuple[int, ...] | None = None, row_count: int | None = None
    ) -> np.ndarray:
        """Return the dataset `name` or its first `row_count` rows. It must have a given `shape`."""
        dataset = self.open_dataset(name)
        if shape not in (None, actual := dataset.shape):
            raise self._make_error(name, f"its shape is {actual}, not {shape}")
        shape, dtype, offset = actual, dataset.dtype, dataset.get_offset()
        if offset is None and not dataset.get_storage_size():
            # HDF5 returns zeros for a dataset that was created and never written.
            if not h5py.Dataset(dataset).is_virtual:
                raise self._make_error(name, "it holds no values")
            require_sources(self.path, h5py.Dataset(dataset))
        byte_count = prod(shape) * dtype.itemsize
        if offset is not None and byte_count >= _MIN_MAPPED_BYTES:
            with self.path.open("rb", buffering=0) as file:
                return read_array(file, offset, (row_count or shape[0], *shape[1:]), dtype)
        require_memory(f"{name} in {self.path}", byte_count, "Use a machine with more memory.")
        values = np.empty(shape, dtype)
        try:
            dataset.read(h5py.h5s.ALL, h5py.h5s.ALL, values)
        except OSError as error:
            raise self._make_error(name, error.args[-1]) from None
        return values[:row_count]

    def open_dataset(self, name: str) -> h5py.h5d.DatasetID:
        try:
            return h5py.h5d.open(self.identifier, name.encode())
        except (KeyError, ValueError, OSError, RuntimeError):
            raise self._make_error(name, "it is missing") from None

    def _make_error(self, name: str, cause: str) -> InputError:
        return InputError(
            f"Cannot read {name} in {self.path}: {cause}. The file is incomplete or belongs to "
            "another run: restore it, or move it away."
        )
