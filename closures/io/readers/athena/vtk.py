"""Athena++'s legacy VTK files: a rectilinear grid with big-endian cell data."""

from math import prod
from pathlib import Path
from typing import BinaryIO

import numpy as np

from closures.errors import InputError
from closures.io.readers.athena.block_files import Block, Title, parse_title
from closures.io.readers.athena.mesh import SLICED

COMPONENTS = {"SCALARS": 1, "VECTORS": 3, "TENSORS": 9}


def read_title(path: Path) -> tuple[Title, float]:
    with path.open("rb") as file:
        title, centres = _read_geometry(file)
    if len(centres[0]) == 1:
        raise InputError(f"{path} {SLICED}")
    return title, float(np.ptp(centres[0])) / (len(centres[0]) - 1)


def read_block(path: Path) -> Block:
    variables = {}
    with path.open("rb") as file:
        title, centres = _read_geometry(file)
        shape = [len(points) for points in reversed(centres)]
        _expect_keyword(file, "CELL_DATA")
        while words := _read_words(file):
            kind, name, _ = words
            if kind not in COMPONENTS:
                raise ValueError(f"{kind} stands where a variable should")
            if kind == "SCALARS":
                _expect_keyword(file, "LOOKUP_TABLE")
            values = _read_floats(file, prod(shape) * COMPONENTS[kind]).reshape(*shape, -1)
            for component in range(COMPONENTS[kind]):
                label = name if kind == "SCALARS" else f"{name}{component + 1}"
                variables[label] = values[..., component]
    if not variables:
        raise ValueError("it ends before the first variable")
    return Block(title, centres, variables, has_ghosts=None)


def _read_geometry(file: BinaryIO) -> tuple[Title, list[np.ndarray]]:
    file.readline()
    title = parse_title(" ".join(_read_words(file)))
    for keyword in ("BINARY", "DATASET RECTILINEAR_GRID", "DIMENSIONS"):
        _expect_keyword(file, keyword)
    centres = []
    for axis in "XYZ":
        _, count, _ = _expect_keyword(file, f"{axis}_COORDINATES")
        faces = _read_floats(file, int(count)).astype(float)
        centres.append(faces if len(faces) == 1 else (faces[:-1] + faces[1:]) / 2)
    return title, centres


def _read_words(file: BinaryIO) -> list[str]:
    """Return the words of the next non-blank line, or none at the end of the file."""
    return next((line.decode("latin-1").split() for line in file if line.strip()), [])


def _expect_keyword(file: BinaryIO, keyword: str) -> list[str]:
    words = _read_words(file)
    if not " ".join(words).startswith(keyword):
        raise ValueError(f"{keyword} is missing")
    return words


def _read_floats(file: BinaryIO, count: int) -> np.ndarray:
    data = file.read(4 * count)
    if len(data) < 4 * count:
        raise ValueError("it ends in the middle of an array")
    return np.frombuffer(data, ">f4").astype(np.float32)
