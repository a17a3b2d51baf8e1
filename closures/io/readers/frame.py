"""Map the grid axes of a 1D or 2D run to x and y by a proper rotation."""

from collections.abc import Iterable
from dataclasses import dataclass
from math import prod

from closures.io.run import AXES

_DIRECTIONS = {
    "y": ("y", "z", "x"),
    "z": ("z", "x", "y"),
    "yz": ("y", "z", "x"),
    # Exchanging y and z alone is a reflection, which reverses every cross product.
    "xz": ("x", "z", "-y"),
}


@dataclass(frozen=True)
class Frame:
    """`directions` holds the signed axis of the files for each of the run's x, y and z."""

    directions: tuple[str, ...]

    @classmethod
    def from_labels(cls, grid_axes: Iterable[str]) -> "Frame":
        """Return the frame of files whose grid extends along `grid_axes`, such as x and z."""
        return cls(_DIRECTIONS.get("".join(sorted(grid_axes)), AXES))

    def get_file_component(self, indices: Iterable[int]) -> tuple[int, tuple[int, ...]]:
        """Return the sign and the files' indices of the run's vector or tensor component."""
        directions = [self.directions[index] for index in indices]
        sign = prod(-1 if direction[0] == "-" else 1 for direction in directions)
        return sign, tuple(AXES.index(direction[-1]) for direction in directions)

    @property
    def metadata(self) -> dict[str, list[str]]:
        return {} if self.directions == AXES else {"frame": list(self.directions)}
