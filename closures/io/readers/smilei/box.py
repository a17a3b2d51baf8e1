"""The simulation box, and the grids that diagnostics have in it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from math import isclose
from pathlib import Path

import numpy as np

from closures.errors import InputError
from closures.io.options import ReadOptions
from closures.io.readers.smilei.diagnostics import NAMELIST, Binning, Fields
from closures.io.readers.smilei.namelist import Namelist
from closures.io.run import AXES, Grid

# Smilei writes the limits of bins with six digits.
_TOLERANCE = 1e-5


@dataclass(frozen=True)
class Box:
    """`cells` cells of width `spacing` from the origin, advanced in steps of `dt`."""

    cells: tuple[int, ...]
    spacing: tuple[float, ...]
    periodic: tuple[bool, ...]
    dt: float
    is_moving: bool

    @classmethod
    def from_files(
        cls, source: Path, fields: Sequence[Fields], namelist: Namelist, options: ReadOptions
    ) -> "Box":
        if "cylindrical" in (geometry := namelist.main.get("geometry", str) or ""):
            raise InputError(f"{namelist.path} sets geometry = {geometry}. Only Cartesian is read.")
        cells, spacing = _read_mesh(namelist)
        if cells is None or spacing is None:
            full = min(filter(Fields.is_full_grid, fields), key=lambda x: x.spacing, default=None)
            if full is None:
                raise InputError(
                    f"{source} has no Fields diagnostic without subgrid, and no {NAMELIST} with "
                    "constant cell_length and grid_length. Set data.deck to such a namelist."
                )
            cells, spacing = np.array(full.shape) - 1, np.array(full.spacing)
        for entry in fields:
            stride = np.array(entry.spacing) / spacing if len(entry.shape) == len(cells) else 0.5
            last = np.array(entry.shape) - 1
            if not np.allclose(stride, np.rint(stride)) or (last * np.rint(stride) > cells).any():
                raise InputError(
                    f"{entry.file.path} does not fit the grid of {namelist.path or source}. "
                    "Keep the files of one run in each directory."
                )
        if fields:
            group = fields[0].groups[max(fields[0].groups)]
            solver = fields[0].file.get_text(group, "fieldSolverParameters")
            if solver in ("spectral", "picsar"):
                raise InputError(f"{source} uses maxwell_solver = {solver}. Only FDTD is read.")
            # Early releases do not pad the entries, so they are joined and split again.
            boundaries = b"".join(
                np.ravel(fields[0].file.require_attribute(group, "fieldBoundary"))
            )
            kinds = re.findall("periodic|reflecting|open", boundaries.decode("latin-1"))[::2]
            dt = fields[0].get_step_attribute("dt")
        else:
            stated = namelist.main.get("EM_boundary_conditions", list, [["periodic"]]) or [[]]
            kinds = [str(pair[:1]) if isinstance(pair, list) else "" for pair in stated]
            kinds *= len(cells) if len(kinds) == 1 else 1
            dt = options.spacing.get("t") or namelist.main.get("timestep", int | float)
        if not dt:
            raise InputError(f"{source} has no Fields that state dt. Set data.spacing.t to it.")
        is_moving = bool(namelist.list_blocks("MovingWindow")) or any(
            entry.get_step_attribute("x_moved") for entry in fields
        )
        periodic = ["periodic" in "".join(kinds[axis : axis + 1]) for axis in range(len(cells))]
        periodic[0] &= not is_moving
        flags = options.resolve_periodic(periodic)
        return cls(tuple(cells.tolist()), tuple(spacing.tolist()), flags, float(dt), is_moving)

    def get_length(self, axis: int) -> float:
        return self.cells[axis] * self.spacing[axis]

    def get_node_grid(self, fields: Fields) -> Grid:
        """Return the nodes of `fields`. Along a periodic axis, without the repeated last one."""
        shape, periodic = list(fields.shape), []
        for axis, (size, step) in enumerate(zip(fields.shape, fields.spacing, strict=True)):
            period = self.get_length(axis) / step
            periodic.append(
                self.periodic[axis] and isclose(period, round(period)) and size >= round(period)
            )
            shape[axis] = round(period) if periodic[-1] else size
        return Grid(tuple(shape), fields.spacing, fields.offset, tuple(periodic))

    def find_spatial_axes(self, binning: Binning) -> list[int]:
        """Return the index in `binning.axes` of x, y and z, or raise if it selects particles."""
        kinds = [axis.kind for axis in binning.axes]
        if "moving_x" in kinds or self.is_moving:
            kinds = [{"moving_x": "x", "x": "x in a moving window"}.get(x, x) for x in kinds]
        for kind, axis in zip(kinds, binning.axes, strict=True):
            if kind not in AXES and not axis.is_edge_inclusive:
                raise InputError(f"its axis {kind} selects particles")
        if sorted(kind for kind in kinds if kind in AXES) != list(AXES[: len(self.cells)]):
            raise InputError(f"its axes are not {', '.join(AXES[: len(self.cells)])}")
        return [kinds.index(kind) for kind in AXES[: len(self.cells)]]

    def get_bin_grid(self, binning: Binning) -> Grid:
        """Return the centres of the bins, or raise with the reason that they give no moments."""
        if binning.version and binning.version < (4, 1):
            raise InputError("weights had another definition before Smilei 4.1")
        columns = []
        for index, position in enumerate(self.find_spatial_axes(binning)):
            axis, length = binning.axes[position], self.get_length(index)
            if axis.is_logarithmic or not axis.lower < axis.upper:
                raise InputError(f"its axis {axis.kind} has logscale or auto limits")
            upper = length if isclose(axis.upper, length, rel_tol=_TOLERANCE) else axis.upper
            is_complete = axis.lower == 0 and upper == length
            if axis.lower < 0 or upper > length:
                raise InputError(f"its axis {axis.kind} reaches outside the box")
            if axis.is_edge_inclusive and not is_complete:
                raise InputError(f"edge_inclusive adds outside particles to its axis {axis.kind}")
            width = (upper - axis.lower) / axis.bin_count
            is_periodic = self.periodic[index] and is_complete
            columns.append((axis.bin_count, width, axis.lower + width / 2, is_periodic))
        return Grid(*zip(*columns, strict=True))

    def covers(self, fields: Fields, grid: Grid) -> bool:
        """Return whether all points of `grid` lie between nodes of `fields`."""
        nodes = self.get_node_grid(fields)
        for axis in range(grid.ndim):
            own, other = nodes.get_coordinates(axis), grid.get_coordinates(axis)
            margin = _TOLERANCE * nodes.spacing[axis]
            is_inside = own[0] - margin <= other[0] and other[-1] <= own[-1] + margin
            if len(own) == 1 or not (nodes.periodic[axis] or is_inside):
                return False
        return True


def _read_mesh(namelist: Namelist) -> tuple[np.ndarray | None, np.ndarray | None]:
    """Return the number and width of the cells, from any two of the three settings."""

    def get_vector(key: str) -> np.ndarray | None:
        values = namelist.main.get(key, list) or [None]
        is_valid = all(isinstance(x, int | float) and 0 < x < np.inf for x in values)
        return np.array(values, float) if is_valid else None

    spacing, lengths, cells = map(get_vector, ("cell_length", "grid_length", "number_of_cells"))
    if len({len(x) for x in (spacing, lengths, cells) if x is not None}) > 1:
        return None, None
    if lengths is not None and spacing is not None:
        cells = np.rint(lengths / spacing)
    elif lengths is not None and cells is not None:
        spacing = lengths / cells
    return (None if cells is None else cells.astype(int)), spacing
