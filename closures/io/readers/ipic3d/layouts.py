"""Read the arrays of a run from each of the file layouts of the iPIC3D family.

An array is named in lower case as in ECsim: bx, bx_ext, btx, ex, rho_0, jx_0, pxy_0, efx_0.
"""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from functools import lru_cache
from io import BytesIO
from pathlib import Path
from typing import Any
from warnings import warn
from zipfile import BadZipFile, ZipFile
from zlib import error as ZlibError

import numpy as np

from closures.errors import InputError
from closures.io.readers.cadence import drop_truncated_dump
from closures.io.readers.raw_moments.file_access import DatasetFile, read_array

VTK_FILE = re.compile(
    r"(?P<run>.+)_(?P<stem>[BEJ]|rho|P[XYZ]{2})(?P<kind>[ei]?)(?P<index>\d*)_(?P<cycle>\d{1,15})\.vtk"
)
_VTK_HEADER = re.compile(
    rb"BINARY\s+DATASET STRUCTURED_POINTS\s+DIMENSIONS (\d+) (\d+) (\d+)\s.*?"
    rb"(?:VECTORS \S+ float|LOOKUP_TABLE \S+) *\n",
    re.S,
)


class Layout(ABC):
    """The dumps of one run.

    Attributes:
        cycles: The cycles at which each array is dumped.
        shape: The samples along x, y and z.
        is_cell_centred: Whether the samples are at the cell centres, and not at the nodes.
        has_total_field: Whether bx, by and bz include the external field.
        density_factor: The dumped rho divided by the code's.
    """

    cycles: dict[str, frozenset[int]]
    shape: tuple[int, ...]
    is_cell_centred = False
    has_total_field = False
    density_factor = 1.0

    @abstractmethod
    def read(self, name: str, cycle: int) -> np.ndarray:
        """Return an array with axes x, y, z. An axis of one cell may have only one sample."""

    @abstractmethod
    def list_files(self, names: Iterable[str]) -> list[Path]:
        """Return the files that hold the arrays `names`."""


class _FilesPerCycle(Layout):
    """Each file holds arrays of one cycle. A series of files holds the same ones in each cycle."""

    is_x_fastest = True

    def __init__(self, series: Iterable[dict[int, Path]], cells: Sequence[int]) -> None:
        self._cells = tuple(cells)
        self._file_shape: tuple[int, ...] = ()
        self._open_cached = lru_cache(maxsize=1)(self.open_file)
        self._sources: dict[str, tuple[dict[int, Path], Any]] = {}
        self.cycles = {}
        for files in series:
            self._add_series(files)
        self._open_cached.cache_clear()

    def _add_series(self, files: dict[int, Path]) -> None:
        listed: dict[int, dict[str, Any]] = {}

        def list_cycle(cycle: int) -> None:
            listed[cycle] = self.list_arrays(self._open_cached(files[cycle]))
            if not listed[cycle]:
                raise InputError(f"{files[cycle]} holds no fields. Move it away.")

        list_cycle(min(files))
        cycles = drop_truncated_dump(sorted(files), list_cycle)
        list_cycle(cycles[-1])
        # Listing every file would double the time of reading small ones.
        if listed[cycles[0]].keys() != listed[cycles[-1]].keys():
            for cycle in cycles:
                list_cycle(cycle)
        for name, key in {k: x for arrays in listed.values() for k, x in arrays.items()}.items():
            self.cycles[name] = frozenset(c for c in cycles if name in listed.get(c, (name,)))
            self._sources[name] = files, key
        if not self._file_shape:
            arrays = listed[cycles[0]]
            key = arrays.get("ex") or arrays.get("bx") or next(iter(arrays.values()))
            self._file_shape = self.get_shape(self._open_cached(files[cycles[0]]), key)
            ordered = self._file_shape[:: -1 if self.is_x_fastest else 1]
            self.shape = (*ordered, 1, 1, 1)[: max(3, len(ordered))]

    def read(self, name: str, cycle: int) -> np.ndarray:
        files, key = self._sources[name]
        values = self.read_file(self._open_cached(files[cycle]), key)
        return (values.T if self.is_x_fastest else values)[(...,) + (None,) * (3 - values.ndim)]

    def list_files(self, names: Iterable[str]) -> list[Path]:
        files = (self._sources[name][0][cycle] for name in names for cycle in self.cycles[name])
        return sorted(dict.fromkeys(files))

    def open_file(self, path: Path) -> Any:
        return DatasetFile(path)

    def get_shape(self, file: Any, key: Any) -> tuple[int, ...]:
        return file.open_dataset(key).shape

    def read_file(self, file: Any, key: Any) -> np.ndarray:
        is_planar = self.is_x_fastest and self._cells[2] == 1 and len(self._file_shape) == 3
        return file.read(key, self._file_shape, 1 if is_planar else None)

    @abstractmethod
    def list_arrays(self, file: Any) -> dict[str, Any]:
        """Return the key that `read_file` takes for each array of an open file."""


