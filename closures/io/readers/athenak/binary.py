"""AthenaK's native format: a text header with all input parameters, then one record per block."""

import re
from collections.abc import Sequence
from functools import lru_cache
from math import prod
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np

from closures.errors import InputError
from closures.io.readers.athena.athinput import parse_parameters
from closures.io.readers.athena.mesh import Header
from closures.io.readers.athenak.mesh import Blocks, Box, get_mesh
from closures.io.readers.raw_moments.file_access import read_array

MAGIC = b"Athena binary output version="
_PREAMBLE = re.compile(
    rb"Athena binary output version=1\.1\n.*\n *time=(?P<time>[-+.e\d]+)\n *cycle=(?P<cycle>\d+)\n"
    rb" *size of location=(?P<location>[48])\n *size of variable=(?P<variable>[48])\n.*\n"
    rb" *variables:(?P<names>.*)\n *header offset=(?P<length>\d+)\n"
)
_MESH_BLOCKS = re.compile(rb"<mesh(?:block|_refinement)?>[^<]*(?:(?<!\n)<[^<]*)*")


class Preamble(NamedTuple):
    """`parameters` is the text of the input. The records start at byte `offset`."""

    time: float
    cycle: int
    names: list[str]
    location_size: int
    variable_size: int
    parameters: bytes
    offset: int


def read_parameter_lines(path: Path) -> list[str]:
    with path.open("rb", buffering=0) as file:
        return _read_preamble(file).parameters.decode(errors="replace").splitlines()


def read_header(files: Sequence[Path]) -> Header:
    with files[0].open("rb", buffering=0) as file:
        preamble = _read_preamble(file)
    box, is_refined = _get_box(files[0], preamble)
    level = max(int(_read_records(path)[1]["level"].max()) for path in files) if is_refined else 0
    width = (box.upper[0] - box.lower[0]) / (box.root_size[0] << level)
    return Header(preamble.time, preamble.cycle, width)


def read_blocks(files: Sequence[Path]) -> Blocks:
    """Read one dump, which may have a file for each rank."""
    preambles, parts = zip(*map(_read_records, files), strict=True)
    for path, preamble, part in zip(files[1:], preambles[1:], parts[1:], strict=True):
        if preamble[:3] != preambles[0][:3] or part.dtype != parts[0].dtype:
            raise InputError(f"{path} does not belong to the dump {files[0]}. Move it away.")
    records = parts[0] if len(parts) == 1 else np.concatenate(parts)
    (box, _), values = _get_box(files[0], preambles[0]), records["values"]
    mesh = get_mesh(files[0], box, values.shape[:1:-1], records["level"], records["location"])
    return mesh, [(preambles[0].names, values)]


def _read_preamble(file: BinaryIO) -> Preamble:
    start = file.read(1 << 13)
    if not (found := _PREAMBLE.match(start)):
        raise InputError(
            f"{file.name} has no header of AthenaK's binary format 1.1. If it is truncated, "
            "move it away."
        )
    offset = found.end() + int(found["length"])
    if offset > len(start):
        start += read_array(file, len(start), (offset - len(start),), np.dtype("u1")).tobytes()
    return Preamble(
        float(found["time"]),
        int(found["cycle"]),
        found["names"].decode(errors="replace").split(),
        int(found["location"]),
        int(found["variable"]),
        start[found.end() : offset],
        offset,
    )


def _read_records(path: Path) -> tuple[Preamble, np.ndarray]:
    with path.open("rb", buffering=0) as file:
        preamble = _read_preamble(file)
        # Each record starts with its first and last cell index along x, y and z.
        bounds = read_array(file, preamble.offset, (3, 2), np.dtype("<i4")).tolist()
        shape = (len(preamble.names), *(last - first + 1 for first, last in reversed(bounds)))
        byte_count = file.seek(0, 2) - preamble.offset
        record_size = 40 + 6 * preamble.location_size + prod(shape) * preamble.variable_size
        if min(shape) < 1 or byte_count % record_size:
            raise InputError(f"{path} ends within a block. Restore it, or move it away.")
        record = _make_record_type(shape, preamble.location_size, preamble.variable_size)
        return preamble, read_array(file, preamble.offset, (byte_count // record_size,), record)


@lru_cache(maxsize=4)
def _make_record_type(shape: tuple[int, ...], location_size: int, variable_size: int) -> np.dtype:
    return np.dtype(
        [
            *[("bounds", "<i4", 6), ("location", "<i4", 3), ("level", "<i4")],
            *[("extent", f"<f{location_size}", 6), ("values", f"<f{variable_size}", shape)],
        ]
    )


def _get_box(path: Path, preamble: Preamble) -> tuple[Box, bool]:
    """Return the box, and whether it may be refined."""
    try:
        return _parse_box(b"".join(_MESH_BLOCKS.findall(preamble.parameters)))
    except (KeyError, ValueError) as error:
        raise InputError(f"The header of {path} has no valid mesh: {error}.") from None


@lru_cache(maxsize=4)
def _parse_box(text: bytes) -> tuple[Box, bool]:
    """The header changes from dump to dump, but the blocks in `text` do not."""
    values = parse_parameters(text.decode(errors="replace").splitlines())
    lower, upper = (
        tuple(float(values[f"mesh/x{i}{end}"]) for i in "123") for end in ("min", "max")
    )
    root_size = tuple(int(values[f"mesh/nx{axis}"]) for axis in "123")
    sizes = (min(int(values.get(f"meshblock/nx{i}", n)), n) for i, n in enumerate(root_size, 1))
    is_refined = values.get("mesh_refinement/refinement", "none") != "none"
    return Box(lower, upper, root_size, tuple(sizes)), is_refined
