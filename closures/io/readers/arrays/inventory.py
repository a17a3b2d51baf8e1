"""The arrays of a file, read lazily and found by name."""

import zipfile
import zlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cache
from itertools import product
from math import prod
from pathlib import Path
from weakref import WeakValueDictionary

import numpy as np

from closures.errors import InputError
from closures.runtime.resources import require_memory

Index = tuple[int | slice, ...]
READ_ERRORS = (OSError, ValueError, EOFError, zipfile.BadZipFile, zlib.error)
TIME, COMPONENT, TRAJECTORY = "t", "i", "trajectory"

# An estimate for a float64 array and the buffers that decompress it.
_BYTES_PER_VALUE = 12
_LOADED_ARRAYS: WeakValueDictionary[tuple, np.ndarray] = WeakValueDictionary()


@dataclass(frozen=True)
class Array:
    """`dimensions` holds the name of each dimension, or None where the file gives none."""

    shape: tuple[int, ...]
    read: Callable[[Index], np.ndarray]
    dimensions: tuple[str | None, ...] | None = None
    may_be_complex: bool = False

    def take(self, axis: int, index: int) -> "Array":
        """Return the array at one `index` of `axis`, without that dimension."""
        return replace(
            self,
            shape=self.shape[:axis] + self.shape[axis + 1 :],
            read=lambda rest: self.read((*rest[:axis], index, *rest[axis:])),
            dimensions=self.dimensions and self.dimensions[:axis] + self.dimensions[axis + 1 :],
        )


def load_once(
    path: Path, name: str, shape: tuple[int, ...], load: Callable[[], np.ndarray]
) -> Callable[[], np.ndarray]:
    """Cache `load`, which reads all of an array. The trajectories of a file share the result."""
    status = path.stat()
    key = (status.st_dev, status.st_ino, status.st_mtime_ns, status.st_size, name)

    @cache
    def get_array() -> np.ndarray:
        if (values := _LOADED_ARRAYS.get(key)) is None:
            remedy = "Save it as uncompressed .npz, as HDF5 or with MATLAB's -v7.3."
            require_memory(f"{path}: {name}", _BYTES_PER_VALUE * prod(shape), remedy)
            values = _LOADED_ARRAYS[key] = load()
        return values

    return get_array


@dataclass(frozen=True)
class Inventory:
    """The content of one file.

    Attributes:
        entries: Each array by its path in the file, with None for one that is not numeric.
        files: The file, and those that it links to.
        aliases: The entry that the file's layout assigns to a name such as t or u.
        periodic: The axes that the file declares periodic.
        trajectories: The selected trajectories. `entries` holds the first.
    """

    source: str
    entries: Mapping[str, Array | None]
    files: tuple[Path, ...] = ()
    aliases: Mapping[str, str] = field(default_factory=dict)
    periodic: frozenset[str] = frozenset()
    trajectories: tuple[int, ...] = ()

    def __getitem__(self, name: str) -> Array:
        array = self.entries[name]
        if array is None:
            raise InputError(
                f"{self.source}: {name} is not an array of numbers. Objects, text and dates are "
                "not read: save it as floats."
            )
        return array

    def find(self, *names: str) -> str | None:
        """Return the entry of the first name that is an alias, a path, or a unique last part.

        Failing that, letter case is ignored, except in single letters such as p and P.
        """
        normalisers: list[Callable[[str], str]] = [str, _fold_case]
        for normalise, name in product(normalisers, (name.lstrip("/") for name in names)):
            if name in self.aliases or name in self.entries:
                return self.aliases.get(name, name)
            matches = [x for x in self.entries if normalise(x.split("/")[-1]) == normalise(name)]
            if len(matches) == 1:
                return matches[0]
        return None

    def require(self, key: str, name: str) -> str:
        """Return the entry `name`, which the user gave as `names[key]`."""
        entry = self.find(name)
        if entry is None:
            raise InputError(f"data.names.{key}={name} is not an array of {self}.")
        return entry

    def read(self, name: str, index: Index | None = None) -> np.ndarray:
        """Return a new array in native byte order and at least single precision."""
        array = self[name]
        index = index or (slice(None),) * len(array.shape)
        try:
            values = np.asarray(array.read(index))
        except InputError:
            raise
        except READ_ERRORS as error:
            raise InputError(
                f"{self.source}: {name} cannot be read: {error}. Save the file again."
            ) from error
        dtype = np.promote_types(values.dtype, np.float32)
        return values.astype(dtype, copy=not values.flags.owndata)

    def __str__(self) -> str:
        shown = [f"{k} {list(x.shape)}" if x else k for k, x in list(self.entries.items())[:40]]
        return f"{self.source}, which holds {', '.join(shown) or 'nothing'}"


def is_numeric(dtype: np.dtype) -> bool:
    return dtype.kind in "iufc"


def _fold_case(name: str) -> str:
    return name.lower() if len(name) > 1 else name