class H5hutLayout(_FilesPerCycle):
    """NAME-Fields_CYCLE.h5 of ECsim and of WriteMethod = h5hut."""

    def list_arrays(self, file: DatasetFile) -> dict[str, str]:
        return {name.lower(): f"Step#0/Block/{name}/0" for name in file.list_group("Step#0/Block")}


class NumPyLayout(_FilesPerCycle):
    """NAME-Fields_CYCLE.npz, with the arrays of `H5hutLayout`."""

    def open_file(self, path: Path) -> ZipFile:
        try:
            return ZipFile(path)
        except BadZipFile as error:
            raise InputError(f"{path} is not a complete .npz file. Move it away.") from error

    def list_arrays(self, file: ZipFile) -> dict[str, str]:
        return {name.lower().removesuffix(".npy"): name for name in file.namelist()}

    def get_shape(self, file: ZipFile, key: str) -> tuple[int, ...]:
        return self.read_file(file, key).shape

    def read_file(self, file: ZipFile, key: str) -> np.ndarray:
        try:
            data = file.read(key)
            offset = 10 + int.from_bytes(data[8:10], "little")
            shape, is_fortran, dtype = _parse_npy_header(data[:offset])
            if dtype.kind not in "fiu" or self._file_shape not in ((), shape):
                raise ValueError(f"it is of type {dtype} and shape {shape}")
            return np.ndarray(shape, dtype, data, offset, order="F" if is_fortran else "C")
        except (KeyError, TypeError, ValueError, EOFError, BadZipFile, ZlibError) as error:
            raise InputError(
                f"Cannot read {key} in {file.filename}: {error}. Restore it, or move it away."
            ) from None


@lru_cache(maxsize=8)
def _parse_npy_header(header: bytes) -> tuple[tuple[int, ...], bool, np.dtype]:
    """Parsing takes longer than reading a small array, and all arrays have the same header."""
    stream = BytesIO(header)
    np.lib.format.read_magic(stream)
    return np.lib.format.read_array_header_1_0(stream)


class ParallelLayout(_FilesPerCycle):
    """WriteMethod = phdf5: NAME_CYCLE.h5, or the directories Fields_CYCLE and Moments_CYCLE."""

    is_x_fastest = False

    def __init__(self, series: list[dict[int, Path]], cells: Sequence[int], is_split: bool) -> None:
        super().__init__(series, cells)
        self.is_cell_centred = self.shape == tuple(cells)
        if not is_split and not self.is_cell_centred:  # Only iPIC3D-GPU writes these.
            self.has_total_field, self.density_factor = True, 4 * np.pi

    def list_arrays(self, file: DatasetFile) -> dict[str, str]:
        arrays = {name.lower(): f"Fields/{name}" for name in file.list_group("Fields")}
        return arrays | _list_moments(file, "Moments")


class VtkLayout(_FilesPerCycle):
    """WriteMethod = pvtk or nbcvtk: NAME_QUANTITY_CYCLE.vtk, big-endian."""

    has_total_field, density_factor = True, 4 * np.pi

    def open_file(self, path: Path) -> tuple[re.Match[str] | None, np.ndarray]:
        with path.open("rb") as file:
            if not (header := _VTK_HEADER.search(file.read(1024))):
                raise InputError(f"{path} is not a binary VTK file of iPIC3D. Move it away.")
            shape = tuple(map(int, header.groups()[::-1]))
            if self._file_shape not in ((), shape):
                raise InputError(f"{path} has another grid than the other dumps. Move it away.")
            components = 3 if b"VECTORS" in header[0] else 1
            values = read_array(file, header.end(), (*shape, components), np.dtype(">f4"))
        return VTK_FILE.fullmatch(path.name), values.astype(np.float32)

    def list_arrays(self, file: tuple[re.Match[str], np.ndarray]) -> dict[str, int]:
        parts, values = file
        suffix = parts["kind"] and f"_{parts['index'] or 'ei'.index(parts['kind'])}"
        axes = "xyz" if values.shape[-1] == 3 else [""]
        return {f"{parts['stem'].lower()}{axis}{suffix}": i for i, axis in enumerate(axes)}

    def get_shape(self, file: tuple[Any, np.ndarray], key: int) -> tuple[int, ...]:
        return file[1].shape[:3]

    def read_file(self, file: tuple[Any, np.ndarray], key: int) -> np.ndarray:
        return file[1][..., key]


