"""Mesh blocks, and their positions on one uniform grid. Triples are ordered x, y, z."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from closures.errors import InputError

SLICED = "is a slice or a sum, which obeys no fluid equation of its own. Dump the full mesh."
STRETCHED = "has cells of uneven width. Only uniform grids are read: rerun, or resample it."


class Header(NamedTuple):
    """What is known of a dump without reading its values."""

    time: float
    cycle: int
    finest_width: float


@dataclass(frozen=True)
class Mesh:
    """Blocks of `block_size` cells in a box that level 0 divides into `root_size` cells."""

    lower: Float[np.ndarray, "3"]
    upper: Float[np.ndarray, "3"]
    root_size: Int[np.ndarray, "3"]
    block_size: Int[np.ndarray, "3"]
    ghosts: int
    levels: Int[np.ndarray, " block"]
    locations: Int[np.ndarray, "block 3"]

    @property
    def active(self) -> np.ndarray:
        return self.root_size > 1

    @property
    def ndim(self) -> int:
        return int(self.active.sum())

    def get_size(self, level: int) -> Int[np.ndarray, "3"]:
        return self.root_size << (level * self.active)

    def get_level(self, width: float) -> int:
        """Return the level whose cells have `width` along x."""
        return round(np.log2((self.upper[0] - self.lower[0]) / self.root_size[0] / width))

    def is_tiled(self) -> bool:
        """Return whether the blocks fill the box exactly once."""
        across = (self.root_size // self.block_size) << (self.levels[:, None] * self.active)
        keys = np.column_stack([self.levels, self.locations])
        return bool(
            ((self.locations >= 0) & (self.locations < across)).all()
            and len(set(map(tuple, keys.tolist()))) == len(keys)
            and abs((1 / across).prod(axis=1).sum() - 1) < 1e-12
        )

    def stitch(
        self, blocks: Float[np.ndarray, "block z y x"], level: int
    ) -> Float[np.ndarray, "*grid"]:
        """Return one variable on the grid of `level`. Coarser cells are replicated."""
        inner = [
            slice(g, g + n) for g, n in zip(self.ghosts * self.active, self.block_size, strict=True)
        ]
        cells = blocks.transpose(0, 3, 2, 1)[:, *inner][:, :, None, :, None, :, None]
        grid = np.empty(self.get_size(level), np.result_type(blocks, np.float32))
        for block_level in set(self.levels.tolist()):
            across = self.get_size(block_level) // self.block_size
            copies = self.get_size(level) // self.get_size(block_level)
            tiles = grid.reshape(np.column_stack([across, self.block_size, copies]).ravel())
            selected = self.levels == block_level
            x, y, z = self.locations[selected].T
            tiles[x, :, :, y, :, :, z] = cells[selected]
        return grid.reshape(grid.shape[: self.ndim])


@dataclass(frozen=True)
class Dump:
    """The variables at one time, by Athena++'s names.

    `is_full_state` marks `variable = prim` or `cons`, which include B if the run has a field.
    """

    path: Path
    mesh: Mesh
    variables: Mapping[str, Float[np.ndarray, "block z y x"]]
    is_full_state: bool

    def __post_init__(self) -> None:
        if not self.mesh.is_tiled():
            raise InputError(
                f"{self.path}: the blocks do not fill the box, so the dump is incomplete. "
                "Restore it, or move it away."
            )


def to_shortest_decimal(value: np.floating) -> float:
    """Return the shortest decimal that rounds to `value`: 0.1, not 0.10000000149."""
    return float(str(value))
