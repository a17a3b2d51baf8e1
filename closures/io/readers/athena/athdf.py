"""Athena++'s HDF5 format: one file holds all blocks of a dump."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import h5py
import numpy as np

from closures.errors import InputError
from closures.io.hdf5 import open_hdf5
from closures.io.readers.athena.mesh import (
    SLICED,
    STRETCHED,
    Dump,
    Header,
    Mesh,
    to_shortest_decimal,
)


def read_header(files: Sequence[Path]) -> Header:
    with _open_dump(files[0]) as file:
        attrs = file.attrs
        lower, upper, _ = attrs["RootGridX1"].tolist()
        cells = int(attrs["RootGridSize"][0]) << int(attrs["MaxLevel"])
        return Header(
            to_shortest_decimal(attrs["Time"]), int(attrs["NumCycles"]), (upper - lower) / cells
        )


def read_dump(files: Sequence[Path]) -> Dump:
    path = files[0]
    with _open_dump(path) as file:
        mesh = _read_mesh(path, file)
        datasets = file.attrs["DatasetNames"].astype(str).tolist()
        names = file.attrs["VariableNames"].astype(str).tolist()
        values = [variable for name in datasets for variable in file[name][()]]
    if values[0].dtype.kind != "f":
        raise InputError(f"{path} holds values scaled to integers. Dump with data_format = f32.")
    variables = dict(zip(names, values, strict=True))
    return Dump(path, mesh, variables, is_full_state=datasets[0] in ("prim", "cons"))


@contextmanager
def _open_dump(path: Path) -> Iterator[h5py.File]:
    with open_hdf5(path) as file:
        try:
            yield file
        except (KeyError, OSError) as error:
            raise InputError(
                f"{path} is not a complete Athena++ dump: {error.args[-1]}. "
                "Move it away if it is truncated, and dump with mesh_data = true."
            ) from error


def _read_mesh(path: Path, file: h5py.File) -> Mesh:
    attrs = file.attrs
    coordinates = np.asarray(attrs["Coordinates"]).astype(str).item()
    if coordinates != "cartesian":
        raise InputError(f"{path} has {coordinates} coordinates. Only Cartesian runs are read.")
    lower, upper, stretch = np.array(
        [[to_shortest_decimal(value) for value in attrs[f"RootGridX{axis}"]] for axis in "123"]
    ).T
    root_size = attrs["RootGridSize"].astype(int)
    stored_size = attrs["MeshBlockSize"].astype(int)
    active = root_size > 1
    if (stretch[active] != 1).any():
        raise InputError(f"{path} {STRETCHED}")
    if (stored_size[active] == 1).any():
        raise InputError(f"{path} {SLICED}")
    levels = file["Levels"][()].astype(int)
    locations = file["LogicalLocations"][()].astype(int)
    # No attribute flags ghost zones, but they make the first block reach outside the box.
    width = (upper[0] - lower[0]) / (root_size[0] << levels[0])
    ghosts = round((lower[0] - float(file["x1f"][0, 0])) / width)
    block_size = stored_size - 2 * ghosts * active
    if ghosts < 0 or (block_size < 1).any():
        raise InputError(f"{path}: the first block is not at the box's corner. Restore the dump.")
    return Mesh(lower, upper, root_size, block_size, ghosts, levels, locations)
