"""Find the reports under MS/ and read their files."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from closures.errors import InputError
from closures.io.hdf5 import open_identifier

RAW = "RAW"
_GRID_GROUPS = ("FLD", "DENSITY", "UDIST")
# Phase spaces, tracks, and the densities of a neutral gas.
_UNREAD_GROUPS = ("PHA", "TRACKS", "ION")
_GROUPS = (*_GRID_GROUPS, "CELL_AVG", RAW, *_UNREAD_GROUPS)


@dataclass(frozen=True, eq=False)
class Header:
    """The attributes of one file. Arrays are ordered x, y, z, unlike the datasets.

    `cells`, `low` and `high` describe the simulation's grid at its start, and `shape` the dataset.
    `offset` is the position of the samples in cells, and `time_offset` their time in steps.
    """

    dataset: str
    shape: np.ndarray
    dtype: np.dtype
    cells: np.ndarray
    low: np.ndarray
    high: np.ndarray
    periodic: np.ndarray
    offset: np.ndarray | None
    time_offset: float
    dt: float
    moving: np.ndarray
    deck_name: str
    deck_checksum: int

    @property
    def block(self) -> np.ndarray:
        """Simulation cells per sample: above 1 in a spatial average."""
        return self.cells // self.shape

    @property
    def cell_size(self) -> np.ndarray:
        return (self.high - self.low) / self.cells

    def has_same_box(self, other: "Header") -> bool:
        """Return whether the cells agree. A restart records the position of a moving window."""
        return np.array_equal(self.cells, other.cells) and bool(
            np.allclose(self.cell_size, other.cell_size, rtol=1e-5, atol=0)
            and (self.moving | (abs(self.low - other.low) < 0.01 * self.cell_size)).all()
        )


@dataclass(frozen=True, eq=False)
class Report:
    """One directory of dumps, such as MS/UDIST/electrons/T11-savg. `files` is keyed by number."""

    group: str
    species: str | None
    name: str
    averaged: bool
    time_averaged: bool
    files: dict[int, Path]

    @property
    def key(self) -> str:
        return f"{self.group}/{self.name}"

    @property
    def first_file(self) -> Path:
        return self.files[min(self.files)]

    @cached_property
    def header(self) -> Header:
        return self.read_header(min(self.files))

    def read_header(self, number: int) -> Header:
        with _open_low_level(self.files[number]) as file:
            simulation = h5py.h5g.open(file, b"SIMULATION")
            name = "q" if self.group == RAW else _decode(_read_attribute(file, b"NAME"))
            dataset, cells = h5py.h5d.open(file, name.encode()), _read_attribute(simulation, b"NX")
            has_offset = h5py.h5a.exists(file, b"OFFSET_X")
            return Header(
                dataset=name,
                shape=cells if self.group == RAW else np.array(dataset.shape[::-1]),
                dtype=dataset.dtype.newbyteorder("="),
                cells=cells,
                low=_read_attribute(simulation, b"XMIN"),
                high=_read_attribute(simulation, b"XMAX"),
                periodic=_read_attribute(simulation, b"PERIODIC").astype(bool),
                offset=_read_attribute(file, b"OFFSET_X") if has_offset else None,
                time_offset=float(_read_attribute(file, b"OFFSET_T", [0.0])[0]),
                dt=float(_read_attribute(simulation, b"DT")[0]),
                moving=_read_attribute(simulation, b"MOVE C", 0 * cells).astype(bool),
                deck_name=Path(
                    _decode(_read_attribute(simulation, b"INPUT_FILE", "os-stdin"))
                ).name,
                deck_checksum=int(_read_attribute(simulation, b"INPUT_FILE_CRC32", [0])[0]),
            )

    def require_same_box(self, number: int, other: "Report") -> None:
        """Raise if dump `number` is of another simulation grid than the first dump of `other`."""
        header = self.header if number == min(self.files) else self.read_header(number)
        if not header.has_same_box(other.header):
            raise InputError(
                f"{self.files[number]} and {other.first_file} come from different grids. "
                "Keep one run per directory."
            )

    def read_time_and_step(self, number: int) -> tuple[float, int]:
        with _open_low_level(self.files[number]) as file:
            time, step = np.empty(1), np.empty(1, np.int64)
            h5py.h5a.open(file, b"TIME").read(time)
            h5py.h5a.open(file, b"ITER").read(step)
            if not {*h5py.h5g.open(file, b"/")} - {b"AXIS", b"SIMULATION"}:
                raise KeyError("it has no dataset")
            return float(time[0]), int(step[0])

    def read_window_corner(self, number: int) -> np.ndarray:
        """Return the lower corner of a grid dump, which follows a moving window unlike XMIN."""
        with open_dump(self.files[number]) as file:
            return np.array([file[f"AXIS/AXIS{i + 1}"][0] for i in range(len(self.header.cells))])

    def read_values(self, number: int, step: int | None = None) -> np.ndarray:
        """Return one dump with its axes ordered x, y, z, checked to be of `step` if that is set."""
        path, header = self.files[number], self.header
        values, found = np.empty(header.shape[::-1], header.dtype), np.empty(1, np.int64)
        with _open_low_level(path) as file:
            dataset = h5py.h5d.open(file, header.dataset.encode())
            h5py.h5a.open(file, b"ITER").read(found)
            if dataset.shape != values.shape or step not in (None, found[0]):
                raise InputError(
                    f"{path} holds step {found[0]} with shape {dataset.shape}, where the rest of "
                    f"the run has step {step} with shape {values.shape}. "
                    "Remove the files that another run left in this directory."
                )
            dataset.read(h5py.h5s.ALL, h5py.h5s.ALL, values)
        return values.T


def can_read(path: Path) -> bool:
    return find_output_directory(path) is not None


def find_output_directory(path: Path) -> tuple[Path, tuple[str, ...]] | None:
    """Return MS/ and the parts of `path` below it. `path` is the run, MS/ or one of its reports."""
    resolved = path.resolve()
    for spelling in [resolved] if ".." in path.parts else [path.absolute(), resolved]:
        candidates: list[tuple[Path, tuple[str, ...]]] = [(spelling / "MS", ()), (spelling, ())]
        candidates += [
            (parent, spelling.relative_to(parent).parts) for parent in spelling.parents[:4]
        ]
        for directory, parts in candidates:
            groups = (*_GRID_GROUPS, RAW) if directory.name == "MS" else _GRID_GROUPS
            if (not parts or parts[0] in _GROUPS) and any((directory / g).is_dir() for g in groups):
                return directory, parts
    return None


def find_reports(output: Path) -> list[Report]:
    """Find full grids, their averages in space and time, and particles."""
    reports = []
    for directory in sorted([*output.glob("FLD/*/"), *output.glob("*/*/*/")]):
        group, *species, _ = directory.relative_to(output).parts
        # Envelopes, line-outs and slices have other suffixes.
        match = re.fullmatch(r"([^-]+)(-tavg)?(-savg)?", directory.name)
        if (
            match
            and group not in (RAW, *_UNREAD_GROUPS)
            and (files := _find_dumps(directory, match[1]))
        ):
            owner = species[0] if species else None
            reports.append(Report(group, owner, match[1], bool(match[3]), bool(match[2]), files))
    for directory in sorted(output.glob(f"{RAW}/*/")):
        if files := _find_dumps(directory, RAW):
            reports.append(Report(RAW, directory.name, RAW, False, False, files))
    return reports


def list_unread_reports(output: Path, species: str | None, used: Iterable[Report]) -> list[str]:
    """List the reports of the fields and of `species`, except `used` and their spatial averages."""
    known = {report.key + "-tavg" * report.time_averaged for report in used}
    owned = [directory for directory in output.glob("*/*/*/") if directory.parent.name == species]
    directories = [*output.glob("FLD/*/"), *owned]
    names = {
        f"{d.relative_to(output).parts[0]}/{d.name.removesuffix('-savg')}" for d in directories
    }
    return sorted(names - known)


def _find_dumps(directory: Path, name: str) -> dict[int, Path]:
    pattern = re.compile(rf"{re.escape(name)}(?:-.*)?-(\d+)\.h5")
    files = directory.iterdir() if directory.is_dir() else ()
    return {int(match[1]): file for file in files if (match := pattern.fullmatch(file.name))}


@contextmanager
def open_dump(path: Path) -> Iterator[h5py.File]:
    with _open_low_level(path) as identifier, h5py.File(identifier) as file:
        yield file


@contextmanager
def _open_low_level(path: Path) -> Iterator[h5py.h5f.FileID]:
    """A snapshot is some twenty small files, and h5py's objects would triple their cost."""
    identifier = open_identifier(path)
    try:
        yield identifier
    except (KeyError, OSError) as error:
        raise InputError(
            f"{path} is not a complete OSIRIS 4 file: {error.args[-1]}. "
            "If it is truncated, move it away."
        ) from error


def _read_attribute(location: Any, name: bytes, default: Any = None) -> np.ndarray:
    """Return an attribute as a one-dimensional array. Without `default`, it must exist."""
    if default is not None and not h5py.h5a.exists(location, name):
        return np.ravel(default)
    attribute = h5py.h5a.open(location, name)
    values = np.empty(attribute.shape, attribute.dtype)
    attribute.read(values)
    return values.ravel()


def _decode(attribute: np.ndarray) -> str:
    text = attribute[0]
    return str(text.decode("utf-8", "replace") if isinstance(text, bytes) else text).strip()
