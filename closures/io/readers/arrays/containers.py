"""List the numeric arrays of a file or an xarray Dataset. Nothing is ever unpickled."""

import struct
import zipfile
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from closures.errors import InputError
from closures.io.hdf5 import open_hdf5
from closures.io.options import ReadOptions
from closures.io.readers.arrays.hdf5_arrays import list_hdf5_arrays
from closures.io.readers.arrays.inventory import (
    READ_ERRORS,
    Array,
    Inventory,
    is_numeric,
    load_once,
)
from closures.io.readers.arrays.layouts import list_benchmark_arrays
from closures.io.readers.arrays.matlab import label_wsindy_cells, list_mat_arrays
from closures.io.readers.arrays.netcdf import mask_default_fill

_SUFFIXES = (".npz", ".mat", ".h5", ".hdf5", ".hdf", ".nc", ".nc4")


def is_array_file(path: Path) -> bool:
    return path.is_file() and (path.suffix.lower() in _SUFFIXES or h5py.is_hdf5(path))


def list_arrays(path: Path, options: ReadOptions) -> Inventory:
    suffix = path.suffix.lower()
    try:
        if h5py.is_hdf5(path):
            file = open_hdf5(path, keep_open=True)
            benchmark = list_benchmark_arrays(path, file, options)
            return benchmark or label_wsindy_cells(list_hdf5_arrays(path, file))
        if suffix == ".npz":
            return Inventory(str(path), _list_npz_arrays(path), (path,))
        if suffix == ".mat":
            return label_wsindy_cells(Inventory(str(path), list_mat_arrays(path), (path,)))
    except InputError:
        raise
    except (*READ_ERRORS, KeyError) as error:
        raise InputError(f"{path} cannot be read: {error}. Save it again.") from error
    raise InputError(
        f"{path} is neither HDF5 nor NetCDF-4. If it is half-written, write it again; if it "
        "is NetCDF-3, run nccopy -k nc4 on it."
    )


def list_dataset_arrays(dataset: Any) -> Inventory:
    def wrap_variable(variable: Any) -> Array:
        return Array(
            variable.shape,
            lambda index: mask_default_fill(variable[index].values),
            tuple(map(str, variable.dims)),
            variable.dtype.kind == "c",
        )

    entries = {
        str(name): wrap_variable(variable) if is_numeric(variable.dtype) else None
        for name, variable in dataset.variables.items()
    }
    source = dataset.encoding.get("source")
    files = (Path(source),) if source and Path(source).is_file() else ()
    return Inventory(source or "the Dataset", entries, files)


def _list_npz_arrays(path: Path) -> dict[str, Array | None]:
    arrays: dict[str, Array | None] = {}
    with zipfile.ZipFile(path) as archive:
        for member in archive.infolist():
            with archive.open(member) as stream:
                if np.lib.format.read_magic(stream) == (1, 0):
                    header = np.lib.format.read_array_header_1_0(stream)
                else:
                    header = np.lib.format.read_array_header_2_0(stream)
                array = _wrap_member(path, member, stream.tell(), *header)
            arrays[member.filename.removesuffix(".npy")] = array if is_numeric(header[2]) else None
    return arrays


def _wrap_member(
    path: Path, member: zipfile.ZipInfo, start: int, shape: Any, fortran: bool, dtype: np.dtype
) -> Array:
    """An uncompressed member is memory-mapped, so that it may exceed the memory."""

    def map_member() -> np.ndarray:
        with path.open("rb") as file:
            file.seek(member.header_offset)
            # A zip entry begins with 30 bytes, which end in the lengths of two further fields.
            offset = member.header_offset + 30 + sum(struct.unpack("<26xHH", file.read(30)))
        return np.memmap(path, dtype, "r", offset + start, shape, "F" if fortran else "C")

    get_array: Callable[[], np.ndarray] = cache(map_member)
    if member.compress_type != zipfile.ZIP_STORED or not shape or 0 in shape:
        get_array = load_once(path, member.filename, shape, partial(_load_member, path, member))
    return Array(shape, lambda index: get_array()[index], may_be_complex=dtype.kind == "c")


def _load_member(path: Path, member: zipfile.ZipInfo) -> np.ndarray:
    with np.load(path, allow_pickle=False) as archive:
        return archive[member.filename]
