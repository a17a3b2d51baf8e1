"""The grid, the species and the units of a run."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from jaxtyping import Float


@dataclass(frozen=True)
class Grid:
    """Evenly spaced samples along x, y, z. `origin` is the position of the first sample."""

    shape: tuple[int, ...]
    spacing: tuple[float, ...]
    origin: tuple[float, ...]
    periodic: tuple[bool, ...]

    def __post_init__(self) -> None:
        # Plain Python values, because grids end up in checkpoints and JSON.
        kinds = {"shape": int, "spacing": float, "origin": float, "periodic": bool}
        for name, kind in kinds.items():
            object.__setattr__(self, name, tuple(kind(x) for x in getattr(self, name)))

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def get_coordinates(self, axis: int) -> Float[np.ndarray, " points"]:
        return self.origin[axis] + self.spacing[axis] * np.arange(self.shape[axis])


@dataclass(frozen=True)
class Species:
    """Charge in units of e, mass in units of the electron's."""

    name: str
    charge: float
    mass: float


@dataclass(frozen=True)
class Units:
    """The normalisation of a run.

    `plasma`: time 1/wp, length c/wp, density n0, velocity c, fields m c wp/e, pressure n0 m c^2.
    `mhd`: any consistent units in which the magnetic pressure is B^2/2.
    `arbitrary`: plain arrays. `density_si` is n0 per cubic metre, where the files state it.
    """

    system: Literal["plasma", "mhd", "arbitrary"]
    density_si: float | None = None
