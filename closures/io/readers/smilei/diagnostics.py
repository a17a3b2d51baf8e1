"""Describe the files of a Smilei run: FieldsN.h5 and ParticleBinningN.h5."""

import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from closures.errors import InputError
from closures.io.readers.cadence import drop_truncated_dump
from closures.io.readers.raw_moments.file_access import DatasetFile
from closures.io.readers.smilei.namelist import Namelist

NAMELIST = "smilei.py"
FILE_NAME = re.compile(r"(?P<kind>Fields|ParticleBinning)(?P<index>\d+)\.h5", re.I)
_SPECIES_MESH = re.compile(r"(?:Rho|J[xyz])_(.+)")


def can_read(path: Path) -> bool:
    if path.is_dir() or path.name == NAMELIST:
        directory = path if path.is_dir() else path.parent
        files = [file for file in directory.iterdir() if FILE_NAME.fullmatch(file.name)]
        return bool(files) and ((directory / NAMELIST).exists() or any(map(can_read, files)))
    if path.suffix.lower() != ".h5":
        return False
    with suppress(InputError):
        file = DatasetFile(path)
        if file.get_attribute("/", "openPMD") is not None:
            return file.get_text("/", "software").lower() == "smilei"
        return _is_binning(path) and file.get_text("/", "deposited_quantity") != ""
    # A damaged file with one of Smilei's names is reported when it is opened.
    return bool(FILE_NAME.fullmatch(path.name))


@dataclass(frozen=True, eq=False)
class Fields:
    """One DiagFields. Node i lies at `offset` + i `spacing`.

    `groups` names the group of each step, and `time_average` is in steps.
    """

    file: DatasetFile
    groups: Mapping[int, str]
    names: tuple[str, ...]
    shape: tuple[int, ...]
    dtype: np.dtype
    spacing: tuple[float, ...]
    offset: tuple[float, ...]
    time_average: int

    @classmethod
    def from_file(cls, path: Path, namelist: Namelist) -> "Fields | None":
        """Return None if the diagnostic has written no step."""
        file = DatasetFile(path)
        groups = {int(name): f"data/{name}" for name in file.list_group("data") if name.isdecimal()}
        if not groups or not (names := file.list_group(groups[min(groups)])):
            return None
        if modes := [name for name in names if "_mode_" in name]:
            raise InputError(
                f"{path} is from a cylindrical run (geometry AMcylindrical): it holds {modes[0]}. "
                "Only Cartesian runs are read."
            )

        if "particles" in names:
            raise InputError(
                f"{path} holds tracked particles, which are not read. Give Fields0.h5."
            )

        def check_step(step: int) -> None:
            if missing := set(names) - set(file.list_group(groups[step])):
                raise InputError(f"{path} lacks {min(missing)} at step {step}.")

        steps = drop_truncated_dump(sorted(groups), check_step)
        first = f"{groups[steps[0]]}/{names[0]}"
        dataset = file.open_dataset(first)
        shape = dataset.shape
        spacing, offset = (
            tuple(np.ravel(file.require_attribute(first, key)).tolist()[: len(shape)])
            for key in ("gridSpacing", "gridGlobalOffset")
        )
        blocks, parts = namelist.list_numbered("DiagFields"), FILE_NAME.fullmatch(path.name)
        block = blocks[int(parts["index"])] if parts and int(parts["index"]) < len(blocks) else None
        # The file does not record time_average.
        time_average = max(int((block and block.get("time_average", int | float)) or 1), 1)
        groups = {step: groups[step] for step in steps}
        return cls(file, groups, tuple(names), shape, dataset.dtype, spacing, offset, time_average)

    @property
    def species_names(self) -> list[str]:
        found = map(_SPECIES_MESH.fullmatch, self.names)
        return list(dict.fromkeys(match[1] for match in found if match))

    def get_step_attribute(self, key: str) -> Any:
        """Return an attribute of the last step, or None."""
        return self.file.get_attribute(self.groups[max(self.groups)], key)

    def is_full_grid(self) -> bool:
        """Return whether the nodes start at 0 and span complete patches, as without subgrid."""
        patch = self.get_step_attribute("patchSize")
        sizes = np.ones(len(self.shape), int) if patch is None else patch[: len(self.shape)]
        cells = np.array(self.shape) - 1
        return bool(not any(self.offset) and cells.all() and not (cells % sizes).any())

    def read(self, name: str, step: int) -> np.ndarray:
        return self.file.read(f"{self.groups[step]}/{name}", self.shape)


class BinAxis(NamedTuple):
    """The limits are NaN where they are "auto"."""

    kind: str
    lower: float
    upper: float
    bin_count: int
    is_logarithmic: bool
    is_edge_inclusive: bool


@dataclass(frozen=True, eq=False)
class Binning:
    """One DiagParticleBinning: the sum of `quantity` over the particles in each bin."""

    file: DatasetFile
    quantity: str
    species_indices: tuple[int, ...]
    axes: tuple[BinAxis, ...]
    time_average: int
    version: tuple[int, ...]

    @classmethod
    def from_file(cls, path: Path) -> "Binning":
        file, axes = DatasetFile(path), list[BinAxis]()
        try:
            while text := file.get_text("/", f"axis{len(axes)}"):
                kind, *limits, count, is_logarithmic, is_inclusive = text.split()[:6]
                lower, upper = (float(x.replace("auto", "nan")) for x in limits)
                flags = is_logarithmic != "0", is_inclusive != "0"
                axes.append(BinAxis(kind, lower, upper, int(count), *flags))
            indices = tuple(map(int, file.get_text("/", "species").split()))
        except ValueError as error:
            raise InputError(f"{path} has an invalid axis or species: {error}.") from None
        version = re.match(r"v?(\d+)\.(\d+)", file.get_text("/", "Version"))
        return cls(
            file,
            file.get_text("/", "deposited_quantity"),
            indices,
            tuple(axes),
            int(np.ravel(file.get_attribute("/", "time_average") or 1)[0]),
            tuple(map(int, version.groups())) if version else (),
        )

    @cached_property
    def datasets(self) -> dict[int, str]:
        numbers = {name: name.removeprefix("timestep") for name in self.file.list_group("/")}
        return {int(number): name for name, number in numbers.items() if number.isdecimal()}

    def read(self, step: int) -> np.ndarray:
        return self.file.read(self.datasets[step], tuple(axis.bin_count for axis in self.axes))


def find_diagnostics(path: Path, namelist: Namelist) -> tuple[list[Fields], list[Binning]]:
    """Open the diagnostics of a run's directory. A file that was renamed is read alone."""
    paths = [path]
    if path.is_dir() or path.name == NAMELIST or FILE_NAME.fullmatch(path.name):
        entries = (path if path.is_dir() else path.parent).iterdir()
        found = {entry: FILE_NAME.fullmatch(entry.name) for entry in entries}
        paths = [x for _, x in sorted((int(m["index"]), x) for x, m in found.items() if m)]
    fields = [Fields.from_file(file, namelist) for file in paths if not _is_binning(file)]
    return list(filter(None, fields)), list(map(Binning.from_file, filter(_is_binning, paths)))


def _is_binning(path: Path) -> bool:
    return path.name.lower().startswith("particlebinning")
