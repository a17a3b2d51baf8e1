"""What the openPMD standard alone says about a series. Subclasses add what a code's inputs say."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any
from warnings import warn

import numpy as np

from closures.errors import InputError
from closures.io.options import ReadOptions
from closures.io.readers.openpmd.api import get_attribute, open_file
from closures.io.readers.openpmd.meshes import Component
from closures.io.readers.openpmd.series import Dump, Series
from closures.io.readers.species import get_known_species
from closures.io.run import Species

Profile = Callable[[Mapping[str, Any]], np.ndarray]
"""Returns one component of a field in SI, given x, y, z and t in SI."""

# The directories in which WarpX and PIConGPU collect the series of one run.
_OUTPUT_DIRECTORIES = ("diags", "simOutput")


@dataclass(eq=False)
class Settings:
    """The settings of the run that wrote `series`. All values are in SI and in the files' axes."""

    series: Series
    options: ReadOptions

    @property
    def files(self) -> tuple[Path, ...]:
        """The input files that the settings come from."""
        return ()

    @property
    def run_root(self) -> Path:
        """The path that all series of this run have in common."""
        directory = self.series.directory
        if len(self.series.files) == 1 and self.series.prefix[-1:].isdigit():
            return self.series.files[0]  # One of the complete series run1.h5, run2.h5, ...
        return (
            directory.parent.parent if directory.parent.name in _OUTPUT_DIRECTORIES else directory
        )

    @property
    def is_time_averaged(self) -> bool:
        return False

    @cached_property
    def attributes(self) -> dict[str, Any]:
        """The attributes of the first iteration that has meshes, and of its group of meshes."""
        dumps = list(self.series.dumps.values())
        dump = next((dump for dump in dumps if dump.meshes), dumps[0])
        with open_file(dump.path) as file:
            iteration = file.iterations[dump.step].open()
            items = (iteration, iteration.meshes)
            return {name: get_attribute(item, name) for item in items for name in item.attributes}

    def require_snapshots(self) -> None:
        """Raise if the dumps are not snapshots of the plasma on a Cartesian grid."""

    def list_caveats(self, species: str | None) -> list[str]:
        return []

    def list_source_terms(self, species: str | None) -> list[str]:
        """Return the settings under which the Vlasov-Maxwell equations do not hold."""
        return []

    def get_time_step(self) -> float | None:
        """Derive it from the times of the dumps, because WarpX writes a dt of 1."""
        first, *rest = self.series.dumps.values()
        if rest:
            return (rest[-1].time - first.time) / (rest[-1].step - first.step)
        return first.time / first.step if first.step else None

    def get_periodic(self, anchor: Component) -> tuple[bool, ...]:
        """Return which axes of the mesh `anchor` span a period, unless the options say."""
        ndim = len(anchor.axes)
        if self.options.periodic is not None:
            return self.options.resolve_periodic([False] * ndim)
        if len(flags := self._read_periodic(anchor)) == ndim:
            return tuple(flags)
        software = self.series.header.software
        warn(
            f"{self.series.directory}: no axis is taken as periodic, because neither these "
            f"{software} files nor their inputs give reliable boundaries. Set data.periodic.",
            stacklevel=2,
        )
        return (False,) * ndim

    def _read_periodic(self, anchor: Component) -> list[bool]:
        stated = self.attributes.get("fieldBoundary", [])
        lower = stated[::2] if len(stated) == 2 * len(anchor.axes) else []
        return [lower[index] == "periodic" for index in anchor.attribute_order if lower]

    def get_corner(self, dump: Dump, component: Component) -> np.ndarray:
        """Return the lower corner of `component`, which was read from `dump`."""
        return component.low

    def check_meshes(self, components: Mapping[str, Component], species: str | None) -> None:
        """Raise if one of `components` does not hold what its slot requires."""

    def has_valid_density(self, species: str) -> bool:
        """Return whether the density meshes of `species` count all its particles."""
        return True

    def get_weighted_volume(self, component: Component) -> float:
        """Return the volume whose particles a sample of a sum of weights counts."""
        return float(component.spacing.prod()) * self.get_slab_thickness(len(component.axes))

    def get_slab_thickness(self, ndim: int) -> float:
        """Return the extent of the absent directions that a weight refers to."""
        return 1.0

    def get_external_fields(self) -> dict[str, tuple[str, Profile]]:
        """Return, by slot, the setting and the profile of each field that the meshes omit."""
        return {}

    def _reject_external_field(self, letters: Iterable[str], cause: str) -> None:
        """Raise unless `names` maps the fields `letters`, which are then read as dumped."""
        if not set(letters) <= set(self.options.names):
            names = ",".join(f"{letter}:{letter}" for letter in letters)
            raise InputError(
                f"{cause}, so the field that the particles felt is unknown. To read the dumped "
                f"part alone, set 'data.names={{{names}}}'."
            )

    def get_species(self, name: str) -> Species | None:
        """Return the species as far as it is known without its particles."""
        return get_known_species(name)

    def find_ionisation_setting(self, species: str) -> str | None:
        """Return the setting by which the charge of `species` varies."""
        return None

    def get_fraction(self, species: str) -> float | None:
        """Return the dumped fraction of the particles if it is known. Raise on a selection."""
        return None

    def get_lags(self, species: str, stated: float) -> tuple[dict[int, float], str]:
        """Return by how long the momenta trail the positions at each step, and any caveat.

        `stated` is the lag according to `timeOffset`.
        """
        if self.options.momentum_lag is not None:
            stated = self.options.momentum_lag * (self.get_time_step() or 0) / 2
        return dict.fromkeys(self.series.dumps, stated), ""
