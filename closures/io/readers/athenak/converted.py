"""The .athdf files that AthenaK's vis/python/bin_convert.py makes of its dumps.

They have no ghost zones or stretching, so this needs half the attributes that Athena++'s do.
"""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from closures.errors import InputError
from closures.io.readers.athena.mesh import Header
from closures.io.readers.athenak.mesh import Blocks, Box, get_mesh
from closures.io.readers.raw_moments.file_access import DatasetFile


def read_parameter_lines(path: Path) -> list[str]:
    header = np.ravel(DatasetFile(path).require_attribute("/", "Header")).tolist()
    return [line.decode(errors="replace") if isinstance(line, bytes) else line for line in header]


def read_header(files: Sequence[Path]) -> Header:
    file = DatasetFile(files[0], is_kept_open=False)
    time, cycle, level, extent, size = (
        file.require_attribute("/", key)
        for key in ("Time", "NumCycles", "MaxLevel", "RootGridX1", "RootGridSize")
    )
    return Header(float(time), int(cycle), (extent[1] - extent[0]) / (int(size[0]) << int(level)))


def read_blocks(files: Sequence[Path]) -> Blocks:
    file = DatasetFile(files[0], is_kept_open=False)
    *extents, root_size, labels = (
        file.require_attribute("/", key).tolist()
        for key in ("RootGridX1", "RootGridX2", "RootGridX3", "RootGridSize", "VariableNames")
    )
    names = [label.decode(errors="replace") for label in labels]
    groups = {"uov": [x for x in names if "bcc" not in x], "B": [x for x in names if "bcc" in x]}
    arrays = [(part, file.read(key).swapaxes(0, 1)) for key, part in groups.items() if part]
    block_count, _, *size = arrays[0][1].shape
    if any(values.shape != (block_count, len(part), *size) for part, values in arrays):
        raise InputError(f"{files[0]} does not hold the variables that it names. Convert it again.")
    lower, upper, _ = zip(*extents, strict=True)
    box = Box(lower, upper, tuple(root_size), tuple(size[::-1]))
    levels = file.read("Levels", (block_count,))
    locations = file.read("LogicalLocations", (block_count, 3))
    return get_mesh(files[0], box, box.block_size, levels, locations), arrays
