"""Build a Run from the mesh-block dumps of a code of the Athena family."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from math import prod
from pathlib import Path
from typing import NamedTuple
from warnings import warn

import numpy as np

from closures.errors import InputError
from closures.io.metadata import RunMetadata
from closures.io.options import ReadOptions
from closures.io.readers.athena.mesh import Dump, Header, Mesh
from closures.io.readers.athena.quantities import STATE, Recipe, choose_recipes
from closures.io.readers.athena.streams import Stream
from closures.io.readers.athena.timeline import order_dumps
from closures.io.run import Grid, Run, Snapshot, Units

MAX_REFINED_CELLS = 2**27
_HINT = (
    "Dump an adiabatic run with variable = prim or cons, or map a variable with data.names, as in "
    "data.names.B=field%. For a run without a magnetic field set data.names.B=0."
)


class DumpFormat(NamedTuple):
    """Both functions take the files of one dump, and raise InputError if it is damaged."""

    read_header: Callable[[Sequence[Path]], Header]
    read_dump: Callable[[Sequence[Path]], Dump]


@dataclass(frozen=True)
class RunSettings:
    """What the input parameters of a run state, with None for what is unknown.

    `files` are the input files that were read, `periodic` has one flag for each active axis, and
    `sound_speed` is set for an isothermal run. `metadata` is added to the run's.
    """

    files: tuple[Path, ...] = ()
    gamma: float | None = None
    sound_speed: float | None = None
    periodic: Sequence[bool] | None = None
    root_size: tuple[int, ...] | None = None
    metadata: RunMetadata = field(default_factory=lambda: RunMetadata())


def build_mhd_run(
    path: Path,
    format: str,
    stream: Stream,
    dump_format: DumpFormat,
    first: Dump,
    settings: RunSettings,
    options: ReadOptions,
    recipes: Mapping[str, Recipe] | None = None,
) -> Run:
    """Return the dumps of `stream`, of which `first` has been read, on the finest uniform grid.

    The default `recipes` are Newtonian and take the variable names of Athena++.
    """
    read_header, read_dump = dump_format
    entries = order_dumps(stream, read_header, lambda files: _check_layout(first, read_dump(files)))
    width = min(entry.header.finest_width for entry in entries)
    grid = _build_grid(first, first.mesh.get_level(width), settings, options)
    gamma = options.gamma or settings.gamma
    quantities = recipes or choose_recipes(first, gamma, settings.sound_speed)
    # Only the layout of the first dump is needed from here on, so its values are released.
    first = replace(first, variables=dict.fromkeys(first.variables, np.empty(0)))

    @lru_cache(maxsize=1)
    def load_dump(index: int) -> Dump:
        return _check_layout(first, read_dump(entries[index].files))

    def read(snapshot: Snapshot, name: str) -> np.ndarray:
        dump = load_dump(snapshot.index)
        level = dump.mesh.get_level(grid.spacing[0])
        return quantities[name](lambda variable: dump.mesh.stitch(dump.variables[variable], level))

    metadata = RunMetadata(stream=stream.name) | settings.metadata
    if settings.sound_speed:
        metadata["sound_speed"] = settings.sound_speed
    elif gamma:
        metadata["gamma"] = gamma
    return Run(
        source=str(path),
        format=format,
        grid=grid,
        times=np.array([entry.header.time for entry in entries]),
        steps=np.array([entry.header.cycle for entry in entries]),
        availability={name: np.ones(len(entries), bool) for name in quantities},
        read=read,
        units=Units("mhd"),
        metadata=metadata,
        missing_quantity_hints=dict.fromkeys(STATE, _HINT),
        source_files=(*(file for entry in entries for file in entry.files), *settings.files),
    )


def _check_layout(first: Dump, dump: Dump) -> Dump:
    """Return `dump`, or raise if its box, cells or variables differ from those of `first`."""
    if list(dump.variables) != list(first.variables) or not _is_same_grid(first.mesh, dump.mesh):
        raise InputError(
            f"{dump.path} differs from {first.path.name} in its grid or variables. "
            "It lacks blocks or belongs to another run: restore it, or move it away."
        )
    return dump


def _is_same_grid(a: Mesh, b: Mesh) -> bool:
    tolerance = 0.1 * (a.upper - a.lower) / a.root_size
    # Block files do not state their levels, so the coarsest may differ from dump to dump.
    shift = a.get_level((b.upper[0] - b.lower[0]) / b.root_size[0])
    return bool(
        (abs(a.lower - b.lower) < tolerance).all()
        and (abs(a.upper - b.upper) < tolerance).all()
        and (a.block_size == b.block_size).all()
        and (a.get_size(max(shift, 0)) == b.get_size(max(-shift, 0))).all()
    )


def _build_grid(first: Dump, level: int, settings: RunSettings, options: ReadOptions) -> Grid:
    mesh = first.mesh
    shape = [int(cells) << level for cells in mesh.root_size[: mesh.ndim]]
    if level > 0 and prod(shape) > MAX_REFINED_CELLS:
        raise InputError(
            f"{first.path}: the finest level spans {' x '.join(map(str, shape))} cells, past the "
            f"limit of {MAX_REFINED_CELLS:,}. Resample the run onto a coarser uniform grid."
        )
    if settings.root_size and settings.root_size != tuple(mesh.root_size):
        warn(
            f"{' and '.join(map(str, settings.files))} has a mesh of {settings.root_size} cells "
            f"and the dumps one of {tuple(mesh.root_size.tolist())}. Check that they belong "
            "together and are complete.",
            stacklevel=2,
        )
    if settings.periodic is None and options.periodic is None:
        warn(
            f"{first.path.parent}: no axis is taken as periodic, because no athinput with this "
            "run's problem_id gives the boundaries. Add it, or set data.periodic.",
            stacklevel=2,
        )
    lower, upper = mesh.lower[: mesh.ndim], mesh.upper[: mesh.ndim]
    spacing = (upper - lower) / shape
    periodic = options.resolve_periodic(settings.periodic or [False] * mesh.ndim)
    return Grid(tuple(shape), tuple(spacing), tuple(lower + spacing / 2), periodic)
