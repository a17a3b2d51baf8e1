"""The meshes of AthenaK's dumps. Without refinement, all dumps of a run share one."""

from functools import cached_property, lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from closures.errors import InputError
from closures.io.readers.athena.mesh import SLICED, Mesh

Blocks = tuple[Mesh, list[tuple[list[str], np.ndarray]]]
"""The mesh of a dump, and its arrays [block, variable, z, y, x] with their variables' names."""


class Box(NamedTuple):
    """The fields of `Mesh` that are the same in all dumps."""

    lower: tuple[float, ...]
    upper: tuple[float, ...]
    root_size: tuple[int, ...]
    block_size: tuple[int, ...]


class SharedMesh(Mesh):
    """A mesh that is checked once, and stitches blocks of level 0 by copying rows."""

    def is_tiled(self) -> bool:
        return self._is_tiled

    @cached_property
    def _is_tiled(self) -> bool:
        return super().is_tiled()

    @cached_property
    def _row_layout(self) -> tuple[list[int], list[int], tuple[np.ndarray, ...]] | None:
        """Return the blocks along z, y and x, the grid's shape, and the location of each block."""
        if self.ghosts or self.levels.any():
            return None
        counts = (self.root_size // self.block_size)[::-1].tolist()
        return counts, self.root_size[self.ndim - 1 :: -1].tolist(), tuple(self.locations.T)

    def stitch(self, blocks: np.ndarray, level: int) -> np.ndarray:
        """Also take a vector, [block, 3, z, y, x]. The result keeps x fastest in memory."""
        if level or self._row_layout is None:
            if blocks.ndim == 4:
                return super().stitch(blocks, level)
            return np.stack([self.stitch(blocks[:, axis], level) for axis in range(3)])
        (count_z, count_y, count_x), shape, (x, y, z) = self._row_layout
        *components, size_z, size_y, size_x = blocks.shape[1:]
        grid = np.empty(
            (*components, count_z, size_z, count_y, size_y, count_x, size_x), blocks.dtype
        )
        # With a row as one element, the indexed assignment runs at the speed of memory.
        row = np.dtype((np.void, size_x * blocks.itemsize))
        grid.view(row)[..., z, :, y, :, x, :] = blocks.view(row)
        offset = len(components)
        order = (*range(offset), *range(offset + len(shape) - 1, offset - 1, -1))
        return grid.reshape(*components, *shape).transpose(order)


def get_mesh(
    path: Path, box: Box, stored_size: tuple[int, ...], levels: np.ndarray, locations: np.ndarray
) -> Mesh:
    """Return the mesh of blocks that have `stored_size` cells along x, y, z, with any ghosts."""
    ghosts = (stored_size[0] - box.block_size[0]) // 2
    sizes = zip(box.block_size, box.root_size, strict=True)
    if ghosts < 0 or stored_size != tuple(n + 2 * ghosts * (root > 1) for n, root in sizes):
        raise InputError(f"{path} {SLICED}")
    return _build_mesh(box, ghosts, levels.astype(int).tobytes(), locations.astype(int).tobytes())


@lru_cache(maxsize=2)
def _build_mesh(box: Box, ghosts: int, levels: bytes, locations: bytes) -> Mesh:
    lower, upper, root_size, block_size = map(np.array, box)
    block_levels, indices = np.frombuffer(levels, int), np.frombuffer(locations, int).reshape(-1, 3)
    return SharedMesh(lower, upper, root_size, block_size, ghosts, block_levels, indices)
