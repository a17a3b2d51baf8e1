"""The position of the grid in each dump, which changes in a moving window."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from closures.errors import InputError
from closures.io.readers.openpmd.api import open_file
from closures.io.readers.openpmd.meshes import Component
from closures.io.readers.openpmd.series import Dump
from closures.io.readers.openpmd.settings import Settings


@dataclass(frozen=True, eq=False)
class Window:
    """The box of the mesh `anchor`. Positions are in metres."""

    settings: Settings
    anchor: Component

    @cached_property
    def _dumps(self) -> dict[int, Dump]:
        dumps = self.settings.series.dumps
        return {step: dump for step, dump in dumps.items() if self.anchor.mesh in dump.meshes}

    @cached_property
    def low(self) -> np.ndarray:
        """The lower corner in the first dump."""
        return self.settings.get_corner(next(iter(self._dumps.values())), self.anchor)

    @cached_property
    def is_moving(self) -> bool:
        return bool((self._read_anchor(max(self._dumps)).low != self.anchor.low).any())

    def read_corner(self, step: int) -> np.ndarray:
        """Return the lower corner at `step`."""
        if not self.is_moving:
            return self.low
        if step not in self._dumps:
            raise InputError(
                f"{self.settings.series.directory} has a moving window, and no {self.anchor.mesh} "
                f"at iteration {step} that records its position. Dump all records together."
            )
        return self.settings.get_corner(self._dumps[step], self._read_anchor(step))

    def _read_anchor(self, step: int) -> Component:
        dump = self._dumps[step]
        with open_file(dump.path) as file:
            return Component.from_iteration(dump, file.iterations[step].open(), self.anchor.name)
