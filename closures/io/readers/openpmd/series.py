"""Find the openPMD series under a path, and list the contents of each iteration."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple
from warnings import warn

from closures.errors import InputError
from closures.io.hdf5 import open_hdf5
from closures.io.readers.cadence import drop_truncated_dump, find_missing_dumps
from closures.io.readers.openpmd.api import get_attribute, make_unreadable_error, open_file

_HDF5, _ADIOS = (".h5", ".hdf5"), (".bp", ".bp4", ".bp5")
_HEADER_KEYS = ("openPMD", "software", "softwareVersion", "date", "iterationEncoding")


class Header(NamedTuple):
    """The root attributes in `_HEADER_KEYS`. A missing one is empty."""

    standard: str = ""
    software: str = ""
    version: str = ""
    date: str = ""
    encoding: str = ""


@dataclass(frozen=True)
class Dump:
    """One iteration, with its time in seconds and the names of its meshes and species."""

    path: Path
    software: str
    step: int
    time: float
    meshes: frozenset[str]
    species: frozenset[str]


@dataclass(frozen=True, eq=False)
class Series:
    """One file with all iterations, or files whose names differ only in the iteration number."""

    prefix: str
    files: list[Path]
    header: Header

    @property
    def directory(self) -> Path:
        return self.files[0].parent

    @property
    def directories(self) -> tuple[Path, Path]:
        """`directory`, and the same after following symbolic links."""
        return self.directory, self.files[0].resolve().parent

    @property
    def name(self) -> str:
        return f"{self.directory.name}/{self.prefix}".rstrip("/_-.")

    def matches(self, label: str) -> bool:
        return label in (self.name, *self.name.split("/"))

    @cached_property
    def dumps(self) -> dict[int, Dump]:
        dumps: dict[int, Dump] = {}
        for file in drop_truncated_dump(self.files, self._list_dumps):
            for dump in self._list_dumps(file):
                if earlier := dumps.get(dump.step):
                    warn(f"{file} repeats {earlier.path.name} and replaces it.", stacklevel=2)
                dumps[dump.step] = dump
        dumps = dict(sorted(dumps.items()))
        for earlier, dump in pairwise(dumps.values()):
            if not dump.time > earlier.time:
                raise InputError(
                    f"{dump.path} has iteration {dump.step} at {dump.time:g} s, no later than "
                    f"iteration {earlier.step}. Remove the dumps of the other run."
                )
        if missing := find_missing_dumps(dumps):
            warn(
                f"{self.directory} lacks {len(missing)} of its dumps, the first being iteration "
                f"{missing[0]}.",
                stacklevel=2,
            )
        return dumps

    @cached_property
    def meshes(self) -> dict[str, Dump]:
        """Each mesh, with the first dump that has it."""
        return {name: dump for dump in reversed(self.dumps.values()) for name in dump.meshes}

    @cached_property
    def species(self) -> dict[str, str]:
        """The group of each species. PIConGPU can append its trivial filter, `_all`."""
        suffix = "_all" if self.header.software == "PIConGPU" else ""
        groups = sorted({name for dump in self.dumps.values() for name in dump.species})
        return {name.removesuffix(suffix): name for name in groups}

    def _list_dumps(self, path: Path) -> list[Dump]:
        contents = _read_hdf5_contents if path.suffix.lower() in _HDF5 else _read_adios_contents
        return [
            Dump(path, self.header.software, step, time, frozenset(meshes), frozenset(species))
            for step, time, meshes, species in contents(path)
        ]


def can_read(path: Path) -> bool:
    return bool(find_series(path))


def find_series(path: Path) -> list[Series]:
    """Return the series of one file, or all those in a directory and two levels below it."""
    # The lexical parents of a path with ".." are not the directories that contain it.
    path = path.resolve() if ".." in path.parts else path.absolute()
    if path.suffix.lower() in (*_HDF5, *_ADIOS):
        key = _get_series_key(path)
        siblings = [file for file in path.parent.iterdir() if _get_series_key(file) == key]
        return [series for series in _group_files(siblings) if path in series.files]
    directory = path.parent if path.suffix == ".pmd" else path
    return list(_group_files(f for depth in range(3) for f in directory.glob("*/" * depth + "*.*")))


def _get_series_key(file: Path) -> tuple[Path, str, str]:
    return file.parent, re.sub(r"\d+$", "", file.stem), file.suffix


def _group_files(files: Iterable[Path]) -> Iterator[Series]:
    groups: dict[tuple[Path, str, str], list[tuple[int, Path]]] = defaultdict(list)
    for file in files:
        if file.suffix.lower() in (*_HDF5, *_ADIOS) and not file.name.startswith("."):
            key = _get_series_key(file)
            groups[key].append((int(file.stem[len(key[1]) :] or 0), file))
    for (_, prefix, _), numbered in sorted(groups.items()):
        members = [file for _, file in sorted(numbered)]
        header = _read_first_header(members)
        # The files of Smilei depart from the standard, and have their own reader.
        if not header.standard or header.software == "Smilei":
            continue
        if header.encoding in ("groupBased", "variableBased"):
            # Each file is a complete series, so run1.h5 and run2.h5 are different runs.
            yield from (Series(file.stem, [file], header) for file in members)
        else:
            yield Series(prefix, members, header)


def _read_first_header(files: list[Path]) -> Header:
    """Return the header of the first readable file."""
    for path in files:
        with suppress(InputError):
            if path.suffix.lower() in _ADIOS:
                with open_file(path) as series:
                    return Header(*(get_attribute(series, key, "") for key in _HEADER_KEYS))
            with open_hdf5(path) as file:
                return Header(*(_decode(file.attrs.get(key, "")) for key in _HEADER_KEYS))
    # Opening an unreadable ADIOS2 series then reports the cause, such as the missing extra.
    return Header(standard="unknown" if files[0].suffix.lower() in _ADIOS else "")


_Contents = list[tuple[int, float, Iterable[str], Iterable[str]]]


def _read_adios_contents(path: Path) -> _Contents:
    with open_file(path) as series:
        iterations = [(step, series.iterations[step].open()) for step in series.iterations]
        return [
            (step, it.time * it.time_unit_SI, list(it.meshes), list(it.particles))
            for step, it in iterations
        ]


def _read_hdf5_contents(path: Path) -> _Contents:
    """openpmd-api would parse every record, which takes over ten times as long."""
    with open_hdf5(path) as file:
        try:
            meshes, particles = (
                _decode(file.attrs.get(key, "none")) for key in ("meshesPath", "particlesPath")
            )
            return [
                (
                    int(step),
                    float(group.attrs["time"]) * float(group.attrs["timeUnitSI"]),
                    list(group.get(meshes, ())),
                    list(group.get(particles, ())),
                )
                for step, group in file["data"].items()
            ]
        except (KeyError, OSError, ValueError) as error:
            raise make_unreadable_error(path, error) from error


def _decode(attribute: object) -> str:
    return attribute.decode("utf-8", "replace") if isinstance(attribute, bytes) else str(attribute)