class ProcessLayout(Layout):
    """WriteMethod = shdf5: procRANK.hdf holds all cycles of one process, with its last nodes."""

    def __init__(self, paths: Sequence[Path], cells: Sequence[int]) -> None:
        self._paths, self._cells = paths, np.array(cells)
        # Runs can have more processes than a process may have open files.
        self._open_cached = lru_cache(maxsize=128)(DatasetFile)
        first = self._open_cached(paths[0])
        self._keys = {name.lower(): f"fields/{name}" for name in first.list_group("fields")}
        self._keys |= _list_moments(first, "moments")
        self.shape, self._blocks = tuple(self._cells + 1), []
        self.cycles = {name: _list_cycles(first, key) for name, key in self._keys.items()}
        nodal = [name for name in ("ex", "bx", "rho_0") if self.cycles.get(name)]
        if not nodal:
            self.cycles = {}
            return
        key, complete = self._keys[nodal[0]], self.cycles[nodal[0]]
        coordinates, shapes, first_cycle = [], [], min(complete)
        for path in paths:
            file = self._open_cached(path)
            coordinates.append(file.read("topology/cartesian_coord", (3,)))
            shapes.append(file.open_dataset(f"{key}/cycle_{first_cycle}").shape)
            complete &= _list_cycles(file, key)
        partial = self.cycles[nodal[0]] - complete
        if partial:
            warn(f"Cycle {min(partial)} is left out: not every process wrote it.", stacklevel=2)
        self.cycles = {name: cycles - partial for name, cycles in self.cycles.items()}
        self._blocks = self._locate_blocks(np.array(coordinates), np.array(shapes) - 1)

    def _locate_blocks(self, coordinates: np.ndarray, sizes: np.ndarray) -> list[tuple[slice, ...]]:
        """Return the nodes of each process, from its index and its cells along each axis."""
        starts = np.zeros_like(sizes)
        for axis in range(3):
            _, first, index = np.unique(coordinates[:, axis], True, True)
            widths = sizes[first, axis]
            starts[:, axis] = (np.cumsum(widths) - widths)[index]
        if (
            tuple((starts + sizes).max(axis=0)) != tuple(self._cells)
            or sizes.prod(axis=1).sum() != self._cells.prod()
            or len(np.unique(starts, axis=0)) < len(starts)
        ):
            raise InputError(
                f"The {len(sizes)} proc*.hdf files in {self._paths[0].parent} do not fill the grid "
                f"of {' x '.join(map(str, self._cells))} cells. Keep exactly those of one run."
            )
        return [
            tuple(map(slice, start, start + size + 1))
            for start, size in zip(starts, sizes, strict=True)
        ]

    def read(self, name: str, cycle: int) -> np.ndarray:
        key, kept = f"{self._keys[name]}/cycle_{cycle}", np.where(self._cells > 1, self.shape, 1)
        result = None
        for path, block in zip(self._paths, self._blocks, strict=True):
            values = self._open_cached(path).read(key, tuple(x.stop - x.start for x in block))
            if len(self._paths) == 1:
                return values
            result = np.empty(kept, values.dtype) if result is None else result
            result[block] = values[: kept[0], : kept[1], : kept[2]]
        assert result is not None
        return result

    def list_files(self, names: Iterable[str]) -> list[Path]:
        return list(self._paths)


def _list_moments(file: DatasetFile, group: str) -> dict[str, str]:
    return {
        f"{name.lower()}_{species.removeprefix('species_')}": f"{group}/{species}/{name}"
        for species in file.list_group(group)
        if species.startswith("species_")
        for name in file.list_group(f"{group}/{species}")
    }


def _list_cycles(file: DatasetFile, group: str) -> frozenset[int]:
    numbers = (name.removeprefix("cycle_") for name in file.list_group(group))
    return frozenset(map(int, filter(str.isdecimal, numbers)))
