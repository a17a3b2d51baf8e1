"""List the datasets of an HDF5, NetCDF-4 or MATLAB 7.3 file, through its links."""

from collections.abc import Iterator
from pathlib import Path

import h5py
import numpy as np

from closures.errors import InputError
from closures.io.hdf5 import open_hdf5, require_sources, resolve_linked_file
from closures.io.readers.arrays.inventory import Array, Index, Inventory, is_numeric
from closures.io.readers.arrays.matlab import list_hdf5_variable
from closures.io.readers.arrays.netcdf import make_decoder


def list_hdf5_arrays(path: Path, group: h5py.Group) -> Inventory:
    """Return the datasets below `group` of the file `path`, named relative to `group`."""
    entries: dict[str, Array | None] = {}
    files, seen = [path], set()
    for name, file, dataset in _walk_datasets(path, group, "", (group,)):
        # NetCDF stores a dimension without coordinates as a dataset of zeros.
        if dataset in seen or "not a netCDF variable" in str(dataset.attrs.get("NAME")):
            continue
        seen.add(dataset)
        files += [file, *require_sources(file, dataset)]
        if "MATLAB_class" in dataset.attrs:
            entries |= list_hdf5_variable(name, dataset)
        else:
            entries[name] = _wrap_dataset(dataset)
    return Inventory(str(path), entries, tuple(files))


def _walk_datasets(
    path: Path, group: h5py.Group, prefix: str, ancestors: tuple[h5py.Group, ...]
) -> Iterator[tuple[str, Path, h5py.Dataset]]:
    """Yield the name, the file and the object of each dataset. Soft links come last."""
    links = {name: group.get(name, getlink=True) for name in group if not name.startswith("#")}
    for name, link in sorted(links.items(), key=lambda x: isinstance(x[1], h5py.SoftLink)):
        file = path
        if isinstance(link, h5py.ExternalLink):
            file = resolve_linked_file(path, prefix + name, link.filename)
            item = open_hdf5(file, keep_open=True).get(link.path)
        else:
            item = group.get(name)
        if item is None:
            raise InputError(
                f"{path} links {prefix}{name} to {getattr(link, 'path', name)}, which is missing "
                f"from {file}. Restore it, or remove the link."
            )
        if isinstance(item, h5py.Dataset):
            yield prefix + name, file, item
        elif isinstance(item, h5py.Group) and item not in ancestors:
            yield from _walk_datasets(file, item, f"{prefix}{name}/", (*ancestors, item))


def _wrap_dataset(dataset: h5py.Dataset) -> Array | None:
    if dataset.shape is None or not is_numeric(dataset.dtype):
        return None
    is_netcdf = "_NCProperties" in dataset.file.attrs or "DIMENSION_LIST" in dataset.attrs
    decode = make_decoder(dataset.attrs, dataset.dtype, is_netcdf)

    def read(index: Index) -> np.ndarray:
        values = np.asarray(dataset[index])
        if values.size and not values.flat[0] and not values.any():
            return (
                np.full(values.shape, np.nan) if _is_unwritten(dataset, index) else decode(values)
            )
        return decode(values)

    if dataset.is_scale and dataset.ndim == 1:
        names = [dataset.name]
    else:
        names = [axis[0].name if len(axis) else axis.label for axis in dataset.dims]
    dimensions = tuple(name.rpartition("/")[2] or None for name in names)
    return Array(dataset.shape, read, dimensions, dataset.dtype.kind == "c")


def _is_unwritten(dataset: h5py.Dataset, index: Index) -> bool:
    """Return whether the zeros at `index` are only HDF5's default for absent storage."""
    if dataset.id.get_create_plist().fill_value_defined() == h5py.h5d.FILL_VALUE_USER_DEFINED:
        return False
    start = [part if isinstance(part, int) else part.start or 0 for part in index]
    if dataset.is_virtual:
        return not any(_is_mapped(dataset, source, start) for source in dataset.virtual_sources())
    # Creating a dataset and writing none of it is a common way to state zeros.
    if dataset.chunks is None or not dataset.id.get_storage_size():
        return False
    chunk = tuple(x - x % size for x, size in zip(start, dataset.chunks, strict=True))
    return dataset.id.get_chunk_info_by_coord(chunk).byte_offset is None


def _is_mapped(dataset: h5py.Dataset, source: h5py._hl.vds.VDSmap, point: list[int]) -> bool:
    """Return whether `source` of the virtual `dataset` covers `point` and exists."""
    lower, upper = source.vspace.get_select_bounds()
    if not all(a <= x <= b for a, x, b in zip(lower, point, upper, strict=True)):
        return False
    if source.file_name == ".":
        return source.dset_name in dataset.file
    file = resolve_linked_file(Path(dataset.file.filename), dataset.name, source.file_name)
    return source.dset_name in open_hdf5(file)
