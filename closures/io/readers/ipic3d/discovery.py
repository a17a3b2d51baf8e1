"""Recognise the dumps of iPIC3D and ECsim by their names, and select those of one run."""

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from closures.errors import InputError
from closures.io.readers.ipic3d.layouts import (
    VTK_FILE,
    H5hutLayout,
    Layout,
    NumPyLayout,
    ParallelLayout,
    ProcessLayout,
    VtkLayout,
)
from closures.io.readers.ipic3d.settings import HDF5_SETTINGS, SUMMARY
from closures.io.readers.raw_moments.file_access import DatasetFile

_CYCLE_FILE = re.compile(
    r"(?P<run>.+?)(?P<fields>-Fields)?_(?P<cycle>\d{1,15})(?P<suffix>\.h5|\.npz|\.h5\.pkl)", re.I
)
_CYCLE_DIRECTORY = re.compile(r"(?:Fields|Moments)_(\d{1,15})")
_PROCESS_FILE = re.compile(r"proc\d+\.hdf")
_LAYOUT_ORDER = ("h5hut", "npz", "phdf5", "directories", "shdf5", "vtk", "pkl")


def get_run_directory(path: Path) -> Path:
    directory = path if path.is_dir() else path.parent
    return directory.parent if _CYCLE_DIRECTORY.fullmatch(directory.name) else directory


def can_read(path: Path) -> bool:
    directory = get_run_directory(path)
    settings = (SUMMARY.lower(), HDF5_SETTINGS)
    with suppress(PermissionError):
        if (
            path.is_file()
            and path.name.lower() not in settings
            and (not _is_dump(path) or _is_foreign(path))
        ):
            return False
        entries = list(directory.iterdir())
        dumps = list(filter(_is_dump, entries if path.is_dir() or not _is_dump(path) else [path]))
        if any(entry.name.lower() in settings for entry in entries):
            return bool(dumps) or path.is_dir()
        # Without the settings, only the names that no other code uses identify the format.
        return any("-Fields_" in x.name or _PROCESS_FILE.fullmatch(x.name) for x in dumps)
    return False


def _is_dump(path: Path) -> bool:
    if _CYCLE_DIRECTORY.fullmatch(path.name):
        return True
    if found := _CYCLE_FILE.fullmatch(path.name):
        is_parallel = found["suffix"].lower() == ".h5" and len(found["cycle"]) >= 5
        is_other = found["run"].startswith(".") or found["run"].endswith(("-Partcl", "-fieldB"))
        return bool(found["fields"] or is_parallel) and not is_other
    return path.name[0] != "." and any(x.fullmatch(path.name) for x in (_PROCESS_FILE, VTK_FILE))


def _is_foreign(path: Path) -> bool:
    """Return whether `path` has the common form of name NAME_CYCLE.h5, but no group Fields."""
    parts = _CYCLE_FILE.fullmatch(path.name)
    with suppress(InputError):  # A damaged dump is reported when it is read.
        if parts and not parts["fields"]:
            file = DatasetFile(path, is_kept_open=False)
            return not {"Fields", "Moments"} & set(file.list_group("/"))
    return False


def open_layout(path: Path, cells: Sequence[int], species_count: int, series: str | None) -> Layout:
    """Open the dumps named `series`, those that `path` is one of, or else the most complete."""
    directory = get_run_directory(path)
    # Keyed by simulation name and layout, then by series of files, then by cycle.
    found: dict[tuple[str, str], dict[str, dict[int, Path]]] = {}
    for entry in sorted(filter(_is_dump, directory.iterdir())):
        for key, label, cycle, file in _classify_entry(entry, species_count):
            found.setdefault(key, {}).setdefault(label, {})[cycle] = file
    for key in [key for key in found if key[1] == "phdf5"]:
        if _is_foreign(min(found[key][""].values())):
            del found[key]
    keys = sorted(found, key=lambda key: _LAYOUT_ORDER.index(key[1]))
    if series is not None:
        keys = [key for key in keys if series in (*key, ".".join(key))]
    elif path.is_file() and _is_dump(path):
        keys = [key for key in keys if any(path in x.values() for x in found[key].values())]
    if len({name for name, _ in keys} - {""}) > 1 or (found and not keys):
        cause = "holds several runs" if keys else f"has no series {series or path.name}"
        raise InputError(
            f"{directory} {cause}. Give the path of one dump, or set data.series to one of: "
            f"{', '.join('.'.join(filter(None, key)) for key in found)}."
        )
    for key in keys:
        if (layout := _make_layout(key[1], list(found[key].values()), cells)).cycles:
            return layout
    raise InputError(f"{directory} holds no field dumps. Set FieldOutputCycle and FieldOutputTag.")


def _classify_entry(
    entry: Path, species_count: int
) -> Iterable[tuple[tuple[str, str], str, int, Path]]:
    """Yield the run and layout, the series, the cycle (or rank) and the path of each dump file."""
    if parts := _CYCLE_DIRECTORY.fullmatch(entry.name):
        for file in entry.glob("[!.]*.h5"):
            yield ("", "directories"), file.name.rpartition("_")[0], int(parts[1]), file
    elif parts := _CYCLE_FILE.fullmatch(entry.name):
        kind = parts["suffix"].lower().rpartition(".")[2]
        kind = kind if kind != "h5" else "h5hut" if parts["fields"] else "phdf5"
        yield (parts["run"], kind), "", int(parts["cycle"]), entry
    elif parts := VTK_FILE.fullmatch(entry.name):
        # nbcvtk writes the moments of all even or odd species to one file name.
        if parts["stem"] in "BEJ" or parts["index"] or species_count <= 2:
            label = entry.name.rpartition("_")[0]
            yield (parts["run"], "vtk"), label, int(parts["cycle"]), entry
    else:
        yield ("", "shdf5"), "", int(entry.stem.removeprefix("proc")), entry


def _make_layout(kind: str, series: list[dict[int, Path]], cells: Sequence[int]) -> Layout:
    first = series[0][min(series[0])]
    if kind == "pkl":
        raise InputError(
            f"{first} is a pickle, which can run code when it is loaded. If you trust it, save "
            "each dump's dictionary with numpy.savez as NAME-Fields_CYCLE.npz."
        )
    if kind == "shdf5":
        return ProcessLayout([path for _, path in sorted(series[0].items())], cells)
    if kind in ("phdf5", "directories"):
        return ParallelLayout(series, cells, kind == "directories")
    if kind == "vtk":
        return VtkLayout(series, cells)
    return H5hutLayout(series, cells) if kind == "h5hut" else NumPyLayout(series, cells)
