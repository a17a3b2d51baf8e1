"""Formats with one file per block, whose mesh has to be inferred from coordinates."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, TypeVar

import numpy as np
from jaxtyping import Float

from closures.errors import InputError
from closures.io.readers.athena.mesh import SLICED, STRETCHED, Dump, Header, Mesh

T = TypeVar("T")

TITLE = re.compile(
    r"Athena\+\+ data at time=\s*(?P<time>\S+)\s+cycle=(?P<cycle>\d+)\s+variables=(?P<kind>\S+)"
)
GHOST_DEPTHS = (0, 2, 3, 4)
# In cell widths: enough for the six digits of a default table, too little for a stretched grid.
POSITION_TOLERANCE = 0.02


class Title(NamedTuple):
    time: float
    cycle: int
    kind: str


class Block(NamedTuple):
    """`centres` has one point on an inactive axis. `has_ghosts` is None if the file cannot say."""

    title: Title
    centres: Sequence[Float[np.ndarray, " points"]]
    variables: Mapping[str, Float[np.ndarray, "z y x"]]
    has_ghosts: bool | None


def parse_title(line: str) -> Title:
    found = TITLE.search(line)
    if found is None:
        raise ValueError("the line '# Athena++ data at time=' is missing")
    return Title(float(found["time"]), int(found["cycle"]), found["kind"])


@dataclass(frozen=True)
class BlockFormat:
    """`read_title` gives a file's title and cell width along x, and `read_block` its values.

    Both raise ValueError on a damaged file. `root_size` is the input file's, if there is one.
    """

    read_title: Callable[[Path], tuple[Title, float]]
    read_block: Callable[[Path], Block]
    root_size: tuple[int, ...] | None

    def read_header(self, files: Sequence[Path]) -> Header:
        titles, widths = zip(*(_parse(self.read_title, path) for path in files), strict=True)
        for path, title in zip(files, titles, strict=True):
            if title != titles[0]:
                raise InputError(
                    f"{path} is at t = {title.time:g}, but {files[0].name} at "
                    f"{titles[0].time:g}. Move the files of the older run away."
                )
        return Header(titles[0].time, titles[0].cycle, min(widths))

    def read_dump(self, files: Sequence[Path]) -> Dump:
        blocks = [_parse(self.read_block, path) for path in files]
        first = blocks[0]
        for path, block in zip(files, blocks, strict=True):
            if _get_layout(block) != _get_layout(first):
                raise InputError(
                    f"{path} and {files[0].name} differ in size or variables, "
                    "so one is incomplete. Restore it, or move that dump away."
                )
        variables = {
            name: np.stack([block.variables[name] for block in blocks]) for name in first.variables
        }
        mesh = self._infer_mesh(files[0], blocks)
        return Dump(files[0], mesh, variables, first.title.kind in ("prim", "cons"))

    def _infer_mesh(self, path: Path, blocks: Sequence[Block]) -> Mesh:
        active = [len(points) > 1 for points in blocks[0].centres]
        expected = [n > 1 for n in self.root_size] if self.root_size else sorted(active)[::-1]
        if active != expected:
            raise InputError(f"{path} {SLICED}")
        centres = [np.stack([block.centres[axis] for block in blocks]) for axis in range(3)]
        for points in centres[: sum(active)]:
            even = np.linspace(points[:, 0], points[:, -1], points.shape[1], axis=1)
            if not (abs(points - even) < POSITION_TOLERANCE * (even[:, 1:2] - even[:, :1])).all():
                raise InputError(f"{path} {STRETCHED} (Or its coordinates have too few digits.)")
        has_ghosts = blocks[0].has_ghosts
        depths = [depth for depth in GHOST_DEPTHS if has_ghosts in (None, depth > 0)]
        meshes = [mesh for depth in depths if (mesh := _fit_mesh(centres, depth))]
        if not meshes:
            raise InputError(
                f"{path}: the blocks overlap or are not evenly spaced. "
                "Only complete dumps of uniform grids are read."
            )
        # Any depth fits a single block, so there the input file decides.
        for mesh in meshes:
            if tuple(mesh.root_size) == self.root_size:
                return mesh
        if len(meshes) > 1 and has_ghosts:
            raise InputError(
                f"{path} includes ghost zones of unknown depth. Put the run's athinput beside it."
            )
        return meshes[0]


def _parse(reader: Callable[[Path], T], path: Path) -> T:
    try:
        return reader(path)
    except InputError:
        raise
    except ValueError as error:
        raise InputError(
            f"{path} is not a complete Athena++ dump: {str(error).rstrip('.')}. "
            "If it is truncated, move that dump away."
        ) from error


def _get_layout(block: Block) -> tuple[list[int], list[str]]:
    return [len(points) for points in block.centres], list(block.variables)


def _fit_mesh(centres: Sequence[Float[np.ndarray, "block points"]], ghosts: int) -> Mesh | None:
    """Return the mesh of blocks with `ghosts` ghost cells, or None if they would be misaligned."""
    lower, upper, root_size, block_size = np.zeros(3), np.ones(3), np.ones(3, int), np.ones(3, int)
    locations = np.zeros((len(centres[0]), 3), int)
    spans = np.ptp(centres[0], axis=1)
    levels = np.rint(np.log2(spans.max() / spans)).astype(int)
    for axis, points in enumerate(centres):
        stored = points.shape[1]
        if stored == 1:
            continue
        size = block_size[axis] = stored - 2 * ghosts
        if size < 2:
            return None
        width = np.ptp(points, axis=1) / (stored - 1)
        start = points[:, ghosts] - width / 2
        stop = points[:, ghosts + size - 1] + width / 2
        lower[axis], upper[axis] = start.min(), stop.max()
        extent = upper[axis] - lower[axis]
        across = round(extent / (size * width[0] * 2 ** levels[0]))
        length = extent / across / 2**levels
        locations[:, axis] = np.rint((start - lower[axis]) / length)
        ideal = lower[axis] + length * (locations[:, axis] + [[0], [1]])
        if (abs([start, stop] - ideal) > 2 * POSITION_TOLERANCE * width).any():
            return None
        root_size[axis] = across * size
    return Mesh(lower, upper, root_size, block_size, ghosts, levels, locations)
