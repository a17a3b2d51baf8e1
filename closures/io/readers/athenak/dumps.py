"""Find the output streams of an AthenaK run, and read their dumps."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import groupby
from pathlib import Path
from types import ModuleType

import numpy as np

from closures.errors import InputError
from closures.io.readers.athena.athinput import InputFiles, parse_parameters
from closures.io.readers.athena.mesh import Dump, Header
from closures.io.readers.athena.streams import Stream, find_streams
from closures.io.readers.athenak import binary, converted
from closures.io.readers.raw_moments.file_access import DatasetFile

SUFFIXES = (".bin", ".athdf", ".cbin")
VECTORS = {"v": ["velx", "vely", "velz"], "B": ["bcc1", "bcc2", "bcc3"]}
_RANK_DIRECTORY = re.compile(r"rank_\d{8}")
# The names that Athena++ gives the same variables.
_ATHENA_NAMES = {
    **{f"vel{axis}": f"vel{index}" for index, axis in enumerate("xyz", 1)},
    **{f"bcc{index}": f"Bcc{index}" for index in "123"},
    "ener": "Etot",
}


def can_read(path: Path) -> bool:
    if not path.is_dir():
        return _is_dump(path)
    return any(
        _is_dump(stream.first_files[0])
        for directory in _list_directories(path)
        for stream in find_streams(directory, SUFFIXES)
    )


def _is_dump(path: Path) -> bool:
    suffix = path.suffix.lower()
    with suppress(InputError, OSError):
        if suffix == ".athdf":
            return DatasetFile(path).get_attribute("/", "Header") is not None
        if suffix in SUFFIXES:
            with path.open("rb") as file:
                return file.read(len(binary.MAGIC)) == binary.MAGIC
    return False


def _list_directories(path: Path) -> list[Path]:
    """AthenaK writes to bin/, or with single_file_per_rank to bin/rank_NNNNNNNN/."""
    directory = path if path.is_dir() else path.parent
    if _RANK_DIRECTORY.fullmatch(directory.resolve().name):
        directory = directory.parent if directory.name else directory.resolve().parent
    directories = [directory]
    if path.is_dir() and (directory / "bin").is_dir():
        directories.append(directory / "bin")
    ranks = (rank for parent in directories for rank in sorted(parent.glob("rank_*/")))
    return [*directories, *(rank for rank in ranks if _RANK_DIRECTORY.fullmatch(rank.name))]


def list_streams(path: Path) -> list[Stream]:
    """Return the streams of the run at `path`. A dump lists the files of all ranks."""
    streams: dict[tuple[str, Path], Stream] = {}
    for directory in _list_directories(path):
        parent = directory.parent if _RANK_DIRECTORY.fullmatch(directory.name) else directory
        for stream in find_streams(directory, SUFFIXES):
            merged = streams.setdefault((stream.name, parent), replace(stream, dumps={}))
            for number, files in stream.dumps.items():
                merged.dumps.setdefault(number, []).extend(files)
    return [stream for stream in streams.values() if _is_dump(stream.first_files[0])]


def read_inputs(path: Path) -> InputFiles:
    """Return the input parameters, all of which each dump records."""
    return InputFiles({path: parse_parameters(_get_format(path).read_parameter_lines(path))})


def read_header(files: Sequence[Path]) -> Header:
    return _get_format(files[0]).read_header(_split_streams(files)[0])


def read_dump(files: Sequence[Path]) -> Dump:
    """Read the `files` of one time, which may come from a fluid's stream and from its field's.

    The variables have the names of Athena++. `VECTORS` are also there as [block, 3, z, y, x].
    """
    first, *others = _split_streams(files)
    mesh, arrays = _get_format(files[0]).read_blocks(first)
    for part in others:
        other_mesh, more_arrays = _get_format(files[0]).read_blocks(part)
        if other_mesh is not mesh or read_header(part) != read_header(first):
            raise InputError(
                f"{part[0]} and {first[0].name} differ in time or mesh. Move one stream away."
            )
        arrays += more_arrays
    variables: dict[str, np.ndarray] = {}
    for names, values in arrays:
        variables |= {_ATHENA_NAMES.get(x, x): values[:, index] for index, x in enumerate(names)}
        for vector, components in VECTORS.items():
            start = names.index(components[0]) if components[0] in names else 0
            if names[start : start + 3] == components:
                variables[vector] = values[:, start : start + 3]
    return Dump(files[0], mesh, variables, is_full_state=False)


def _get_format(path: Path) -> ModuleType:
    return converted if path.suffix.lower() == ".athdf" else binary


def _split_streams(files: Sequence[Path]) -> list[list[Path]]:
    return [list(group) for _, group in groupby(files, key=lambda file: file.name)]
