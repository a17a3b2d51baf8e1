"""The .gkyl container, version 1, and the names of a run's files: RUN-SERIES_FRAME.gkyl."""

import re
import struct
from collections.abc import Mapping
from math import prod
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import msgpack
import numpy as np

from closures.errors import InputError
from closures.io.readers.raw_moments.file_access import read_array

_FILE_NAME = re.compile(
    r"(?P<run>.+?)-(?P<series>[^-]+(?:-alpha|-app_accel)?)_(?P<frame>\d{1,15})\.gkyl", re.I
)
_SINGLE_RANGE, _MULTIPLE_RANGES, _MULTIPLE_BLOCKS = 1, 3, 5
_REAL_TYPES: dict[int, np.dtype] = {1: np.dtype("<f4"), 2: np.dtype("<f8")}

Series = dict[int, Path]
"""The file of each frame."""


class Layout(NamedTuple):
    cells: tuple[int, ...]
    lower: tuple[float, ...]
    upper: tuple[float, ...]
    component_count: int


class Header(NamedTuple):
    """The values start at byte `offset`. `range_count` is None if they form one array."""

    layout: Layout
    metadata: Mapping[str, Any]
    dtype: np.dtype
    offset: int
    range_count: int | None


def can_read(path: Path) -> bool:
    return any(map(_is_frame, path.iterdir())) if path.is_dir() else _is_frame(path)


def _is_frame(path: Path) -> bool:
    return path.suffix.lower() == ".gkyl" and not path.name.startswith(".")


def find_runs(directory: Path) -> dict[str, dict[str, Series]]:
    """Return the series of each run by name. A file with another name is a run of its own."""
    runs: dict[str, dict[str, Series]] = {}
    others = {}
    for path in sorted(filter(_is_frame, directory.iterdir())):
        if parts := _FILE_NAME.fullmatch(path.name):
            series = runs.setdefault(parts["run"], {}).setdefault(parts["series"], {})
            series[int(parts["frame"])] = path
        else:
            others[path.stem] = {"fluid": {0: path}}
    # Histories such as RUN-field-energy.gkyl are no frames.
    prefixes = tuple(f"{name}{separator}" for name in runs for separator in "-_")
    return runs | {name: run for name, run in others.items() if not name.startswith(prefixes)}


def read_header(path: Path) -> Header:
    with path.open("rb", buffering=0) as file:
        return _read_header(file)


def read_frame(path: Path) -> tuple[Header, np.ndarray]:
    """Return the header and the values, of shape [*cells, components]."""
    with path.open("rb", buffering=0) as file:
        header = _read_header(file)
        cells, _, _, component_count = header.layout
        shape = (*cells, component_count)
        if header.range_count is None:
            return header, read_array(file, header.offset, shape, header.dtype)
        ranges, offset, ndim = [], header.offset, len(cells)
        for _ in range(header.range_count):
            numbers = read_array(file, offset, (2 * ndim + 1,), np.dtype("<i8")).tolist()
            # The corners count from 1, and the upper one is included.
            bounds = list(zip(numbers[:ndim], numbers[ndim:-1], strict=True))
            if not all(0 < a <= b <= size for (a, b), size in zip(bounds, cells, strict=True)):
                raise InputError(
                    f"{path} is incomplete: a range is outside the grid. Move it away."
                )
            offset += 8 * len(numbers)
            sizes = (*(b - a + 1 for a, b in bounds), component_count)
            part = read_array(file, offset, sizes, header.dtype)
            ranges.append((tuple(slice(a - 1, b) for a, b in bounds), part))
            offset += part.nbytes
    starts = {tuple(x.start for x in index) for index, _ in ranges}
    if sum(part.size for _, part in ranges) != prod(shape) or len(starts) < len(ranges):
        raise InputError(f"{path} is incomplete: its ranges do not fill the grid. Move it away.")
    if len(ranges) == 1:
        return header, ranges[0][1]
    values = np.empty(shape, header.dtype)
    for index, part in ranges:
        values[index] = part
    return header, values


def _read_header(file: BinaryIO) -> Header:
    data = file.read(1024)
    try:
        magic, version, kind, length = struct.unpack_from("<5s3Q", data)
        if (magic, version) != (b"gkyl0", 1):
            raise ValueError("it does not start with gkyl0 and version 1")
        if kind not in (_SINGLE_RANGE, _MULTIPLE_RANGES):
            raise ValueError(
                "multi-block runs are not read" if kind == _MULTIPLE_BLOCKS else "it holds no grid"
            )
        if length > 512:
            data += file.read(min(length, 1 << 24))
        metadata = msgpack.unpackb(data[29 : 29 + length]) if length else {}
        real_type, ndim = struct.unpack_from("<2Q", data, 29 + length)
        if not 1 <= ndim <= 3 or real_type not in _REAL_TYPES or not isinstance(metadata, dict):
            raise ValueError("it holds no real values on a grid of 1 to 3 dimensions")
        grid_format = f"<{ndim}Q{2 * ndim}d{2 + (kind == _MULTIPLE_RANGES)}Q"
        numbers = struct.unpack_from(grid_format, data, 45 + length)
    except (struct.error, ValueError, OverflowError, msgpack.UnpackException) as error:
        cause = error if type(error) is ValueError else "its header is incomplete"
        raise InputError(f"{file.name} is not a Gkeyll frame: {cause}. Move it away.") from None
    cells, lower, upper = (numbers[start : start + ndim] for start in range(0, 3 * ndim, ndim))
    dtype = _REAL_TYPES[real_type]
    return Header(
        Layout(cells, lower, upper, numbers[3 * ndim] // dtype.itemsize),
        metadata,
        dtype,
        45 + length + 8 * len(numbers),
        numbers[-1] if kind == _MULTIPLE_RANGES else None,
    )
